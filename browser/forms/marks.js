/** Changes to someone else's markup, which can all be taken back. */
export class Marks {
  /** @type {Map<Element, Map<string, string | null>>} */
  #originals = new Map();

  /** @type {(element: Element, name: string) => string | null} What the page itself had there. */
  original(element, name) {
    const kept = this.#originals.get(element)?.get(name);
    return kept === undefined ? element.getAttribute(name) : kept;
  }

  /**
   * @param {Element} element
   * @param {string} name
   * @param {string | boolean | undefined} value False removes it. Undefined gives it back to the page.
   */
  set(element, name, value) {
    const original = this.original(element, name);
    if (value === undefined) this.#originals.get(element)?.delete(name);
    else {
      const kept = this.#originals.get(element) ?? new Map();
      this.#originals.set(element, kept.set(name, original));
    }
    const text = value === true ? "" : value === false ? null : (value ?? original);
    if (text === null) element.removeAttribute(name);
    else if (text !== element.getAttribute(name)) element.setAttribute(name, text);
  }

  /** @param {(element: Element) => boolean} [which] */
  undo(which = () => true) {
    for (const [element, kept] of this.#originals) {
      if (!which(element)) continue;
      for (const name of kept.keys()) this.set(element, name, undefined);
      this.#originals.delete(element);
    }
  }
}

/** @type {(element: Element, text: string) => void} Rewriting the same words would read them out again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {(element: Element, selector: string) => HTMLElement[]} */
export const all = (element, selector) => [
  .../** @type {NodeListOf<HTMLElement>} */ (element.querySelectorAll(selector)),
];

/**
 * A control hides the form's member of the same name, be it `elements`, `hidden` or `append`.
 * @type {(form: HTMLFormElement) => HTMLFormElement} A stand-in that has the real ones.
 */
export const unshadowed = (form) =>
  new Proxy(Object.create(null), {
    get(_, name) {
      const member = Reflect.get(HTMLFormElement.prototype, name, form);
      return typeof member === "function" ? member.bind(form) : member;
    },
  });

/**
 * @param {string} tag
 * @param {Record<string, string | number | undefined>} attributes
 * @param {(Node | string)[]} children Strings are only ever text.
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, `${value}`);
  }
  element.append(...children);
  return element;
}

/** @type {(element: Element, list: string) => HTMLElement | undefined} */
export const addButton = (element, list) =>
  all(element, "[data-action=add]").find(({ dataset }) => dataset.field === list);
