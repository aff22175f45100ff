// The flame graph, with its zoom.
import { FlameGraph } from '../charts/flame-graph.js';
import { Viewport } from '../charts/viewport.js';
import { choice, directionChoice } from '../ui/controls.js';
import { button, h } from '../ui/dom.js';
import { formatAmount, formatShare } from '../ui/format.js';
import { legend } from '../ui/kinds.js';

/** @import {App, View} from '../app.js' */
/** @import {Context} from '../data/contexts.js' */

/**
 * @param {App} app
 * @returns {View}
 */
export function flameView(app) {
  const { state, report } = app;
  const zoomed = () => app.tree(state.has('invert')).descend(state.get('zoom'));
  const zoomTo = (/** @type {Context | null} */ context) =>
    viewport.jump(0, 1, { zoom: context?.path() ?? null, fn: context?.fn || null });
  const draw = () =>
    graph.show({
      zoomed: zoomed(),
      window: viewport,
      search: app.highlight,
      selected: app.fn,
      byBefore: widths.value() === 'before',
    });
  const graph = new FlameGraph(app, zoomTo);
  const viewport = new Viewport(state, draw);
  viewport.followWheel(graph.element);
  viewport.followDrag(graph.element);
  graph.element.addEventListener('keydown', (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === 'Backspace') zoomTo(zoomed().parent);
    else if (!viewport.onKey(event.key)) return;
    event.preventDefault();
  });

  const direction = directionChoice(state);
  const widths = choice(state, 'widths', [
    ['after', 'Widths after'],
    ['before', 'Widths before'],
  ]);
  const reset = button('Reset zoom', 'Show the whole graph (Esc)', () => zoomTo(null));
  const status = h('span', { class: 'muted', role: 'status' });
  const empty = h('p', { class: 'empty' }, 'Nothing matches the filters.');
  return {
    element: h(
      'section',
      { class: 'view' },
      h(
        'div',
        { class: 'view-bar' },
        direction.element,
        report.comparison && widths.element,
        reset,
        status,
        legend(report),
      ),
      empty,
      graph.element,
    ),
    focus: () => graph.element.focus(),
    update() {
      const { total, metric, before } = app.selection;
      const context = zoomed();
      direction.update();
      widths.update();
      viewport.restore();
      reset.hidden = !context.parent && viewport.size === 1;
      status.textContent = context.parent
        ? `${formatAmount(context.total, metric)}, ${formatShare(context.total, total)} of all`
        : '';
      empty.hidden = total !== 0 || Boolean(before?.total[0]);
      graph.element.hidden = !empty.hidden;
      draw();
    },
  };
}
