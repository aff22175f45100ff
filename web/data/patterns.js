// Which functions a search or a filter picks. A filter's term is "f" and a function's id, "m" and a module's id,
// or "/" and a search.
import { FIRST_REAL_FN } from './report.js';

/** @import {Func, Module, Report} from './report.js' */

/**
 * C++ names are full of brackets and stars, so a search is a regular expression only if no name holds it as typed.
 * Case matters only when it has a capital.
 * @param {string} search
 * @param {Func[]} functions
 */
function compile(search, functions) {
  const flags = search === search.toLowerCase() ? 'i' : '';
  const literal = new RegExp(search.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), flags);
  try {
    return functions.some(({ name }) => literal.test(name)) ? literal : new RegExp(search, flags);
  } catch {
    return literal;
  }
}

/**
 * @param {string} term
 * @param {Func[]} functions
 * @returns {{picksModule?: (module: Module, id: number) => boolean, picks?: (fn: Func, id: number) => boolean}}
 */
function parseTerm(term, functions) {
  const text = term.slice(1);
  if (term[0] === 'f') return { picks: (_, id) => id === Number(text) };
  if (term[0] === 'm') return { picksModule: (_, id) => id === Number(text) };
  if (/^module:[^:]/.test(text)) return { picksModule: ({ name }) => `module:${name}` === text };
  const pattern = compile(text, functions);
  return {
    // A frame that is made up, such as [truncated], has to be asked for by its whole name.
    picks: ({ name }, id) => (id < FIRST_REAL_FN ? name === text || name === `[${text}]` : pattern.test(name)),
    // As in the terminal, a library matches by the start of its name, and the program itself never does.
    picksModule: ({ name, kind }) => (kind !== 'program' || name.includes('.so')) && name.search(pattern) === 0,
  };
}

/**
 * For each function, 1 if any of the terms picks it.
 * @param {Report} report
 * @param {string[]} terms
 */
export function matchFunctions({ functions, modules }, terms) {
  const matched = new Uint8Array(functions.length);
  for (const { picks, picksModule } of terms.map((term) => parseTerm(term, functions))) {
    const inModule = modules.map((module, id) => picksModule?.(module, id));
    for (let id = 1; id < functions.length; id++)
      if (inModule[functions[id].module] || picks?.(functions[id], id)) matched[id] = 1;
  }
  return matched;
}

/**
 * @param {Report} report
 * @param {string} term
 */
export function describeTerm({ functions, modules }, term) {
  const id = Number(term.slice(1));
  return (term[0] === 'f' ? functions[id]?.name : term[0] === 'm' ? modules[id]?.name : term.slice(1)) ?? term;
}

/**
 * For each node, 1 if its stack holds one of the functions.
 * @param {{parent: Int32Array, fn: Int32Array}} nodes A parent of -1 leaves a node out.
 * @param {Uint8Array} functions
 */
export function stacksHolding({ parent, fn }, functions) {
  const holds = new Uint8Array(parent.length);
  for (let node = 1; node < parent.length; node++)
    if (parent[node] >= 0) holds[node] = holds[parent[node]] | functions[fn[node]];
  return holds;
}
