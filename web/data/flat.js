// A selection summed by function or module, and the calls between functions. Recursion counts once in a total.
import { matchFunctions, stacksHolding } from './patterns.js';
import { FN_ROOT, FN_TRUNCATED } from './report.js';

/** @import {Columns} from './report.js' */
/** @import {Selection} from './selection.js' */

/**
 * @typedef {object} Cost
 * @property {number} self
 * @property {number} total
 * @property {number} selfBefore In a comparison.
 * @property {number} totalBefore
 *
 * @typedef {{totalMin: number, totalMax: number, selfMin: number, selfMax: number}} Extremes
 *
 * @typedef {Cost & Extremes & {id: number, calls: number, callsMade: number, sumOfCalls: number,
 *   onlyInlined: boolean}} FlatRow In `sumOfCalls` a recursive call counts again, as a mean for each call needs.
 *
 * @typedef {object} Flat
 * @property {FlatRow[]} rows
 * @property {(FlatRow | undefined)[]} byId
 * @property {boolean} hasTotals
 * @property {boolean} hasCalls
 * @property {boolean} hasExtremes
 * @property {boolean} hasSelfExtremes
 *
 * @typedef {{id: number, total: number, totalBefore: number, calls: number}} Neighbour
 */

/**
 * @param {number} id
 * @returns {FlatRow}
 */
function emptyRow(id) {
  return {
    id,
    self: 0,
    total: 0,
    selfBefore: 0,
    totalBefore: 0,
    calls: 0,
    callsMade: 0,
    sumOfCalls: 0,
    onlyInlined: true,
    totalMin: Infinity,
    totalMax: 0,
    selfMin: Infinity,
    selfMax: 0,
  };
}

/**
 * @param {Selection} selection
 * @param {Int32Array} keyOf For each function, the id of its row.
 */
function sumNodes(selection, keyOf) {
  const {
    report,
    before,
    calls,
    costs: { self, total },
    shape: { fn },
  } = selection;
  /** @type {(FlatRow | undefined)[]} */
  const byId = new Array(keyOf.reduce((most, key) => Math.max(most, key + 1), 0)).fill(undefined);
  const timesOnStack = new Int32Array(byId.length);
  selection.walk(
    (node) => {
      if (fn[node] === FN_TRUNCATED) return;
      const key = keyOf[fn[node]];
      const row = (byId[key] ??= emptyRow(key));
      row.self += self[node];
      if (before) row.selfBefore += before.self[node];
      if (!report.nodes.inlined[node]) row.onlyInlined = false;
      if (calls?.[node]) row.sumOfCalls += total[node];
      if (timesOnStack[key]++ > 0) return;
      row.total += total[node];
      if (before) row.totalBefore += before.total[node];
    },
    (node) => {
      if (fn[node] !== FN_TRUNCATED) timesOnStack[keyOf[fn[node]]]--;
    },
  );
  return byId;
}

/**
 * @param {FlatRow} row
 * @param {Columns} columns
 * @param {number} index
 */
function addCalls(row, columns, index, hasLengths = true) {
  row.calls += columns.calls[index];
  if (!hasLengths || columns.totalMin[index] < 0) return;
  row.totalMin = Math.min(row.totalMin, columns.totalMin[index]);
  row.totalMax = Math.max(row.totalMax, columns.totalMax[index]);
  row.selfMin = Math.min(row.selfMin, columns.selfMin[index]);
  row.selfMax = Math.max(row.selfMax, columns.selfMax[index]);
}

/**
 * For each node, 1 if something that it calls is ignored. The lengths of its calls then say nothing of what is left.
 * @param {Selection} selection
 */
function partialNodes({ report, filters: { ignore } }) {
  if (!ignore.length) return null;
  const partial = stacksHolding(report.nodes, matchFunctions(report, ignore));
  for (let node = partial.length - 1; node > 0; node--) partial[report.nodes.parent[node]] |= partial[node];
  return partial;
}

/**
 * @param {Selection} selection
 * @param {Columns} columns
 * @param {(FlatRow | undefined)[]} byId
 */
function countCalls(selection, columns, byId) {
  const { parent, fn } = selection.shape;
  const { inlined, parent: recordedParent } = selection.report.nodes;
  const partial = partialNodes(selection);
  columns.node.forEach((node, index) => {
    const callee = byId[fn[node]];
    if (!callee || !selection.keepsCalls(node, columns.thread[index])) return;
    addCalls(callee, columns, index, !partial?.[node]);
    // A call from inlined code is made by the function that holds that code. Folding changes nobody's calls.
    let above = recordedParent[node];
    while (above > 0 && (inlined[above] || parent[above] < 0)) above = recordedParent[above];
    const caller = byId[fn[above]];
    if (caller) caller.callsMade += columns.calls[index];
  });
}

/**
 * Figures that the stacks cannot give are stated for the whole profile, and if it has no stacks for each thread too.
 * Null under any other filter.
 * @param {Selection} selection
 */
function statedFigures({ report, filters, isWhole, keptThreads }) {
  const isByThread = !isWhole && !report.hasStacks && !filters.time && report.threads.length > 1;
  if (!report.stated || !(isWhole || isByThread)) return null;
  const keeps = (/** @type {number} */ thread) => (isByThread ? keptThreads[thread] : thread < 0);
  return { columns: report.stated, isByThread, keeps };
}

/**
 * @param {NonNullable<ReturnType<typeof statedFigures>>} figures
 * @param {Selection} selection
 */
function statedRows({ columns: stated, isByThread, keeps }, selection) {
  const { report, filters, before } = selection;
  /** @type {(FlatRow | undefined)[]} */
  const byId = isByThread
    ? sumNodes(selection, Int32Array.from(report.functions.keys()))
    : report.functions.map(() => undefined);
  stated.fn.forEach((id, index) => {
    const row = byId[id];
    if (row && keeps(stated.thread[index])) row.total = 0; // So far it only repeats the self cost.
  });
  stated.fn.forEach((id, index) => {
    const isBefore = before && stated.metric[index] === 1;
    if (!keeps(stated.thread[index]) || (stated.metric[index] !== filters.metric && !isBefore)) return;
    const row = (byId[id] ??= emptyRow(id));
    row[isBefore ? 'selfBefore' : 'self'] += stated.self[index];
    row[isBefore ? 'totalBefore' : 'total'] += stated.total[index];
    row.onlyInlined = stated.onlyInlined[index] === 1;
    row.callsMade += stated.callsMade[index];
    row.sumOfCalls += stated.sumOfCalls[index];
    if (stated.calls[index]) addCalls(row, stated, index);
  });
  return byId;
}

/**
 * @param {Selection} selection
 * @returns {Flat}
 */
export function sumByFunction(selection) {
  const { report, filters } = selection;
  const stated = statedFigures(selection);
  const byId = stated ? statedRows(stated, selection) : sumNodes(selection, Int32Array.from(report.functions.keys()));
  if (!stated && selection.calls && report.calls) countCalls(selection, report.calls, byId);
  const hasCalls = report.hasCalls && Boolean(stated || selection.calls);
  const hasExtremes = hasCalls && report.hasExtremes && filters.metric === 0;
  return {
    rows: byId.filter((row) => row !== undefined),
    byId,
    hasTotals: report.hasStacks || stated?.columns.hasTotals[0] === 1,
    hasCalls,
    hasExtremes,
    // A hidden callee's time moves into its caller, whose shortest and longest call are then unknown.
    hasSelfExtremes: hasExtremes && report.hasSelfExtremes && !selection.hidesFrames,
  };
}

/** @param {Selection} selection */
export function sumByModule(selection) {
  return sumNodes(
    selection,
    Int32Array.from(selection.report.functions, ({ module }) => module),
  );
}

class Neighbours {
  /** @type {Map<number, Neighbour & {timesOnStack: number}>} */
  #byId = new Map();

  /** @param {number} id */
  of(id) {
    const neighbour = this.#byId.get(id) ?? { id, total: 0, totalBefore: 0, calls: 0, timesOnStack: 0 };
    this.#byId.set(id, neighbour);
    return neighbour;
  }

  /** @returns {Neighbour[]} */
  list() {
    return [...this.#byId.values()].sort((a, b) => b.total - a.total || b.calls - a.calls);
  }
}

/**
 * @param {Selection} selection
 * @param {number} id A function.
 */
export function findNeighbours(selection, id) {
  const {
    before,
    calls,
    costs,
    filters,
    shape: { parent, fn },
  } = selection;
  const callers = new Neighbours();
  const callees = new Neighbours();
  /**
   * @param {number} caller
   * @param {number} callee
   */
  const touched = (caller, callee) => [
    ...(callee === id && caller !== FN_ROOT ? [callers.of(caller)] : []),
    ...(caller === id ? [callees.of(callee)] : []),
  ];
  /** @param {number} node */
  const isNear = (node) => fn[node] === id || fn[parent[node]] === id;
  const { columns: stated, keeps } = statedFigures(selection) ?? {};
  stated?.edgeMetric.forEach((metric, edge) => {
    const isBefore = before && metric === 1;
    if (!keeps?.(stated.edgeThread[edge]) || (metric !== filters.metric && !isBefore)) return;
    for (const neighbour of touched(stated.caller[edge], stated.callee[edge])) {
      neighbour[isBefore ? 'totalBefore' : 'total'] += stated.edgeTotal[edge];
      if (!isBefore) neighbour.calls += stated.edgeCalls[edge];
    }
  });
  if (!stated)
    selection.walk(
      (node) => {
        if (!isNear(node)) return;
        for (const neighbour of touched(fn[parent[node]], fn[node])) {
          neighbour.calls += calls?.[node] ?? 0;
          if (neighbour.timesOnStack++ > 0) continue;
          neighbour.total += costs.total[node];
          neighbour.totalBefore += before?.total[node] ?? 0;
        }
      },
      (node) => {
        if (isNear(node)) for (const neighbour of touched(fn[parent[node]], fn[node])) neighbour.timesOnStack--;
      },
    );
  return { callers: callers.list(), callees: callees.list() };
}
