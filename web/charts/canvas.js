// What the charts share: a canvas that is sharp on any screen, the theme's colours, and labelled boxes.
import { h, styled } from '../ui/dom.js';

/** @import {Func} from '../data/report.js' */

/** @typedef {{left: number, right: number, top: number}} Place */

export const BOX_HEIGHT = 20;
const LABEL_PADDING = 4;
const NARROWEST_LABEL = 26;
const SHADES = 5;
/** @type {Record<string, number | undefined>} In steps of green. Grey would take on a tint. */
const SHADE_RANGES = { own: 26, inlined: 8, other: 0 };

/** @type {Map<string, string>} */
const colours = new Map();
/** @type {Map<string, string[]>} */
const shades = new Map();
/** @type {Map<Func, {text: string, width: number}[]>} */
const labels = new Map();

/**
 * A colour of the style sheet, in a form that a canvas takes.
 * @param {string} name
 */
export function colour(name) {
  let value = colours.get(name);
  if (!value) {
    const probe = document.body.appendChild(styled(h('i'), { color: `var(--${name})` }));
    value = getComputedStyle(probe).color;
    probe.remove();
    colours.set(name, value);
  }
  return value;
}

/** Call when the theme changes. */
export function forgetColours() {
  colours.clear();
  shades.clear();
}

/**
 * Sizes and clears a canvas. Its units are then CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function beginDrawing(canvas, width, height) {
  const pixelWidth = Math.round(width * devicePixelRatio);
  const pixelHeight = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  // New pixels are costly, so a canvas that gets lower keeps them, and the style sheet shows only its top.
  if (pen.textBaseline !== 'middle' || canvas.width !== pixelWidth || canvas.height < pixelHeight) {
    canvas.width = pixelWidth;
    canvas.height = pixelHeight;
    pen.font = `12px ${getComputedStyle(document.body).fontFamily}`;
    pen.textBaseline = 'middle';
  }
  styled(canvas, { width: `${width}px`, height: `${height}px` });
  pen.resetTransform();
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

/**
 * A function's name from its fullest form to its last part alone.
 * @param {CanvasRenderingContext2D} pen
 * @param {Func} fn
 */
function labelsOf(pen, fn) {
  let known = labels.get(fn);
  if (!known) {
    const { name, short = name, brief = short } = fn;
    const bare =
      name.includes('::') &&
      brief
        .replace(/(?<!^|operator|::)\(.*|<.*>/g, '')
        .split('::')
        .pop();
    const texts = [...new Set([short, brief, bare || brief])];
    known = texts.map((text) => ({ text, width: pen.measureText(text).width }));
    labels.set(fn, known);
  }
  return known;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Func} fn
 * @param {number} room
 */
function fitName(pen, fn, room) {
  const choices = labelsOf(pen, fn);
  const { text, width } = choices.find((label) => label.width <= room) ?? choices[choices.length - 1];
  if (width <= room) return text;
  const kept = [...text].slice(0, Math.max(0, Math.floor((text.length * (room - 11)) / width)));
  return kept.length > 1 ? `${kept.join('')}…` : '';
}

/**
 * Neighbours of one kind are easier to tell apart when each function has a shade of its own.
 * @param {string} kind
 * @param {number} fn
 */
export function shadeOf(kind, fn) {
  let known = shades.get(kind);
  if (!known) {
    const [red, green, blue] = colour(kind).match(/\d+/g)?.map(Number) ?? [];
    known = Array.from({ length: SHADES }, (_, step) => {
      const shift = (step / (SHADES - 1) - 0.5) * (SHADE_RANGES[kind] ?? 12);
      return `rgb(${red + shift / 4} ${green + shift} ${blue + shift / 2})`;
    });
    shades.set(kind, known);
  }
  return known[(Math.imul(fn, 0x9e3779b1) >>> 16) % SHADES];
}

/**
 * Draws one frame or call, on whole pixels and with a gap before its neighbour.
 * @param {CanvasRenderingContext2D} pen
 * @param {Place} place
 * @param {string | null} fill Null fades it.
 * @param {Func} fn
 */
export function drawBox(pen, { left, right, top }, fill, fn) {
  const x = Math.round(left);
  const span = Math.round(right) - x;
  const width = span > 2 ? span - 1 : Math.max(span, 1);
  pen.fillStyle = fill ?? colour('faded');
  pen.fillRect(x, top, width, BOX_HEIGHT - 1);
  if (width < NARROWEST_LABEL) return;
  const room = width - 2 * LABEL_PADDING;
  pen.fillStyle = colour(fill ? 'box-text' : 'muted');
  pen.fillText(fitName(pen, fn, room), x + LABEL_PADDING, top + BOX_HEIGHT / 2, room);
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Place} place
 * @param {number} thickness
 */
export function outlineBox(pen, { left, right, top }, thickness) {
  const x = Math.round(left);
  pen.strokeStyle = colour('text');
  pen.lineWidth = thickness;
  pen.strokeRect(
    x + thickness / 2,
    top + thickness / 2,
    Math.max(Math.round(right) - x - 1 - thickness, 1),
    BOX_HEIGHT - 1 - thickness,
  );
}

/** A canvas that stays in sight inside a scrolling area, so that rows out of sight cost nothing. */
export class ScrollingCanvas {
  /**
   * @param {string} label
   * @param {() => void} draw
   */
  constructor(label, draw) {
    this.canvas = h('canvas');
    this.spacer = h('div', {}, this.canvas);
    this.element = h(
      'div',
      { class: 'scrolling-canvas', tabindex: 0, role: 'application', 'aria-label': label, scroll: draw },
      this.spacer,
    );
    new ResizeObserver(() => this.isStale() && draw()).observe(this.element);
  }

  isStale() {
    const { clientWidth, clientHeight } = this.element;
    return this.canvas.clientWidth !== clientWidth || this.canvas.clientHeight !== clientHeight;
  }

  /** The row after the last one in sight. */
  endRow() {
    return Math.ceil((this.element.scrollTop + this.element.clientHeight) / BOX_HEIGHT);
  }

  /** @param {number} rowCount */
  setRowCount(rowCount) {
    styled(this.spacer, { height: `${rowCount * BOX_HEIGHT}px` });
  }

  /**
   * Returns a pen for which row N starts at N * BOX_HEIGHT.
   * @param {number} rowCount
   */
  begin(rowCount) {
    this.setRowCount(rowCount);
    const { clientWidth, clientHeight, scrollTop } = this.element;
    const pen = beginDrawing(this.canvas, clientWidth, clientHeight);
    pen.translate(0, -Math.round(scrollTop));
    return { pen, firstRow: Math.floor(scrollTop / BOX_HEIGHT), endRow: Math.min(rowCount, this.endRow()) };
  }

  /** @param {MouseEvent} event */
  locate(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: event.clientX - left, row: Math.floor((event.clientY - top + this.element.scrollTop) / BOX_HEIGHT) };
  }
}
