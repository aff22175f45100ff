// The columns that several tables share.
import { h, styled } from './dom.js';
import { formatAmount, formatChange, formatCount, formatGrowth, formatShare } from './format.js';
import { kindOf, swatch } from './kinds.js';

/** @import {Cost} from '../data/flat.js' */
/** @import {Report} from '../data/report.js' */
/** @import {Selection} from '../data/selection.js' */
/** @import {Unit} from './format.js' */
/** @import {Column} from './grid.js' */

const DIGIT_WIDTH = 8.4;

/**
 * Room for any amount up to `largest`.
 * @param {number} largest
 * @param {Unit} unit
 */
function amountWidth(largest, unit) {
  return Math.ceil(22 + DIGIT_WIDTH * Math.max(7, formatAmount(largest, unit).replaceAll(',', '').length * 1.17));
}

/**
 * @param {string} text
 * @param {number} share How much of the cell the bar fills.
 */
export function bar(text, share, tone = '') {
  return styled(h('span', { class: `bar ${tone}` }, text), { '--share': `${Math.min(Math.abs(share), 1) * 100}%` });
}

/**
 * @param {Report} report
 * @param {number} fn
 */
export function functionName(report, fn, inlined = false) {
  const { name, short } = report.functions[fn];
  return [
    swatch(kindOf(report, fn, inlined)),
    h('span', { class: 'name' }, short ?? name),
    inlined && h('span', { class: 'tag' }, 'inlined'),
  ];
}

/**
 * @template Row
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => number | undefined} value
 * @param {Unit} unit
 * @param {number} largest
 * @returns {Column<Row>}
 */
export function amountColumn(key, title, value, unit, largest) {
  const width = Math.max(amountWidth(largest, unit), 30 + 7.4 * title.length);
  return { key, title, width, value, cell: (row) => formatAmount(value(row) ?? 0, unit) };
}

/**
 * @template Row
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => number | undefined} value
 * @param {Row[]} rows
 */
export function countColumn(key, title, value, rows) {
  const largest = rows.reduce((most, row) => Math.max(most, value(row) ?? 0), 0);
  return {
    ...amountColumn(key, title, value, { unit: 'count' }, largest),
    cell: (/** @type {Row} */ row) => formatCount(value(row) ?? 0),
  };
}

/**
 * An amount, and beside it its share of the whole as a figure and a bar.
 * @template Row
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => number | undefined} value
 * @param {Unit} unit
 * @param {number} whole
 * @returns {Column<Row>}
 */
export function shareColumn(key, title, value, unit, whole) {
  const cell = (/** @type {Row} */ row) => {
    const amount = value(row) ?? 0;
    return h(
      'span',
      { class: amount ? 'pair share' : 'pair share muted' },
      h('span', {}, formatAmount(amount, unit)),
      bar(amount ? formatShare(amount, whole) : '', whole && amount / whole),
    );
  };
  return { key, title, width: amountWidth(whole, unit) + 72, narrowWidth: 82, value, cell };
}

/**
 * A change, and beside it how large it is for the row. One within noise is grey.
 * @template Row
 * @param {string} key
 * @param {string} title
 * @param {(row: Row) => {before: number, after: number, isNoise: boolean}} sides
 * @param {Selection} selection
 * @returns {Column<Row>}
 */
export function changeColumn(key, title, sides, selection) {
  const whole = Math.max(selection.total, selection.before?.total[0] ?? 0);
  const cell = (/** @type {Row} */ row) => {
    const { before, after, isNoise } = sides(row);
    const tone = isNoise || after === before ? 'muted' : after > before ? 'more' : 'less';
    return h(
      'span',
      { class: `pair ${tone}`, title: isNoise && 'Within noise' },
      h('span', {}, formatChange(after - before, selection.metric)),
      bar(formatGrowth(before, after), (after - before) / Math.max(before, after, 1), tone),
    );
  };
  const value = (/** @type {Row} */ row) => Math.abs(sides(row).after - sides(row).before);
  return { key, title, width: amountWidth(whole, selection.metric) + 84, value, cell };
}

/**
 * Self or total cost; in a comparison, its change and both sides.
 * @template {Cost} Row
 * @param {'self' | 'total'} key
 * @param {Selection} selection
 * @param {(row: Row) => number} [fnOf] The row's function, if it has one, which knows whether it changed.
 * @returns {Column<Row>[]}
 */
export function costColumns(key, selection, fnOf) {
  const { report, metric, total, before } = selection;
  const title = key === 'self' ? 'Self' : 'Total';
  const help = key === 'self' ? 'Cost on top of the stack' : 'Cost anywhere on the stack; recursion counts once';
  if (!before) return [{ ...shareColumn(key, title, (/** @type {Row} */ row) => row[key], metric, total), help }];
  const sides = (/** @type {Row} */ row) => ({
    before: row[`${key}Before`],
    after: row[key],
    isNoise: fnOf !== undefined && !report.functions[fnOf(row)][`${key}Changed`],
  });
  const largest = Math.max(total, before.total[0]);
  return [
    { ...changeColumn(key, `${title} change`, sides, selection), help },
    amountColumn(`${key}-before`, 'Before', (row) => row[`${key}Before`], metric, largest),
    amountColumn(`${key}-after`, 'After', (row) => row[key], metric, largest),
  ];
}

/**
 * @template Row
 * @param {Report} report
 * @param {(row: Row) => number} fnOf
 * @param {(row: Row) => boolean} [isInlined]
 * @returns {Column<Row>}
 */
export function functionColumn(report, fnOf, isInlined) {
  return {
    key: 'name',
    title: 'Function',
    width: 220,
    isText: true,
    grows: true,
    value: (row) => report.functions[fnOf(row)].name,
    cell: (row) => functionName(report, fnOf(row), isInlined?.(row)),
  };
}

/**
 * @template Row
 * @param {Report} report
 * @param {(row: Row) => number} fnOf
 * @returns {Column<Row>[]} None if no module has a name.
 */
export function moduleColumns({ functions, modules }, fnOf) {
  const longest = modules.reduce((most, { name }) => Math.max(most, name.length), 0);
  const value = (/** @type {Row} */ row) => modules[functions[fnOf(row)].module].name;
  return longest
    ? [
        {
          key: 'module',
          title: 'Module',
          width: Math.min(180, 24 + 7.4 * Math.max(longest, 8)),
          isText: true,
          value,
          cell: (row) => h('span', { class: 'muted' }, value(row)),
        },
      ]
    : [];
}
