// The search box, the filters, and a chip for each filter that is on.
import { describeTerm } from '../data/patterns.js';
import { processLabel, threadLabel } from '../data/report.js';
import { FILTER_KEYS } from '../data/selection.js';
import { toggle } from '../ui/controls.js';
import { button, fill, h } from '../ui/dom.js';
import { formatAmount, formatShare, formatTime } from '../ui/format.js';

/** @import {App, View} from '../app.js' */
/** @import {Selection} from '../data/selection.js' */
/** @import {Changes} from '../ui/state.js' */

const MOST_THREAD_CHOICES = 500;

/**
 * A range of calls is measured on the clock, while the profile's total may have the cost of tracing taken out.
 * @param {Selection} selection
 */
export function shareOfProfile({ report, filters, metric, total }) {
  return filters.time && report.hasSpans ? 'in this range' : `${formatShare(total, metric.total)} of the profile`;
}

/**
 * @param {App} app
 * @returns {View}
 */
function searchBox(app) {
  const { state, report } = app;
  const input = h('input', {
    type: 'search',
    placeholder: 'Search functions  /',
    'aria-label': 'Search functions',
    spellcheck: 'false',
    title: 'Text, a regular expression, or module:NAME',
    input: () => state.set({ search: input.value }, state.has('search')),
  });
  const result = h('output');
  const actions = h(
    'span',
    { class: 'actions' },
    report.hasStacks && [
      button('Focus', 'Keep only the stacks that hold a match', () => app.addFilter('focus', `/${input.value}`)),
      button('Hide', 'Charge the cost of the matches to their callers', () => app.addFilter('hide', `/${input.value}`)),
      button('Ignore', 'Drop the stacks that hold a match', () => app.addFilter('ignore', `/${input.value}`)),
    ],
  );
  return {
    element: h('div', { class: 'search', role: 'search' }, input, result, actions),
    focus: () => input.select(),
    update() {
      const {
        search,
        selection: { total, metric },
      } = app;
      if (input.value !== state.get('search')) input.value = state.get('search');
      const found = app.highlight !== null;
      actions.hidden = !found;
      fill(
        result,
        search &&
          (found
            ? ['Matched ', h('b', {}, formatShare(search.cost, total)), ` (${formatAmount(search.cost, metric)})`]
            : 'No match'),
      );
    },
  };
}

/**
 * @param {App} app
 * @returns {View[]} None if there is no choice.
 */
function threadChoice(app) {
  const { report, state } = app;
  const { thread, process } = report.metrics[report.metric].tables;
  if (!thread || !process || thread.ids.length < 2) return [];
  /** @type {(label: string, key: string, ids: number[], name: typeof threadLabel) => HTMLElement} */
  const group = (label, key, ids, name) =>
    h(
      'optgroup',
      { label },
      ids.slice(0, MOST_THREAD_CHOICES).map((id) => h('option', { value: `${key}=${id}` }, name(report, id))),
    );
  const element = h(
    'select',
    {
      'aria-label': 'Thread',
      change: () =>
        state.set({ thread: null, process: null, ...Object.fromEntries(new URLSearchParams(element.value)) }),
    },
    h('option', { value: '' }, 'All threads'),
    process.ids.length > 1 && group('Processes', 'process', process.ids, processLabel),
    group('Threads', 'thread', thread.ids, threadLabel),
  );
  const update = () => {
    const key = ['thread', 'process'].find((name) => state.has(name));
    element.value = key ? `${key}=${state.get(key)}` : '';
  };
  return [{ element, update }];
}

/**
 * @param {App} app
 * @returns {View & {search: View}}
 */
export function toolbar(app) {
  const { report, state } = app;
  const search = searchBox(app);
  const hasSystemCode = report.modules.some(({ kind }) => kind === 'system' || kind === 'kernel');
  const moves = { zoom: null, window: null };
  const controls = [
    ...threadChoice(app),
    ...(!report.hasStacks
      ? []
      : [
          hasSystemCode &&
            toggle(
              state,
              'no-system',
              'Hide system code',
              'Charge system libraries and the kernel to their callers',
              moves,
            ),
          report.nodes.inlined.includes(1) &&
            toggle(state, 'no-inline', 'Hide inlined', 'Charge inlined code to the function that holds it', moves),
          toggle(state, 'fold', 'Fold recursion', 'Show each function once in a stack', moves),
        ]),
  ].filter((control) => control !== false);
  return {
    search,
    element: h(
      'div',
      { class: 'toolbar' },
      search.element,
      h(
        'div',
        { class: 'actions' },
        controls.map(({ element }) => element),
      ),
    ),
    update: () => [search, ...controls].forEach((control) => control.update()),
  };
}

/**
 * @param {App} app
 * @returns {[string, string, Changes][]} For each filter, its kind, its value and how to remove it.
 */
function activeFilters({ report, state, selection: { filters } }) {
  const { time, thread, process } = filters;
  const step = report.timed?.step[0] ?? 1;
  /** @type {([string, string, Changes] | false | null)[]} */
  const chips = [
    time && ['Time', time.map((end) => formatTime(end, step, report.timeUnit, time[1])).join(' – '), { time: null }],
    thread >= 0 && ['Thread', threadLabel(report, thread), { thread: null }],
    process >= 0 && ['Process', processLabel(report, process), { process: null }],
    filters.noSystem && ['Hide', 'system code', { 'no-system': null }],
    filters.noInline && ['Hide', 'inlined code', { 'no-inline': null }],
    filters.fold && ['Fold', 'recursion', { fold: null }],
  ];
  for (const [key, label] of [
    ['focus', 'Focus'],
    ['hide', 'Hide'],
    ['ignore', 'Ignore'],
  ])
    for (const term of state.all(key))
      chips.push([
        label,
        describeTerm(report, term),
        { [key]: state.all(key).filter((other) => other !== term), zoom: null },
      ]);
  return chips.filter((chip) => chip !== false && chip !== null);
}

/**
 * @param {App} app
 * @returns {View}
 */
export function filterChips(app) {
  const { state } = app;
  const element = h('div', { class: 'chips', role: 'group', 'aria-label': 'Filters' });
  const clear = () => state.set(Object.fromEntries([...FILTER_KEYS, 'zoom'].map((key) => [key, null])));
  const update = () => {
    const { total, metric } = app.selection;
    const chips = activeFilters(app).map(([kind, value, removal]) =>
      h(
        'button',
        { type: 'button', class: 'chip', title: `Remove this filter: ${value}`, click: () => state.set(removal) },
        h('b', {}, kind),
        h('span', { class: 'name' }, value),
        '×',
      ),
    );
    element.hidden = !chips.length;
    fill(
      element,
      chips,
      h('button', { type: 'button', class: 'link', click: clear }, 'Clear all'),
      app.report.stated &&
        app.report.hasStacks &&
        h('span', { class: 'muted' }, 'The smallest stacks were merged, so filtered figures may be low.'),
      h('output', { class: 'muted' }, `${formatAmount(total, metric)}, ${shareOfProfile(app.selection)}`),
    );
  };
  return { element, update };
}
