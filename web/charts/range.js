// The range of time that filters every view.
import { clamp, h, onDrag, styled } from '../ui/dom.js';

/** @import {App} from '../app.js' */
/** @import {Period} from './activity.js' */

/**
 * Widens a period to whole slots, which is what makes its figures exact.
 * @param {App} app
 * @param {Period} period
 * @returns {[number, number]}
 */
function wholeSlots({ report }, { start, end }) {
  const step = report.timed?.step[0] ?? 1;
  const first = Math.floor(start / step);
  return [first * step, Math.max(Math.ceil(end / step), first + 1) * step];
}

/**
 * @param {App} app
 * @param {Period} period
 */
export function selectPeriod(app, period) {
  app.state.set({ time: wholeSlots(app, period).join(':') });
}

/** Lies over tracks, and shades what is outside the range. */
export class RangeOverlay {
  /** @type {Period} */
  #period = { start: 0, end: 1 };
  #range = h('div', { class: 'range' });
  element = h('div', { class: 'range-overlay' }, this.#range);
  #app;

  /**
   * @param {App} app
   * @param {HTMLElement} area A drag that starts here selects a range, and a click clears it.
   */
  constructor(app, area) {
    this.#app = app;
    onDrag(area, (press) => {
      let dragged = this.#period;
      return {
        move: (event) => {
          const [start, end] = [press, event].map(({ clientX }) => this.#timeAt(clientX)).sort((a, b) => a - b);
          dragged = { start, end };
          this.#place(wholeSlots(app, dragged));
        },
        end: () => selectPeriod(app, dragged),
      };
    });
    area.addEventListener('click', (event) => {
      if (event.target instanceof HTMLCanvasElement) app.state.set({ time: null });
    });
  }

  /** @param {Period} period What is in sight. */
  update(period) {
    this.#period = period;
    this.#place(this.#app.selection.filters.time);
  }

  /** @param {number} clientX */
  #timeAt(clientX) {
    const { left, width } = this.element.getBoundingClientRect();
    const { start, end } = this.#period;
    return start + clamp((clientX - left) / width, 0, 1) * (end - start);
  }

  /** @param {[number, number] | null} range */
  #place(range) {
    this.#range.hidden = !range;
    if (!range) return;
    const { start, end } = this.#period;
    const [left, right] = range.map((time) => clamp((time - start) / (end - start), -0.01, 1.01) * 100);
    styled(this.#range, { left: `${left}%`, width: `${right - left}%` });
  }
}
