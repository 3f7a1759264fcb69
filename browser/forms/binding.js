import { written } from "../core/drafts.js";
import { join, splitField } from "../core/patch.js";
import { locate } from "../core/rows.js";
import { linkOf } from "../core/session.js";
import { Actions } from "./actions.js";
import {
  controlsOf,
  isMultiple,
  isTyped,
  problemOf,
  read,
  readNumberAsText,
  shows,
  write,
} from "./controls.js";
import { Editor } from "./editor.js";
import { listen } from "./events.js";
import { Feedback } from "./feedback.js";
import { answered, isMask, isSaved, maskWithheld, same, valueAt } from "./fields.js";
import { IdleWatch } from "./idle.js";
import { Marks, unshadowed } from "./marks.js";
import { Markup } from "./markup.js";
import { noticesOf } from "./notices.js";
import { localeOf, readNumber } from "./numbers.js";
import { announce, arrive, whoIsWhere } from "./presence.js";
import { Shapes } from "./schema.js";
import { TEXTS } from "./texts.js";
import { Typing } from "./typing.js";

/** @import { Form } from "../core/session.js" */
/** @import { Data, FormState } from "../core/types.js" */
/** @import { Control } from "./controls.js" */
/** @import { Texts } from "./texts.js" */

/**
 * @typedef {object} Options
 * @property {boolean} [readonly] Show the form, and change nothing.
 * @property {boolean} [presence] False leaves the session's presence alone.
 * @property {Partial<Texts>} [texts]
 */

/**
 * @typedef {object} View Markup that is drawn from the schema.
 * @property {(state: FormState, page: Binding) => void} draw Is called before the controls are filled.
 * @property {HTMLElement} status
 */

/**
 * Keep an HTML form and a session's form the same. Controls are matched to fields by `name`.
 * @param {HTMLFormElement} element
 * @param {Form} form From `session.form(id)`. Starting it is up to you.
 * @param {Options} [options]
 * @returns {() => void} Unbinds it.
 */
export function bindForm(element, form, options) {
  if (!(element instanceof HTMLFormElement) || !form?.session) {
    throw new TypeError("bindForm takes a <form> element, and then session.form(id).");
  }
  const binding = new Binding(element, form, options);
  return () => binding.stop();
}

/** Turns a page's events into writes, and each state into what the page shows. */
export class Binding {
  /** @type {FormState | undefined} As last shown. A completed form stays after its clean-up. */
  state;
  shapes = new Shapes({ data: {} });
  /** @type {Map<string, Control[]>} */
  groups = new Map();
  /** @type {Map<string, string>} The errors that only the page can see. */
  problems = new Map();
  /** @type {Map<string, string>} Who else is in each field. */
  present = new Map();
  /** @type {import("./notices.js").Notice[]} */
  notices = [];
  marks = new Marks();
  /** @type {FormState | undefined} The session's state that `state` was made from. */
  #source;
  /** @type {WeakMap<Control, {field: string, name?: string, value: any}>} What each was last given. */
  #shown = new WeakMap();
  /** @type {Control | undefined} It has the focus, or had it until the page removed it. */
  #lastFocused;
  #isShowing = false;
  #stopped = new AbortController();
  #observer;
  #stops;

  /**
   * @param {HTMLFormElement} element
   * @param {Form} form
   * @param {Options} [options]
   * @param {View} [view]
   */
  constructor(element, form, { readonly = false, presence = true, texts } = {}, view = undefined) {
    const show = () => this.show();
    this.element = unshadowed(element);
    this.form = form;
    this.view = view;
    this.options = { readonly, presence };
    this.texts = { ...TEXTS, ...texts };
    this.skipsValidation = this.element.hasAttribute("novalidate");
    this.editor = new Editor(form, show);
    this.idle = new IdleWatch(form, show);
    this.actions = new Actions(this);
    this.feedback = new Feedback(this);
    this.typing = new Typing((...args) => this.on(...args), {
      changed: show,
      hasFormat: (control) => {
        const { words = {}, types = [] } = this.shapes.of(control.name) ?? {};
        return (
          words.format ||
          words.pattern ||
          control.type !== "text" ||
          types.some((type) => type !== "string")
        );
      },
    });
    this.#observer = new MutationObserver((changes) => {
      for (const { target, attributeName } of changes) {
        // A script sets a hidden input without an event.
        const control = /** @type {Control} */ (target);
        if (attributeName === "value" && control.type === "hidden") this.edited(control);
      }
      show();
    });
    const attributeFilter = ["name", "value"];
    this.#observer.observe(element, { childList: true, subtree: true, attributeFilter });
    this.markup = new Markup(this);
    this.#followFocus();
    listen(this);
    if (presence) arrive(form);
    const { session } = form;
    this.#stops = [
      () => this.idle.stop(),
      linkOf(session).events.on("leftovers", show),
      session.on("presence", show),
      session.on("status", show),
      session.on("*", (event) => this.editor.hear(event)),
      session.subscribe(() => form.current === this.#source || show()),
      session.subscribe(() => this.actions.followFailure()),
      session.on("form-failed", ({ data }) => this.actions.followFailure(data.formId === form.id)),
    ];
  }

  stop() {
    if (this.#stopped.signal.aborted) return;
    this.#stopped.abort();
    this.#observer.disconnect();
    for (const stop of this.#stops) stop();
    if (this.focused) this.#announce();
    for (const [control] of this.groups.values()) {
      if (this.marks.original(control, "type") !== "number") continue;
      control.value = readNumber(control.value, localeOf(control)).plain ?? "";
    }
    this.feedback.undo();
    this.groups = new Map();
  }

  /** @returns {Control | undefined} */
  get focused() {
    const { activeElement } = /** @type {Document} */ (this.element.getRootNode());
    const control = /** @type {Control | null} */ (activeElement);
    return control?.form && this.element.contains(control) ? control : undefined;
  }

  get locked() {
    const isOver = this.#stopped.signal.aborted || this.form.session.status === "ended";
    const state = this.form.current ?? this.state;
    return this.options.readonly || isOver || state?.status !== "open" || !!state.queued;
  }

  /** @param {string} field One inside a control's value, such as a ticked box, is that control's. */
  ownerOf(field) {
    const outer = splitField(field).map((_, n, keys) => keys.slice(0, n + 1).reduce(join, ""));
    return outer.find((one) => this.groups.has(one)) ?? field;
  }

  // From the page

  /** @type {(name: string, listener: (event: any) => void, target?: EventTarget) => void} */
  on(name, listener, target = this.element) {
    target.addEventListener(name, listener, {
      signal: this.#stopped.signal,
      capture: target === window,
    });
  }

  #followFocus() {
    this.on("focusin", ({ target }) => {
      this.#lastFocused = target;
      this.#announce(this.groups.has(target.name) && target.name);
    });
    this.on("focusout", ({ target }) => {
      this.#announce();
      queueMicrotask(() => {
        const hasLeft = target.isConnected && !target.matches(":focus");
        if (hasLeft && this.#lastFocused === target) this.#lastFocused = undefined;
      });
    });
  }

  async reset() {
    if (!this.state || this.options.readonly || this.state.queued) return;
    if (this.form.session.status !== "live") return; // Only the server has the starting data.
    this.editor.forget();
    if (!(await this.editor.attempt(this.form.reset()))) return;
    this.#shown = new WeakMap();
    this.show();
    this.markup.seed();
  }

  /** @param {string | false} [field] */
  #announce(field) {
    if (this.options.presence) announce(this.form, field || undefined);
  }

  /** @type {(control: Control, always?: boolean) => void} */
  edited(control, always = false) {
    if (!this.state) this.markup.edited.add(control);
    const group = this.groups.get(control.name);
    const shown = this.#shown.get(control);
    if (!shown || !group?.includes(control) || this.locked || !this.form.current) return;
    const shape = this.shapes.of(control.name);
    const value = read(group, this.shapes, control);
    if (!shape?.readOnly && (always || !same(value, shown.value))) {
      const name = shown.name ?? this.editor.reach(control.name)?.name ?? control.name;
      const isTicked =
        isMultiple(group, shape) &&
        !this.shapes.of(`${control.name}.0`)?.secret &&
        !isMask(valueAt(this.state?.data ?? {}, control.name));
      if (isTicked) this.editor.choose(name, [shown.value ?? []].flat(), value);
      else this.editor.set(name, value);
      for (const each of group) this.#shown.set(each, { field: control.name, name, value });
      if (control.type !== "hidden") this.actions.editedAt = Date.now();
      this.show();
    } else queueMicrotask(() => this.show()); // A page that removes the control is still drawing.
  }

  /**
   * Make the answers what the controls show, also where a script set one without an event.
   * @param {(field: string) => boolean} counts
   * @returns {Data} All the answers as the person sees them.
   */
  takeAnswers(counts) {
    let seen = /** @type {FormState} */ (this.state);
    for (const [field, group] of [...this.groups].filter(([field]) => counts(field))) {
      const answer = this.#unrecorded(field, group, seen);
      const place = answer && (locate(seen, field) ?? this.editor.reach(field));
      if (!place) continue;
      if (!answer.isSent) this.editor.set(place.name, answer.value);
      seen = written(seen, place.path, answer.value);
    }
    this.typing.finish();
    this.show();
    return new Shapes(seen).answers;
  }

  /**
   * What a field's controls show, if the state doesn't.
   * @type {(field: string, group: Control[], state: FormState) => {value: any, isSent?: boolean} | undefined}
   */
  #unrecorded(field, group, { data, progress }) {
    const shape = this.shapes.of(field);
    if (!shape?.applies || shape.readOnly) return undefined;
    const [stored, value] = [valueAt(data, field), read(group, this.shapes)];
    const isRequired = progress.requiredFields.includes(field);
    if (group[0].matches(":disabled")) {
      const isWithdrawn = stored !== undefined && !isRequired && group.every(isPutAway);
      return isWithdrawn ? { value: null } : undefined;
    }
    if (isMask(stored) || (shape.secret && stored !== undefined)) {
      const isTypedHere = answered(value) !== undefined && value !== false;
      const isSent = same(value, this.#shown.get(group[0])?.value);
      return isTypedHere ? { value, isSent } : undefined;
    }
    // A box that was never touched is an answer too.
    const needsAnswer =
      stored === undefined && (isRequired || (shape.words.default ?? null) !== null);
    return (value === false && needsAnswer) || !shows(group, this.shapes, stored)
      ? { value }
      : undefined;
  }

  /** @type {(verb: string, args: Data) => void} Make an edit again that was lost. */
  restore(verb, { field, value, chosen = true, rowId }) {
    const { editor, form } = this;
    const name = verb === "remove" ? field : (editor.reach(field)?.name ?? field);
    if (verb === "set") editor.set(name, value);
    else if (verb === "remove") editor.removeRow(name);
    else if (verb === "insert") editor.attempt(form.insert(name, value, { rowId }));
    else editor.choose(name, chosen ? [] : [value], chosen ? [value] : []);
  }

  // To the page

  show() {
    if (this.#stopped.signal.aborted || this.#isShowing) return;
    const before = this.state;
    this.#isShowing = true;
    try {
      this.#show();
    } finally {
      this.#isShowing = false;
      this.#observer.takeRecords();
    }
    if (before?.queued && !this.state?.queued && !this.locked) this.actions.followRejection();
  }

  #show() {
    const before = this.state;
    const focused =
      this.focused ?? (this.#lastFocused?.isConnected ? undefined : this.#lastFocused);
    const focus = focused && this.#shown.get(focused);
    const { current } = this.form;
    const moves = current && focus?.name && locate(current, focus.name)?.field !== focus.field;
    // A composition can't follow its row to another control, so it ends in this one.
    if (moves && !this.view && this.typing.composing) focused?.blur();
    const { selectionStart, selectionEnd } = /** @type {HTMLInputElement} */ (focused ?? {});

    let state = this.#takeState();
    if (!state) return;
    this.actions.holdStep(before, state);
    this.editor.compare(state);
    this.view?.draw(state, this);
    this.groups = controlsOf(this.element, this.shapes);
    if (!before && !this.view) {
      this.markup.adopt(state);
      state = this.#takeState() ?? state;
    }
    this.problems = new Map();
    for (const [field, group] of this.groups) this.#showField(field, group, state);
    this.present = this.options.presence ? whoIsWhere(this.form, this.texts) : new Map();
    this.notices = this.options.readonly ? [] : noticesOf(this, state);
    this.feedback.show(state, this.actions.due(this.notices), this.typing.unfinished?.name);

    // Typing goes on in the person's own row, or in none.
    if (!focused || !focus?.name) return;
    const field = locate(state, focus.name)?.field;
    if (focused.isConnected && focused.name === field) {
      if (field !== focus.field) this.#announce(field);
      return;
    }
    focused.blur();
    // The page may have yet to draw the row again.
    this.#lastFocused = field && !focused.isConnected ? focused : undefined;
    if (document.activeElement !== document.body) return;
    const next = /** @type {HTMLInputElement | undefined} */ (field && this.actions.focus(field));
    if (typeof next?.selectionStart === "number")
      next.setSelectionRange(selectionStart, selectionEnd);
  }

  #takeState() {
    const { current } = this.form;
    if (current !== this.#source) {
      this.#source = current;
      this.state = current ? maskWithheld(current) : this.state && leftOf(this.state);
      if (this.state) this.shapes = new Shapes(this.state);
    }
    return this.state;
  }

  /** @type {(field: string, group: Control[], state: FormState) => void} */
  #showField(field, group, state) {
    const shape = this.shapes.of(field);
    const located = locate(state, field)?.name;
    const hasRow = !/\.\d+(\.|$)/.test(field) || field !== located;
    const name = hasRow ? located : undefined;
    let value = shape?.applies ? valueAt(state.data, field) : undefined;
    const isMasked = isMask(value) || (value !== undefined && !!shape?.secret);
    const placeholder = isMasked && isSaved(state, field) ? this.texts.saved : undefined;
    // Only the page that typed a secret has it.
    if (isMasked)
      value = state.status === "completed" ? undefined : this.editor.own.get(name ?? field);
    for (const control of group) {
      readNumberAsText(control, shape, this.marks);
      if (isTyped(control)) this.marks.set(control, "placeholder", placeholder);
    }
    const isShown = group.every((control) => {
      const shown = this.#shown.get(control);
      return shown?.field === field && shown.name === name && same(shown.value, value);
    });
    const isComposing = group.some((control) => control === this.typing.composing);
    if (!isShown && !isComposing) {
      const isSameRow = this.#shown.get(group[0])?.name === name;
      if (isSameRow && !same(this.#shown.get(group[0])?.value, value))
        this.typing.interrupt(group[0]);
      write(group, this.shapes, value);
      for (const control of group) this.#shown.set(control, { field, name, value });
    }
    const problem =
      shape?.applies && state.status === "open" && problemOf(group[0], shape, this.texts);
    if (problem) this.problems.set(field, problem);
  }
}

/** @type {(control: Element) => boolean} Whether the page has hidden it, and not just its step. */
function isPutAway(control) {
  const isHidden = !control.matches("[data-step]") && getComputedStyle(control).display === "none";
  return isHidden || (!!control.parentElement?.closest("form") && isPutAway(control.parentElement));
}

/** @type {(last: FormState) => FormState} What to show of a form that has left the state. */
function leftOf(last) {
  if (last.status === "completed") return last;
  const validation = { errors: {}, warnings: {}, touched: [] };
  const progress = { ...last.progress, completedFields: [], completion: 0 };
  return { ...last, data: {}, pending: [], queued: false, review: {}, validation, progress };
}
