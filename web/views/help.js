// The list of keys and gestures.
import { h } from '../ui/dom.js';

const KEYS = [
  ['1 to 8', 'Switch view'],
  ['/', 'Search; Enter goes back to the view'],
  ['Arrows', 'Move through a graph, table or tree'],
  ['Enter', 'Zoom to a frame, or open a row'],
  ['Backspace', 'Zoom out by one frame'],
  ['W S, A D', 'Zoom and pan; so do Ctrl with the wheel, and dragging'],
  ['*', 'Open everything below a row of the tree'],
  ['I', 'Switch between top-down and bottom-up'],
  ['F, H, X', 'Focus on, hide or ignore the selected function'],
  ['C', 'Show its callers, callees and code'],
  ['Esc', 'Clear the search, then the zoom, then the selection'],
  ['T', 'Switch between light and dark'],
];

export function helpDialog() {
  const dialog = h(
    'dialog',
    { 'aria-label': 'Keyboard', click: () => dialog.close() },
    h('h2', {}, 'Keyboard'),
    h(
      'dl',
      { class: 'facts' },
      KEYS.flatMap(([keys, effect]) => [h('dt', {}, h('kbd', {}, keys)), h('dd', {}, effect)]),
    ),
    h('p', { class: 'muted' }, 'The address holds what you see, so Back works and links can be shared.'),
  );
  return dialog;
}
