// The instruction mix, as a bar chart for each grouping.
import { remember } from '../app.js';
import { bar } from '../ui/columns.js';
import { fill, h, prose } from '../ui/dom.js';
import { formatAmount, formatShare } from '../ui/format.js';

/** @import {App, View} from '../app.js' */
/** @import {Metric} from '../data/report.js' */

/** @type {[string, number][]} Each with its place in a row's name. */
const GROUPINGS = [
  ['By class', 1],
  ['By extension', 2],
  ['By mnemonic', 0],
];

/**
 * The costliest first.
 * @param {NonNullable<Metric['mix']>} mix
 * @param {number} place
 */
function group(mix, place) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const { name, self } of mix) {
    const key = (name.split('\t')[place] ?? name) || '[not decoded]';
    sums.set(key, (sums.get(key) ?? 0) + self);
  }
  return [...sums]
    .map(([name, self]) => ({ name, self }))
    .sort((a, b) => b.self - a.self || (a.name < b.name ? -1 : 1));
}

/**
 * @param {string} title
 * @param {{name: string, self: number}[]} rows The costliest first.
 * @param {Metric} metric
 */
function chart(title, rows, metric) {
  return h(
    'section',
    { class: 'card' },
    h('h2', {}, title),
    h(
      'table',
      { class: 'bars', 'aria-label': title },
      h(
        'tbody',
        {},
        rows.map(({ name, self }) =>
          h(
            'tr',
            {},
            h('th', { scope: 'row', title: name }, name),
            h('td', {}, bar('', self / rows[0].self, name.startsWith('[') ? 'muted' : 'solid')),
            h('td', {}, formatShare(self, metric.total)),
            h('td', { class: 'muted' }, formatAmount(self, metric)),
          ),
        ),
      ),
    ),
  );
}

/**
 * @param {App} app
 * @returns {View}
 */
export function mixView(app) {
  const note = h('p', { class: 'note' });
  const charts = h('div', { class: 'mix' });
  const show = remember((/** @type {Metric} */ metric) =>
    fill(
      charts,
      GROUPINGS.map(([title, place]) => metric.mix && chart(title, group(metric.mix, place), metric)),
    ),
  );
  return {
    element: h('section', { class: 'view page' }, h('div', {}, note, charts)),
    update() {
      const { metric, isWhole } = app.selection;
      const text = !metric.mix
        ? `No instructions are known for ${metric.name}.`
        : [
            metric.exact
              ? `Exact counts of ${metric.name}.`
              : 'Samples by the instruction that they stopped at, which is often just after a slow one.',
            isWhole ? '' : 'This is for the whole profile; `sonde mix` takes the filters as options.',
          ].join(' ');
      fill(note, prose(text));
      show(metric);
    },
  };
}
