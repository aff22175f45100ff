// The instruction mix, as a bar chart for each grouping.
import { remember } from '../app.js';
import { bar } from '../ui/columns.js';
import { fill, h } from '../ui/dom.js';
import { formatAmount, formatShare } from '../ui/format.js';

/** @import {App, View} from '../app.js' */
/** @import {Metric} from '../data/report.js' */

const GROUPINGS = [
  ['class', 'By class'],
  ['extension', 'By extension'],
  ['mnemonic', 'By mnemonic'],
];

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
      GROUPINGS.map(([key, title]) => metric.mix?.[key] && chart(title, metric.mix[key], metric)),
    ),
  );
  return {
    element: h('section', { class: 'view page' }, h('div', {}, note, charts)),
    update() {
      const { metric, isWhole } = app.selection;
      note.textContent = !metric.mix?.class
        ? `No instructions are known for ${metric.name}.`
        : [
            metric.exact
              ? `Exact ${metric.name}, by the kind of instruction.`
              : 'Samples by the instruction that they stopped at, which is often just after a slow one.',
            isWhole ? '' : 'This is for the whole profile, whatever the filters.',
          ].join(' ');
      show(metric);
    },
  };
}
