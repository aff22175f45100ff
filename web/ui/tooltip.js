// The one tooltip that charts share.
import { clamp, fill, h, styled } from './dom.js';

/** @import {Child} from './dom.js' */

const element = h('div', { class: 'tooltip', role: 'tooltip', hidden: true });

/**
 * @param {{clientX: number, clientY: number}} point
 * @param {Child[] | null} content
 */
export function showTooltip({ clientX, clientY }, content) {
  element.hidden = !content;
  if (!content) return;
  document.body.append(fill(element, content));
  const { offsetWidth, offsetHeight } = element;
  const fitsBelow = clientY + 22 + offsetHeight < innerHeight;
  styled(element, {
    left: `${clamp(clientX + 12, 4, innerWidth - offsetWidth - 8)}px`,
    top: `${fitsBelow ? clientY + 18 : Math.max(4, clientY - offsetHeight - 10)}px`,
  });
}

export function hideTooltip() {
  element.hidden = true;
}

/**
 * @param {HTMLElement} target
 * @param {(event: PointerEvent) => Child[] | null} describe
 */
export function attachTooltip(target, describe) {
  target.addEventListener('pointermove', (event) => showTooltip(event, event.buttons ? null : describe(event)));
  target.addEventListener('pointerleave', hideTooltip);
}

/**
 * Figures lined up after their labels.
 * @param {string[][]} rows Each a label, an amount and a share.
 */
export function tooltipFigures(rows) {
  const cells = rows.flatMap(([label, amount, share]) => [
    h('span', { class: 'muted' }, label),
    h('b', {}, amount),
    h('span', {}, share),
  ]);
  return h('div', { class: 'figures' }, cells);
}
