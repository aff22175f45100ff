// Hides frames and folds recursion, as `sonde report` does. Nodes are only given other parents and never merged, so
// a node's children may repeat a function; the views merge them as far as they look.
import { FIXED_NODES, FN_HIDDEN, FN_SYSTEM, NODE_TRUNCATED } from './report.js';
import { matchFunctions } from './patterns.js';

/** @import {Report} from './report.js' */
/** @import {Filters} from './selection.js' */

/**
 * @typedef {object} Shape
 * @property {Int32Array} parent It is -1 for the root and for hidden nodes.
 * @property {Int32Array} fn
 * @property {Int32Array | null} heir For each node, the one that takes its cost; null if each keeps its own.
 */

/**
 * @param {Report} report
 * @param {Filters} filters
 * @returns {Shape}
 */
function hideFrames(report, { hide, noSystem, noInline }) {
  const { nodes, functions, modules } = report;
  const hidden = matchFunctions(report, hide);
  if (noSystem)
    functions.forEach(({ module }, id) => {
      if (['system', 'kernel'].includes(modules[module].kind)) hidden[id] = 1;
    });
  const parent = nodes.parent.slice();
  const heir = parent.map((_, node) => node);
  for (let node = FIXED_NODES; node < parent.length; node++) {
    parent[node] = heir[parent[node]];
    if (!hidden[nodes.fn[node]] && !(noInline && nodes.inlined[node])) continue;
    heir[node] = parent[node];
    parent[node] = -1;
  }
  // A stack that lost every frame goes to the placeholder that follows its root.
  for (let node = FIXED_NODES; node < parent.length; node++)
    if (heir[node] === 0 || heir[node] === NODE_TRUNCATED) heir[node]++;
  const fn = nodes.fn.slice();
  fn[1] = fn[NODE_TRUNCATED + 1] = noSystem && !hide.length ? FN_SYSTEM : FN_HIDDEN;
  return { parent, fn, heir };
}

/**
 * A call to a function that is already on the stack goes beside that earlier call.
 * @param {Shape} shape
 * @param {number} functionCount
 * @returns {Shape}
 */
function foldRecursion({ parent, fn, heir }, functionCount) {
  const folded = parent.slice();
  const path = [0]; // The folded stack, which holds each function once.
  const depthOf = new Int32Array(functionCount);
  const undo = [{ node: 0, depth: 0, replacedNode: 0, replacedDepth: 0 }];
  for (let node = 1; node < parent.length; node++) {
    if (parent[node] < 0) continue;
    let top = undo[undo.length - 1];
    for (; top.node !== parent[node]; top = undo[undo.length - 1]) {
      path[top.depth] = top.replacedNode;
      depthOf[fn[top.node]] = top.replacedDepth;
      undo.pop();
    }
    const known = depthOf[fn[node]];
    const depth = known > 0 && known <= top.depth && fn[path[known]] === fn[node] ? known : top.depth + 1;
    undo.push({ node, depth, replacedNode: path[depth] ?? 0, replacedDepth: known });
    folded[node] = path[depth - 1];
    path[depth] = node;
    depthOf[fn[node]] = depth;
  }
  return { parent: folded, fn, heir };
}

/**
 * @param {Report} report
 * @param {Filters} filters
 * @returns {Shape}
 */
export function reshape(report, filters) {
  const hides = filters.hide.length > 0 || filters.noSystem || filters.noInline;
  const shape = hides ? hideFrames(report, filters) : { ...report.nodes, heir: null };
  return filters.fold ? foldRecursion(shape, report.functions.length) : shape;
}
