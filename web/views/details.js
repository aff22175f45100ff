// The panel for the selected function: where it is, what to do with it, its callers and callees, and its code.
import { remember } from '../app.js';
import { findNeighbours } from '../data/flat.js';
import { FIRST_REAL_FN } from '../data/report.js';
import { changeColumn, countColumn, functionColumn, shareColumn } from '../ui/columns.js';
import { button, clamp, fill, h, iconButton, onDrag, styled } from '../ui/dom.js';
import { formatAmount, formatPath, formatShare } from '../ui/format.js';
import { Grid } from '../ui/grid.js';
import { kindOf, swatch } from '../ui/kinds.js';
import { annotate } from './annotation.js';

/** @import {App, View} from '../app.js' */
/** @import {Neighbour} from '../data/flat.js' */
/** @import {Selection} from '../data/selection.js' */

/**
 * Beside the table of functions the panel starts open; elsewhere it would take the room that the view needs.
 * @param {App} app
 */
function isOpen({ state }) {
  return state.has('details') ? state.get('details') === '1' : state.get('view') === 'functions';
}

/** @param {App} app */
export function toggleDetails(app) {
  app.state.set({ details: isOpen(app) ? '0' : '1' });
}

/**
 * @param {App} app
 * @param {number} fn
 * @param {boolean} open
 */
function heading(app, fn, open) {
  const {
    report,
    state,
    selection: { metric, total, before },
  } = app;
  const { name, module, file, line, address, size } = report.functions[fn];
  const { name: moduleName, path } = report.modules[module];
  const row = open && !before ? app.flat.byId[fn] : undefined;
  /** @type {(label: string, amount: number) => HTMLElement} */
  const figure = (label, amount) =>
    h('span', {}, `${label} `, h('b', {}, formatAmount(amount, metric)), ` ${formatShare(amount, total)}`);
  const filters = report.hasStacks && [
    button('Focus', 'Keep only the stacks that hold this function (F)', () => app.addFilter('focus', `f${fn}`)),
    fn >= FIRST_REAL_FN && button('Hide', 'Charge its cost to its callers (H)', () => app.addFilter('hide', `f${fn}`)),
    moduleName &&
      button('Hide module', `Charge the cost of ${moduleName} to its callers`, () =>
        app.addFilter('hide', `m${module}`),
      ),
    button('Ignore', 'Drop the stacks that hold this function (X)', () => app.addFilter('ignore', `f${fn}`)),
  ];
  return [
    h(
      'div',
      { class: 'identity' },
      h('h2', { title: name }, swatch(kindOf(report, fn)), name),
      h(
        'div',
        { class: 'muted place' },
        row && figure('Self', row.self),
        row && app.flat.hasTotals && figure('Total', row.total),
        moduleName && h('span', { title: path }, moduleName),
        address && h('span', {}, address, Boolean(size) && `, ${formatAmount(size ?? 0, { unit: 'bytes' })}`),
        file && h('span', { title: file }, formatPath(file), Boolean(line) && `:${line}`),
      ),
    ),
    h(
      'div',
      { class: 'actions' },
      filters,
      h(
        'button',
        {
          type: 'button',
          'aria-expanded': String(open),
          title: 'Callers, callees and code (C)',
          click: () => toggleDetails(app),
        },
        open ? 'Collapse' : 'Callers and code',
      ),
      iconButton('Close', '×', () => state.set({ fn: null })),
    ),
  ];
}

/**
 * @param {App} app
 * @param {Grid<Neighbour>} grid
 * @param {string} title
 * @param {Neighbour[]} rows
 */
function showNeighbours({ selection, report, flat }, grid, title, rows) {
  const cost = selection.before
    ? changeColumn(
        'total',
        'Change',
        (/** @type {Neighbour} */ { id, total, totalBefore }) => ({
          before: totalBefore,
          after: total,
          isNoise: !report.functions[id].totalChanged,
        }),
        selection,
      )
    : shareColumn('total', 'Total', (/** @type {Neighbour} */ row) => row.total, selection.metric, selection.total);
  const isInlined = (/** @type {Neighbour} */ { id }) => flat.byId[id]?.onlyInlined ?? false;
  grid.show(
    [
      { ...functionColumn(report, (/** @type {Neighbour} */ row) => row.id, isInlined), title, width: 130 },
      ...(flat.hasCalls ? [countColumn('calls', 'Calls', (row) => row.calls || undefined, rows)] : []),
      cost,
    ],
    rows,
  );
}

/**
 * @param {App} app
 * @returns {View}
 */
export function detailsPanel(app) {
  const { state, report } = app;
  const [callers, callees] = ['Callers', 'Callees'].map(
    (label) => new Grid({ label, empty: 'None.', open: (/** @type {Neighbour} */ { id }) => state.set({ fn: id }) }),
  );
  const header = h('header');
  const code = h('div', { class: 'code' });
  const neighbours = h(
    'div',
    { class: report.hasCalls ? 'neighbours with-calls' : 'neighbours' },
    callers.element,
    callees.element,
  );
  const body = h('div', { class: 'body' }, neighbours, code);
  const handle = h('div', { class: 'handle' });
  const element = h('aside', { class: 'details', 'aria-label': 'Selected function' }, handle, header, body);
  onDrag(handle, (press) => {
    const height = body.offsetHeight;
    return {
      move: (event) =>
        styled(body, { height: `${clamp(height + press.clientY - event.clientY, 80, innerHeight - 300)}px` }),
    };
  });

  const showBody = remember(async (/** @type {number} */ fn, /** @type {Selection} */ selection) => {
    const found = findNeighbours(selection, fn);
    neighbours.hidden = !report.hasStacks && !found.callers.length && !found.callees.length;
    showNeighbours(app, callers, 'Caller', found.callers);
    showNeighbours(app, callees, 'Callee', found.callees);
    const { elements, reveal } = await annotate(app, fn);
    if (fn !== app.fn) return;
    fill(code, elements).hidden = !elements.length;
    body.classList.toggle('bare', Boolean(neighbours.hidden && code.hidden));
    reveal?.();
  });
  const showHeading = remember(
    (/** @type {number} */ fn, /** @type {boolean} */ open, /** @type {Selection} */ _selection) => {
      const hadFocus = header.contains(document.activeElement);
      fill(header, heading(app, fn, open));
      if (hadFocus) /** @type {HTMLElement} */ (header.querySelector('[aria-expanded]')).focus();
    },
  );
  return {
    element,
    update() {
      const open = isOpen(app);
      body.hidden = handle.hidden = !open;
      showHeading(app.fn, open, app.selection);
      if (open) showBody(app.fn, app.selection);
    },
  };
}
