// A function's source lines and instructions with their cost, side by side.
import { hasBlock, readJson } from '../data/payload.js';
import { h, prose, styled } from '../ui/dom.js';
import { formatAmount, formatPath, formatShare } from '../ui/format.js';

/** @import {App} from '../app.js' */
/** @import {Metric} from '../data/report.js' */
/** @import {Child} from '../ui/dom.js' */

/**
 * @typedef {{own?: number, total?: number}} Charge Its own cost includes code that was inlined there.
 * @typedef {Charge & {line: number, text?: string, callee?: number}} Line
 * @typedef {{file: string, inlined?: string, lines: Line[]}} Listing
 * @typedef {Charge & {offset: number, text: string, line?: number, comment?: string, target?: number,
 *   followsGap?: boolean}} Instruction
 * @typedef {Charge & {fn: number, metric: number, notes: string[], listings: Listing[], base: string,
 *   instructions: Instruction[]}} Annotation
 */

/** @type {Promise<{withSource: boolean, annotations: Annotation[]}> | undefined} */
let loaded;

class Pane {
  body = h('tbody');
  /** @type {{row: HTMLElement, heat: number} | undefined} */
  #hottest;
  #annotation;
  #metric;

  /**
   * @param {string} title
   * @param {string} placeTitle
   * @param {Annotation} annotation
   * @param {Metric} metric
   */
  constructor(title, placeTitle, annotation, metric) {
    this.#annotation = annotation;
    this.#metric = metric;
    const help = "Shares are of this function's total";
    const widen = h(
      'button',
      {
        type: 'button',
        class: 'link',
        click: () => {
          widen.textContent = this.element.classList.toggle('alone') ? 'Restore' : 'Widen';
        },
      },
      'Widen',
    );
    const head = h(
      'tr',
      {},
      h('th', { title: `Here and in code inlined here. ${help}` }, 'Self'),
      h('th', { title: `With the calls made from here. ${help}` }, 'Total'),
      h('th', {}, placeTitle),
      h('th', { class: 'text' }, title, widen),
    );
    /** @type {HTMLElement} */
    this.element = h(
      'div',
      { class: 'listing', tabindex: 0, role: 'region', 'aria-label': title },
      h('table', {}, h('thead', {}, head), this.body),
    );
  }

  /** @param {Child} content */
  addHeading(content, kind = 'heading') {
    this.body.append(h('tr', { class: kind }, h('td', { colspan: 4 }, content)));
  }

  /**
   * @param {Charge} charge
   * @param {string} place
   * @param {Child[]} content
   * @param {number} [line] Of the function's own source.
   */
  addRow({ own = 0, total = 0 }, place, content, line) {
    const whole = this.#annotation.total || this.#annotation.own || 0;
    const cell = (/** @type {number} */ amount) => {
      if (!amount) return h('td');
      // A count says how often a line ran, while a sampled amount says little beyond its share.
      const figures = [formatShare(amount, whole), formatAmount(amount, this.#metric)];
      const [shown, title] = this.#metric.exact ? figures.reverse() : figures;
      const heat = Math.sqrt(Math.min(Math.abs(amount / whole), 1));
      return styled(h('td', { class: 'heat', title }, shown), { '--heat': `${Math.round(100 * heat)}%` });
    };
    const row = h(
      'tr',
      { 'data-line': line },
      cell(own),
      cell(total),
      h('td', { class: 'muted' }, place),
      h('td', { class: 'text' }, content),
    );
    this.body.append(row);
    const heat = own * 2 + total;
    if (line !== undefined && heat > (this.#hottest?.heat ?? 0)) this.#hottest = { row, heat };
    return row;
  }

  /** @param {HTMLElement | null | undefined} row */
  centre(row = this.#hottest?.row) {
    if (row) this.element.scrollTop = row.offsetTop - this.element.clientHeight / 2;
  }

  /**
   * Returns the costliest of the rows that it marked.
   * @param {string | undefined} line
   */
  mark(line) {
    const rows = [...this.body.rows];
    for (const row of rows) row.classList.toggle('marked', line !== undefined && row.dataset.line === line);
    const marked = rows.filter((row) => row.classList.contains('marked'));
    return marked.find((row) => row.querySelector('.heat')) ?? marked[0] ?? null;
  }
}

/**
 * @param {App} app
 * @param {Annotation} annotation
 */
function sourcePane({ report, state }, annotation) {
  const pane = new Pane('Source', 'Line', annotation, report.metrics[annotation.metric]);
  const link = (/** @type {number} */ fn) =>
    h(
      'button',
      { type: 'button', class: 'link', click: () => state.set({ fn }) },
      `→ ${report.functions[fn].short ?? report.functions[fn].name}`,
    );
  annotation.listings.forEach(({ file, inlined, lines }, index) => {
    const heading = inlined
      ? `${formatPath(file)}: inlined ${inlined}`
      : formatPath(file) || 'No source file is known.';
    pane.addHeading(h('span', { title: file }, heading));
    lines.forEach((row, at) => {
      if (at > 0 && row.text !== undefined && row.line > lines[at - 1].line + 1) pane.addHeading('⋯', 'gap');
      pane.addRow(
        row,
        String(row.line || '?'),
        [row.text, row.callee !== undefined && link(row.callee)],
        index === 0 ? row.line : undefined,
      );
    });
  });
  const hasText = annotation.listings.some(({ lines }) => lines.some(({ text }) => text !== undefined));
  pane.element.classList.add(hasText ? 'with-text' : 'numbers-only');
  return pane;
}

/**
 * @param {App} app
 * @param {Annotation} annotation
 */
function assemblyPane({ report }, annotation) {
  const pane = new Pane('Assembly', 'Address', annotation, report.metrics[annotation.metric]);
  /** @type {Map<number | undefined, HTMLElement>} */
  const rows = new Map();
  const offsets = new Set(annotation.instructions.map(({ offset }) => offset));
  annotation.instructions.forEach((instruction, index) => {
    const { offset, text, comment, target, line, followsGap } = instruction;
    if (followsGap && index > 0) pane.addHeading('⋯', 'gap');
    const [, mnemonic, operands] = /^(\w\S*|)\s*(.*)/s.exec(text) ?? [];
    const jump =
      target !== undefined &&
      offsets.has(target) &&
      h(
        'button',
        {
          type: 'button',
          class: 'link',
          title: 'Go to the target',
          click: (event) => {
            event.stopPropagation();
            pane.centre(rows.get(target));
            rows.get(target)?.animate({ outline: ['2px solid', '2px solid transparent'] }, 900);
          },
        },
        target <= offset ? '↑' : '↓',
      );
    rows.set(
      offset,
      pane.addRow(
        instruction,
        (BigInt(annotation.base) + BigInt(offset)).toString(16),
        [
          mnemonic && h('b', {}, `${mnemonic.padEnd(7)} `),
          operands,
          jump,
          comment && h('span', { class: 'muted' }, `  ${comment}`),
        ],
        line ?? 0,
      ),
    );
  });
  return pane;
}

/**
 * Resolves to nothing if the profile has neither lines nor code.
 * @param {App} app
 * @param {number} fn
 * @returns {Promise<{elements: HTMLElement[], reveal?: () => void}>}
 */
export async function annotate(app, fn) {
  if (!hasBlock('annotations')) return { elements: [] };
  loaded ??= readJson('annotations');
  const { withSource, annotations } = await loaded;
  const { filters, isWhole } = app.selection;
  const known = annotations.filter((candidate) => candidate.fn === fn);
  const annotation = known.find(({ metric }) => metric === filters.metric) ?? known[0];
  if (!annotation)
    return {
      elements: [
        h(
          'p',
          { class: 'empty' },
          prose('The page has code only for the costliest functions. `sonde annotate` shows any.'),
        ),
      ],
    };
  const hasLines = annotation.listings.some(({ lines }) => lines.some(({ line }) => line));
  const notes = [
    annotation.metric !== filters.metric && `Cost here is in ${app.report.metrics[annotation.metric].name}.`,
    !isWhole && 'Cost here is for the whole profile; `sonde annotate` takes the filters as options.',
    hasLines && !withSource && 'This page holds no source text; export it with --source, or use `sonde view`.',
    ...annotation.notes,
  ].filter((note) => note !== false);
  const panes = [
    hasLines && sourcePane(app, annotation),
    annotation.instructions.length > 0 && assemblyPane(app, annotation),
  ].filter((pane) => pane !== false);
  for (const pane of panes)
    pane.body.addEventListener('click', (event) => {
      const line = /** @type {HTMLElement} */ (event.target).closest('tr')?.dataset.line;
      for (const other of panes) {
        const row = other.mark(line === '0' ? undefined : line);
        if (other !== pane) other.centre(row);
      }
    });
  return {
    elements: [
      notes.length > 0 && h('p', { class: 'note' }, prose(notes.join(' '))),
      panes.length > 0 &&
        h(
          'div',
          { class: 'panes' },
          panes.map(({ element }) => element),
        ),
    ].filter((element) => element !== false),
    reveal: () => panes.forEach((pane) => pane.centre()),
  };
}
