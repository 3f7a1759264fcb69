import { isTextual } from "./controls.js";

/** @import { Control } from "./controls.js" */
/** @import { Page } from "./page.js" */

/** A person who pressed a key this recently hasn't noticed that the text under the caret changed. */
const TYPING_MS = 3000;
const PAUSE_MS = 1500;
const MOVES_CARET = /^(Arrow|Home|End|Page)/;

/** Tracks typing in progress, which neither another tab's edit nor an error may disturb. */
export class Typing {
  /** @type {EventTarget | null} The control in which an input method is composing text. */
  composing = null;
  /** @type {Control | undefined} The control whose error waits until its text is finished. */
  unfinished;
  /** @type {{control: HTMLInputElement, text: string, start: number | null, end: number | null} | undefined} */
  #interrupted;
  #pauseTimer = 0;
  #activeAt = 0;
  #page;

  /** @param {Page} page */
  constructor(page) {
    this.#page = page;
    const caretMoved = () => {
      this.#interrupted = undefined;
      this.#activeAt = Date.now();
    };
    page.on("focusin", caretMoved);
    page.on("keydown", ({ key, ctrlKey, metaKey }) => {
      if (MOVES_CARET.test(key) || ctrlKey || metaKey) caretMoved();
    });
    page.on("beforeinput", ({ target }) => this.#resume(target));
    page.on("input", (event) => {
      caretMoved();
      this.#delayError(event);
    });
    page.on("compositionstart", ({ target }) => {
      this.composing = target;
    });
    page.on("compositionend", () => {
      this.composing = null;
    });

    // An error that appeared between press and release would move the button from under the pointer.
    let isPressing = false;
    const showErrorIfLeft = () => {
      if (!this.unfinished?.matches(":focus")) this.finish();
      page.render();
    };
    const pressed = (/** @type {boolean} */ isDown) => () => {
      isPressing = isDown;
      if (isDown) caretMoved();
      else setTimeout(showErrorIfLeft);
    };
    page.on("pointerdown", pressed(true), window);
    page.on("mousedown", pressed(true), window); // A tap moves the focus after its `pointerup`.
    page.on("mouseup", pressed(false), window);
    page.on("pointercancel", pressed(false), window);
    page.on("focusout", () => isPressing || setTimeout(showErrorIfLeft));
  }

  /** Let the waiting error show. */
  finish() {
    clearTimeout(this.#pauseTimer);
    this.unfinished = undefined;
  }

  /** @param {Control} control Save its text and caret, which another tab's edit is about to replace. */
  interrupt(control) {
    if (this.#interrupted || !isTextual(control) || !control.matches(":focus")) return;
    const input = /** @type {HTMLInputElement} */ (control);
    const { value: text, selectionStart: start, selectionEnd: end } = input;
    this.#interrupted = { control: input, text, start, end };
  }

  /** @param {EventTarget} target Put the person's text back before their next key, so two texts never mix. */
  #resume(target) {
    if (this.#interrupted?.control !== target || Date.now() - this.#activeAt > TYPING_MS) return;
    const { control, text, start, end } = this.#interrupted;
    const hasNewSelection = control.selectionStart !== control.selectionEnd && start === end;
    if (hasNewSelection) return;
    control.value = text;
    if (start !== null) control.setSelectionRange(start, end);
  }

  /** @param {InputEvent} event */
  #delayError({ target, inputType, data }) {
    const control = /** @type {Control} */ (target);
    const isPasted =
      /Paste|Drop|Replacement/.test(inputType) ||
      (inputType === "insertText" && (data?.length ?? 0) > 2);
    this.finish();
    if (!isTextual(control) || isPasted || control.hasAttribute("aria-invalid")) return;
    this.unfinished = control;
    // Half of a date or an email address is never valid, so a pause ends the wait only for plain text.
    const { keywords = {}, types = [] } = this.#page.shapes.of(control.name) ?? {};
    const isText = control.type === "text" && types.every((type) => type === "string");
    if (!isText || keywords.format || keywords.pattern) return;
    this.#pauseTimer = setTimeout(() => {
      this.finish();
      this.#page.render();
    }, PAUSE_MS);
  }
}
