// A sortable table that the keyboard can move through. Only the rows in sight exist as elements.
import { clamp, fill, h, styled } from './dom.js';

/** @import {Child} from './dom.js' */
/** @import {State} from './state.js' */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {string} [help]
 * @property {number} width In pixels; for text, the least.
 * @property {number} [narrowWidth] In a narrow window, if it then shows less.
 * @property {boolean} [isText] It is aligned left, and rises when sorted.
 * @property {boolean} [grows] It takes the spare width.
 * @property {(row: Row) => number | string | undefined} value What it sorts by. Undefined leaves the cell empty.
 * @property {(row: Row) => Child | Child[]} [cell] What it shows, if not the value.
 */

/**
 * @template Row
 * @typedef {object} GridOptions
 * @property {string} label
 * @property {State} [state] Holds the order. Without it, rows stay as they are given.
 * @property {string} [sortKey] The key in the state.
 * @property {string} [empty] Shown when there are no rows.
 * @property {boolean} [isTree]
 * @property {(row: Row) => import('./dom.js').Attributes} [rowAttributes]
 * @property {(row: Row, byKeyboard: boolean) => void} [select] Called on a click, and as the arrow keys move.
 * @property {(row: Row) => void} [open] Called on Enter, and on a click if there is no `select`.
 * @property {(row: Row, key: string) => boolean} [onKey] True if it took the key.
 */

const ROW_HEIGHT = 26;
const SPARE_ROWS = 20;

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>} column
 * @param {boolean} rising
 */
function sorted(rows, column, rising) {
  const keyed = rows.map((row) => ({ row, value: column.value(row) }));
  keyed.sort(({ value: a }, { value: b }) => {
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    return a === b ? 0 : a < b === rising ? -1 : 1;
  });
  return keyed.map(({ row }) => row);
}

/** @param {{width: number, narrowWidth?: number}[]} columns */
function widthsOf(columns) {
  return {
    '--width': `${columns.reduce((sum, { width }) => sum + width, 0)}px`,
    '--narrow-width': `${columns.reduce((sum, { width, narrowWidth }) => sum + (narrowWidth ?? width), 0)}px`,
  };
}

/** @template Row */
export class Grid {
  /** @type {Row[]} */
  rows = [];
  /** @type {Row | undefined} */
  current;
  /** @type {Column<Row>[]} */
  #columns = [];
  #head = h('tr');
  #body = h('tbody');
  #first = 0;
  #options;
  #table;
  #empty;

  /** @param {GridOptions<Row>} options */
  constructor(options) {
    this.#options = options;
    this.#table = h(
      'table',
      { role: options.isTree ? 'treegrid' : 'grid', 'aria-label': options.label },
      h('thead', {}, this.#head),
      this.#body,
    );
    this.#empty = h('p', { class: 'empty' }, options.empty ?? 'Nothing matches the filters.');
    /** @type {HTMLElement} */
    this.element = h(
      'div',
      {
        class: options.select || options.open ? 'grid pickable' : 'grid',
        tabindex: 0,
        scroll: () => Math.abs(this.#firstWanted() - this.#first) > SPARE_ROWS / 2 && this.render(),
        keydown: (event) => event.target === this.element && this.#onKey(event),
      },
      this.#table,
      this.#empty,
    );
    new ResizeObserver(() => this.render()).observe(this.element);
  }

  /**
   * @param {Column<Row>[]} columns
   * @param {Row[]} rows
   * @param {string} [defaultOrder] The key of a column.
   */
  show(columns, rows, defaultOrder) {
    const { state, sortKey = 'sort' } = this.#options;
    const [key, reversed] = (state?.get(sortKey) ?? '').split(':');
    const order = columns.find((column) => column.key === key) ?? columns.find((c) => c.key === defaultOrder);
    const rising = Boolean(order?.isText) !== Boolean(reversed);
    const focusedKey = this.#head.querySelector(':focus')?.getAttribute('name');
    this.#columns = columns;
    this.rows = order ? sorted(rows, order, rising) : rows;
    fill(
      this.#head,
      columns.map((column) => {
        const click = () => state?.set({ [sortKey]: column === order && !reversed ? `${column.key}:r` : column.key });
        const header = h(
          'th',
          {
            class: `${column.isText ? 'text' : ''} ${column.grows ? '' : 'fixed'}`,
            title: column.help,
            'aria-sort': column === order && (rising ? 'ascending' : 'descending'),
          },
          state ? h('button', { type: 'button', name: column.key, click }, column.title) : column.title,
        );
        return styled(header, widthsOf([column]));
      }),
    );
    [...this.#head.querySelectorAll('button')].find((sorter) => sorter.name === focusedKey)?.focus();
    styled(this.#table, widthsOf(columns));
    this.#table.setAttribute('aria-rowcount', String(rows.length + 1));
    this.#empty.hidden = rows.length > 0;
    this.render();
  }

  render() {
    const count = Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    this.#first = clamp(this.#firstWanted(), 0, this.rows.length - count);
    const shown = this.rows.slice(this.#first, this.#first + count);
    /** @param {number} rows */
    const gap = (rows) => rows > 0 && styled(h('tr', { 'aria-hidden': 'true' }), { height: `${rows * ROW_HEIGHT}px` });
    fill(
      this.#body,
      gap(this.#first),
      shown.map((row, index) => this.#renderRow(row, this.#first + index)),
      gap(this.rows.length - this.#first - shown.length),
    );
  }

  /**
   * Marks a row and scrolls just enough to show it.
   * @param {Row | undefined} row
   */
  reveal(row, centred = false) {
    this.current = row;
    const index = row === undefined ? -1 : this.rows.indexOf(row);
    const { scrollTop, clientHeight } = this.element;
    const top = index * ROW_HEIGHT;
    if (index >= 0)
      this.element.scrollTop = centred
        ? top - clientHeight / 2
        : clamp(scrollTop, top + 2.2 * ROW_HEIGHT - clientHeight, top);
    this.render();
  }

  #firstWanted() {
    return Math.max(0, Math.floor(this.element.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  }

  /**
   * @param {Row} row
   * @param {number} index
   */
  #renderRow(row, index) {
    const { select, open, rowAttributes } = this.#options;
    const click = () => {
      this.element.focus({ preventScroll: true });
      if (select) this.#pick(row, false);
      else open?.(row);
    };
    const cells = this.#columns.map((column) => {
      const value = column.value(row);
      const content = value === undefined ? null : column.cell ? column.cell(row) : String(value);
      const title = column.isText && typeof value === 'string' && value;
      return h('td', { class: column.isText ? 'text' : undefined, title }, content);
    });
    const attributes = { 'aria-rowindex': index + 2, 'aria-selected': String(row === this.current), click };
    return h('tr', { ...attributes, ...rowAttributes?.(row) }, cells);
  }

  /**
   * @param {Row} row
   * @param {boolean} byKeyboard
   */
  #pick(row, byKeyboard) {
    this.reveal(row);
    this.#options.select?.(row, byKeyboard);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || !this.rows.length) return;
    const { current, rows } = this;
    const page = Math.floor(this.element.clientHeight / ROW_HEIGHT) - 1;
    /** @type {Record<string, number | undefined>} */
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    const step = steps[event.key];
    const index = current === undefined ? -1 : rows.indexOf(current);
    if (step !== undefined) this.#pick(rows[clamp(index + step, 0, rows.length - 1)], true);
    else if (index < 0) return;
    else if (event.key === 'Enter') this.#options.open?.(rows[index]);
    else if (!this.#options.onKey?.(rows[index], event.key)) return;
    event.preventDefault();
  }
}
