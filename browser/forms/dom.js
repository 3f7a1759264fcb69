/** The attributes and elements that a binding adds to the app's form, so that all can be undone. */
export class Overrides {
  /** @type {Map<Element, Map<string, string | null>>} */
  #originals = new Map();
  /** @type {Map<Element, {owner: Element, name: string | null}>} */
  #inserted = new Map();
  #form;

  /** @param {HTMLFormElement} form */
  constructor(form) {
    this.#form = form;
  }

  /** @type {(element: Element, name: string) => string | null} The attribute as the app wrote it. */
  original(element, name) {
    const kept = this.#originals.get(element)?.get(name);
    return kept === undefined ? element.getAttribute(name) : kept;
  }

  /**
   * @param {Element} element
   * @param {string} name
   * @param {string | boolean | undefined} value False removes the attribute. Undefined restores it.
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

  /** @type {(element: Element, owner: Element) => void} After a control and its label, or first in the form. */
  insert(element, owner) {
    if (owner === this.#form) owner.prepend(element);
    else (owner.closest("label") ?? labelAfter(owner) ?? owner).after(element);
    this.#inserted.set(element, { owner, name: owner.getAttribute("name") });
  }

  /** Undo what was done for the elements that the app has since removed or renamed. */
  undoDetached() {
    for (const element of this.#originals.keys()) {
      if (element !== this.#form && !element.isConnected) this.#restore(element);
    }
    for (const [element, { owner, name }] of this.#inserted) {
      if (owner.isConnected && owner.getAttribute("name") === name) continue;
      element.remove();
      this.#inserted.delete(element);
    }
  }

  undo() {
    for (const element of this.#originals.keys()) this.#restore(element);
    for (const element of this.#inserted.keys()) element.remove();
  }

  /** @param {Element} element */
  #restore(element) {
    for (const name of this.#originals.get(element)?.keys() ?? [])
      this.set(element, name, undefined);
    this.#originals.delete(element);
  }
}

/** @param {Element} control */
const labelAfter = ({ nextElementSibling: next, id }) =>
  next instanceof HTMLLabelElement && id && next.htmlFor === id ? next : undefined;

/** @type {(element: Element, selector: string) => HTMLElement[]} */
export const all = (element, selector) => Array.from(element.querySelectorAll(selector));

/** @type {(element: Element) => number | undefined} */
export const stepAround = (element) =>
  Number(element.closest("[data-step]")?.getAttribute("data-step")) || undefined;

/**
 * A control named `elements`, `hidden` or `append` clobbers that member of its form.
 * @type {(form: HTMLFormElement) => HTMLFormElement} A proxy that has the real members.
 */
export const unclobbered = (form) =>
  new Proxy(Object.create(null), {
    get(_, name) {
      const member = Reflect.get(HTMLFormElement.prototype, name, form);
      return typeof member === "function" ? member.bind(form) : member;
    },
  });
