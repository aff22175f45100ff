// What the reader is looking at. It lives in the URL fragment, so that Back and links work.

/** @typedef {Record<string, string | number | boolean | string[] | null>} Changes */

const WAIT_MS = 150;

export class State {
  #params = new URLSearchParams(location.hash.slice(1));
  #changed;
  /** Browsers refuse changes of the address that come too fast, as from a key held down, so small ones wait. */
  #waiting = { fragment: '', timer: 0 };

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
    window.addEventListener('popstate', () => {
      clearTimeout(this.#waiting.timer);
      this.#waiting.fragment = '';
      this.#params = new URLSearchParams(location.hash.slice(1));
      changed();
    });
  }

  /** @param {string} key */
  has(key) {
    return this.#params.has(key);
  }

  /** @param {string} key */
  get(key) {
    return this.#params.get(key) ?? '';
  }

  /** @param {string} key */
  all(key) {
    return this.#params.getAll(key);
  }

  /**
   * The key's value as an index into `items`, or -1.
   * @param {string} key
   * @param {ArrayLike<unknown>} items
   */
  index(key, items) {
    return /^\d+$/.test(this.get(key)) && Number(this.get(key)) < items.length ? Number(this.get(key)) : -1;
  }

  /**
   * The key's value as a rising pair, "A:B".
   * @param {string} key
   * @returns {[number, number] | null}
   */
  range(key) {
    const [start, end] = this.get(key).split(':').map(Number);
    return start >= 0 && start < end && Number.isFinite(end) ? [start, end] : null;
  }

  /**
   * Text that changes when one of the keys does.
   * @param {string[]} keys
   */
  signature(keys) {
    return JSON.stringify(keys.map((key) => this.all(key)));
  }

  /**
   * Null, false and the empty string remove a key. Returns whether anything changed.
   * @param {Changes} changes
   * @param {boolean} [replace] The step is too small for Back to retrace.
   */
  set(changes, replace = false) {
    const before = this.#params.toString();
    for (const [key, value] of Object.entries(changes)) {
      this.#params.delete(key);
      for (const item of [value].flat())
        if (item || item === 0) this.#params.append(key, String(item === true ? 1 : item));
    }
    const after = this.#params.toString();
    if (after === before) return false;
    const fragment = `#${after.replaceAll('%3A', ':')}`;
    clearTimeout(this.#waiting.timer);
    if (replace) {
      this.#waiting = { fragment, timer: setTimeout(() => this.#writeWaiting(), WAIT_MS) };
    } else {
      this.#writeWaiting();
      history.pushState(null, '', fragment);
    }
    this.#changed();
    return true;
  }

  #writeWaiting() {
    if (this.#waiting.fragment) history.replaceState(null, '', this.#waiting.fragment);
    this.#waiting.fragment = '';
  }
}
