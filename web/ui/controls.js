// Buttons that stand for a key of the state.
import { h } from './dom.js';

/** @import {Changes, State} from './state.js' */

/** @typedef {{element: HTMLElement, update: () => void}} Control */

/**
 * @param {State} state
 * @param {string} key
 * @param {string} label
 * @param {string} title
 * @param {Changes} [also] What else changes with it.
 * @returns {Control}
 */
export function toggle(state, key, label, title, also = {}) {
  const element = h(
    'button',
    { type: 'button', title, click: () => state.set({ [key]: !state.has(key), ...also }) },
    label,
  );
  return { element, update: () => element.setAttribute('aria-pressed', String(state.has(key))) };
}

/**
 * One of several values. The first is the default, which the state leaves out.
 * @param {State} state
 * @param {string} key
 * @param {string[][]} choices Each a value and its label.
 * @param {Changes} [also]
 * @returns {Control & {value: () => string}}
 */
export function choice(state, key, choices, also = {}) {
  const value = () => (choices.find(([wanted]) => wanted === state.get(key)) ?? choices[0])[0];
  const buttons = choices.map(([chosen, label], index) =>
    h('button', { type: 'button', click: () => state.set({ [key]: index > 0 && chosen, ...also }) }, label),
  );
  const update = () =>
    buttons.forEach((button, index) => button.setAttribute('aria-pressed', String(choices[index][0] === value())));
  return { element: h('div', { class: 'choice', role: 'group' }, buttons), update, value };
}

/** @param {State} state */
export function directionChoice(state) {
  return choice(
    state,
    'invert',
    [
      ['', 'Top-down'],
      ['1', 'Bottom-up'],
    ],
    { zoom: null, window: null },
  );
}
