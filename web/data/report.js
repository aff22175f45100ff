// The profile as the page holds it. src/render/html/ writes these shapes.
import { hasBlock, readColumns, readJson } from './payload.js';

/**
 * @typedef {object} Func
 * @property {string} name
 * @property {string} [short] A long C++ or Rust name without its least telling parts.
 * @property {string} [brief] Likewise, with room for little more than its last part.
 * @property {number} module
 * @property {string} [file]
 * @property {number} [line]
 * @property {string} [address]
 * @property {number} [size]
 * @property {boolean} [selfChanged] In a comparison: by more than noise.
 * @property {boolean} [totalChanged]
 *
 * @typedef {'program' | 'system' | 'kernel' | 'jit' | 'interpreted' | 'unknown'} ModuleKind
 * @typedef {{name: string, path: string, kind: ModuleKind}} Module
 * @typedef {{name: string, tid: number, process: number, start: number, end: number}} Thread
 * @typedef {{name: string, pid: number}} Process
 * @typedef {{time: number, thread: number, text: string}} Mark The thread is -1 for none.
 *
 * @typedef {object} Quality As `sonde info --format json` gives it.
 * @property {number} complete_stacks
 * @property {number} named
 * @property {number} lost_samples
 * @property {number} throttled_samples
 * @property {{share: number, cause: string, cure?: string}[]} shortfalls
 *
 * @typedef {object} TableColumn
 * @property {string} key
 * @property {string} title
 * @property {'text' | 'integer' | 'amount' | 'address' | 'flag'} kind
 * @property {string} unit
 * @property {number} decimals
 *
 * @typedef {object} Table
 * @property {TableColumn[]} columns
 * @property {Record<string, string | number | undefined>[]} rows As `sonde report --format json` gives them.
 * @property {number[]} ids Of each row's thread, process or module.
 *
 * @typedef {object} Comparison
 * @property {string} before
 * @property {string} after
 * @property {string} verdict
 * @property {boolean} exact Both sides are counts, so there is no noise.
 *
 * @typedef {object} Metric
 * @property {string} name
 * @property {string} unit
 * @property {number} decimals
 * @property {boolean} exact
 * @property {number} total
 * @property {number} samples
 * @property {Quality} quality
 * @property {string[]} notes
 * @property {Record<string, Table | undefined>} tables
 * @property {{name: string, self: number}[]} [mix] A name is a mnemonic, class and extension with tabs between, or
 *   the reason why there are none.
 *
 * @typedef {object} Description
 * @property {string} title
 * @property {string} version
 * @property {number} duration
 * @property {{start: number, end: number}} period What the timeline covers.
 * @property {number} startMs
 * @property {string} timeUnit
 * @property {boolean} hasStacks
 * @property {boolean} hasCalls
 * @property {boolean} hasExtremes
 * @property {boolean} hasSelfExtremes
 * @property {number} metric The one to show first.
 * @property {Metric[]} metrics In a comparison, the second is the first as it was before.
 * @property {Comparison} [comparison]
 * @property {Record<string, string>} facts
 * @property {string[]} limits What was left out to keep the page small.
 * @property {Func[]} functions
 * @property {Module[]} modules
 * @property {Thread[]} threads
 * @property {Process[]} processes
 * @property {Mark[]} marks
 *
 * @typedef {Record<string, Float64Array>} Columns
 *
 * @typedef {object} Nodes The calling contexts, in preorder. Node 0 is the root.
 * @property {Int32Array} parent
 * @property {Int32Array} fn
 * @property {Uint8Array} inlined
 * @property {Int32Array} lastOfFunction By function. With the next, a list of its nodes that ends with 0.
 * @property {Int32Array} previousOfFunction
 *
 * @typedef {Description & {nodes: Nodes, costs: Columns, calls: Columns | null, stated: Columns | null,
 *   timed: Columns | null, isTimed: boolean, hasSpans: boolean}} Report
 */

/** The first functions are made up. Their ids and those of the first nodes match src/render/html/page.h. */
export const FN_ROOT = 0;
export const FN_TRUNCATED = 1;
export const FN_HIDDEN = 2;
export const FN_SYSTEM = 3;
export const FIRST_REAL_FN = 5;
export const NODE_TRUNCATED = 2;
export const FIXED_NODES = 4;

/**
 * @param {Columns} columns
 * @param {number} functionCount
 * @returns {Nodes}
 */
function linkNodes({ rise, key }, functionCount) {
  const nodes = {
    parent: new Int32Array(key.length),
    fn: new Int32Array(key.length),
    inlined: new Uint8Array(key.length),
    lastOfFunction: new Int32Array(functionCount),
    previousOfFunction: new Int32Array(key.length),
  };
  nodes.parent[0] = -1;
  for (let node = 1; node < key.length; node++) {
    let parent = node - 1;
    for (let steps = rise[node]; steps > 0; steps--) parent = nodes.parent[parent];
    nodes.parent[node] = parent;
    const fn = (nodes.fn[node] = key[node] >> 1);
    nodes.previousOfFunction[node] = nodes.lastOfFunction[fn];
    nodes.lastOfFunction[fn] = node;
    nodes.inlined[node] = key[node] & 1;
  }
  return nodes;
}

/**
 * Unpacks what the first view needs. `timed` is left for later.
 * @returns {Promise<Report>}
 */
export async function loadReport() {
  /** @param {string} id */
  const optional = (id) => (hasBlock(id) ? readColumns(id) : null);
  const [description, nodes, costs, calls, stated] = await Promise.all([
    readJson('description'),
    readColumns('nodes'),
    readColumns('costs'),
    optional('calls'),
    optional('stated'),
  ]);
  /** @type {Mark[]} */ (description.marks).sort((a, b) => a.time - b.time);
  return {
    ...description,
    nodes: linkNodes(nodes, description.functions.length),
    costs,
    calls,
    stated,
    timed: null,
    isTimed: hasBlock('timed'),
    hasSpans: hasBlock('spans'),
  };
}

/**
 * @param {Report} report
 * @param {number} id
 */
export function threadLabel(report, id) {
  const { name, tid, process } = report.threads[id];
  return `${name || report.processes[process].name || 'thread'}${tid ? ` (${tid})` : ''}`;
}

/**
 * @param {Report} report
 * @param {number} id
 */
export function processLabel(report, id) {
  const { name, pid } = report.processes[id];
  return `${name || 'process'}${pid ? ` (${pid})` : ''}`;
}
