import { isTyped } from "./controls.js";

/** @import { Control } from "./controls.js" */

/** Someone who pressed a key this recently hasn't seen that the text under the caret changed. */
const TYPING_MS = 3000;
const PAUSE_MS = 1500;
const MOVES_CARET = /^(Arrow|Home|End|Page)/;

/** What the person is in the middle of, which other tabs and errors must not disturb. */
export class Typing {
  /** @type {EventTarget | null} */
  composing = null;
  /** @type {Control | undefined} Its error waits, since its text isn't finished. */
  unfinished;
  /** @type {{control: HTMLInputElement, text: string, start: number | null, end: number | null} | undefined} */
  #interrupted;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #pause;
  #activeAt = 0;
  #isPressing = false;
  #changed;

  /**
   * @param {(name: string, listener: (event: any) => void, target?: EventTarget) => void} on
   * @param {object} page
   * @param {() => void} page.changed
   * @param {(control: Control) => boolean} page.hasFormat Whether a part of an answer is never valid.
   */
  constructor(on, { changed, hasFormat }) {
    this.#changed = changed;
    const moved = () => {
      this.#interrupted = undefined;
      this.#activeAt = Date.now();
    };
    on("focusin", moved);
    on(
      "keydown",
      (event) => (MOVES_CARET.test(event.key) || event.ctrlKey || event.metaKey) && moved(),
    );
    on("beforeinput", (event) => this.#goOn(event));
    on("input", (event) => {
      moved();
      this.#typed(event, hasFormat);
    });
    // An error that appeared between press and release would move the button away.
    const pressed = (/** @type {boolean} */ isDown) => () => {
      this.#isPressing = isDown;
      if (isDown) moved();
      else setTimeout(() => this.#left());
    };
    on("pointerdown", pressed(true), window);
    on("mousedown", pressed(true), window); // A tap moves the focus after its `pointerup`.
    on("mouseup", pressed(false), window);
    on("pointercancel", pressed(false), window);
    on("focusout", () => this.#isPressing || setTimeout(() => this.#left()));
  }

  /** Errors show from now on. */
  finish() {
    clearTimeout(this.#pause);
    this.unfinished = undefined;
  }

  /** @param {Control} control Someone else's text is about to replace what it has. */
  interrupt(control) {
    if (this.#interrupted || !isTyped(control) || !control.matches(":focus")) return;
    const input = /** @type {HTMLInputElement} */ (control);
    const { value: text, selectionStart: start, selectionEnd: end } = input;
    this.#interrupted = { control: input, text, start, end };
  }

  /** @param {InputEvent} event The next key goes on in the person's own text, so two never mix. */
  #goOn({ target }) {
    if (this.#interrupted?.control !== target || Date.now() - this.#activeAt > TYPING_MS) return;
    const { control, text, start, end } = this.#interrupted;
    const hasSelected = control.selectionStart !== control.selectionEnd && start === end;
    if (hasSelected) return;
    control.value = text;
    if (start !== null) control.setSelectionRange(start, end);
  }

  /** @type {(event: InputEvent, hasFormat: (control: Control) => boolean) => void} */
  #typed({ target, inputType, data }, hasFormat) {
    const control = /** @type {Control} */ (target);
    const isPasted =
      /Paste|Drop|Replacement/.test(inputType) ||
      (inputType === "insertText" && (data?.length ?? 0) > 2);
    this.finish();
    if (!isTyped(control) || isPasted || control.hasAttribute("aria-invalid")) return;
    this.unfinished = control;
    if (hasFormat(control)) return;
    this.#pause = setTimeout(() => {
      this.finish();
      this.#changed();
    }, PAUSE_MS);
  }

  #left() {
    if (!this.unfinished?.matches(":focus")) this.finish();
    this.#changed();
  }
}
