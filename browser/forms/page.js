import { fieldAt, locate, splitField } from "../core/field-paths.js";
import { withValue } from "../core/optimistic.js";
import { MASK, markedSchema, sensitiveParts } from "../core/sensitive.js";
import { all, Overrides, stepAround, unclobbered } from "./dom.js";
import { isWithin } from "./fields.js";
import { Shapes } from "./schema.js";
import { TEXTS } from "./texts.js";

/** @import { Form } from "../core/session.js" */
/** @import { FormState } from "../core/types.js" */
/** @import { Control } from "./controls.js" */
/** @import { Texts } from "./texts.js" */

/**
 * @typedef {object} Options
 * @property {boolean} [readonly] Show the form, and change nothing.
 * @property {boolean} [presence] False leaves the session's presence alone. Its key there is `form`.
 * @property {Partial<Texts>} [texts]
 */

/**
 * @typedef {object} View Markup that is drawn from the schema, in place of the app's own.
 * @property {(state: FormState, shapes: Shapes, step: number) => void} draw
 * @property {HTMLElement} status
 */

/** A `<form>` and the state that it shows: which control stands for which field, and on which step. */
export class Page {
  /** @type {FormState | undefined} As last rendered. Outlasts the form's removal from the session. */
  state;
  shapes = new Shapes({ data: {} });
  /** @type {Map<string, Control[]>} By field. */
  controls = new Map();
  /** @type {FormState | boolean | undefined} The `#latest` that `state` was made from. */
  #source;
  #listeners = new AbortController();

  /**
   * @param {HTMLFormElement} element
   * @param {Form} form
   * @param {Options} options
   * @param {View | undefined} view
   * @param {() => void} render Brings the markup up to date.
   */
  constructor(element, form, { readonly = false, texts }, view, render) {
    this.element = unclobbered(element);
    this.form = form;
    this.readonly = readonly;
    this.texts = { ...TEXTS, ...texts };
    this.view = view;
    this.render = render;
    this.overrides = new Overrides(this.element);
    this.overrides.set(this.element, "novalidate", true);
  }

  get isStale() {
    return this.#latest !== this.#source;
  }

  /** The session's form. Without one: true if it may be archived, false in an empty session. */
  get #latest() {
    return this.form.current ?? "startedAt" in this.form.session.state.metadata;
  }

  get isLive() {
    return this.form.session.status === "live";
  }

  get isUnbound() {
    return this.#listeners.signal.aborted;
  }

  get locked() {
    const isOver = this.isUnbound || this.form.session.status === "ended";
    const state = this.form.current ?? this.state;
    return this.readonly || isOver || state?.status !== "open" || !!state.queued;
  }

  /** @returns {Control | undefined} */
  get focused() {
    const { activeElement } = /** @type {Document} */ (this.element.getRootNode());
    const control = /** @type {Control | null} */ (activeElement);
    return control?.form && this.element.contains(control) ? control : undefined;
  }

  updateState() {
    if (!this.isStale) return this.state;
    this.#source = this.#latest;
    if (typeof this.#source === "object") this.state = maskWithheld(this.#source);
    else this.state &&= afterRemoval(this.state, this.#source);
    if (this.state) this.shapes = new Shapes(this.state);
    return this.state;
  }

  /** @type {(name: string, listener: (event: any) => void, target?: EventTarget) => void} */
  on(name, listener, target = this.element) {
    const { signal } = this.#listeners;
    target.addEventListener(name, listener, { signal, capture: target === window });
  }

  stopListening() {
    this.#listeners.abort();
  }

  /** @param {string} selector */
  all(selector) {
    return all(this.element, selector);
  }

  /** @param {string} list */
  addButtonOf(list) {
    return this.all("[data-action=add]").find(({ dataset }) => dataset.field === list);
  }

  /** @param {"failed" | "queued"} status */
  hasOwnTextFor(status) {
    return !!(this.view ?? this.element.querySelector(`[data-when~=${status}]`));
  }

  /** @param {string} field A part of a control's value, such as a ticked box, belongs to that control. */
  ownerOf(field) {
    const outer = splitField(field).map((_, n, keys) => fieldAt(keys.slice(0, n + 1)));
    return outer.find((each) => this.controls.has(each)) ?? field;
  }

  /** @param {string} field The markup decides, or else the schema's `x-steps`. */
  stepOf(field) {
    const element =
      this.controls.get(field)?.[0] ??
      this.all("[data-error-for]").find((slot) => slot.dataset.errorFor === field) ??
      [...this.controls].find(([other]) => isWithin(other, field))?.[1][0];
    /** @type {string[][]} */
    const steps = this.state?.schema?.["x-steps"] ?? [];
    const [top] = splitField(field);
    const listed = steps.findIndex((names) => names.includes(field) || names.includes(top)) + 1;
    return (element && stepAround(element)) ?? (listed || undefined);
  }

  /** @param {string[]} fields Focus their first control, or an empty list's Add button. */
  focus(...fields) {
    const candidates = this.all("[name], [data-action=add], [data-error-for]").flatMap((each) => {
      const { field, errorFor } = each.dataset;
      if (field || errorFor) return fields.includes(field ?? errorFor ?? "") ? each : [];
      const name = each.getAttribute("name") ?? "";
      const group =
        (fields.some((outer) => isWithin(name, outer)) && this.controls.get(name)) || [];
      return group.find((control) => control.matches(":checked")) ?? group[0] ?? [];
    });
    return this.focusFirst(candidates);
  }

  /** @param {HTMLElement[]} candidates Focus the first that isn't hidden or disabled, and return it. */
  focusFirst(candidates) {
    return candidates.find((each) => {
      if (each.tabIndex < 0 && !each.hasAttribute("name"))
        this.overrides.set(each, "tabindex", "-1");
      each.focus();
      return each.matches(":focus");
    });
  }
}

/** @type {(form: FormState) => FormState} The answers that a stored copy lacks show as secrets do. */
const maskWithheld = (form) =>
  (form.withheld ?? []).reduce((masked, name) => {
    const place = locate(masked, name);
    return place ? withValue(masked, place.path, MASK) : masked;
  }, form);

/**
 * What to show once the session no longer has the form. No event would say when the server removes
 * an archived form's sensitive answers, so they go now.
 * @type {(last: FormState, isArchived: boolean) => FormState}
 */
function afterRemoval(last, isArchived) {
  if (last.status === "completed" && isArchived) {
    const sensitive = sensitiveParts(markedSchema(last), last.data);
    return sensitive.reduce((form, path) => withValue(form, path, null), last);
  }
  const validation = { errors: {}, warnings: {}, touched: [] };
  const progress = { ...last.progress, completedFields: [], completion: 0 };
  return { ...last, data: {}, pending: [], queued: false, review: {}, validation, progress };
}
