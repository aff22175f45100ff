// A tree of contexts as nested boxes, the root on top.
import { remember } from '../app.js';
import { formatAmount, formatChange, formatCount, formatGrowth, formatShare } from '../ui/format.js';
import { KIND_LABELS, changeOf, kindOf } from '../ui/kinds.js';
import { attachTooltip, hideTooltip, showTooltip, tooltipFigures } from '../ui/tooltip.js';
import { clamp, h } from '../ui/dom.js';
import { BOX_HEIGHT, ScrollingCanvas, colour, drawBox, outlineBox, shadeOf } from './canvas.js';

/** @import {App} from '../app.js' */
/** @import {Search} from '../data/search.js' */
/** @import {Context} from '../data/contexts.js' */
/** @import {Place} from './canvas.js' */

/**
 * @typedef {{context: Context, left: number, right: number}} Box
 * @typedef {{boxes: Box[], crowds: {left: number, right: number}[]}} Row A crowd is siblings too narrow to draw.
 *
 * @typedef {object} Scene
 * @property {Context} zoomed It spans the chart, below its ancestors.
 * @property {{start: number, end: number}} window The part of it in sight.
 * @property {boolean} [byBefore] In a comparison, the earlier profile gives the widths.
 * @property {Search | null} [search]
 * @property {number} [selected] A function.
 */

const NARROWEST_BOX = 1;
/** The scroll bar learns how much is out of sight only after the drawing. */
const LOOKAHEAD_DELAY_MS = 80;
const LOOKAHEAD_ROWS = 12;

/**
 * What a chart says of a function before its figures.
 * @param {App} app
 * @param {number} fn
 */
export function describeFunction({ report }, fn, inlined = false) {
  const { name, module, file, line } = report.functions[fn];
  const kind = kindOf(report, fn, inlined);
  const place = file && `${file.split('/').pop()}${line ? `:${line}` : ''}`;
  const facts = [kind !== 'other' && KIND_LABELS[kind], report.modules[module].name, place];
  return [h('div', { class: 'name' }, name), h('div', { class: 'muted' }, facts.filter(Boolean).join(' · '))];
}

export class FlameGraph {
  /** @type {Row[]} */
  #rows = [];
  /** Rows are added to its result as they are needed, and kept while the arguments stay. */
  #firstRows = remember(firstRows);
  /** With those that are not laid out yet. */
  #rowCount = 0;
  #timer = 0;
  /** @type {Scene | undefined} */
  #scene;
  /** @type {Context | undefined} Under the pointer, or reached with the keyboard. */
  #cursor;
  #app;
  #area;

  /**
   * @param {App} app
   * @param {(context: Context) => void} pick
   * @param {number} [rowLimit]
   */
  constructor(app, pick, rowLimit = Infinity) {
    this.#app = app;
    this.rowLimit = rowLimit;
    this.#area = new ScrollingCanvas('Flame graph. Arrow keys move, and Enter zooms.', () => this.#refresh());
    this.element = this.#area.element;
    attachTooltip(this.#area.canvas, (event) => {
      this.#point(this.#contextAt(event));
      return this.#cursor ? this.#describe(this.#cursor) : null;
    });
    this.#area.canvas.addEventListener('pointerleave', () => this.#point(undefined));
    this.#area.canvas.addEventListener('click', (event) => {
      const context = this.#contextAt(event);
      if (context) pick(context);
    });
    this.element.addEventListener('keydown', (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (event.key === 'Enter' && this.#cursor) pick(this.#cursor);
      else if (event.key.startsWith('Arrow')) this.#step(event.key);
      else return;
      event.preventDefault();
    });
    this.element.addEventListener('blur', hideTooltip);
  }

  /** @param {Scene} scene */
  show(scene) {
    const moved = scene.zoomed !== this.#scene?.zoomed;
    this.#scene = scene;
    this.#refresh();
    const top = scene.zoomed.depth * BOX_HEIGHT;
    const { scrollTop, clientHeight } = this.element;
    if (moved && (top < scrollTop || top > scrollTop + clientHeight * 0.7)) {
      this.element.scrollTop = top - 3 * BOX_HEIGHT;
      this.#refresh();
    }
  }

  #refresh() {
    const { clientWidth, clientHeight } = this.element;
    if (!this.#scene || !clientWidth) return;
    const { zoomed, window, byBefore } = this.#scene;
    const rows = this.#firstRows(zoomed, window.start, window.end, clientWidth, byBefore);
    if (rows !== this.#rows) this.#rowCount = 0;
    this.#rows = rows;
    const needed = Math.max(this.#area.endRow(), zoomed.depth + clientHeight / BOX_HEIGHT);
    this.#addRows(Number.isFinite(this.rowLimit) ? this.rowLimit : needed + 1); // With a limit, the rows set the height.
    this.#draw();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lookAhead(needed + LOOKAHEAD_ROWS), LOOKAHEAD_DELAY_MS);
  }

  /** @param {number} rowCount */
  #lookAhead(rowCount) {
    this.#addRows(rowCount);
    const byBefore = Boolean(this.#scene?.byBefore);
    let levels = 0;
    for (const { context, left, right } of this.#rows[this.#rows.length - 1].boxes) {
      const least = ((byBefore ? context.totalBefore : context.total) * NARROWEST_BOX) / (right - left);
      if (!context.inverted && least > 0) levels = Math.max(levels, context.levelsBelow(least, byBefore));
    }
    this.#area.setRowCount((this.#rowCount = Math.min(this.#rows.length + levels, this.rowLimit)));
  }

  /** @param {number} rowCount */
  #addRows(rowCount) {
    const rows = this.#rows;
    const width = this.element.clientWidth;
    while (width && rows.length < Math.min(rowCount, this.rowLimit)) {
      /** @type {Row} */
      const row = { boxes: [], crowds: [] };
      for (const box of rows[rows.length - 1].boxes)
        layOutChildren(box, this.#scene?.byBefore ? 'totalBefore' : 'total', width, row);
      if (!row.boxes.length && !row.crowds.length) break;
      rows.push(row);
    }
  }

  #draw() {
    const scene = /** @type {Scene} */ (this.#scene);
    const { pen, firstRow, endRow } = this.#area.begin(Math.max(this.#rows.length, this.#rowCount));
    const width = this.element.clientWidth;
    for (let depth = firstRow; depth < Math.min(endRow, this.#rows.length); depth++) {
      const top = depth * BOX_HEIGHT;
      pen.fillStyle = colour('faded');
      for (const { left, right } of this.#rows[depth].crowds) pen.fillRect(left, top, right - left, BOX_HEIGHT - 1);
      pen.globalAlpha = depth < scene.zoomed.depth ? 0.6 : 1;
      for (const { context, left, right } of this.#rows[depth].boxes)
        this.#drawFrame(pen, scene, context, { left: Math.max(left, 0), right: Math.min(right, width + 1), top });
      pen.globalAlpha = 1;
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Scene} scene
   * @param {Context} context
   * @param {Place} place
   */
  #drawFrame(pen, { search, selected }, context, place) {
    const { report } = this.#app;
    const { fn } = context;
    const faded = search?.functions[fn] === 0;
    const fill = faded
      ? null
      : report.comparison
        ? colour(changeOf(report, fn, context))
        : shadeOf(kindOf(report, fn, context.inlined), fn);
    drawBox(pen, place, fill, report.functions[fn]);
    const width = place.right - place.left;
    // Matches may be too small or too deep to see, so the frames that lead to them say how much lies below.
    const below = faded && width > 2 && !context.inverted && context.sum((node) => search.costBelow(node));
    if (below) {
      pen.fillStyle = colour('accent');
      pen.fillRect(place.left, place.top + BOX_HEIGHT - 3, ((width - 1) * below) / context.total, 2);
    }
    if (context === this.#cursor) outlineBox(pen, place, 2);
    else if ((fn === this.#cursor?.fn || fn === selected) && width > 4) outlineBox(pen, place, 1);
  }

  /** @param {MouseEvent} event */
  #contextAt(event) {
    const { x, row } = this.#area.locate(event);
    return this.#rows[row]?.boxes.find(({ left, right }) => x >= left && x < right)?.context;
  }

  /** @param {Context | undefined} context */
  #point(context) {
    if (context === this.#cursor) return;
    this.#cursor = context;
    this.#area.canvas.classList.toggle('pickable', context !== undefined);
    this.#draw();
  }

  /** @param {string} key */
  #step(key) {
    const isShown = (/** @type {Context} */ wanted) =>
      this.#rows[wanted.depth]?.boxes.some(({ context }) => context === wanted);
    const from = this.#cursor && isShown(this.#cursor) ? this.#cursor : this.#scene?.zoomed;
    if (!from) return;
    const depth = from.depth + (key === 'ArrowDown' ? 1 : key === 'ArrowUp' ? -1 : 0);
    const boxes = this.#rows[depth]?.boxes ?? [];
    const box =
      depth === from.depth
        ? boxes[boxes.findIndex(({ context }) => context === from) + (key === 'ArrowLeft' ? -1 : 1)]
        : boxes.find(({ context }) => context.parent === from || context === from.parent);
    if (!box) return;
    const { element } = this;
    const top = depth * BOX_HEIGHT;
    element.scrollTop = clamp(element.scrollTop, top + 2 * BOX_HEIGHT - element.clientHeight, top);
    this.#point(box.context);
    const origin = element.getBoundingClientRect();
    showTooltip(
      { clientX: origin.left + Math.max(box.left, 0), clientY: origin.top + top - element.scrollTop + 6 },
      this.#describe(box.context),
    );
  }

  /** @param {Context} context */
  #describe(context) {
    const { metric, total, before } = this.#app.selection;
    /** @type {(label: string, amount: number) => string[]} */
    const figure = (label, amount) => [label, formatAmount(amount, metric), formatShare(amount, total)];
    /** @type {(label: string, earlier: number, later: number) => string[]} */
    const change = (label, earlier, later) => [
      label,
      formatChange(later - earlier, metric),
      formatGrowth(earlier, later),
    ];
    const figures = before
      ? [
          ['Before', formatAmount(context.totalBefore, metric), ''],
          ['After', formatAmount(context.total, metric), ''],
          change('Change', context.totalBefore, context.total),
        ]
      : [figure(context.inverted && context.depth === 1 ? 'Self' : 'Total', context.total)];
    if (!context.inverted && context.parent)
      figures.push(before ? change('Self', context.selfBefore, context.self) : figure('Self', context.self));
    if (context.calls) figures.push(['Calls', formatCount(context.calls), '']);
    return [...describeFunction(this.#app, context.fn, context.inlined), tooltipFigures(figures)];
  }
}

/**
 * The zoomed context, below its ancestors.
 * @param {Context} zoomed
 * @param {number} start
 * @param {number} end
 * @param {number} width
 * @param {boolean | undefined} _byBefore The later rows depend on it.
 * @returns {Row[]}
 */
function firstRows(zoomed, start, end, width, _byBefore) {
  const scale = width / (end - start);
  const boxes = [{ context: zoomed, left: -start * scale, right: (1 - start) * scale }];
  for (let above = zoomed.parent; above; above = above.parent) boxes.push({ context: above, left: 0, right: width });
  return boxes.reverse().map((box) => ({ boxes: [box], crowds: [] }));
}

/**
 * @param {Box} box
 * @param {'total' | 'totalBefore'} measure
 * @param {number} width Of the chart.
 * @param {Row} row Takes the children that are in sight.
 */
function layOutChildren({ context, left, right }, measure, width, row) {
  const children = context.children();
  // Some sources hold negative cost, which has no width, so children may add up to more than their parent.
  let sum = 0;
  for (let index = 0; index < children.length; index++) sum += Math.max(children[index][measure], 0);
  const scale = (right - left) / Math.max(context[measure], sum);
  let x = left;
  for (let index = 0; index < children.length; index++) {
    const child = children[index];
    if (child[measure] <= 0) continue;
    const start = x;
    x += child[measure] * scale;
    if (x <= 0) continue;
    if (start >= width) break;
    if (x - start >= NARROWEST_BOX) row.boxes.push({ context: child, left: start, right: x });
    else if (row.crowds.at(-1)?.right === start) row.crowds[row.crowds.length - 1].right = x;
    else row.crowds.push({ left: start, right: x });
  }
}
