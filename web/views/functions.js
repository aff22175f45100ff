// The table of functions.
import { remember } from '../app.js';
import { amountColumn, costColumns, countColumn, functionColumn, moduleColumns } from '../ui/columns.js';
import { h } from '../ui/dom.js';
import { Grid } from '../ui/grid.js';

/** @import {App, View} from '../app.js' */
/** @import {Flat, FlatRow} from '../data/flat.js' */
/** @import {Selection} from '../data/selection.js' */
/** @import {Column} from '../ui/grid.js' */

/**
 * A forked child adds time to the calls that it inherits, which is part of no single call.
 * @param {number} sum
 * @param {FlatRow} row
 * @param {number} longest
 */
function mean(sum, { calls }, longest) {
  return Math.min(Math.trunc(sum / calls), longest);
}

/**
 * Calls to and from, and the shortest, mean and longest call on the stack and on top of it.
 * @param {Selection} selection
 * @param {Flat} flat
 * @returns {Column<FlatRow>[]}
 */
export function callColumns({ metric, total }, { rows, hasCalls, hasExtremes, hasSelfExtremes }) {
  /** @type {(key: string, title: string, help: string, value: (row: FlatRow) => number) => Column<FlatRow>} */
  const count = (key, title, help, value) => ({
    ...countColumn(key, title, (row) => (row.onlyInlined ? undefined : value(row)), rows),
    help,
  });
  /** @type {typeof count} */
  const time = (key, title, help, value) => ({
    ...amountColumn(
      key,
      title,
      (/** @type {FlatRow} */ row) => (row.totalMin <= row.totalMax ? value(row) : undefined),
      metric,
      total,
    ),
    help,
  });
  return [
    hasCalls && count('calls', 'Calls', 'Calls to it', (row) => row.calls),
    hasCalls && count('calls_made', 'Calls made', 'Calls from it', (row) => row.callsMade),
    hasExtremes && time('total_min', 'Min', 'The shortest call', (row) => row.totalMin),
    hasExtremes && time('total_mean', 'Mean', 'The mean call', (row) => mean(row.sumOfCalls, row, row.totalMax)),
    hasExtremes && time('total_max', 'Max', 'The longest call', (row) => row.totalMax),
    hasSelfExtremes && time('self_min', 'Self min', 'The least on top of the stack in a call', (row) => row.selfMin),
    hasExtremes &&
      time('self_mean', 'Self mean', 'The mean on top of the stack in a call', (row) =>
        mean(row.self, row, hasSelfExtremes ? row.selfMax : row.totalMax),
      ),
    hasSelfExtremes && time('self_max', 'Self max', 'The most on top of the stack in a call', (row) => row.selfMax),
  ].filter((column) => column !== false);
}

/**
 * The costliest first; in a comparison, the largest real change.
 * @param {App} app
 */
export function rankedFunctions({ flat, report: { functions } }) {
  const changed = (/** @type {FlatRow} */ { id }) =>
    functions[id].selfChanged ? 2 : functions[id].totalChanged ? 1 : 0;
  return [...flat.rows].sort(
    (a, b) =>
      changed(b) - changed(a) || Math.abs(b.self - b.selfBefore) - Math.abs(a.self - a.selfBefore) || b.total - a.total,
  );
}

/**
 * @param {App} app
 * @param {Column<FlatRow>[]} [more] They go after the name.
 * @returns {Column<FlatRow>[]}
 */
export function functionColumns({ selection, flat, report }, more = []) {
  const idOf = (/** @type {FlatRow} */ row) => row.id;
  return [
    ...costColumns('self', selection, idOf),
    ...(flat.hasTotals ? costColumns('total', selection, idOf) : []),
    functionColumn(report, idOf, (row) => row.onlyInlined),
    ...more,
    ...moduleColumns(report, idOf),
  ];
}

/**
 * @param {App} app
 * @returns {View}
 */
export function functionsView(app) {
  const { state, report } = app;
  /** @type {Grid<FlatRow>} */
  const grid = new Grid({
    label: 'Functions',
    state,
    select: (row, byKeyboard) => state.set({ fn: row.id }, byKeyboard),
    open: () => state.set({ details: null }),
  });
  const showRows = remember((/** @type {Flat} */ flat, /** @type {string} */ _signature) => {
    const matches = app.search?.functions;
    const rows = rankedFunctions(app).filter(({ id }) => !matches || matches[id]);
    grid.element.scrollTop = 0;
    grid.show(functionColumns(app, callColumns(app.selection, flat)), rows, report.comparison ? undefined : 'self');
  });
  const showSelected = remember((/** @type {number} */ fn, /** @type {Flat} */ flat) => grid.reveal(flat.byId[fn]));
  return {
    element: h('section', { class: 'view' }, grid.element),
    focus: () => grid.element.focus(),
    update() {
      showRows(app.flat, state.signature(['search', 'sort']));
      showSelected(app.fn, app.flat);
    },
  };
}
