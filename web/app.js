// What every view is given: the profile, the state, and the figures that follow from both, computed once.
import { Context } from './data/contexts.js';
import { sumByFunction } from './data/flat.js';
import { matchFunctions } from './data/patterns.js';
import { Search } from './data/search.js';
import { FILTER_KEYS, NO_FILTERS, Selection, readFilters } from './data/selection.js';

/** @import {Report} from './data/report.js' */
/** @import {State} from './ui/state.js' */

/**
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {() => void} update Called after every change of the state, while the view is shown.
 * @property {() => void} [focus]
 */

/**
 * Keeps a function's result until it is called with other arguments.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...values: Arguments) => Result} compute
 * @returns {(...values: Arguments) => Result}
 */
export function remember(compute) {
  /** @type {{values: Arguments, result: Result} | undefined} */
  let last;
  return (...values) => {
    if (!last?.values.every((value, index) => value === values[index])) last = { values, result: compute(...values) };
    return last.result;
  };
}

export class App {
  #selection = remember(
    (/** @type {string} */ _signature) => new Selection(this.report, readFilters(this.report, this.state)),
  );

  #flat = remember(sumByFunction);
  #tree = remember(Context.root);
  #search = remember((/** @type {Selection} */ selection, /** @type {string} */ text) => new Search(selection, text));

  /**
   * @param {Report} report
   * @param {State} state
   */
  constructor(report, state) {
    this.report = report;
    this.state = state;
  }

  get selection() {
    return this.#selection(this.state.signature(['metric', ...FILTER_KEYS]));
  }

  /** The same metric with no filter. */
  get unfiltered() {
    const { selection } = this;
    return selection.isWhole
      ? selection
      : new Selection(this.report, { ...NO_FILTERS, metric: selection.filters.metric });
  }

  get flat() {
    return this.#flat(this.selection);
  }

  /** @param {boolean} inverted */
  tree(inverted) {
    return this.#tree(this.selection, inverted);
  }

  get search() {
    const text = this.state.get('search');
    return text ? this.#search(this.selection, text) : null;
  }

  /** The search, unless it found nothing: a chart that is all faded would be of no use. */
  get highlight() {
    const { search } = this;
    return search?.functions.includes(1) ? search : null;
  }

  /** The selected function, or -1. */
  get fn() {
    return this.state.index('fn', this.report.functions) || -1;
  }

  /** @param {string} view */
  show(view, changes = {}) {
    this.state.set({
      view: view !== 'summary' && view,
      sort: null,
      table: null,
      window: null,
      details: null,
      ...changes,
    });
  }

  /**
   * @param {'focus' | 'ignore' | 'hide'} key
   * @param {string} term
   */
  addFilter(key, term) {
    const terms = [...new Set([...this.state.all(key), term])];
    const dropsSelected = key !== 'focus' && matchFunctions(this.report, [term])[this.fn];
    this.state.set({ [key]: terms, zoom: null, window: null, search: null, ...(dropsSelected ? { fn: null } : {}) });
  }
}
