import { allControls } from "./controls.js";
import { stepAround } from "./dom.js";
import { valueAt } from "./fields.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Notices } from "./notices.js" */
/** @import { Page } from "./page.js" */
/** @import { Values } from "./values.js" */

/** After an edit, this tab stays on its step for this long when another tab moves on. */
const HOLD_STEP_MS = 30_000;
const DOUBLE_PRESS_MS = 400;
const SUMMARIES =
  "[data-error-for='']:not(:empty), [data-notice-for='']:not(:empty), [data-when~=failed]";

/** Which step is shown: Back, Next and Submit, and going to the first error. */
export class Navigation {
  /** @type {number | undefined} The step that this tab stays on, though the shared step has moved. */
  #heldStep;
  #advancedAt = 0;
  #isAdvancing = false;
  #hasSubmitted = false;
  /** @type {number | undefined} The last failed attempt that `followFailure` handled. */
  #followedAttempt;
  /** @type {Map<string, {text: string, hasBlocked?: boolean}>} The errors of `form.fail`. */
  #backendErrors = new Map();
  #page;
  #editor;
  #values;
  #notices;

  /**
   * @param {Page} page
   * @param {Editor} editor
   * @param {Values} values
   * @param {Notices} notices
   */
  constructor(page, editor, values, notices) {
    this.#page = page;
    this.#editor = editor;
    this.#values = values;
    this.#notices = notices;
  }

  get step() {
    return this.#heldStep ?? this.#page.state?.progress.currentStep ?? 1;
  }

  /** If so, an Enter is the second of a double press, and would submit a step that nobody has read. */
  get hasJustReachedLastStep() {
    const isLast = this.step === this.#page.state?.progress.totalSteps;
    return isLast && !this.#values.editedAt && Date.now() - this.#advancedAt < DOUBLE_PRESS_MS;
  }

  /** @type {(before: FormState | undefined, state: FormState) => void} */
  updateStep(before, state) {
    const [old, now] = [before?.progress.currentStep, state.progress.currentStep];
    const isEditing = Date.now() - this.#values.editedAt < HOLD_STEP_MS && !document.hidden;
    if (old !== now && isEditing && this.#page.focused) this.#heldStep ??= old;
    const isOver = state.status !== "open" || state.startedAt !== before?.startedAt;
    if (isOver || state.pendingStep || this.#heldStep === now) this.#heldStep = undefined;
  }

  /** @type {(step: number, takesFocus?: boolean) => void} */
  goToStep(step, takesFocus = true) {
    const page = this.#page;
    if (step < 1 || step === this.step || page.locked) return;
    this.#values.editedAt = 0;
    page.form.step(step).catch(() => {});
    page.render();
    if (!takesFocus) return;
    const fields = [...page.controls.keys()].filter((field) => page.stepOf(field) === step);
    if (!page.focus(...fields)) page.focusFirst(page.all(`[data-step="${step}"]`));
  }

  /** @type {(fields: string[], takesFocus?: boolean) => void} To the first field, or else the summary. */
  goToFields(fields, takesFocus = true) {
    const page = this.#page;
    const owners = fields.map((field) => page.ownerOf(field));
    const steps = owners.flatMap((field) => page.stepOf(field) ?? []);
    if (steps.length) this.goToStep(Math.min(...steps), false);
    page.render();
    if (!takesFocus) return;
    const target =
      page.focus(...owners) ?? page.focusFirst(page.all(SUMMARIES).concat(page.view?.status ?? []));
    // A phone doesn't scroll to a control that gets the focus without a tap.
    target?.scrollIntoView({ block: "center" });
  }

  /** Go to the errors of this browser's submit, which may have been queued before a reload. */
  followRejection() {
    const { validation, review } = /** @type {FormState} */ (this.#page.state);
    const fields = Object.keys({ ...validation.errors, ...review });
    if (fields.length || this.#editor.refusal) this.goToFields(fields, this.#mayTakeFocus());
  }

  /**
   * Go to the first error of a `form.fail`, once. The failure may have come while no tab was open.
   * @param {boolean} [isNew] A form can fail again without another attempt.
   */
  followFailure(isNew) {
    const page = this.#page;
    const { current } = page.form;
    const hasFailed = current?.submission.success === false;
    if (isNew || !hasFailed) this.#followedAttempt = undefined;
    if (!hasFailed || !page.isLive || page.locked) return;
    if (this.#followedAttempt === current.submission.attempts) return;
    this.#followedAttempt = current.submission.attempts;
    page.render();
    const { errors } = current.validation;
    const fields = Object.keys(errors);
    this.#backendErrors = new Map(fields.map((field) => [field, { text: errors[field] }]));
    const takesFocus = this.#hasSubmitted && this.#mayTakeFocus();
    if (takesFocus || fields.some((field) => this.#isOnEarlierStep(field))) {
      this.goToFields(fields, takesFocus);
    }
  }

  /** Go to the next step if the current step is valid, or submit after the last. */
  async advance() {
    if (this.#isAdvancing) return;
    this.#isAdvancing = true;
    try {
      await this.#advance();
    } finally {
      this.#isAdvancing = false;
    }
  }

  async #advance() {
    const page = this.#page;
    const { step } = this;
    const { totalSteps } = /** @type {FormState} */ (page.state).progress;
    const isLast = step >= totalSteps || !page.element.querySelector("[data-step]");
    const isDue = (/** @type {string} */ field) => isLast || page.stepOf(field) === step;
    const seen = this.#values.flush(isDue);
    if (!this.#checkLocally(isDue, isLast)) return;
    if (isLast) {
      this.#hasSubmitted = true;
      this.#editor.submit(seen);
      page.render();
      return;
    }
    // Offline, the step goes unchecked. A rejected submit leads back to its errors.
    const { editedAt } = this.#values;
    const invalid = await this.#whileLive(() => this.#checkOnServer(isDue));
    if (this.#values.editedAt > editedAt) return; // The person went on typing while Next waited.
    if (invalid?.length) this.goToFields(invalid);
    else if (this.step === step) {
      this.#advancedAt = Date.now();
      this.goToStep(step + 1);
    }
  }

  /** @type {(isDue: (field: string) => boolean, isLast: boolean) => boolean} Goes to what is wrong. */
  #checkLocally(isDue, isLast) {
    const { element, controls, overrides } = this.#page;
    const fields = [
      ...[...this.#values.errors.keys()].filter(isDue),
      ...this.#notices.takeBlocking((field) => isLast || this.#isOnEarlierStep(field)),
    ];
    if (fields.length) {
      this.goToFields(fields);
      return false;
    }
    // Binding turns the browser's validation off, so run it here for the unbound controls.
    if (overrides.original(element, "novalidate") !== null) return true;
    const invalid = allControls(element).find((control) => {
      const isBound = controls.get(control.name)?.includes(control);
      return !isBound && (isLast || stepAround(control) === this.step) && !control.checkValidity();
    });
    if (invalid) this.goToStep(stepAround(invalid) ?? this.step);
    invalid?.reportValidity();
    return !invalid;
  }

  /** @type {(isDue: (field: string) => boolean) => Promise<string[]>} The fields with errors. */
  async #checkOnServer(isDue) {
    const { form } = this.#page;
    await this.#editor.settled();
    if (!form.current) return [];
    const { data, progress, validation } = form.current;
    // The server reports errors only for touched fields, so touch those that are missing.
    const touches = progress.requiredFields
      .filter((field) => isDue(field) && !progress.completedFields.includes(field))
      .filter((field) => !validation.touched.includes(field))
      .map((field) => this.#editor.setIfUnchanged(field, valueAt(data, field)));
    await Promise.all(touches);
    return Object.entries(form.current?.validation.errors ?? {})
      .filter(([field, text]) => isDue(field) && this.#blocksNext(field, text))
      .map(([field]) => field);
  }

  /**
   * An error from the backend blocks Next only once, as only another submit can clear that error.
   * @type {(field: string, text: string) => boolean}
   */
  #blocksNext(field, text) {
    const error = this.#backendErrors.get(field);
    if (error?.text !== text) return true;
    const { hasBlocked } = error;
    error.hasBlocked = true;
    return !hasBlocked;
  }

  /** @type {<T>(work: () => Promise<T>) => Promise<T | undefined>} Gives up when the connection drops. */
  async #whileLive(work) {
    if (!this.#page.isLive) return undefined;
    let stop = () => {};
    const dropped = new Promise((resolve) => {
      stop = this.#page.form.session.on("status", () => resolve(undefined));
    });
    return Promise.race([work(), dropped]).finally(stop);
  }

  /** @param {string} field */
  #isOnEarlierStep(field) {
    return (this.#page.stepOf(field) ?? this.step) < this.step;
  }

  /** A person who has moved on to another part of the page keeps their focus. */
  #mayTakeFocus() {
    const { element, view } = this.#page;
    const root = element.getRootNode();
    const isInView = root instanceof ShadowRoot && view && !!root.activeElement;
    return (
      document.activeElement === document.body || isInView || !!element.querySelector(":focus")
    );
  }
}
