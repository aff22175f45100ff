// What a search finds. It runs at every key, so it visits only the nodes that match.
import { firstIndex } from './bisect.js';
import { matchFunctions, stacksHolding } from './patterns.js';
import { FIXED_NODES } from './report.js';

/** @import {Selection} from './selection.js' */

export class Search {
  /** @type {Uint8Array | undefined} */
  #holds;
  #selection;
  /** @type {number[]} The ranks of the outermost matches, rising. */
  #ranks = [];
  /** For each of those and one more, the cost of those before it. */
  #sums = [0];

  /**
   * @param {Selection} selection
   * @param {string} text
   */
  constructor(selection, text) {
    this.#selection = selection;
    /** For each function, whether it matches. */
    this.functions = matchFunctions(selection.report, [`/${text}`]);
    /** Of the stacks that hold a match. */
    this.cost = 0;
    const { order, costs } = selection;
    const marks = markRanks(selection, this.functions);
    for (let rank = nextBit(marks, 1); rank > 0; rank = nextBit(marks, rank + order.size[order.nodeAt[rank]])) {
      this.#ranks.push(rank);
      this.#sums.push((this.cost += costs.total[order.nodeAt[rank]]));
    }
  }

  /** For each node, whether its stack holds a match. */
  get holds() {
    return (this.#holds ??= stacksHolding(this.#selection.shape, this.functions));
  }

  /**
   * The part of a node's total that lies in matches below it; 0 if there is one above it.
   * @param {number} node
   */
  costBelow(node) {
    const { rank, size } = this.#selection.order;
    const sumBefore = (/** @type {number} */ end) =>
      this.#sums[firstIndex(this.#ranks.length, (index) => this.#ranks[index] >= end)];
    return sumBefore(rank[node] + size[node]) - sumBefore(rank[node]);
  }
}

/**
 * The first bit that is set from `start` on, or -1.
 * @param {Int32Array} bits
 * @param {number} start
 */
function nextBit(bits, start) {
  for (let index = start >> 5, mask = -1 << start; index < bits.length; index++, mask = -1) {
    const word = bits[index] & mask;
    if (word) return index * 32 + 31 - Math.clz32(word & -word);
  }
  return -1;
}

/**
 * For each rank, a bit that is set if its node is of one of the functions. Hidden nodes have the root's rank.
 * @param {Selection} selection
 * @param {Uint8Array} functions
 */
function markRanks({ report, shape, order: { rank } }, functions) {
  const { lastOfFunction, previousOfFunction } = report.nodes;
  const marks = new Int32Array((rank.length >> 5) + 1);
  for (let node = 1; node < FIXED_NODES; node++) marks[rank[node] >> 5] |= functions[shape.fn[node]] << rank[node];
  for (let fn = functions.indexOf(1); fn >= 0; fn = functions.indexOf(1, fn + 1))
    for (let node = lastOfFunction[fn]; node >= FIXED_NODES; node = previousOfFunction[node])
      marks[rank[node] >> 5] |= 1 << rank[node];
  return marks;
}
