// Each call as a box from its start to its end, below its caller, thread by thread.
import { firstIndex } from '../data/bisect.js';
import { threadLabel } from '../data/report.js';
import { formatAmount, formatTime } from '../ui/format.js';
import { kindOf } from '../ui/kinds.js';
import { attachTooltip, tooltipFigures } from '../ui/tooltip.js';
import { BOX_HEIGHT, ScrollingCanvas, colour, drawBox, outlineBox, shadeOf } from './canvas.js';
import { describeFunction } from './flame-graph.js';

/** @import {App} from '../app.js' */
/** @import {Columns} from '../data/report.js' */
/** @import {Selection} from '../data/selection.js' */
/** @import {Period} from './activity.js' */

/** @typedef {{thread: number, spans: number[] | null}} Row A thread's heading, or its calls at one depth in order. */

export class CallChart {
  /** @type {Row[]} */
  #rows = [];
  /** @type {Selection | undefined} */
  #selection;
  /** @type {Period} */
  #period = { start: 0, end: 1 };
  #app;
  #spans;
  #area;

  /**
   * @param {App} app
   * @param {Columns} spans By thread, then by start.
   * @param {(period: Period) => void} zoom
   */
  constructor(app, spans, zoom) {
    this.#app = app;
    this.#spans = spans;
    this.#area = new ScrollingCanvas('Chart of calls. W and S zoom, A and D pan.', () => this.#draw());
    this.element = this.#area.element;
    const { canvas } = this.#area;
    attachTooltip(canvas, (event) => this.#describe(this.#spanAt(event)));
    canvas.addEventListener('click', (event) => {
      const span = this.#spanAt(event);
      app.state.set({ fn: span === undefined ? null : this.#fnOf(span) });
    });
    canvas.addEventListener('dblclick', (event) => {
      const span = this.#spanAt(event);
      if (span === undefined) return;
      const margin = Math.max(spans.duration[span] / 20, 1);
      zoom({ start: spans.start[span] - margin, end: this.#endOf(span) + margin });
    });
  }

  /** @param {Period} period */
  show(period) {
    if (this.#selection !== this.#app.selection) this.#arrange((this.#selection = this.#app.selection));
    this.#period = period;
    this.#draw();
  }

  /** @param {number} span */
  #fnOf(span) {
    return this.#app.report.nodes.fn[this.#spans.node[span]];
  }

  /** @param {number} span */
  #isInlined(span) {
    return this.#app.report.nodes.inlined[this.#spans.node[span]] === 1;
  }

  /** @param {number} span */
  #endOf(span) {
    return this.#spans.start[span] + this.#spans.duration[span];
  }

  /**
   * Calls go one row below the last call that is still running, so calls in a row never overlap, even among fibers.
   * @param {Selection} selection
   */
  #arrange({ keptThreads, keptStacks, shape }) {
    const { thread, node, start } = this.#spans;
    this.#rows = [];
    /** @type {number[]} */
    let running = [];
    let heading = -1;
    for (let span = 0; span < node.length; span++) {
      if (!keptThreads[thread[span]] || !keptStacks[node[span]] || shape.parent[node[span]] < 0) continue;
      if (this.#rows[heading]?.thread !== thread[span]) {
        heading = this.#rows.push({ thread: thread[span], spans: null }) - 1;
        running = [];
      }
      while (running.length && running[running.length - 1] <= start[span]) running.pop();
      const row = (this.#rows[heading + running.push(this.#endOf(span))] ??= { thread: thread[span], spans: [] });
      row.spans?.push(span);
    }
  }

  /**
   * The index of a row's first call that ends after `time`.
   * @param {number[]} spans
   * @param {number} time
   */
  #firstAfter(spans, time) {
    return firstIndex(spans.length, (index) => this.#endOf(spans[index]) > time);
  }

  #draw() {
    if (!this.element.clientWidth) return;
    const { pen, firstRow, endRow } = this.#area.begin(this.#rows.length);
    for (let index = firstRow; index < endRow; index++) {
      const { thread, spans } = this.#rows[index];
      if (spans) {
        this.#drawCalls(pen, spans, index * BOX_HEIGHT);
      } else {
        pen.fillStyle = colour('muted');
        pen.fillText(threadLabel(this.#app.report, thread), 2, (index + 0.55) * BOX_HEIGHT);
      }
    }
  }

  /**
   * Draws at most one call for each pixel, however many there are.
   * @param {CanvasRenderingContext2D} pen
   * @param {number[]} spans
   * @param {number} top
   */
  #drawCalls(pen, spans, top) {
    const { report, highlight, fn: selected } = this.#app;
    const { start, end } = this.#period;
    const width = this.element.clientWidth;
    const pixel = (end - start) / width;
    for (let index = this.#firstAfter(spans, start); index < spans.length;) {
      const span = spans[index];
      const left = Math.max((this.#spans.start[span] - start) / pixel, 0);
      if (left >= width) break;
      const right = Math.min((this.#endOf(span) - start) / pixel, width + 1);
      const fn = this.#fnOf(span);
      drawBox(
        pen,
        { left, right, top },
        highlight?.functions[fn] === 0 ? null : shadeOf(kindOf(report, fn, this.#isInlined(span)), fn),
        report.functions[fn],
      );
      if (fn === selected && right - left > 4) outlineBox(pen, { left, right, top }, 1);
      index = Math.max(index + 1, this.#firstAfter(spans, start + (left + 1) * pixel));
    }
  }

  /** @param {MouseEvent} event */
  #spanAt(event) {
    const { x, row } = this.#area.locate(event);
    const spans = this.#rows[row]?.spans ?? [];
    const pixel = (this.#period.end - this.#period.start) / this.element.clientWidth;
    const time = this.#period.start + x * pixel;
    const span = spans.at(this.#firstAfter(spans, time - pixel));
    return span !== undefined && this.#spans.start[span] <= time + pixel ? span : undefined;
  }

  /** @param {number | undefined} span */
  #describe(span) {
    if (span === undefined) return null;
    const { hasSpans, timeUnit } = this.#app.report;
    const duration = this.#spans.duration[span];
    return [
      ...describeFunction(this.#app, this.#fnOf(span), this.#isInlined(span)),
      tooltipFigures([
        [hasSpans ? 'Duration' : 'Seen for', formatAmount(duration, { unit: timeUnit }), ''],
        ['Start', formatTime(this.#spans.start[span], duration / 10, timeUnit), ''],
      ]),
    ];
  }
}
