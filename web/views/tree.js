// The call tree, top-down or bottom-up. A search keeps the stacks that hold a match.
import { remember } from '../app.js';
import { Context } from '../data/contexts.js';
import { Selection } from '../data/selection.js';
import { costColumns, countColumn, functionColumn, functionName, moduleColumns } from '../ui/columns.js';
import { directionChoice } from '../ui/controls.js';
import { button, h, styled } from '../ui/dom.js';
import { Grid } from '../ui/grid.js';

/** @import {App, View} from '../app.js' */
/** @import {Column} from '../ui/grid.js' */

const INDENT = 12;
/** Deeper rows start again from the left, with a label that says how far they are. */
const LEVELS_ACROSS = 40;
const FIRST_SHARE = 0.1;
const FIRST_ROWS = 150;
const MOST_ROWS_AT_ONCE = 20000;

class TreeView {
  /** @type {Set<Context>} */
  #expanded = new Set();
  /** @type {Grid<Context>} */
  #grid;
  /** @type {Context | undefined} */
  #root;
  #app;
  #direction;
  #plant = remember(this.#replaceTree.bind(this));

  /** @param {App} app */
  constructor(app) {
    this.#app = app;
    this.#direction = directionChoice(app.state);
    this.#grid = new Grid({
      label: 'Call tree',
      isTree: true,
      rowAttributes: (row) => ({
        'aria-level': row.depth,
        'aria-expanded': row.children().length > 0 && String(this.#expanded.has(row)),
        class: app.search?.functions[row.fn] ? 'match' : undefined,
      }),
      select: (row, byKeyboard) => app.state.set({ fn: row.fn }, byKeyboard),
      open: (row) => this.#toggle(row),
      onKey: (row, key) => this.#onKey(row, key),
    });
    const collapse = () => {
      this.#expanded.clear();
      this.#list();
    };
    const hotPath = () => this.#followHotPath(this.#grid.current ?? this.#grid.rows[0]);
    this.element = h(
      'section',
      { class: 'view' },
      h(
        'div',
        { class: 'view-bar' },
        this.#direction.element,
        button('Follow hot path', 'Open the costliest calls below the selected row', hotPath),
        button('Collapse all', 'Close every row', collapse),
      ),
      this.#grid.element,
    );
  }

  focus() {
    this.#grid.element.focus();
  }

  update() {
    const { selection, state } = this.#app;
    this.#direction.update();
    this.#plant(selection, state.has('invert'), state.get('search'));
  }

  /**
   * @param {Selection} selection
   * @param {boolean} inverted
   * @param {string} search
   */
  #replaceTree(selection, inverted, search) {
    const { report, filters } = selection;
    this.#root = Context.root(search ? new Selection(report, filters, [`/${search}`]) : selection, inverted);
    this.#expanded.clear();
    this.#grid.current = undefined;
    const matches = this.#app.search?.functions;
    const least = this.#root.total * FIRST_SHARE;
    if (!inverted) this.#expandBelow(this.#root, FIRST_ROWS, (row) => row.total >= least && !matches?.[row.fn]);
    this.#grid.element.scrollTop = 0;
    this.#list();
  }

  /**
   * Opens the shallowest rows first, until `room` rows have appeared.
   * @param {Context} top
   * @param {number} room
   * @param {(row: Context) => boolean} opens
   */
  #expandBelow(top, room, opens) {
    const queue = [top];
    for (let next = 0; next < queue.length && queue.length < room + top.children().length; next++) {
      if (next > 0 && !opens(queue[next])) continue;
      this.#expanded.add(queue[next]);
      for (const child of queue[next].children()) queue.push(child);
    }
  }

  /** @param {Context | undefined} from */
  #followHotPath(from) {
    if (!from) return;
    let row = from;
    for (let [next] = row.children(); next && next.total >= row.total / 3; [next] = row.children()) {
      this.#expanded.add(row);
      row = next;
    }
    this.#list();
    this.#select(row, true);
  }

  /** @param {Context} row */
  #select(row, centred = false) {
    this.#grid.reveal(row, centred);
    this.#app.state.set({ fn: row.fn }, true);
  }

  /** @param {Context} row */
  #toggle(row) {
    if (!this.#expanded.delete(row)) this.#expanded.add(row);
    this.#list();
  }

  /**
   * @param {Context} row
   * @param {string} key
   */
  #onKey(row, key) {
    const isOpen = this.#expanded.has(row) && row.children().length > 0;
    if (key === '*') {
      this.#expandBelow(row, MOST_ROWS_AT_ONCE, () => true);
      this.#list();
    } else if (key === (isOpen ? 'ArrowLeft' : 'ArrowRight')) {
      this.#toggle(row);
    } else if (key === 'ArrowRight') {
      this.#select(row.children()[0]);
    } else if (key === 'ArrowLeft' && row.parent?.parent) {
      this.#select(row.parent);
    } else {
      return false;
    }
    return true;
  }

  #list() {
    /** @type {Context[]} */
    const rows = [];
    const pending = this.#root?.children().toReversed() ?? [];
    for (let row = pending.pop(); row; row = pending.pop()) {
      rows.push(row);
      if (this.#expanded.has(row)) for (const child of row.children().toReversed()) pending.push(child);
    }
    this.#grid.show(this.#columns(rows), rows);
  }

  /**
   * @param {Context[]} rows
   * @returns {Column<Context>[]}
   */
  #columns(rows) {
    const { selection, report } = this.#app;
    const fnOf = (/** @type {Context} */ row) => row.fn;
    const topDown = !this.#root?.inverted;
    const deepest = rows.reduce((most, row) => Math.max(most, row.depth), 0);
    return [
      ...costColumns('total', selection, fnOf),
      ...(topDown ? costColumns('self', selection, fnOf).slice(0, 1) : []),
      ...(topDown && selection.calls ? [countColumn('calls', 'Calls', (row) => row.calls || undefined, rows)] : []),
      {
        ...functionColumn(report, fnOf),
        width: 260 + INDENT * Math.min(deepest, LEVELS_ACROSS),
        title: topDown ? 'Function, then what it calls' : 'Function, then what calls it',
        cell: (row) => this.#renderName(row),
      },
      ...moduleColumns(report, fnOf),
    ];
  }

  /** @param {Context} row */
  #renderName(row) {
    const level = (row.depth - 1) % LEVELS_ACROSS;
    const skipped = row.depth - 1 - level;
    const twisty = h('span', { class: 'twisty', click: () => this.#toggle(row) });
    return [
      skipped > 0 && h('span', { class: 'tag depth' }, `+${skipped}`),
      styled(h('span', { class: 'indent' }), { width: `${level * INDENT}px` }),
      twisty,
      ...functionName(this.#app.report, row.fn, row.inlined),
    ];
  }
}

/**
 * @param {App} app
 * @returns {View}
 */
export function treeView(app) {
  return new TreeView(app);
}
