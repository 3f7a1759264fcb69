// What is required, locked or hidden in the markup, and how far along the form is.

import { h, setText } from "../elements/dom.js";
import { isBox, isTextual } from "./controls.js";
import { isSaved, valueAt } from "./fields.js";
import { hasDefault } from "./schema.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Page } from "./page.js" */

/** @type {(page: Page, state: FormState) => void} */
export function showControlStatus(page, state) {
  const { overrides, shapes, locked } = page;
  const required = new Set(state.progress.requiredFields);
  const clearButtons = page.all("[data-action=clear]");
  const canClear = (/** @type {string} */ field) => {
    const shape = shapes.of(field);
    const isOptional = !required.has(field) && (shape?.nullable || !hasDefault(shape));
    const isAnswered = isSaved(state, field) && valueAt(state.data, field) !== undefined;
    return !locked && !shape?.readOnly && isOptional && isAnswered;
  };
  for (const [field, group] of page.controls) {
    const { applies, readOnly, secret } = shapes.of(field) ?? {};
    const isFixed = locked || readOnly;
    for (const control of group.filter(({ type }) => type !== "hidden")) {
      const isRequired = required.has(field) && !(isBox(control) && group.length > 1);
      const canBeRequired = !["radio", "range", "color"].includes(control.type);
      overrides.set(control, "aria-required", isRequired && canBeRequired ? "true" : undefined);
      overrides.set(control, "data-pending", state.pending?.includes(field) || undefined);
      overrides.set(control, "readonly", (isFixed && isTextual(control)) || undefined);
      overrides.set(control, "disabled", !applies || (isFixed && !isTextual(control)) || undefined);
    }
    // A saved secret's input is already empty, so the person needs a button to remove the secret.
    const needsButton = secret && isTextual(group[0]) && canClear(field);
    if (!needsButton || clearButtons.some(({ dataset }) => dataset.field === field)) continue;
    const attributes = { type: "button", "data-action": "clear", "data-field": field };
    overrides.insert(h("button", attributes, page.texts.clear), group[0]);
  }
  for (const button of clearButtons) {
    overrides.set(button, "hidden", !canClear(button.dataset.field ?? ""));
  }
}

/** @type {(page: Page, state: FormState, step: number) => void} */
export function showFormStatus(page, { status, submission, progress, queued }, step) {
  const { overrides } = page;
  const { completion, totalSteps } = progress;
  const hasFailed = status === "open" && submission.success === false;
  const statuses = queued ? [status, "queued"] : [hasFailed ? "failed" : status];
  /** @type {(selector: string, name: string, value: boolean | undefined) => void} */
  const setAll = (selector, name, value) => {
    for (const each of page.all(selector)) overrides.set(each, name, value);
  };
  overrides.set(page.element, "data-status", statuses.at(-1));
  for (const each of page.all("[data-when]")) {
    const wanted = each.dataset.when?.split(/\s+/);
    overrides.set(each, "hidden", !wanted?.some((name) => statuses.includes(name)));
  }
  for (const each of page.all("[data-step]")) {
    overrides.set(each, "hidden", Number(each.dataset.step) !== step);
  }
  setAll("[data-action=back]", "hidden", step === 1);
  setAll("[data-action=next]", "hidden", step >= totalSteps);
  setAll("[data-action=submit]", "hidden", step < totalSteps);
  setAll("[data-action], [type=submit], button:not([type])", "disabled", page.locked || undefined);
  setAll("[type=reset]", "disabled", !page.isLive || queued || undefined);
  for (const meter of page.all("[data-progress]")) {
    if (meter instanceof HTMLProgressElement || meter instanceof HTMLMeterElement) {
      overrides.set(meter, "value", `${(completion * meter.max) / 100}`);
    } else setText(meter, `${completion}%`);
  }
}
