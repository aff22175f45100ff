// Builds elements. Strings only ever become text nodes or attribute values, so no name can become markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

/**
 * An attribute whose value is a function is a listener for the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  return fill(element, ...children);
}

/**
 * Replaces an element's children.
 * @template {Element} Parent
 * @param {Parent} element
 * @param {(Child | Child[])[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * Sets style properties through the object model, as the content security policy forbids style attributes.
 * @template {HTMLElement} Styled
 * @param {Styled} element
 * @param {Record<string, string>} properties
 */
export function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

/**
 * @param {string} label
 * @param {string} title
 * @param {() => void} click
 */
export function button(label, title, click) {
  return h('button', { type: 'button', title, click }, label);
}

/**
 * @param {string} label For those who cannot see the symbol.
 * @param {string} symbol
 * @param {() => void} click
 */
export function iconButton(label, symbol, click) {
  return h('button', { type: 'button', class: 'quiet', title: label, 'aria-label': label, click }, symbol);
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/**
 * Follows the pointer from a press until its release. A press that does not move is left to become a click.
 * @param {HTMLElement} element
 * @param {(press: PointerEvent) => {move: (event: PointerEvent) => void, end?: () => void}} begin
 */
export function onDrag(element, begin) {
  let dragged = false;
  element.addEventListener('click', (event) => dragged && event.stopImmediatePropagation(), { capture: true });
  element.addEventListener('pointerdown', (press) => {
    if (press.button !== 0) return;
    dragged = false;
    const drag = begin(press);
    const released = new AbortController();
    const options = { signal: released.signal };
    const release = () => {
      released.abort();
      if (dragged) drag.end?.();
      setTimeout(() => (dragged = false)); // After the click that follows the release.
    };
    window.addEventListener(
      'pointermove',
      (event) => {
        dragged ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > 4;
        if (dragged) drag.move(event);
      },
      options,
    );
    window.addEventListener('pointerup', release, options);
    window.addEventListener('pointercancel', release, options);
  });
}

/**
 * A sentence in which options, and commands in backquotes, become code.
 * @param {string} text
 */
export function prose(text) {
  const parts = text.split(/(`[^`]+`|(?<=^|\s)--[a-z-]+)/);
  return parts.map((part, index) => (index % 2 ? h('code', {}, part.replaceAll('`', '')) : part));
}
