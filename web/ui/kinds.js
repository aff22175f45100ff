// The kinds of code that colours stand for. Each name is also a colour in the style sheet.
import { FN_ROOT, FN_TRUNCATED } from '../data/report.js';
import { h, styled } from './dom.js';

/** @import {Cost} from '../data/flat.js' */
/** @import {Module, Report} from '../data/report.js' */

/** @type {Record<string, string>} */
export const KIND_LABELS = {
  own: 'Own code',
  inlined: 'Inlined',
  library: 'Library',
  kernel: 'Kernel',
  runtime: 'JIT or interpreted',
  truncated: 'Truncated',
  other: 'Other',
};

const MODULE_KINDS = {
  program: 'own',
  system: 'library',
  kernel: 'kernel',
  jit: 'runtime',
  interpreted: 'runtime',
  unknown: 'other',
};

/** @type {Record<string, string>} */
const CHANGE_LABELS = {
  'less-3': '−50%',
  'less-2': '−15%',
  'less-1': 'Less',
  same: 'Same or noise',
  'more-1': 'More',
  'more-2': '+15%',
  'more-3': '+50%',
};

/** @param {Module} module */
export function kindOfModule({ kind }) {
  return MODULE_KINDS[kind];
}

/**
 * @param {Report} report
 * @param {number} fn
 */
export function kindOf({ functions, modules }, fn, inlined = false) {
  if (fn === FN_ROOT) return 'other';
  if (fn === FN_TRUNCATED) return 'truncated';
  return inlined ? 'inlined' : kindOfModule(modules[functions[fn].module]);
}

/**
 * The colour for a change in total cost, unless the function moved by no more than noise.
 * @param {Report} report
 * @param {number} fn
 * @param {Cost} cost
 */
export function changeOf({ functions }, fn, { total, totalBefore }) {
  if (total === totalBefore || !(functions[fn].selfChanged || functions[fn].totalChanged)) return 'same';
  const size = Math.abs((total - totalBefore) / totalBefore);
  return `${total > totalBefore ? 'more' : 'less'}-${size >= 0.5 ? 3 : size >= 0.15 ? 2 : 1}`;
}

/** @param {string} kind */
export function swatch(kind) {
  return styled(h('i', { class: 'swatch', title: KIND_LABELS[kind] }), { background: `var(--${kind})` });
}

/**
 * The colours that a profile's graphs use.
 * @param {Report} report
 */
export function legend(report) {
  const used = new Set(report.functions.map((_, fn) => (fn > FN_TRUNCATED ? kindOf(report, fn) : '')));
  used.delete('other');
  if (report.nodes.inlined.includes(1)) used.add('inlined');
  if (report.metrics.some(({ quality }) => quality.complete_stacks < 1)) used.add('truncated');
  const entries = report.comparison
    ? Object.entries(CHANGE_LABELS)
    : Object.entries(KIND_LABELS).filter(([kind]) => used.has(kind));
  return h(
    'div',
    { class: 'legend' },
    entries.map(([kind, label]) => h('span', {}, swatch(kind), label)),
  );
}
