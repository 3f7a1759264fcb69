import { randomId } from "../core/encode.js";
import { isBox, isTyped } from "./controls.js";
import { isSaved, valueAt } from "./fields.js";
import { addButton, all, h, setText } from "./marks.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Binding } from "./binding.js" */
/** @import { Notice } from "./notices.js" */

/** Shows all but the values: errors, warnings, notices, presence, progress, steps and status. */
export class Feedback {
  /** @type {Map<Element, {owner: Element, name: string | null}>} What the page lacked, and what for. */
  #added = new Map();
  /** @type {WeakMap<Element, () => void>} What each button of a notice does. */
  #buttons = new WeakMap();
  #page;

  /** @param {Binding} page */
  constructor(page) {
    this.#page = page;
    page.marks.set(page.element, "novalidate", true);
  }

  /** @type {(form: FormState, notices: Notice[], unfinished?: string) => void} */
  show(form, notices, unfinished) {
    const { element, marks, groups, shapes, present, problems, locked } = this.#page;
    marks.undo((one) => one !== element && !one.isConnected);
    for (const [added, { owner, name }] of this.#added) {
      if (owner.isConnected && owner.getAttribute("name") === name) continue;
      added.remove();
      this.#added.delete(added);
    }
    /** @type {(messages: Iterable<[string, string]>) => Map<string, string>} */
    const due = (messages) =>
      new Map(
        [...messages].filter(
          ([field]) => field !== unfinished && shapes.of(field)?.applies !== false,
        ),
      );
    // Offline, the server's word on an answer that has been edited since may be long out of date.
    const isLive = this.#page.form.session.status === "live";
    const isCurrent = (/** @type {string[]} */ [field]) => isLive || !form.pending?.includes(field);
    /** @type {(message: [string, string]) => [string, string]} */
    const atOwner = ([field, text]) => [this.#page.ownerOf(field), text];
    const errors = due([
      ...Object.entries(form.validation.errors).map(atOwner).filter(isCurrent),
      ...problems,
    ]);
    const slots = [
      this.#say("error", errors, this.#summary(form, errors)),
      this.#say("warning", due(Object.entries(form.validation.warnings))),
    ];
    for (const slot of all(element, "[data-presence-for]")) {
      setText(slot, present.get(slot.dataset.presenceFor ?? "") ?? "");
    }
    const required = new Set(form.progress.requiredFields);
    for (const [field, group] of groups) {
      const ids = slots.flatMap((byField) => byField.get(field)?.id ?? []);
      const { applies, readOnly } = shapes.of(field) ?? {};
      for (const control of group.filter(({ type }) => type !== "hidden")) {
        const described = [marks.original(control, "aria-describedby") ?? [], ids].flat().join(" ");
        const isRequired = required.has(field) && !(isBox(control) && group.length > 1);
        const canBeRequired = !["radio", "range", "color"].includes(control.type);
        const isFixed = locked || readOnly;
        marks.set(control, "aria-describedby", ids.length ? described : undefined);
        marks.set(control, "aria-invalid", errors.has(field) ? "true" : undefined);
        marks.set(control, "aria-required", isRequired && canBeRequired ? "true" : undefined);
        marks.set(control, "data-present", present.get(field));
        marks.set(control, "data-pending", form.pending?.includes(field) || undefined);
        marks.set(control, "readonly", (isFixed && isTyped(control)) || undefined);
        marks.set(control, "disabled", !applies || (isFixed && !isTyped(control)) || undefined);
      }
    }
    this.#showClearButtons(form, required);
    this.#notify([...notices, ...this.#queued(form)]);
    this.#showStage(form);
  }

  /** @param {Element | null} button */
  click(button) {
    const run = button && this.#buttons.get(button);
    if (!run) return;
    const field = button.closest("[data-notice-for]")?.getAttribute("data-notice-for");
    run();
    this.#page.show();
    if (field) this.#page.actions.focus(field);
  }

  undo() {
    this.#page.marks.undo();
    for (const added of this.#added.keys()) added.remove();
    const slots = "[data-error-for], [data-warning-for], [data-notice-for], [data-presence-for]";
    for (const slot of all(this.#page.element, slots)) setText(slot, "");
  }

  /** @type {(form: FormState, errors: Map<string, string>) => string} */
  #summary(form, errors) {
    const { editor, texts } = this.#page;
    const { code, message = "" } = editor.refusal ?? {};
    if (code)
      return code === "conflict" || code === "not_found" ? texts.conflict : texts.refused(message);
    const isUntold =
      !errors.size && form.status === "open" && !form.queued && !this.#says("failed");
    return isUntold && form.submission.success === false ? texts.failed : "";
  }

  /** @type {(form: FormState) => Notice[]} */
  #queued({ queued, unstored }) {
    const isUntold = queued && this.#page.form.session.status !== "live" && !this.#says("queued");
    return isUntold
      ? [{ field: "", text: this.#page.texts[unstored ? "queuedUnstored" : "queued"] }]
      : [];
  }

  /** @type {(stage: string) => boolean} Whether the page has words of its own for it. */
  #says(stage) {
    return !!(this.#page.view ?? this.#page.element.querySelector(`[data-when~=${stage}]`));
  }

  /**
   * The places for one kind of message, by field. The page gets those that it lacks.
   * @type {(kind: string, fields: Iterable<string>) => Map<string, HTMLElement>}
   */
  #slots(kind, fields) {
    const { element, groups } = this.#page;
    const attribute = `data-${kind}-for`;
    const slots = new Map(
      all(element, `[${attribute}]`).map((slot) => [slot.getAttribute(attribute) ?? "", slot]),
    );
    for (const field of fields) {
      if (slots.has(field)) continue;
      const owner = field
        ? (groups.get(field)?.findLast(({ type }) => type !== "hidden") ??
          addButton(element, field))
        : element;
      if (!owner) continue;
      const live =
        kind === "notice" ? { "aria-live": "polite" } : { role: field ? "status" : "alert" };
      const slot = h(field ? "span" : kind === "notice" ? "div" : "p", {
        [attribute]: field,
        ...live,
      });
      this.#add(slot, owner);
      slots.set(field, slot);
    }
    return slots;
  }

  /** @type {(added: Element, owner: Element) => void} */
  #add(added, owner) {
    if (owner === this.#page.element) owner.prepend(added);
    else (owner.closest("label") ?? labelAfter(owner) ?? owner).after(added);
    this.#added.set(added, { owner, name: owner.getAttribute("name") });
  }

  /**
   * @param {"error" | "warning"} kind
   * @param {Map<string, string>} messages
   * @param {string} [summary]
   * @returns {Map<string, Element>} The places that now say something, by field.
   */
  #say(kind, messages, summary = "") {
    const placed = this.#slots(kind, messages.keys());
    // An error with nowhere to show would block the form without a word.
    const homeless = [...messages].filter(([field]) => !placed.has(field));
    const general = [summary, messages.get(""), ...homeless.map((entry) => entry.join(": "))]
      .filter(Boolean)
      .join(" ");
    const slots = general ? this.#slots(kind, [""]) : placed;
    for (const [field, slot] of slots) {
      const text = field ? (messages.get(field) ?? "") : general;
      setText(slot, text);
      if (!text) slots.delete(field);
      else if (!slot.id) this.#page.marks.set(slot, "id", `sw-${randomId()}`);
    }
    return slots;
  }

  /** @param {Notice[]} notices One for a field that is out of sight goes at the top. */
  #notify(notices) {
    const { actions, texts, element, locked } = this.#page;
    const hasSteps = notices.length > 0 && !!element.querySelector("[data-step]");
    const isElsewhere = (/** @type {string} */ field) =>
      hasSteps && !!field && (actions.stepOf(field) ?? actions.step) !== actions.step;
    const placed = this.#slots(
      "notice",
      notices.map(({ field }) => field),
    );
    /** @type {(notice: Notice) => string} */
    const placeOf = ({ field }) => (placed.has(field) && !isElsewhere(field) ? field : "");
    for (const [place, slot] of this.#slots("notice", notices.map(placeOf))) {
      const here = notices
        .filter((notice) => placeOf(notice) === place)
        .map(({ field, text, buttons = [] }) => {
          /** @type {typeof buttons} */
          const leads =
            isElsewhere(field) && !locked ? [[texts.show, () => actions.lead([field])]] : [];
          return { text, buttons: [...leads, ...buttons] };
        });
      const words = here.flatMap(({ text, buttons }) => [
        text,
        ...buttons.map(([label]) => ` ${label}`),
      ]);
      // Drawing the same again would read it out again, and take the focus off its buttons.
      if (slot.textContent !== words.join("")) slot.replaceChildren(...here.map(drawNotice));
      const runs = here.flatMap(({ buttons }) => buttons.map(([, run]) => run));
      for (const [n, button] of all(slot, "button").entries()) this.#buttons.set(button, runs[n]);
    }
  }

  /** @type {(form: FormState, required: Set<string>) => void} For what no key can take back. */
  #showClearButtons(form, required) {
    const { element, groups, shapes, texts, marks, locked } = this.#page;
    const buttons = all(element, "[data-action=clear]");
    /** @type {(field: string) => boolean} */
    const canClear = (field) => {
      const { words, nullable, readOnly } = shapes.of(field) ?? {};
      const isOptional = !required.has(field) && (nullable || (words?.default ?? null) === null);
      const hasAnswer = isSaved(form, field) && valueAt(form.data, field) !== undefined;
      return !locked && !readOnly && isOptional && hasAnswer;
    };
    for (const [field, group] of groups) {
      const isSecret = shapes.of(field)?.secret && isTyped(group[0]) && canClear(field);
      if (!isSecret || buttons.some(({ dataset }) => dataset.field === field)) continue;
      const button = h(
        "button",
        { type: "button", "data-action": "clear", "data-field": field },
        texts.clear,
      );
      this.#add(button, group[0]);
    }
    for (const button of buttons)
      marks.set(button, "hidden", !canClear(button.dataset.field ?? ""));
  }

  /** @param {FormState} form */
  #showStage({ status, submission, progress, queued }) {
    const { element, marks, locked, actions } = this.#page;
    const { completion, totalSteps } = progress;
    const { step } = actions;
    const stage = status === "open" && submission.success === false && !queued ? "failed" : status;
    const stages = queued ? [stage, "queued"] : [stage];
    /** @type {(selector: string, name: string, value: (element: HTMLElement) => string | boolean | undefined) => void} */
    const mark = (selector, name, value) => {
      for (const each of all(element, selector)) marks.set(each, name, value(each));
    };
    marks.set(element, "data-status", stages.at(-1));
    mark(
      "[data-when]",
      "hidden",
      (each) => !each.dataset.when?.split(/\s+/).some((one) => stages.includes(one)),
    );
    mark("[data-step]", "hidden", (each) => Number(each.dataset.step) !== step);
    mark("[data-action=back]", "hidden", () => step === 1);
    mark("[data-action=next]", "hidden", () => step >= totalSteps);
    mark("[data-action=submit]", "hidden", () => step < totalSteps);
    const buttons = "[data-action], [type=submit], button:not([type])";
    mark(buttons, "disabled", () => locked || undefined);
    mark(
      "[type=reset]",
      "disabled",
      () => this.#page.form.session.status !== "live" || queued || undefined,
    );
    for (const meter of all(element, "[data-progress]")) {
      if (meter instanceof HTMLProgressElement || meter instanceof HTMLMeterElement) {
        marks.set(meter, "value", `${(completion * meter.max) / 100}`);
      } else setText(meter, `${completion}%`);
    }
  }
}

/** @type {(notice: Omit<Notice, "field">) => HTMLElement} */
const drawNotice = ({ text, buttons = [] }) =>
  h(
    "span",
    { part: "notice" },
    text,
    ...buttons.flatMap(([label]) => [
      " ",
      h("button", { type: "button", part: "button notice-button" }, label),
    ]),
  );

/** @param {Element} control */
const labelAfter = ({ nextElementSibling: next, id }) =>
  next instanceof HTMLLabelElement && id && next.htmlFor === id ? next : undefined;
