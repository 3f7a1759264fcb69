import { splitField } from "../core/patch.js";
import { locate } from "../core/rows.js";
import { everyControl } from "./controls.js";
import { isWithin, valueAt } from "./fields.js";
import { addButton, all } from "./marks.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Binding } from "./binding.js" */
/** @import { Notice } from "./notices.js" */

/** Someone who typed this recently is still at work on the step. */
const AT_WORK_MS = 30_000;
const DOUBLE_PRESS_MS = 400;

/** What a form's buttons do, which step it shows, and where the focus goes next. */
export class Actions {
  /** When the person last edited the step that is shown. */
  editedAt = 0;
  /** @type {number | undefined} The step that this page stays on though the shared one has moved. */
  #held;
  #isBusy = false;
  #hasSubmitted = false;
  /** @type {number | undefined} The attempt whose failure was followed. */
  #followed;
  /** @type {Set<string | undefined>} The notices that the person was led to. */
  #stoppedAt = new Set();
  /** @type {Map<string, {text: string, hasStopped?: boolean}>} The backend's errors. */
  #refusals = new Map();
  #arrivedAt = 0;
  #page;

  /** @param {Binding} page */
  constructor(page) {
    this.#page = page;
  }

  get step() {
    return this.#held ?? this.#page.state?.progress.currentStep ?? 1;
  }

  /** @type {(before: FormState | undefined, state: FormState) => void} */
  holdStep(before, state) {
    const [old, now] = [before, state].map((each) => each?.progress.currentStep);
    const isAtWork = Date.now() - this.editedAt < AT_WORK_MS && !document.hidden;
    if (old !== now && isAtWork && this.#page.focused) this.#held ??= old;
    const isOver = state.status !== "open" || state.startedAt !== before?.startedAt;
    if (isOver || state.pendingStep || this.#held === now) this.#held = undefined;
  }

  /** @type {(notices: Notice[]) => Notice[]} Those to show now. */
  due(notices) {
    const stops = notices.map(({ stop }) => stop).filter((stop) => this.#stoppedAt.has(stop));
    this.#stoppedAt = new Set(stops);
    return notices.filter(({ stop, waits }) => !waits || this.#stoppedAt.has(stop));
  }

  /** Whether an Enter now would be the second of two, on a last step that nobody has read. */
  get hasJustArrived() {
    const isLast = this.step === this.#page.state?.progress.totalSteps;
    return isLast && !this.editedAt && Date.now() - this.#arrivedAt < DOUBLE_PRESS_MS;
  }

  /** @type {(action: string, field?: string) => Promise<void>} */
  async act(action, field = "") {
    const page = this.#page;
    const { state, editor } = page;
    if (!state || page.locked) return;
    const name = field && locate(state, field)?.name;
    if (action === "back") this.#goTo(this.step - 1);
    else if (action === "add") {
      const row = editor.addRow(name || (editor.reach(field)?.name ?? field));
      page.show();
      const enter = () => this.focus(locate(page.state ?? state, row)?.field ?? field);
      if (!enter()) setTimeout(enter); // The page draws its own rows a moment later.
    } else if (action === "remove" && name) {
      editor.removeRow(name);
      page.show();
      addButton(page.element, field.replace(/\.\d+$/, ""))?.focus();
    } else if (action === "clear" && name) {
      editor.forget(name);
      editor.set(name, null);
      page.show();
      this.focus(field);
    } else if ((action === "next" || action === "submit") && !this.#isBusy) {
      this.#isBusy = true;
      await this.#advance(state).finally(() => {
        this.#isBusy = false;
      });
    }
  }

  /** The server has answered this browser's submit, which may have been queued by an earlier page. */
  followRejection() {
    const { validation, review } = /** @type {FormState} */ (this.#page.state);
    const faults = Object.keys({ ...validation.errors, ...review });
    if (faults.length || this.#page.editor.refusal) this.lead(faults, this.#mayTakeFocus());
  }

  /**
   * Lead back to the first error of a `form.fail`, once. It may have come while no page was open.
   * @param {boolean} [isNew] A form can fail again without another attempt.
   */
  followFailure(isNew) {
    const { current, session } = this.#page.form;
    if (isNew || current?.submission.success !== false) this.#followed = undefined;
    if (current?.submission.success !== false || session.status !== "live") return;
    if (this.#page.locked || this.#followed === current.submission.attempts) return;
    this.#followed = current.submission.attempts;
    this.#page.show();
    const faults = Object.keys(current.validation.errors);
    this.#refusals = new Map(
      faults.map((field) => [field, { text: current.validation.errors[field] }]),
    );
    const isEarlier = faults.some((field) => (this.stepOf(field) ?? this.step) < this.step);
    const takesFocus = this.#hasSubmitted && this.#mayTakeFocus();
    if (isEarlier || takesFocus) this.lead(faults, takesFocus);
  }

  /** Someone who has moved on to another part of the page keeps their focus. */
  #mayTakeFocus() {
    const { activeElement } = document;
    const root = this.#page.element.getRootNode();
    const isOurs = root instanceof ShadowRoot && this.#page.view && !!root.activeElement;
    return (
      activeElement === document.body || isOurs || !!this.#page.element.querySelector(":focus")
    );
  }

  /** @param {FormState} state On to the next step if this one is right, or submit after the last. */
  async #advance({ progress: { totalSteps } }) {
    const page = this.#page;
    const { step } = this;
    const isLast = step >= totalSteps || !page.element.querySelector("[data-step]");
    /** @type {(field: string) => boolean} */
    const counts = (field) => isLast || this.stepOf(field) === step;
    const seen = page.takeAnswers(counts);
    if (this.#isStopped(counts, isLast)) return;
    if (isLast) {
      this.#hasSubmitted = true;
      page.editor.submit(seen);
      page.show();
      return;
    }
    // Offline it just moves on, and a rejected submit leads back.
    const { editedAt } = this;
    const faults = await this.#whileLive(() => this.#check(counts));
    if (this.editedAt > editedAt) return; // The answer was slow, and the person is typing again.
    if (faults?.length) this.lead(faults);
    else if (this.step === step) {
      this.#arrivedAt = Date.now();
      this.#goTo(step + 1);
    }
  }

  /** @type {(counts: (field: string) => boolean, isLast: boolean) => boolean} By what only the page knows. */
  #isStopped(counts, isLast) {
    const { problems, element, groups, notices } = this.#page;
    const faults = [...problems.keys()].filter(counts);
    const isPassed = (/** @type {string} */ field) => (this.stepOf(field) ?? this.step) < this.step;
    const unseen = notices.filter(
      ({ field, stop }) => stop && !this.#stoppedAt.has(stop) && (isLast || isPassed(field)),
    );
    if (faults.length || unseen.length) {
      for (const { stop } of unseen) this.#stoppedAt.add(stop);
      this.lead([...faults, ...unseen.map(({ field }) => field)]);
      return true;
    }
    // The browser's own checks are off for the form, so those of the unbound controls are run here.
    const invalid = everyControl(element).find((control) => {
      const isBound = groups.get(control.name)?.includes(control);
      const isDue = isLast || stepAround(control) === this.step;
      return !isBound && isDue && !this.#page.skipsValidation && !control.checkValidity();
    });
    if (invalid) this.#goTo(stepAround(invalid) ?? this.step);
    invalid?.reportValidity();
    return !!invalid;
  }

  /** @type {(counts: (field: string) => boolean) => Promise<string[]>} The server's errors. */
  async #check(counts) {
    const { editor, form } = this.#page;
    await editor.settled();
    const now = form.current;
    if (!now) return [];
    const { requiredFields: needed, completedFields: done } = now.progress;
    const gaps = needed.filter((field) => counts(field) && !done.includes(field));
    const unseen = gaps.filter((field) => !now.validation.touched.includes(field));
    await Promise.all(unseen.map((field) => editor.fill(field, valueAt(now.data, field))));
    const errors = Object.entries(form.current?.validation.errors ?? {});
    return errors
      .filter(([field, text]) => counts(field) && this.#stops(field, text))
      .map(([field]) => field);
  }

  /** @type {(field: string, error: string) => boolean} The backend's stop Next once, as only a submit tests them. */
  #stops(field, error) {
    const refusal = this.#refusals.get(field);
    if (refusal?.text !== error) return true;
    const { hasStopped } = refusal;
    refusal.hasStopped = true;
    return !hasStopped;
  }

  /** @type {<T>(work: () => Promise<T>) => Promise<T | undefined>} */
  async #whileLive(work) {
    const { session } = this.#page.form;
    if (session.status !== "live") return undefined;
    let stop = () => {};
    const lost = new Promise((resolve) => {
      stop = session.on("status", () => resolve(undefined));
    });
    return Promise.race([work(), lost]).finally(stop);
  }

  /** @type {(faults: string[], takesFocus?: boolean) => void} Go to the first of these, or to the summary. */
  lead(faults, takesFocus = true) {
    const page = this.#page;
    const fields = faults.map((field) => page.ownerOf(field));
    const steps = fields.flatMap((field) => this.stepOf(field) ?? []);
    if (steps.length) this.#goTo(Math.min(...steps), false);
    page.show();
    if (!takesFocus) return;
    const summaries =
      "[data-error-for='']:not(:empty), [data-notice-for='']:not(:empty), [data-when~=failed]";
    const target =
      this.focus(...fields) ??
      this.#focusFirst([...all(page.element, summaries), ...(page.view ? [page.view.status] : [])]);
    // A phone doesn't scroll to a control that gets the focus without a tap.
    target?.scrollIntoView({ block: "center" });
  }

  /** @param {string} field */
  stepOf(field) {
    const { groups, element, state } = this.#page;
    const owner =
      groups.get(field)?.[0] ??
      all(element, "[data-error-for]").find((slot) => slot.dataset.errorFor === field) ??
      [...groups].find(([other]) => isWithin(other, field))?.[1][0];
    /** @type {string[][]} */
    const steps = state?.schema?.["x-steps"] ?? [];
    const [top] = splitField(field);
    const listed = steps.findIndex((names) => names.includes(field) || names.includes(top)) + 1;
    return (owner && stepAround(owner)) ?? (listed || undefined);
  }

  /** @type {(step: number, takesFocus?: boolean) => void} */
  #goTo(step, takesFocus = true) {
    const page = this.#page;
    if (step < 1 || step === this.step || page.locked) return;
    this.editedAt = 0;
    page.form.step(step).catch(() => {});
    page.show();
    if (!takesFocus) return;
    const shown = all(page.element, `[data-step="${step}"]`);
    const fields = [...page.groups.keys()].filter((field) => this.stepOf(field) === step);
    this.focus(...fields) ?? this.#focusFirst(shown);
  }

  /** @param {string[]} fields The first control within any of them, or an empty list's Add button. */
  focus(...fields) {
    const { groups, element } = this.#page;
    const candidates = all(element, "[name], [data-action=add], [data-error-for]").flatMap(
      (one) => {
        const { field, errorFor } = one.dataset;
        if (field || errorFor) return fields.includes(field ?? errorFor ?? "") ? one : [];
        const name = one.getAttribute("name") ?? "";
        const group = fields.some((outer) => isWithin(name, outer)) ? groups.get(name) : undefined;
        return group?.find((control) => control.matches(":checked")) ?? group?.[0] ?? [];
      },
    );
    return this.#focusFirst(candidates);
  }

  /** @param {HTMLElement[]} candidates */
  #focusFirst(candidates) {
    return candidates.find((one) => {
      if (one.tabIndex < 0 && !one.hasAttribute("name"))
        this.#page.marks.set(one, "tabindex", "-1");
      one.focus();
      return one.matches(":focus");
    });
  }
}

/** @type {(element: Element) => number | undefined} */
const stepAround = (element) =>
  Number(element.closest("[data-step]")?.getAttribute("data-step")) || undefined;
