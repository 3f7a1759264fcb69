import { isBox, read } from "./controls.js";
import { hasAnswer, nameOf, pruned, same, sameAnswer, valueAt } from "./fields.js";
import { localeOf } from "./formats.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Control } from "./controls.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Page } from "./page.js" */

/** Starts a new form with the values in the app's markup, and with what was typed before binding. */
export class Prefill {
  /** @type {Map<string, any>} By field, the values in the HTML. */
  #values = new Map();
  #page;
  #editor;

  /**
   * @param {Page} page
   * @param {Editor} editor
   */
  constructor(page, editor) {
    this.#page = page;
    this.#editor = editor;
  }

  /** @type {(state: FormState, editedEarly: Set<Control | undefined>) => void} With the first state. */
  read(state, editedEarly) {
    const { controls, shapes, readonly } = this.#page;
    if (readonly) return;
    const { touched } = state.validation;
    const isNew = !touched.length && !state.submission.attempts && !state.pending;
    // In markup that comes filled in, an unticked checkbox is an answer too.
    const isFilledIn = [...controls.values()]
      .flat()
      .some((control) => control.type !== "hidden" && hasHtmlValue(control));
    for (const [field, group] of controls) {
      const shape = shapes.of(field);
      if (shape?.readOnly) continue;
      const [first] = group;
      const isExplicitlyEmpty = isBox(first)
        ? isFilledIn && first.type === "checkbox"
        : first.hasAttribute("value");
      if (group.some(hasHtmlValue) || (isExplicitlyEmpty && pruned(shape?.keywords.default))) {
        this.#values.set(field, read(group.map(resetCopy), shapes));
      }
      if (group.some(isEdited)) {
        const value = read(group, shapes);
        // The browser may have restored an old answer, which must not replace a newer one.
        const isFree = isNew || valueAt(state.data, field) === undefined;
        const isCurrent = isFree || group.some((control) => editedEarly.has(control));
        if (isCurrent && !this.#page.locked) this.#editor.redo("set", { field, value });
        else if (hasAnswer(value)) this.#editor.lost.set(nameOf(state, field), value);
      } else if (isNew || (first.type === "hidden" && !touched.includes(field))) this.send([field]);
    }
  }

  /** @param {Iterable<string>} [fields] A value in the HTML replaces a default, but no other answer. */
  send(fields = this.#values.keys()) {
    const { form, shapes, locked } = this.#page;
    if (locked) return;
    for (const field of fields) {
      const [value, stored] = [this.#values.get(field), valueAt(form.current?.data ?? {}, field)];
      const isFree = !hasAnswer(stored) || same(stored, shapes.of(field)?.keywords.default);
      if (value === undefined || !isFree || sameAnswer(stored, value)) continue;
      this.#editor.setIfUnchanged(field, value);
    }
  }
}

/** @param {Control} control Not judged by `value`, which a select or a range always has. */
function hasHtmlValue(control) {
  if (control instanceof HTMLSelectElement) return !!control.querySelector("[selected]");
  return isBox(control) ? control.defaultChecked : control.defaultValue !== "";
}

/** @param {Control} control */
function rawValue(control) {
  if (control instanceof HTMLSelectElement)
    return [...control.options].map((each) => each.selected);
  return isBox(control) ? control.checked : control.value;
}

/** @param {Control} control */
const isEdited = (control) => !same(rawValue(control), rawValue(resetCopy(control)));

/** @param {Control} control */
function resetCopy(control) {
  const form = document.createElement("form");
  const copy = form.appendChild(/** @type {Control} */ (control.cloneNode(true)));
  form.lang = localeOf(control);
  HTMLFormElement.prototype.reset.call(form);
  return copy;
}
