import { locate } from "../core/field-paths.js";
import { withValue } from "../core/optimistic.js";
import {
  convertNumberInput,
  errorOf,
  isMultiple,
  isTextual,
  read,
  shows,
  write,
} from "./controls.js";
import { hasAnswer, isMask, isSaved, same, valueAt } from "./fields.js";
import { hasDefault, Shapes } from "./schema.js";

/** @import { Data, FormState } from "../core/types.js" */
/** @import { Control } from "./controls.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Page } from "./page.js" */
/** @import { Typing } from "./typing.js" */

/** Keeps the controls' values and the form's data the same, in both directions. */
export class Values {
  /** @type {WeakMap<Control, {field: string, name?: string, value: any}>} As last written or read. */
  shown = new WeakMap();
  /** @type {Map<string, string>} By field, the errors that the server can't see. */
  errors = new Map();
  /** When the person last edited the current step. */
  editedAt = 0;
  #page;
  #editor;
  #typing;

  /**
   * @param {Page} page
   * @param {Editor} editor
   * @param {Typing} typing
   */
  constructor(page, editor, typing) {
    this.#page = page;
    this.#editor = editor;
    this.#typing = typing;
    /** The controls that the person was in before the first state arrived. */
    this.editedEarly = new Set([page.focused]);
    for (const name of ["input", "change"]) page.on(name, ({ target }) => this.edited(target));
    // Sent even if unchanged, since another tab may have written during the composition.
    page.on("compositionend", ({ target }) => this.edited(target, true));
  }

  /** @type {(control: Control, evenIfUnchanged?: boolean) => void} */
  edited(control, evenIfUnchanged = false) {
    const { state, shapes, locked, form, render } = this.#page;
    if (!state) this.editedEarly.add(control);
    const field = control.name;
    const group = this.#page.controls.get(field);
    const shown = this.shown.get(control);
    if (!shown || !group?.includes(control) || locked || !form.current) return;
    const shape = shapes.of(field);
    const value = read(group, shapes, control);
    if (shape?.readOnly || (!evenIfUnchanged && same(value, shown.value))) {
      queueMicrotask(render); // The event may come from the app's removal of the control, mid-draw.
      return;
    }
    const name = shown.name ?? this.#editor.nameAddingRows(field);
    const sendsEachTick =
      isMultiple(group, shape) &&
      !shapes.of(`${field}.0`)?.secret &&
      !isMask(valueAt(this.#page.state?.data ?? {}, field));
    if (sendsEachTick) this.#editor.choose(name, [shown.value ?? []].flat(), value);
    else this.#editor.set(name, value);
    for (const each of group) this.shown.set(each, { field, name, value });
    if (control.type !== "hidden") this.editedAt = Date.now();
    render();
  }

  /** @param {string} field */
  clear(field) {
    const page = this.#page;
    const name = field && page.state && locate(page.state, field)?.name;
    if (!name || page.locked) return;
    this.#editor.forget(name);
    this.#editor.set(name, null);
    page.render();
    page.focus(field);
  }

  /**
   * Send what the controls show and the state lacks, such as a value that a script has set.
   * @param {(field: string) => boolean} isIncluded
   * @returns {Data} All the answers, as the person sees them.
   */
  flush(isIncluded) {
    let seen = /** @type {FormState} */ (this.#page.state);
    for (const [field, group] of [...this.#page.controls].filter(([field]) => isIncluded(field))) {
      const answer = this.#differingAnswer(field, group, seen);
      const place = answer && (locate(seen, field) ?? this.#editor.locateAddingRows(field));
      if (!place) continue;
      if (!answer.isSent) this.#editor.set(place.name, answer.value);
      seen = withValue(seen, place.path, answer.value);
    }
    this.#typing.finish();
    this.#page.render();
    return new Shapes(seen).answers;
  }

  /** @type {(field: string, group: Control[], state: FormState) => {value: any, isSent?: boolean} | undefined} */
  #differingAnswer(field, group, { data, progress }) {
    const { shapes } = this.#page;
    const shape = shapes.of(field);
    if (!shape?.applies || shape.readOnly) return undefined;
    const [stored, value] = [valueAt(data, field), read(group, shapes)];
    const isRequired = progress.requiredFields.includes(field);
    if (group[0].matches(":disabled")) {
      const isWithdrawn = stored !== undefined && !isRequired && group.every(isHiddenByApp);
      return isWithdrawn ? { value: null } : undefined;
    }
    if (isMask(stored) || (shape.secret && stored !== undefined)) {
      const isSent = same(value, this.shown.get(group[0])?.value);
      return hasAnswer(value) && value !== false ? { value, isSent } : undefined;
    }
    // A checkbox that was never touched answers "no".
    const answersNo = value === false && stored === undefined && (isRequired || hasDefault(shape));
    return answersNo || !shows(group, shapes, stored) ? { value } : undefined;
  }

  /** @param {FormState} state */
  show(state) {
    this.errors = new Map();
    for (const [field, group] of this.#page.controls) this.#showField(field, group, state);
  }

  /** @type {(field: string, group: Control[], state: FormState) => void} */
  #showField(field, group, state) {
    const { shapes, texts, overrides } = this.#page;
    const shape = shapes.of(field);
    const located = locate(state, field)?.name;
    // A row has no name until it is in the data. With no list there, `locate` keeps its number.
    const name = /\.\d+(\.|$)/.test(field) && field === located ? undefined : located;
    let value = shape?.applies ? valueAt(state.data, field) : undefined;
    const isMasked = isMask(value) || (value !== undefined && !!shape?.secret);
    const placeholder = isMasked && isSaved(state, field) ? texts.saved : undefined;
    // Only the tab that typed a secret has its text.
    if (isMasked)
      value = state.status === "completed" ? undefined : this.#editor.own.get(name ?? field);
    for (const control of group) {
      convertNumberInput(control, shape, overrides);
      if (isTextual(control)) overrides.set(control, "placeholder", placeholder);
    }
    const isShown = group.every((control) => {
      const shown = this.shown.get(control);
      return shown?.field === field && shown.name === name && same(shown.value, value);
    });
    if (!isShown && !group.some((control) => control === this.#typing.composing)) {
      const old = this.shown.get(group[0]);
      if (old?.name === name && !same(old?.value, value)) this.#typing.interrupt(group[0]);
      write(group, shapes, value);
      for (const control of group) this.shown.set(control, { field, name, value });
    }
    const error = shape?.applies && state.status === "open" && errorOf(group[0], shape, texts);
    if (error) this.errors.set(field, error);
  }
}

/** @type {(element: Element) => boolean} Being on a hidden step doesn't count. */
function isHiddenByApp(element) {
  const { parentElement: parent } = element;
  const isHidden = !element.matches("[data-step]") && getComputedStyle(element).display === "none";
  return isHidden || (!!parent?.closest("form") && isHiddenByApp(parent));
}
