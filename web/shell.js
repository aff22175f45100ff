// The frame around the views: the tabs, what they share, and the keys that work everywhere.
import { App } from './app.js';
import { forgetColours } from './charts/canvas.js';
import { readColumns } from './data/payload.js';
import { fill, h, iconButton } from './ui/dom.js';
import { State } from './ui/state.js';
import { hideTooltip } from './ui/tooltip.js';
import { detailsPanel, toggleDetails } from './views/details.js';
import { flameView } from './views/flame.js';
import { functionsView } from './views/functions.js';
import { helpDialog } from './views/help.js';
import { mixView } from './views/mix.js';
import { modulesView, threadsView } from './views/owners.js';
import { summaryView } from './views/summary.js';
import { overviewStrip, timelineView } from './views/timeline.js';
import { filterChips, toolbar } from './views/toolbar.js';
import { treeView } from './views/tree.js';

/** @import {View} from './app.js' */
/** @import {Report} from './data/report.js' */

/**
 * @typedef {object} Tab
 * @property {string} id
 * @property {string} label
 * @property {(app: App) => View} create
 * @property {(report: Report) => boolean} [hasData]
 * @property {boolean} [showsFunctions] It has the search, the filters and the panel for the selected function.
 * @property {boolean} [showsOverview]
 */

/** @type {Tab[]} */
const TABS = [
  { id: 'summary', label: 'Summary', create: summaryView },
  {
    id: 'flame',
    label: 'Flame graph',
    create: flameView,
    showsFunctions: true,
    showsOverview: true,
    hasData: (report) => report.hasStacks,
  },
  { id: 'functions', label: 'Functions', create: functionsView, showsFunctions: true, showsOverview: true },
  {
    id: 'tree',
    label: 'Call tree',
    create: treeView,
    showsFunctions: true,
    showsOverview: true,
    hasData: (report) => report.hasStacks,
  },
  {
    id: 'timeline',
    label: 'Timeline',
    create: timelineView,
    showsFunctions: true,
    hasData: (report) => report.isTimed,
  },
  {
    id: 'threads',
    label: 'Threads',
    create: threadsView,
    showsOverview: true,
    hasData: ({ threads }) => threads.length > 1 || threads.some(({ tid }) => tid),
  },
  {
    id: 'modules',
    label: 'Modules',
    create: modulesView,
    showsOverview: true,
    hasData: ({ modules }) => modules.some(({ name }) => name),
  },
  { id: 'mix', label: 'Instructions', create: mixView, hasData: ({ metrics }) => metrics.some(({ mix }) => mix) },
];

const PREFERS_DARK = matchMedia('(prefers-color-scheme: dark)');

export class Shell {
  /** @type {Map<Tab, View>} */
  #views = new Map();
  #isLoadingTimeline = false;
  #main = h('main');
  #help = helpDialog();
  #app;
  #tabs;
  #tabButtons;
  #metrics;
  #toolbar;
  #chips;
  #overview;
  #details;

  /** @param {Report} report */
  constructor(report) {
    const state = new State(() => this.update());
    const app = (this.#app = new App(report, state));
    this.#tabs = TABS.filter(({ hasData }) => hasData?.(report) ?? true);
    this.#tabButtons = this.#tabs.map(({ id, label }, index) =>
      h('button', { type: 'button', title: `Key: ${index + 1}`, click: () => app.show(id) }, label),
    );
    this.#metrics = h(
      'select',
      {
        'aria-label': 'Metric',
        hidden: report.metrics.length < 2 || Boolean(report.comparison),
        change: () => state.set({ metric: this.#metrics.selectedIndex, window: null }),
      },
      report.metrics.map(({ name }) => h('option', {}, name)),
    );
    this.#toolbar = toolbar(app);
    this.#chips = filterChips(app);
    this.#overview = overviewStrip(app);
    this.#details = detailsPanel(app);
    document.body.append(
      this.#renderHeader(),
      this.#toolbar.element,
      this.#overview.element,
      this.#chips.element,
      this.#main,
      this.#details.element,
      this.#help,
    );
    document.addEventListener('keydown', (event) => this.#onKey(event));
    PREFERS_DARK.addEventListener('change', () => {
      forgetColours();
      this.update();
    });
  }

  get #tab() {
    return this.#tabs.find(({ id }) => id === this.#app.state.get('view')) ?? this.#tabs[0];
  }

  update() {
    const app = this.#app;
    const { report, state } = app;
    const tab = this.#tab;
    if (report.isTimed && !report.timed) {
      // The timeline is unpacked after the first view is drawn, unless that view needs it.
      if (!this.#isLoadingTimeline) this.#loadTimeline();
      if (state.has('time') || tab.id === 'timeline') return;
    }
    this.#applyTheme();
    hideTooltip();
    this.#metrics.selectedIndex = app.selection.filters.metric;
    this.#tabButtons.forEach((button, index) => button.setAttribute('aria-current', String(this.#tabs[index] === tab)));
    /** @type {[View, boolean | undefined][]} */
    const parts = [
      [this.#toolbar, tab.showsFunctions],
      [this.#chips, true],
      [this.#overview, tab.showsOverview && report.isTimed],
      [this.#details, tab.showsFunctions && app.fn >= 0],
    ];
    for (const [part, isShown] of parts) {
      part.element.hidden = !isShown;
      if (isShown) part.update();
    }
    const view = this.#views.get(tab) ?? tab.create(app);
    this.#views.set(tab, view);
    if (view.element.parentNode !== this.#main) fill(this.#main, view.element);
    view.update();
  }

  async #loadTimeline() {
    this.#isLoadingTimeline = true;
    await new Promise((resolve) => {
      setTimeout(resolve);
    });
    this.#app.report.timed = await readColumns('timed');
    this.update();
  }

  #renderHeader() {
    const { title } = this.#app.report;
    return h(
      'header',
      { class: 'top' },
      h('span', { class: 'brand' }, h('i'), 'Sonde'),
      h('nav', { 'aria-label': 'Views' }, this.#tabButtons),
      h('span', { class: 'command muted', title }, title),
      this.#metrics,
      iconButton('Light or dark', '◐', () => this.#switchTheme()),
      iconButton('Keyboard', '?', () => this.#help.showModal()),
    );
  }

  #applyTheme() {
    const { dataset } = document.documentElement;
    const theme = this.#app.state.get('theme');
    if (dataset.theme !== theme) forgetColours();
    dataset.theme = theme;
  }

  #switchTheme() {
    const { state } = this.#app;
    const isDark = state.has('theme') ? state.get('theme') === 'dark' : PREFERS_DARK.matches;
    state.set({ theme: isDark === PREFERS_DARK.matches && (isDark ? 'light' : 'dark') }, true);
  }

  /** Undoes the most recent kind of step that is still in force. */
  #escape() {
    const { state } = this.#app;
    const keys = [['search'], ['zoom', 'window'], ['fn'], ['time']].find((group) =>
      group.some((key) => state.has(key)),
    );
    state.set(Object.fromEntries((keys ?? []).map((key) => [key, null])));
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || event.defaultPrevented || this.#help.open) return;
    if (event.target instanceof HTMLSelectElement) return;
    const action = event.target instanceof HTMLInputElement ? this.#searchAction(event.key) : this.#action(event.key);
    if (!action) return;
    event.preventDefault();
    action();
  }

  #focusView() {
    this.#views.get(this.#tab)?.focus?.();
  }

  /** @param {string} key */
  #searchAction(key) {
    return (
      ['Enter', 'Escape', 'ArrowDown'].includes(key) &&
      (() => {
        if (key === 'Escape') this.#app.state.set({ search: null });
        this.#focusView();
      })
    );
  }

  /** @param {string} key */
  #action(key) {
    const app = this.#app;
    const {
      state,
      fn,
      report: { hasStacks },
    } = app;
    const { showsFunctions } = this.#tab;
    const filter = (/** @type {'focus' | 'hide' | 'ignore'} */ kind) =>
      showsFunctions && hasStacks && fn >= 0 && (() => app.addFilter(kind, `f${fn}`));
    const tab = /^\d$/.test(key) && this.#tabs[Number(key) - 1];
    if (tab)
      return () => {
        app.show(tab.id);
        this.#focusView();
      };
    /** @type {Record<string, (() => void) | false | undefined>} */
    const actions = {
      '/': () => {
        if (!showsFunctions) app.show('functions');
        this.#toolbar.search.focus?.();
      },
      '?': () => this.#help.showModal(),
      Escape: () => this.#escape(),
      t: () => this.#switchTheme(),
      i: () => state.set({ invert: !state.has('invert'), zoom: null, window: null }),
      c: showsFunctions && fn >= 0 && (() => toggleDetails(app)),
      f: filter('focus'),
      h: filter('hide'),
      x: filter('ignore'),
    };
    return actions[key];
  }
}
