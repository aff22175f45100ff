// The trees that the flame graph and the call tree show, top-down or bottom-up. A context finds its children only
// when asked: turning a whole profile upside down would cost the square of its depth.
import { matchFunctions, stacksHolding } from './patterns.js';
import { FN_ROOT } from './report.js';

/** @import {Selection} from './selection.js' */

/** @type {number[]} */
const NONE = [];

/**
 * Most lists get one item, and an array that was pushed to has room for many.
 * @param {number[]} list
 * @param {number} item
 */
function withItem(list, item) {
  if (list === NONE) return [item];
  list.push(item);
  return list;
}

/** @type {(a: Context, b: Context) => number} */
const costliestFirst = (a, b) => b.total - a.total || a.fn - b.fn;

export class Context {
  self = 0;
  total = 0;
  selfBefore = 0;
  totalBefore = 0;
  calls = 0;
  depth = 0;
  /** Every frame merged into it was inlined. */
  inlined = true;
  /** @type {number[]} The nodes merged into it. */
  #nodes = NONE;
  /** @type {number[]} Bottom-up: for each of them, the node whose own cost it carries. */
  #origins = NONE;
  /** @type {Context[] | null} */
  #children = null;
  /** @type {Context[]} By function, the tree's latest context. It spares each context a map of its children. */
  #latest;
  #selection;

  /**
   * @param {Selection} selection
   * @param {boolean} inverted
   * @param {Context | null} parent
   * @param {number} fn
   */
  constructor(selection, inverted, parent, fn) {
    this.#selection = selection;
    this.#latest = parent ? parent.#latest : new Array(selection.report.functions.length);
    this.inverted = inverted;
    this.parent = parent;
    this.fn = fn;
    if (parent) this.depth = parent.depth + 1;
  }

  /**
   * @param {Selection} selection
   * @param {boolean} inverted
   */
  static root(selection, inverted) {
    const root = new Context(selection, inverted, null, FN_ROOT);
    root.total = selection.total;
    root.totalBefore = selection.before?.total[0] ?? 0;
    root.inlined = false;
    root.#nodes = [0];
    const starts = inverted ? nodesWithOwnCost(selection) : focusedNodes(selection);
    if (starts) root.#children = root.#merge(starts, starts);
    return root;
  }

  /** The costliest first. */
  children() {
    if (this.#children) return this.#children;
    const {
      firstChild,
      nextSibling,
      shape: { parent },
    } = this.#selection;
    /** @type {number[]} */
    const nodes = [];
    /** @type {number[]} */
    const origins = [];
    for (let index = 0; index < this.#nodes.length; index++) {
      const node = this.#nodes[index];
      if (!this.inverted) {
        for (let child = firstChild[node]; child; child = nextSibling[child]) nodes.push(child);
      } else if (parent[node] > 0) {
        nodes.push(parent[node]);
        origins.push(this.#origins[index]);
      }
    }
    // Kept, these lists would add up to the square of the depth.
    if (this.inverted) this.#nodes = this.#origins = NONE;
    return (this.#children = this.#merge(nodes, origins));
  }

  /**
   * Adds up a figure of each node. For top-down trees only.
   * @param {(node: number) => number} figureOf
   */
  sum(figureOf) {
    return this.#nodes.reduce((sum, node) => sum + figureOf(node), 0);
  }

  /**
   * How many levels below it have a node of at least this cost, found without making them. For top-down trees only.
   * @param {number} least
   * @param {boolean} byBefore
   */
  levelsBelow(least, byBefore) {
    const { firstChild, nextSibling, costs, before } = this.#selection;
    const { total } = (byBefore && before) || costs;
    const pending = this.#nodes.flatMap((node) => [node, 0]);
    let deepest = 0;
    while (pending.length) {
      const level = /** @type {number} */ (pending.pop());
      deepest = Math.max(deepest, level);
      for (let child = firstChild[/** @type {number} */ (pending.pop())]; child; child = nextSibling[child])
        if (total[child] >= least) pending.push(child, level + 1);
    }
    return deepest;
  }

  /** The functions that lead from the root to it, as text for the state. */
  path() {
    const ids = [];
    for (let context = /** @type {Context} */ (this); context.parent; context = context.parent)
      ids.push(context.fn.toString(36));
    return ids.reverse().join('.');
  }

  /**
   * Follows a path as far as it still exists.
   * @param {string} path
   */
  descend(path) {
    let context = /** @type {Context} */ (this);
    for (const id of path.split('.')) {
      const child = context.children().find(({ fn }) => fn === parseInt(id, 36));
      if (!child) break;
      context = child;
    }
    return context;
  }

  /**
   * @param {number[]} nodes
   * @param {number[]} origins
   */
  #merge(nodes, origins) {
    const { fn } = this.#selection.shape;
    const childOfFunction = this.#latest;
    /** @type {Context[]} */
    const children = [];
    for (let index = 0; index < nodes.length; index++) {
      const id = fn[nodes[index]];
      if (childOfFunction[id]?.parent !== this)
        children.push((childOfFunction[id] = new Context(this.#selection, this.inverted, this, id)));
      childOfFunction[id].#add(nodes[index], origins[index]);
    }
    return children.length > 1 ? children.sort(costliestFirst) : children;
  }

  /**
   * @param {number} node
   * @param {number} origin
   */
  #add(node, origin) {
    const { report, costs, before, calls } = this.#selection;
    this.#nodes = withItem(this.#nodes, node);
    this.inlined &&= report.nodes.inlined[node] === 1;
    if (this.inverted) {
      this.#origins = withItem(this.#origins, origin);
      this.total += costs.self[origin];
      this.totalBefore += before ? before.self[origin] : 0;
      if (node !== origin) return;
    } else {
      this.total += costs.total[node];
      this.totalBefore += before ? before.total[node] : 0;
      this.calls += calls ? calls[node] : 0;
    }
    this.self += costs.self[node];
    this.selfBefore += before ? before.self[node] : 0;
  }
}

/** @param {Selection} selection */
function nodesWithOwnCost({ costs: { self }, before }) {
  const nodes = [];
  for (let node = 1; node < self.length; node++) if (self[node] || before?.self[node]) nodes.push(node);
  return nodes;
}

/**
 * Under a focus the tree starts at the outermost focused frames, wherever they were called from. Null without a
 * focus, or if some of those frames are hidden.
 * @param {Selection} selection
 */
function focusedNodes({ report, filters, shape, costs, firstChild, before, total }) {
  if (!filters.focus.length) return null;
  const holds = stacksHolding(shape, matchFunctions(report, filters.focus.slice(-1)));
  const nodes = [];
  for (let node = 1; node < holds.length; node++)
    if (holds[node] && !holds[shape.parent[node]] && (firstChild[node] || costs.self[node] || before?.self[node]))
      nodes.push(node);
  return nodes.reduce((sum, node) => sum + costs.total[node], 0) === total ? nodes : null;
}
