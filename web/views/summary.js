// The first page: what was measured, how far to trust it, and where the cost is.
import { remember } from '../app.js';
import { FlameGraph } from '../charts/flame-graph.js';
import { button, fill, h, prose, styled } from '../ui/dom.js';
import {
  formatAmount,
  formatChange,
  formatCount,
  formatGrowth,
  formatKey,
  formatPlural,
  formatShare,
} from '../ui/format.js';
import { Grid } from '../ui/grid.js';
import { KIND_LABELS, kindOf, legend, swatch } from '../ui/kinds.js';
import { shareOfProfile } from './toolbar.js';
import { callColumns, functionColumns, rankedFunctions } from './functions.js';

/** @import {App, View} from '../app.js' */
/** @import {FlatRow} from '../data/flat.js' */
/** @import {Comparison, Metric} from '../data/report.js' */
/** @import {Selection} from '../data/selection.js' */
/** @import {Child} from '../ui/dom.js' */

const HOTTEST = 10;
const PREVIEW_ROWS = 40;
const GOOD_SHARE = 0.97;
const SLIGHT_SHARE = 0.005;
const FIRST_SHORTFALLS = 3;

/**
 * @param {string} label
 * @param {string} value
 * @param {Child} [detail]
 */
function tile(label, value, detail, tone = '') {
  return h(
    'div',
    { class: 'tile' },
    h('dt', {}, label),
    h('dd', { class: tone }, value),
    h('dd', { class: 'muted' }, detail),
  );
}

/** @param {App} app */
function runTiles({ report, selection, flat }) {
  const { metric, total, samples, threadCosts, isWhole } = selection;
  const threads = report.threads.filter((_, id) => threadCosts[id] !== 0);
  const processes = new Set(threads.map(({ process }) => process)).size;
  const modules = new Set(flat.rows.map(({ id }) => report.modules[report.functions[id].module].name).filter(Boolean));
  const unit = ['ns', 'bytes', 'count', metric.name].includes(metric.unit) ? '' : metric.unit;
  const detail = !isWhole ? shareOfProfile(selection) : samples ? formatPlural(samples, 'sample') : unit;
  const elapsed =
    report.duration > 0 && report.duration !== metric.total && formatAmount(report.duration, { unit: report.timeUnit });
  const busy = isWhole && metric.name === 'cpu-time' && report.timeUnit === 'ns' && total / report.duration;
  return [
    tile(metric.name, formatAmount(total, metric), detail),
    elapsed &&
      tile('Duration', elapsed, busy ? `${busy.toFixed(2)} CPUs busy` : report.timeUnit !== 'ns' && report.timeUnit),
    flat.hasCalls && tile('Calls', formatCount(flat.rows.reduce((sum, { calls }) => sum + calls, 0))),
    tile('Functions', formatCount(flat.rows.length), modules.size > 0 && `in ${formatPlural(modules.size, 'module')}`),
    threads.some(({ tid }) => tid) &&
      tile('Threads', formatCount(threads.length), `in ${formatPlural(processes, 'process', 'processes')}`),
  ];
}

/**
 * @param {App} app
 * @param {Comparison} comparison
 */
function comparisonTiles({ report, selection: { metric, total, before }, flat }, comparison) {
  const earlier = before?.total[0] ?? 0;
  const changed = flat.rows.filter(({ id }) => report.functions[id].selfChanged).length;
  return [
    tile(`${metric.name} before`, formatAmount(earlier, metric), comparison.before),
    tile(`${metric.name} after`, formatAmount(total, metric), comparison.after),
    tile(
      'Change',
      formatGrowth(earlier, total) || 'none',
      formatChange(total - earlier, metric),
      !changed || total === earlier ? '' : total > earlier ? 'more' : 'less',
    ),
    tile('Self cost changed in', formatCount(changed), `of ${formatPlural(flat.rows.length, 'function')}`),
  ];
}

/**
 * @param {Metric} metric
 * @param {string} label
 * @param {string[]} remarks
 */
function verdict({ quality, notes, total, samples, exact }, label, remarks) {
  const lost = quality.lost_samples;
  const isGood = total !== 0 && quality.complete_stacks >= GOOD_SHARE && quality.named >= GOOD_SHARE && !lost;
  const headline =
    !total && !samples
      ? 'Nothing was measured here: the run was too short, or the selection too narrow'
      : [
          `${formatShare(quality.complete_stacks)} whole stacks`,
          `${formatShare(quality.named)} named`,
          (lost > 0 || (samples > 0 && !exact)) && `${lost ? formatCount(lost) : 'no'} samples lost`,
          quality.throttled_samples > 0 && `${formatCount(quality.throttled_samples)} throttled`,
        ]
          .filter(Boolean)
          .join(', ');
  const shortfalls = quality.shortfalls.map(({ share, cause, cure }) =>
    h('li', {}, h('b', {}, formatShare(share)), ' ', prose(`${cause}${cure ? `; ${cure}` : ''}.`)),
  );
  const notable = quality.shortfalls.filter(({ share }) => share >= SLIGHT_SHARE).length;
  const rest = shortfalls.splice(Math.min(notable, FIRST_SHORTFALLS));
  return h(
    'section',
    { class: isGood ? 'verdict good' : 'verdict' },
    h('p', {}, h('b', {}, `${isGood ? '✓' : '!'} ${label}: `), `${headline}.`),
    h(
      'ul',
      {},
      shortfalls,
      [...notes, ...remarks].map((note) => h('li', {}, prose(note))),
    ),
    rest.length > 0 &&
      h('details', {}, h('summary', {}, formatPlural(rest.length, 'smaller shortfall')), h('ul', {}, rest)),
  );
}

/** @param {App} app */
function verdicts({ report: { comparison, metrics, limits }, selection: { metric } }) {
  if (!comparison) return [verdict(metric, 'Verdict', limits)];
  return [
    h('p', {}, comparison.verdict, !comparison.exact && ' Changes within noise are grey.'),
    h('div', { class: 'sides' }, verdict(metrics[1], 'Before', []), verdict(metrics[0], 'After', limits)),
  ];
}

/**
 * Self cost by kind of code, as one bar. Null if it is all of one kind.
 * @param {App} app
 */
function kindsBar({ report, flat, selection: { total } }) {
  const costs = new Map(Object.keys(KIND_LABELS).map((kind) => [kind, 0]));
  for (const { id, self } of flat.rows) costs.set(kindOf(report, id), (costs.get(kindOf(report, id)) ?? 0) + self);
  const parts = [...costs].filter(([, cost]) => cost > 0);
  return parts.length < 2 || report.comparison
    ? null
    : h(
        'div',
        { class: 'kinds' },
        h(
          'div',
          { class: 'stack' },
          parts.map(([kind, cost]) =>
            styled(h('i'), { background: `var(--${kind})`, flex: `${(cost / total) * 100} 0 1px` }),
          ),
        ),
        h(
          'div',
          { class: 'legend' },
          parts.map(([kind, cost]) =>
            h('span', {}, swatch(kind), `${KIND_LABELS[kind]} `, h('b', {}, formatShare(cost, total))),
          ),
        ),
      );
}

/**
 * @param {string} title
 * @param {Child[]} tools
 * @param {Child} content
 */
function card(title, tools, content) {
  return h('section', { class: 'card' }, h('header', {}, h('h2', {}, title), tools), content);
}

/** @param {App} app */
function facts({ report }) {
  const rows = [
    ['Command', report.comparison ? '' : report.title],
    ['Started', report.startMs ? new Date(report.startMs).toLocaleString() : ''],
    ...Object.entries(report.facts).map(([key, value]) => [formatKey(key), value]),
    ['Written by', `Sonde ${report.version}`],
  ].filter(([, value]) => value);
  return h(
    'dl',
    { class: 'facts' },
    rows.flatMap(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]),
  );
}

/**
 * @param {App} app
 * @returns {View}
 */
export function summaryView(app) {
  const { report } = app;
  const { comparison } = report;
  const top = h('div', { class: 'headline' });
  /** @type {Grid<FlatRow>} */
  const hottest = new Grid({
    label: 'Hottest functions',
    empty: 'None.',
    open: ({ id }) => app.show('functions', { fn: id }),
  });
  const graph = new FlameGraph(
    app,
    (context) => app.show('flame', { zoom: context.path(), fn: context.fn || null, invert: null }),
    PREVIEW_ROWS,
  );
  const showFigures = remember((/** @type {Selection} */ selection) => {
    fill(
      top,
      h('dl', { class: 'tiles' }, comparison ? comparisonTiles(app, comparison) : runTiles(app)),
      kindsBar(app),
      verdicts(app),
    );
    hottest.show(
      functionColumns(app, callColumns(selection, app.flat).slice(0, 1)).filter(({ key }) => !key.startsWith('total-')),
      rankedFunctions(app).slice(0, HOTTEST),
    );
  });
  return {
    element: h(
      'section',
      { class: 'view page summary' },
      h(
        'div',
        {},
        h('h1', { title: report.title }, report.title),
        top,
        card(
          comparison ? 'Largest changes' : 'Hottest functions',
          [button('All functions', 'Open the table of functions', () => app.show('functions'))],
          hottest.element,
        ),
        report.hasStacks &&
          card(
            'Flame graph',
            [legend(report), button('Explore', 'Open the flame graph', () => app.show('flame'))],
            graph.element,
          ),
        card(comparison ? 'About the later run' : 'About this run', [], facts(app)),
      ),
    ),
    update() {
      showFigures(app.selection);
      if (report.hasStacks) graph.show({ zoomed: app.tree(false), window: { start: 0, end: 1 } });
    },
  };
}
