import { locate } from "../core/rows.js";
import { isBox, read } from "./controls.js";
import { answered, same, valueAt } from "./fields.js";
import { localeOf } from "./numbers.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Binding } from "./binding.js" */
/** @import { Control } from "./controls.js" */

/** What a page's controls said before they were bound, which starts a new form. */
export class Markup {
  /** @type {Set<Control | undefined>} The controls that the person was in before the form arrived. */
  edited;
  /** @type {Map<string, any>} The answers that the page came with, by field. */
  #rendered = new Map();
  #page;

  /** @param {Binding} page */
  constructor(page) {
    this.#page = page;
    this.edited = new Set([page.focused]);
  }

  /** @param {FormState} state The first that the page has. */
  adopt(state) {
    const { groups, shapes, options } = this.#page;
    const { touched } = state.validation;
    const isNew = !touched.length && !state.submission.attempts && !state.pending;
    // On a page that comes filled in, an unticked box is an answer too.
    const isFilledIn = [...groups.values()]
      .flat()
      .some((one) => one.type !== "hidden" && hasValue(one));
    for (const [field, group] of options.readonly ? [] : groups) {
      const shape = shapes.of(field);
      if (shape?.readOnly) continue;
      const isBlank = isBox(group[0])
        ? isFilledIn && group[0].type === "checkbox"
        : group[0].hasAttribute("value");
      if (group.some(hasValue) || (isBlank && answered(shape?.words.default))) {
        this.#rendered.set(field, read(group.map(asRendered), shapes));
      }
      const isUnwritten = isNew || (group[0].type === "hidden" && !touched.includes(field));
      if (group.some(isEdited)) this.#keepTyped(state, field, group, isNew);
      else if (isUnwritten) this.seed([field]);
    }
  }

  /** @param {Iterable<string>} [fields] Their values take the place of a default, but of no other answer. */
  seed(fields = this.#rendered.keys()) {
    const { form, shapes, editor, locked } = this.#page;
    for (const field of locked ? [] : fields) {
      const [value, stored] = [this.#rendered.get(field), valueAt(form.current?.data ?? {}, field)];
      const isFree =
        answered(stored) === undefined || same(stored, shapes.of(field)?.words.default);
      if (value !== undefined && isFree && !same(answered(stored), answered(value)))
        editor.fill(field, value);
    }
  }

  /** @type {(state: FormState, field: string, group: Control[], isNew: boolean) => void} */
  #keepTyped(state, field, group, isNew) {
    const page = this.#page;
    const [value, stored] = [read(group, page.shapes), valueAt(state.data, field)];
    // The browser may have put back an old answer, which mustn't replace a newer one.
    const isCurrent = isNew || stored === undefined || group.some((one) => this.edited.has(one));
    if (isCurrent && !page.locked) page.restore("set", { field, value });
    else if (answered(value) !== undefined) {
      page.editor.lost.set(locate(state, field)?.name ?? field, value);
    }
  }
}

/** @type {(control: Control) => boolean} A list or a slider shows something without being told to. */
const hasValue = (control) =>
  isBox(control)
    ? control.defaultChecked
    : control instanceof HTMLSelectElement
      ? !!control.querySelector("[selected]")
      : control.defaultValue !== "";

/** @type {(control: Control) => boolean} */
function isEdited(control) {
  const state = (/** @type {Control} */ one) =>
    one instanceof HTMLSelectElement
      ? [...one.options].map((option) => option.selected)
      : isBox(one)
        ? one.checked
        : one.value;
  return !same(state(control), state(asRendered(control)));
}

/** @type {(control: Control) => Control} A copy, as the page's reset would leave it. */
function asRendered(control) {
  const form = document.createElement("form");
  const copy = form.appendChild(/** @type {Control} */ (control.cloneNode(true)));
  form.lang = localeOf(control);
  HTMLFormElement.prototype.reset.call(form);
  return copy;
}
