// The tables of threads, processes, modules and segments. With no filter they are those of `sonde report`; with one,
// their cost is summed again and the figures that describe the whole run are left out.
import { remember } from '../app.js';
import { sumByModule } from '../data/flat.js';
import { amountColumn, costColumns } from '../ui/columns.js';
import { choice } from '../ui/controls.js';
import { h } from '../ui/dom.js';
import { formatKey } from '../ui/format.js';
import { Grid } from '../ui/grid.js';
import { kindOfModule, swatch } from '../ui/kinds.js';

/** @import {App, View} from '../app.js' */
/** @import {Cost} from '../data/flat.js' */
/** @import {Table, TableColumn} from '../data/report.js' */
/** @import {Selection} from '../data/selection.js' */
/** @import {Column} from '../ui/grid.js' */

/** @typedef {Cost & {id: number, cells: Table['rows'][0]}} OwnerRow */

const NO_COST = { self: 0, total: 0, selfBefore: 0, totalBefore: 0 };

/**
 * A comparison brings no tables, as only its modules can be matched.
 * @param {Selection} selection
 * @returns {Table}
 */
function moduleNames({ report: { modules } }) {
  return {
    columns: [{ key: 'name', title: 'Module', kind: 'text', unit: '', decimals: 0 }],
    rows: modules.map(({ name }) => ({ name: name || '[no module]' })),
    ids: [...modules.keys()],
  };
}

/**
 * @param {Selection} selection
 * @param {string} kind
 * @returns {(Partial<Cost> | undefined)[]} By id.
 */
function selectedCosts(selection, kind) {
  if (kind === 'module') return sumByModule(selection);
  /** @type {{self: number}[]} */
  const sums = [];
  selection.threadCosts.forEach((cost, thread) => {
    if (cost)
      (sums[kind === 'thread' ? thread : selection.report.threads[thread].process] ??= { self: 0 }).self += cost;
  });
  return sums;
}

/**
 * @param {Selection} selection
 * @param {string} kind
 * @param {Table} table
 * @param {boolean} asStated
 * @returns {OwnerRow[]}
 */
function listRows(selection, kind, { rows, ids }, asStated) {
  const scale = 10 ** selection.metric.decimals;
  const costs = asStated
    ? rows.map(({ self = 0, total = 0 }) => ({ self: +self * scale, total: +total * scale }))
    : selectedCosts(selection, kind);
  const listed = rows.flatMap((cells, index) => {
    const cost = costs[asStated ? index : ids[index]];
    return cost ? [{ ...NO_COST, ...cost, id: ids[index], cells }] : [];
  });
  // Stacks that lost every frame belong to the made-up module, which has no row of its own.
  const hidden = !asStated && kind === 'module' && !ids.includes(0) && costs[0];
  return hidden ? [...listed, { ...NO_COST, ...hidden, id: 0, cells: { name: '[hidden]' } }] : listed;
}

/**
 * @param {TableColumn} column
 * @param {OwnerRow[]} rows
 * @returns {Column<OwnerRow>}
 */
function plainColumn(column, rows) {
  const { key, kind } = column;
  const title = column.title || formatKey(key);
  if (kind === 'amount') {
    const value = (/** @type {OwnerRow} */ { cells }) =>
      cells[key] === undefined ? undefined : Number(cells[key]) * 10 ** column.decimals;
    return amountColumn(
      key,
      title,
      value,
      column,
      rows.reduce((most, row) => Math.max(most, value(row) ?? 0), 0),
    );
  }
  const longest = rows.reduce((most, { cells }) => Math.max(most, String(cells[key] ?? '').length), title.length + 1);
  return {
    key,
    title,
    isText: kind === 'text',
    width: 40 + 7.6 * Math.min(longest, 44),
    value: ({ cells }) => (kind === 'address' && cells[key] !== undefined ? Number(cells[key]) : cells[key]),
    cell: ({ cells }) => String(cells[key]),
  };
}

/**
 * @param {Selection} selection
 * @param {string} kind
 * @param {TableColumn[]} columns
 * @param {OwnerRow[]} rows
 * @returns {Column<OwnerRow>[]}
 */
function listColumns(selection, kind, columns, rows) {
  const { modules, hasStacks } = selection.report;
  const repeated = ['self', 'total', 'inlined', kind === 'module' && 'module'];
  const isPath = (/** @type {{key: string}} */ { key }) => key === 'file';
  const others = columns.filter(({ key }) => !repeated.includes(key)).map((column) => plainColumn(column, rows));
  if (kind === 'module' && others.length)
    others[0].cell = ({ id, cells }) => [swatch(kindOfModule(modules[id])), String(cells.name)];
  return [
    ...costColumns('self', selection),
    ...(kind === 'module' && hasStacks ? costColumns('total', selection) : []),
    ...others.filter((column) => !isPath(column)),
    { key: 'file', title: '', width: 0, isText: true, value: () => undefined, ...others.find(isPath), grows: true },
  ];
}

/**
 * @param {App} app
 * @param {string[][]} kinds Each a key of a metric's tables, and its label.
 * @param {string} hint
 * @param {(kind: string, id: number) => void} open
 * @returns {View}
 */
function ownersView(app, kinds, hint, open) {
  const { state } = app;
  const which = choice(state, 'table', kinds, { sort: null });
  const note = h('span', { class: 'muted' });
  /** @type {Grid<OwnerRow>} */
  const grid = new Grid({ label: kinds[0][1], state, open: ({ id }) => open(which.value(), id) });
  const show = remember(
    (/** @type {Selection} */ selection, /** @type {string} */ kind, /** @type {string} */ _sort) => {
      const isSegments = kind === 'segment';
      const shown = isSegments ? app.unfiltered : selection;
      const table = shown.metric.tables[kind] ?? moduleNames(shown);
      const asStated = shown.isWhole && !shown.before;
      const rows = listRows(shown, kind, table, asStated);
      const columns = table.columns.filter((column) => asStated || column.kind !== 'amount');
      note.textContent = !isSegments ? hint : selection.isWhole ? '' : 'For the whole profile, whatever the filters.';
      grid.show(listColumns(shown, kind, columns, rows), rows, 'self');
    },
  );
  return {
    element: h(
      'section',
      { class: 'view' },
      h('div', { class: 'view-bar' }, kinds.length > 1 && which.element, note),
      grid.element,
    ),
    focus: () => grid.element.focus(),
    update() {
      which.update();
      show(app.selection, which.value(), state.get('sort'));
    },
  };
}

/** @param {App} app */
export function threadsView(app) {
  return ownersView(
    app,
    [
      ['thread', 'Threads'],
      ['process', 'Processes'],
    ],
    'Choose a row to see only its cost.',
    (kind, id) => app.show(app.report.hasStacks ? 'flame' : 'functions', { thread: null, process: null, [kind]: id }),
  );
}

/** @param {App} app */
export function modulesView(app) {
  const { metrics, modules } = app.report;
  const kinds = [['module', 'Modules'], ...(metrics[0].tables.segment ? [['segment', 'Segments']] : [])];
  return ownersView(app, kinds, 'Choose a row to list its functions.', (kind, id) => {
    if (kind === 'module' && modules[id].name) app.show('functions', { search: `module:${modules[id].name}` });
  });
}
