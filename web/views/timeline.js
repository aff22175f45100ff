// Activity over time: a strip for the whole profile above other views, and a view with a track for each thread.
import { remember } from '../app.js';
import { Track, drawAxis, measureActivity } from '../charts/activity.js';
import { CallChart } from '../charts/call-chart.js';
import { RangeOverlay, selectPeriod } from '../charts/range.js';
import { Viewport } from '../charts/viewport.js';
import { readColumns } from '../data/payload.js';
import { threadLabel } from '../data/report.js';
import { spansFromSamples } from '../data/sampled-spans.js';
import { button, fill, h, prose } from '../ui/dom.js';
import { formatAmount, formatCount, formatPlural, formatTime } from '../ui/format.js';
import { legend } from '../ui/kinds.js';

/** @import {App, View} from '../app.js' */
/** @import {Period} from '../charts/activity.js' */
/** @import {Columns, Report} from '../data/report.js' */

const STRIP_DELAY_MS = 60;
const MOST_TRACKS = 200;
const MOST_MARK_BUTTONS = 100;

/**
 * @param {App} app
 * @returns {View}
 */
export function overviewStrip(app) {
  const { period } = app.report;
  const axis = h('canvas');
  const track = new Track(app, -1, 40);
  const area = h(
    'div',
    { class: 'lane', 'aria-label': 'Activity over time. Drag to select a range.' },
    axis,
    track.canvas,
  );
  const overlay = new RangeOverlay(app, area);
  area.append(overlay.element);
  const measure = remember(measureActivity);
  const trackOf = app.report.threads.map(() => 0);
  const draw = () => {
    const width = area.clientWidth;
    if (!width) return;
    drawAxis(axis, period, width, app.report.timeUnit);
    if (app.report.timed) track.draw(period, width, measure(app.selection, app.highlight, period, width, trackOf), 0);
  };
  let timer = 0;
  const update = () => {
    overlay.update(period);
    // Adding up a long timeline should not hold back the view that the reader is working in.
    clearTimeout(timer);
    timer = setTimeout(draw, STRIP_DELAY_MS);
  };
  new ResizeObserver(draw).observe(area);
  return { element: h('div', { class: 'overview' }, area), update };
}

/**
 * The busiest threads, in the order in which they began.
 * @param {App} app
 */
function listedThreads({ report: { costs, threads }, selection: { filters } }) {
  const weights = new Float64Array(threads.length);
  costs.thread.forEach((thread, row) => {
    if (costs.metric[row] === filters.metric) weights[thread] += Math.abs(costs.value[row]);
  });
  const busy = [...threads.keys()].filter((thread) => weights[thread] > 0).sort((a, b) => weights[b] - weights[a]);
  return {
    shown: busy.slice(0, MOST_TRACKS).sort((a, b) => threads[a].start - threads[b].start || a - b),
    count: busy.length,
  };
}

/**
 * @param {Report} report
 * @param {Columns} spans
 */
function chartCaption({ hasSpans, metrics, facts, threads }, spans) {
  const [dropped, shortest] = spans.dropped ?? [];
  const remarks = [
    !hasSpans && 'A box lasts while samples keep finding its function, so it may be many calls.',
    hasSpans &&
      facts.overhead &&
      'These times are on the clock. Totals leave out the cost of tracing, so they are less.',
    dropped > 0 &&
      `${formatCount(dropped)} more, shorter than ${formatAmount(shortest, metrics[0])}, are in every ` +
        'figure but not drawn. A page made with --time has room for them.',
    threads.length > 1 && "Click a track's name to see only that thread.",
    'Drag to pan. Double-click a box to zoom to it.',
  ];
  return h(
    'div',
    {},
    h('b', {}, hasSpans ? formatPlural(spans.node.length, 'call') : 'Stacks over time'),
    remarks.map((remark) => remark && h('p', { class: 'muted' }, prose(remark))),
  );
}

class TimelineView {
  /** @type {{thread: number, track: Track, label: HTMLElement, amount: HTMLElement}[]} */
  #lanes = [];
  /** @type {CallChart | undefined} */
  #chart;
  #axis = h('canvas');
  #ruler = h('div', { class: 'lane' }, this.#axis);
  #list = h('div');
  #tracks = h('div', { class: 'tracks', tabindex: 0, role: 'group', 'aria-label': 'Threads over time' });
  #note = h('p', { class: 'note', hidden: true });
  #calls = h('div', { class: 'thread-row calls', hidden: true });
  #showMetric = remember((/** @type {number} */ metric) => {
    this.#makeLanes();
    this.#makeChart(metric);
  });
  #app;
  #viewport;
  #overlay;
  #zoomIn;
  #zoomOut;
  #selectVisible;

  /** @param {App} app */
  constructor(app) {
    const { report, state } = app;
    this.#app = app;
    this.#viewport = new Viewport(state, () => this.#draw());
    const sheet = h(
      'div',
      { class: 'sheet' },
      h('div', { class: 'thread-row axis' }, h('span'), this.#ruler),
      this.#list,
    );
    this.#overlay = new RangeOverlay(app, sheet);
    sheet.append(this.#overlay.element);
    this.#viewport.followWheel(sheet, this.#ruler);
    this.#zoomIn = button('Zoom to range', 'Fill the width with the selected range', () => {
      const { time } = app.selection.filters;
      if (time) this.#zoom({ start: time[0], end: time[1] });
    });
    this.#selectVisible = button('Select what is in sight', 'Filter every view by this period', () =>
      selectPeriod(app, this.#visible()),
    );
    this.#zoomOut = button('Reset zoom', 'Show the whole run (Esc)', () => this.#viewport.jump(0, 1));
    this.element = h(
      'section',
      {
        class: report.hasStacks ? 'view timeline with-calls' : 'view timeline',
        keydown: (event) => !(event.altKey || event.ctrlKey || event.metaKey) && this.#viewport.onKey(event.key),
      },
      h(
        'div',
        { class: 'view-bar' },
        this.#zoomIn,
        this.#selectVisible,
        this.#zoomOut,
        h('span', { class: 'muted hint' }, 'Drag over a track to filter every view. Ctrl and the wheel zoom.'),
        legend(report),
      ),
      fill(this.#tracks, sheet, this.#note),
      this.#markButtons(),
      this.#calls,
    );
    new ResizeObserver(() => this.#draw()).observe(this.#ruler);
  }

  focus() {
    this.#tracks.focus();
  }

  update() {
    const { selection } = this.#app;
    this.#showMetric(selection.filters.metric);
    this.#viewport.restore();
    for (const { thread, label, amount } of this.#lanes) {
      label.setAttribute('aria-pressed', String(thread === selection.filters.thread));
      amount.textContent = selection.keptThreads[thread]
        ? formatAmount(selection.threadCosts[thread], selection.metric)
        : '';
    }
    this.#draw();
  }

  /** @param {number} metric */
  async #makeChart(metric) {
    const { report } = this.#app;
    const spans = report.hasSpans
      ? await readColumns('spans')
      : report.hasStacks && report.timed && spansFromSamples(report, report.timed, metric);
    this.#chart = spans ? new CallChart(this.#app, spans, (period) => this.#zoom(period)) : undefined;
    this.#calls.hidden = !spans;
    if (!spans || !this.#chart) return;
    this.#viewport.followWheel(this.#chart.element);
    this.#viewport.followDrag(this.#chart.element);
    fill(this.#calls, chartCaption(report, spans), this.#chart.element);
    this.#draw();
  }

  /** Each selects the time from its mark to the next. */
  #markButtons() {
    const { marks, period, timeUnit } = this.#app.report;
    if (!marks.length) return null;
    const buttons = marks.slice(0, MOST_MARK_BUTTONS).map(({ time, text }, index) => {
      const moment = formatTime(time, (period.end - period.start) / 1000, timeUnit);
      return button(text, `Select from this mark, at ${moment}, to the next`, () =>
        selectPeriod(this.#app, { start: time, end: marks[index + 1]?.time ?? period.end }),
      );
    });
    const more = marks.length - buttons.length;
    return h(
      'div',
      { class: 'marks' },
      h('b', {}, 'Marks'),
      buttons,
      more > 0 && h('span', { class: 'muted' }, `and ${formatCount(more)} more`),
    );
  }

  #makeLanes() {
    const { report, state } = this.#app;
    const { shown, count } = listedThreads(this.#app);
    const height = report.hasSpans || shown.length > 4 ? 28 : 48;
    this.#lanes = shown.map((thread) => {
      const name = threadLabel(report, thread);
      const amount = h('span', { class: 'muted' });
      const label = h(
        'button',
        {
          type: 'button',
          title: `Show only ${name}`,
          click: () => state.set({ thread: thread !== this.#app.selection.filters.thread && thread, process: null }),
        },
        h('span', { class: 'name' }, name),
        amount,
      );
      return { thread, track: new Track(this.#app, thread, height), label, amount };
    });
    fill(
      this.#list,
      this.#lanes.map(({ track, label }) =>
        h('div', { class: 'thread-row' }, label, h('div', { class: 'lane' }, track.canvas)),
      ),
    );
    this.#note.hidden = count === shown.length;
    this.#note.textContent = `These are the busiest ${shown.length} of ${formatCount(count)} threads.`;
  }

  /** @param {Period} period */
  #zoom({ start, end }) {
    const { period } = this.#app.report;
    const length = period.end - period.start;
    this.#viewport.jump((start - period.start) / length, (end - period.start) / length);
  }

  /** @returns {Period} */
  #visible() {
    const { start, end } = this.#app.report.period;
    return { start: start + this.#viewport.start * (end - start), end: start + this.#viewport.end * (end - start) };
  }

  #draw() {
    const { report, selection, highlight } = this.#app;
    const width = this.#ruler.clientWidth;
    if (!width) return;
    const period = this.#visible();
    const trackOf = report.threads.map(() => -1);
    this.#lanes.forEach(({ thread }, index) => {
      trackOf[thread] = index;
    });
    const activity = measureActivity(selection, highlight, period, width, trackOf);
    drawAxis(this.#axis, period, width, report.timeUnit);
    this.#lanes.forEach(({ track }, index) => track.draw(period, width, activity, index));
    this.#overlay.update(period);
    this.#chart?.show(period);
    this.#zoomIn.hidden = !selection.filters.time;
    this.#zoomOut.hidden = this.#selectVisible.hidden = this.#viewport.size === 1;
  }
}

/**
 * @param {App} app
 * @returns {View}
 */
export function timelineView(app) {
  return new TimelineView(app);
}
