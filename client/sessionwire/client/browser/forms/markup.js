// What a page's controls said before they were bound.

import { isBox, read } from "./controls.js";
import { answered, same } from "./fields.js";

/** @import { Control } from "./controls.js" */
/** @import { Shapes } from "./schema.js" */

/**
 * @param {Map<string, Control[]>} groups
 * @param {Shapes} shapes
 * @returns {{rendered: Map<string, any>, typed: Map<string, any>}} By field: the answers in the
 *   markup, and those that the person or the browser has put in their place.
 */
export function startingValues(groups, shapes) {
  const rendered = new Map();
  const typed = new Map();
  for (const [field, group] of groups) {
    if (shapes.of(field)?.readOnly) continue;
    const original = read(
      group.map((control) => asRendered(control)),
      shapes,
    );
    const value = read(group, shapes);
    if (group.some(isEdited)) typed.set(field, value);
    if (group.some(hasValue) && answered(original) !== undefined) {
      rendered.set(field, group.some(isEdited) || same(original, value) ? original : value);
    }
  }
  return { rendered, typed };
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
  form.lang = control.closest("[lang]")?.getAttribute("lang") ?? "";
  HTMLFormElement.prototype.reset.call(form);
  return copy;
}
