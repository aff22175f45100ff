// One metric of the profile under the reader's filters: the cost of each node and thread.
import { firstIndex } from './bisect.js';
import { matchFunctions, stacksHolding } from './patterns.js';
import { reshape } from './reshape.js';

/** @import {Columns, Report} from './report.js' */
/** @import {State} from '../ui/state.js' */

/**
 * @typedef {object} Filters
 * @property {number} metric
 * @property {number} thread Or -1.
 * @property {number} process Or -1.
 * @property {[number, number] | null} time
 * @property {string[]} focus A stack must hold each of these terms.
 * @property {string[]} ignore
 * @property {string[]} hide
 * @property {boolean} noSystem
 * @property {boolean} noInline
 * @property {boolean} fold
 *
 * @typedef {{self: Float64Array, total: Float64Array}} NodeCosts
 */

/** The keys of the state that narrow or reshape the profile. */
export const FILTER_KEYS = ['thread', 'process', 'time', 'focus', 'ignore', 'hide', 'no-system', 'no-inline', 'fold'];

/** @type {Omit<Filters, 'metric'>} */
export const NO_FILTERS = {
  thread: -1,
  process: -1,
  time: null,
  focus: [],
  ignore: [],
  hide: [],
  noSystem: false,
  noInline: false,
  fold: false,
};

/**
 * @param {Report} report
 * @param {State} state
 * @returns {Filters}
 */
export function readFilters(report, state) {
  const metric = report.comparison ? 0 : state.index('metric', report.metrics);
  return {
    metric: metric < 0 ? report.metric : metric,
    thread: state.index('thread', report.threads),
    process: state.index('process', report.processes),
    time: report.isTimed ? state.range('time') : null,
    focus: state.all('focus'),
    ignore: state.all('ignore'),
    hide: state.all('hide'),
    noSystem: state.has('no-system'),
    noInline: state.has('no-inline'),
    fold: state.has('fold'),
  };
}

/**
 * @param {Report} report
 * @param {string[]} focus
 * @param {string[]} ignore
 */
function keptStacks(report, focus, ignore) {
  const kept = new Uint8Array(report.nodes.parent.length).fill(1);
  /**
   * @param {string[]} terms
   * @param {number} wanted
   */
  const require = (terms, wanted) => {
    const holds = stacksHolding(report.nodes, matchFunctions(report, terms));
    for (let node = 0; node < kept.length; node++) if (holds[node] !== wanted) kept[node] = 0;
  };
  for (const term of focus) require([term], 1);
  if (ignore.length) require(ignore, 0);
  return kept;
}

/**
 * The rows of timed cost whose slots start within a range of time.
 * @param {Columns} timed
 * @param {number} start
 * @param {number} end
 * @returns {Columns}
 */
export function rowsWithin(timed, start, end) {
  const {
    slot,
    step: [step],
  } = timed;
  const [first, last] = [start, end].map((time) => firstIndex(slot.length, (row) => slot[row] * step >= time));
  return Object.fromEntries(Object.entries(timed).map(([name, column]) => [name, column.subarray(first, last)]));
}

/**
 * Ranks the nodes so that each one's subtree is the `size` ranks from its own.
 * @param {Int32Array} parent
 */
function preorderOf(parent) {
  const size = new Int32Array(parent.length).fill(1);
  const rank = new Int32Array(parent.length);
  const nodeAt = new Int32Array(parent.length);
  for (let node = parent.length - 1; node > 0; node--) {
    if (parent[node] < 0) continue;
    rank[node] = size[parent[node]];
    size[parent[node]] += size[node];
  }
  for (let node = 1; node < parent.length; node++)
    if (parent[node] >= 0) nodeAt[(rank[node] += rank[parent[node]])] = node;
  return { rank, size, nodeAt };
}

export class Selection {
  /**
   * @param {Report} report
   * @param {Filters} filters
   * @param {string[]} [required] More terms that a stack must hold, which unlike a focus leave the tree's top alone.
   */
  constructor(report, filters, required = []) {
    const { thread, process, time, focus, ignore, hide, noSystem, noInline, fold } = filters;
    this.report = report;
    this.filters = filters;
    this.metric = report.metrics[filters.metric];
    this.hidesFrames = hide.length > 0 || noSystem || noInline;
    this.isWhole = !(this.hidesFrames || fold || time || thread >= 0 || process >= 0 || focus.length || ignore.length);
    this.shape = reshape(report, filters);
    this.keptStacks = keptStacks(report, [...focus, ...required], ignore);
    this.keptThreads = report.threads.map(
      (row, id) => (thread < 0 || id === thread) && (process < 0 || row.process === process),
    );
    this.rows = time && report.timed ? rowsWithin(report.timed, ...time) : report.costs;
    this.samples = 0;
    this.threadCosts = new Float64Array(report.threads.length);
    /** @type {NodeCosts} */
    this.costs = this.#sumCosts(filters.metric);
    /** @type {NodeCosts | null} In a comparison. */
    this.before = report.comparison ? this.#sumCosts(1) : null;
    this.total = this.costs.total[0];
    /** @type {Float64Array | null} Calls are counted for the whole run only. */
    this.calls = report.calls && !time ? this.#sumCalls(report.calls) : null;
    this.firstChild = new Int32Array(this.keptStacks.length);
    this.nextSibling = new Int32Array(this.keptStacks.length);
    this.#link();
    this.order = preorderOf(this.shape.parent);
  }

  /**
   * Whether a row of the report's calls counts.
   * @param {number} node
   * @param {number} thread
   */
  keepsCalls(node, thread) {
    return this.keptThreads[thread] && this.keptStacks[node] === 1 && this.shape.parent[node] >= 0;
  }

  /**
   * Visits each node that has cost or calls, without recursion: a stack may be very deep.
   * @param {(node: number) => void} enter
   * @param {(node: number) => void} leave
   */
  walk(enter, leave) {
    const {
      firstChild,
      nextSibling,
      shape: { parent },
    } = this;
    for (let node = firstChild[0]; node;) {
      enter(node);
      if (firstChild[node]) {
        node = firstChild[node];
        continue;
      }
      for (; node && !nextSibling[node]; node = parent[node]) leave(node);
      if (node) leave(node);
      node = nextSibling[node];
    }
  }

  /** @param {number} wanted A metric. */
  #sumCosts(wanted) {
    const { node, thread, metric, value, samples } = this.rows;
    const {
      keptStacks: kept,
      keptThreads,
      shape: { parent, heir },
    } = this;
    const self = new Float64Array(parent.length);
    for (let row = 0; row < node.length; row++) {
      if (metric[row] !== wanted || !kept[node[row]] || !keptThreads[thread[row]]) continue;
      self[heir ? heir[node[row]] : node[row]] += value[row];
      if (wanted !== this.filters.metric) continue;
      this.threadCosts[thread[row]] += value[row];
      this.samples += samples[row];
    }
    const total = self.slice();
    for (let id = parent.length - 1; id > 0; id--) if (parent[id] >= 0) total[parent[id]] += total[id];
    return { self, total };
  }

  /** @param {Columns} rows */
  #sumCalls({ node, thread, calls }) {
    const sums = new Float64Array(this.keptStacks.length);
    for (let row = 0; row < node.length; row++)
      if (this.keepsCalls(node[row], thread[row])) sums[node[row]] += calls[row];
    return sums;
  }

  /** Lists end with 0, which is nobody's child. */
  #link() {
    const {
      firstChild,
      nextSibling,
      calls,
      before,
      costs: { self },
      shape: { parent },
    } = this;
    for (let node = parent.length - 1; node > 0; node--) {
      if (!firstChild[node] && !self[node] && !calls?.[node] && !before?.self[node]) continue;
      nextSibling[node] = firstChild[parent[node]];
      firstChild[parent[node]] = node;
    }
  }
}
