import { locate } from "../core/field-paths.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Control } from "./controls.js" */
/** @import { Page } from "./page.js" */
/** @import { Typing } from "./typing.js" */
/** @import { Values } from "./values.js" */

/** @typedef {{control: Control, field: string, name: string, start: number | null, end: number | null}} Saved */

/** Keeps the focus and the caret in the person's row when rows move, so no key lands in another. */
export class FocusTracker {
  /** @type {Control | undefined} Has the focus, or had it until the app removed the control. */
  #last;
  #page;
  #values;
  #typing;
  #announce;

  /**
   * @param {Page} page
   * @param {Values} values
   * @param {Typing} typing
   * @param {(field?: string) => void} announce Tells others which field the person is in.
   */
  constructor(page, values, typing, announce) {
    this.#page = page;
    this.#values = values;
    this.#typing = typing;
    this.#announce = announce;
    page.on("focusin", ({ target }) => {
      this.#last = target;
      announce(page.controls.has(target.name) ? target.name : undefined);
    });
    page.on("focusout", ({ target }) => {
      announce();
      queueMicrotask(() => {
        const hasLeft = target.isConnected && !target.matches(":focus");
        if (hasLeft && this.#last === target) this.#last = undefined;
      });
    });
  }

  /** @returns {Saved | undefined} */
  save() {
    const { focused, form, view } = this.#page;
    const control = focused ?? (this.#last?.isConnected ? undefined : this.#last);
    const shown = control && this.#values.shown.get(control);
    if (!shown?.name || !control) return undefined;
    const { field, name } = shown;
    const hasMoved = form.current && locate(form.current, name)?.field !== field;
    // A composition can't follow its row to another control, so end it here.
    if (hasMoved && !view && this.#typing.composing) control.blur();
    const { selectionStart: start, selectionEnd: end } = /** @type {HTMLInputElement} */ (control);
    return { control, field, name, start, end };
  }

  /** @type {(saved: Saved, state: FormState) => void} */
  restore({ control, field: oldField, name, start, end }, state) {
    const field = locate(state, name)?.field;
    if (control.isConnected && control.name === field) {
      if (field !== oldField) this.#announce(field);
      return;
    }
    control.blur();
    // The app may not have drawn the row again yet. Then the next render tries again.
    this.#last = field && !control.isConnected ? control : undefined;
    if (!field || document.activeElement !== document.body) return;
    const next = /** @type {HTMLInputElement | undefined} */ (this.#page.focus(field));
    if (typeof next?.selectionStart === "number") next.setSelectionRange(start, end);
  }
}
