// Cost over time, stacked by kind of code, with marks.
import { rowsWithin } from '../data/selection.js';
import { clamp, h } from '../ui/dom.js';
import { formatShare, formatTime } from '../ui/format.js';
import { KIND_LABELS, kindOf } from '../ui/kinds.js';
import { attachTooltip } from '../ui/tooltip.js';
import { beginDrawing, colour } from './canvas.js';

/** @import {App} from '../app.js' */
/** @import {Search} from '../data/search.js' */
/** @import {Selection} from '../data/selection.js' */

/**
 * @typedef {{start: number, end: number}} Period
 *
 * @typedef {object} Activity
 * @property {number} start
 * @property {number} binLength
 * @property {Float32Array[]} tracks For each bin and then each kind, cost for each unit of time.
 * @property {number} peak The most that any bin of any track holds.
 */

/** From the bottom up. Under a search, the stacks with no match are faded. */
const KINDS = [...Object.keys(KIND_LABELS), 'line-strong'];
const PIXELS_FOR_A_BIN = 2;
const SAMPLES_FOR_A_BIN = 8;
const AXIS_HEIGHT = 20;

/**
 * Visits the timed cost of a period that passes every filter but that of time.
 * @param {Selection} selection
 * @param {Period} period
 * @param {(time: number, thread: number, node: number, value: number) => void} visit
 */
function forEachTimed({ report, filters, shape, keptStacks, keptThreads }, { start, end }, visit) {
  if (!report.timed) return;
  const { slot, node, thread, metric, value } = rowsWithin(report.timed, start, end);
  const [step] = report.timed.step;
  for (let row = 0; row < slot.length; row++)
    if (metric[row] === filters.metric && keptStacks[node[row]] && keptThreads[thread[row]])
      visit(slot[row] * step, thread[row], shape.heir ? shape.heir[node[row]] : node[row], value[row]);
}

/**
 * @param {Selection} selection
 * @param {Search | null} search
 * @param {Period} period
 * @param {number} width In pixels.
 * @param {number[]} trackOf For each thread, its track or -1.
 * @returns {Activity}
 */
export function measureActivity(selection, search, period, width, trackOf) {
  const { report, metric, shape } = selection;
  const step = report.timed?.step[0] ?? 1;
  // A bin with room for only a sample or so would draw a steady load as a comb.
  const smooth = metric.samples ? (SAMPLES_FOR_A_BIN * (report.period.end - report.period.start)) / metric.samples : 0;
  const length = period.end - period.start;
  const wanted = Math.max((length / Math.max(width, 1)) * PIXELS_FOR_A_BIN, Math.min(smooth, length / 60));
  const binLength = Math.ceil(wanted / step) * step;
  const start = Math.floor(period.start / binLength) * binLength;
  const binCount = Math.ceil((period.end - start) / binLength);
  const trackCount = trackOf.reduce((most, track) => Math.max(most, track + 1), 0);
  const tracks = Array.from({ length: trackCount }, () => new Float32Array(binCount * KINDS.length));
  const kinds = report.functions.map((_, fn) => KINDS.indexOf(kindOf(report, fn)));
  forEachTimed(selection, { start, end: start + binCount * binLength }, (time, thread, node, value) => {
    const kind = search?.holds[node] === 0 ? KINDS.length - 1 : kinds[shape.fn[node]];
    if (trackOf[thread] >= 0)
      tracks[trackOf[thread]][Math.floor((time - start) / binLength) * KINDS.length + kind] += value / binLength;
  });
  let peak = 0;
  for (const bins of tracks)
    for (let first = 0; first < bins.length; first += KINDS.length)
      peak = Math.max(
        peak,
        bins.subarray(first, first + KINDS.length).reduce((sum, part) => sum + part, 0),
      );
  return { start, binLength, tracks, peak };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Period} period
 * @param {number} width
 * @param {string} unit
 */
export function drawAxis(canvas, { start, end }, width, unit) {
  const pen = beginDrawing(canvas, width, AXIS_HEIGHT);
  const rough = Math.max(((end - start) / Math.max(width, 1)) * 110, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((multiple) => multiple * power >= rough) ?? 10);
  pen.font = pen.font.replace('12px', '11px');
  for (let tick = Math.ceil(start / step), count = 0; tick * step < end && count < width; tick++, count++) {
    const x = Math.round(((tick * step - start) / (end - start)) * width);
    const label = formatTime(tick * step, step, unit, end);
    pen.fillStyle = colour('line-strong');
    pen.fillRect(x, 4, 1, AXIS_HEIGHT - 4);
    pen.fillStyle = colour('muted');
    if (x + 4 + pen.measureText(label).width < width) pen.fillText(label, x + 4, AXIS_HEIGHT / 2);
  }
}

/** One strip of activity: a thread's, or with `thread` -1 that of all. */
export class Track {
  /** @type {Period} */
  #period = { start: 0, end: 1 };
  #binLength = 1;
  #app;
  #thread;
  #marks;

  /**
   * @param {App} app
   * @param {number} thread
   * @param {number} height
   */
  constructor(app, thread, height) {
    this.#app = app;
    this.#thread = thread;
    this.#marks = app.report.marks.filter((mark) => thread < 0 || mark.thread < 0 || mark.thread === thread);
    this.height = height;
    this.canvas = h('canvas', { class: 'track' });
    attachTooltip(this.canvas, (event) => this.#describe(event));
  }

  /**
   * @param {Period} period
   * @param {number} width
   * @param {Activity} activity
   * @param {number} index Of its track in the activity.
   */
  draw(period, width, { start, binLength, tracks, peak }, index) {
    this.#period = period;
    this.#binLength = binLength;
    const { height } = this;
    const pen = beginDrawing(this.canvas, width, height);
    const xOf = (/** @type {number} */ time) =>
      Math.round(clamp((time - period.start) / (period.end - period.start), -1, 2) * width);
    const life = this.#app.report.threads[this.#thread];
    const [born, ended] = life?.end ? [xOf(life.start), xOf(life.end)] : [0, width];
    pen.fillStyle = colour('sunken');
    pen.fillRect(born, 0, Math.max(ended - born, 1), height);
    const bins = tracks[index] ?? [];
    for (let bin = 0; bin * KINDS.length < bins.length; bin++) {
      const left = xOf(start + bin * binLength);
      const right = xOf(start + (bin + 1) * binLength);
      for (let kind = 0, bottom = height; kind < KINDS.length; kind++) {
        const tall = (bins[bin * KINDS.length + kind] / peak) * (height - 2);
        if (!(tall > 0)) continue;
        pen.fillStyle = colour(KINDS[kind]);
        pen.fillRect(left, bottom - tall, right - left, tall);
        bottom -= tall;
      }
    }
    this.#drawMarks(pen, xOf, width);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {(time: number) => number} xOf
   * @param {number} width
   */
  #drawMarks(pen, xOf, width) {
    const shown = this.#marks
      .map(({ time, text }) => ({ x: xOf(time), text }))
      .filter(({ x }, index, all) => x >= 0 && x <= width && x !== all[index - 1]?.x);
    pen.font = pen.font.replace('12px', '11px');
    shown.forEach(({ x, text }, index) => {
      const room = (shown[index + 1]?.x ?? width) - x;
      const needed = room > 24 ? pen.measureText(text).width + 8 : Infinity;
      pen.fillStyle = colour('text');
      pen.fillRect(x, 0, 1, room > 12 || index === shown.length - 1 ? this.height : 5);
      if (needed > room - 2) return;
      pen.fillRect(x, 0, needed, 14);
      pen.fillStyle = colour('surface');
      pen.fillText(text, x + 4, 7.5);
    });
  }

  /** @param {PointerEvent} event */
  #describe(event) {
    const { report, selection } = this.#app;
    const { left, width } = this.canvas.getBoundingClientRect();
    const pixel = (this.#period.end - this.#period.start) / width;
    const time = this.#period.start + (event.clientX - left) * pixel;
    const start = Math.floor(time / this.#binLength) * this.#binLength;
    /** @type {Map<number, number>} */
    const costs = new Map();
    let sum = 0;
    forEachTimed(selection, { start, end: start + this.#binLength }, (_, thread, node, value) => {
      if (this.#thread >= 0 && thread !== this.#thread) return;
      const fn = selection.shape.fn[node];
      costs.set(fn, (costs.get(fn) ?? 0) + value);
      sum += value;
    });
    const hottest = [...costs]
      .filter(([, cost]) => cost > 0)
      .sort((a, b) => b[1] - a[1])
      .slice(0, 3);
    const marks = this.#marks.filter((mark) => Math.abs(mark.time - time) < 4 * pixel).slice(0, 5);
    return [
      h('div', { class: 'muted' }, formatTime(time, pixel, report.timeUnit)),
      ...marks.map(({ text }) => h('div', { class: 'name' }, `⚑ ${text}`)),
      ...hottest.map(([fn, cost]) =>
        h(
          'div',
          { class: 'line' },
          h('b', {}, formatShare(cost, sum)),
          ' ',
          report.functions[fn].short ?? report.functions[fn].name,
        ),
      ),
    ];
  }
}
