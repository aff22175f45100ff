// The part of a chart's width that is in sight, and the gestures that move it. It is kept in the state as "window".
import { clamp, onDrag } from '../ui/dom.js';

/** @import {State} from '../ui/state.js' */

const NARROWEST = 1e-12;
const SETTLE_MS = 200;

export class Viewport {
  /** As shares of the whole width. */
  start = 0;
  end = 1;
  #state;
  #moved;
  #timer = 0;

  /**
   * @param {State} state
   * @param {() => void} moved
   */
  constructor(state, moved) {
    this.#state = state;
    this.#moved = moved;
  }

  get size() {
    return this.end - this.start;
  }

  /** Takes its place from the state, unless a gesture is still under way. */
  restore() {
    if (this.#timer) return;
    const [start, end] = this.#state.range('window') ?? [0, 1];
    this.#place(start, end - start);
  }

  /**
   * @param {number} start
   * @param {number} end
   * @param {import('../ui/state.js').Changes} [changes] Other changes that belong to the same step.
   */
  jump(start, end, changes = {}) {
    clearTimeout(this.#timer);
    this.#timer = 0;
    this.#place(start, end - start);
    if (!this.#state.set({ ...changes, window: this.size < 1 && `${this.start}:${this.end}` })) this.#moved();
  }

  /**
   * @param {number} factor Below 1 zooms in.
   * @param {number} anchor The share of the visible width that stays where it is.
   */
  zoom(factor, anchor = 0.5) {
    const size = clamp(this.size * factor, NARROWEST, 1);
    this.#glide(this.start + anchor * (this.size - size), size);
  }

  /** @param {number} screens */
  pan(screens) {
    this.#glide(this.start + screens * this.size, this.size);
  }

  /**
   * Ctrl with the wheel, or a pinch, zooms. Sideways scrolling pans.
   * @param {HTMLElement} element
   * @param {HTMLElement} [ruler] What spans the chart's width, if the element does not.
   */
  followWheel(element, ruler = element) {
    element.addEventListener(
      'wheel',
      (event) => {
        const { left, width } = ruler.getBoundingClientRect();
        const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
        if (event.ctrlKey || event.metaKey)
          this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), (event.clientX - left) / width);
        else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) this.pan(sideways / width);
        else return;
        event.preventDefault();
      },
      { passive: false },
    );
  }

  /** @param {HTMLElement} element */
  followDrag(element) {
    onDrag(element, (press) => {
      const { start, size } = this;
      return {
        move: (event) => this.#glide(start - ((event.clientX - press.clientX) / element.clientWidth) * size, size),
      };
    });
  }

  /**
   * True if it took the key.
   * @param {string} key
   */
  onKey(key) {
    if (['+', '=', 'w'].includes(key)) this.zoom(1 / 1.5);
    else if (['-', 's'].includes(key)) this.zoom(1.5);
    else if (key === 'a' || key === 'd') this.pan(key === 'a' ? -0.2 : 0.2);
    else return false;
    return true;
  }

  /**
   * @param {number} start
   * @param {number} size
   */
  #place(start, size) {
    const kept = clamp(size, NARROWEST, 1);
    this.start = clamp(start, 0, 1 - kept);
    this.end = this.start + kept;
  }

  /**
   * A gesture's many small moves become one step of the history once it settles.
   * @param {number} start
   * @param {number} size
   */
  #glide(start, size) {
    this.#place(start, size);
    const view = this.#state.get('view');
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#timer = 0;
      if (this.#state.get('view') === view) this.jump(this.start, this.end);
    }, SETTLE_MS);
    this.#moved();
  }
}
