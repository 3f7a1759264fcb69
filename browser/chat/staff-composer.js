import { h, show, textButton } from "../elements/dom.js";
import { Composer } from "./composer.js";
import { mayWrite } from "./context.js";
import { tabValue } from "./tab-value.js";
import { Takeover } from "./takeover.js";

/** @import { Listener } from "./composer.js" */
/** @import { Context } from "./context.js" */

/**
 * An operator's two inputs, one at a time. A reply and a note each have their own input and draft,
 * so no switch or reload can turn a note into a reply.
 */
export class StaffComposer {
  /** @type {Context["writesAs"] | undefined} */
  #chosen;
  #isStoppable = false;
  #remembered;
  #modes;
  #switch;
  #takeover;
  #context;

  /**
   * @param {Context} reply
   * @param {Context} note
   * @param {Listener} listener
   */
  constructor(reply, note, listener) {
    const { t, wire, session } = reply;
    this.#context = reply;
    this.#remembered = tabValue(wire, "writesAs", session.id);
    this.#modes = [reply, note].map((context) => {
      const isNote = context === note;
      // The customer must not see a note being typed.
      const composer = new Composer(context, isNote ? { ...listener, typed() {} } : listener);
      const choose = () => this.focus(context.writesAs);
      const button = textButton(t(isNote ? "noteMode" : "replyMode"), choose, "mode");
      return { context, composer, button, pane: h("div", {}, composer.element) };
    });
    const attributes = { class: "choices", role: "group", "aria-label": t("modes") };
    this.#switch = h("div", attributes, ...this.#modes.map(({ button }) => button));
    this.#takeover = new Takeover(reply);
    const bar = h("div", { part: "staff-bar" }, this.#switch, this.#takeover.element);
    this.element = h("div", {}, bar, ...this.#modes.map(({ pane }) => pane));
  }

  /** @param {boolean} isStoppable */
  update(isStoppable) {
    this.#isStoppable = isStoppable;
    this.#takeover.update();
    const current = this.#current;
    for (const mode of this.#modes) {
      const isCurrent = mode === current;
      show(mode.pane, isCurrent);
      mode.button.ariaPressed = String(isCurrent);
      mode.button.classList.toggle("drafted", !isCurrent && mode.context.draft.text !== "");
      mode.composer.update(isStoppable);
    }
    const hasDraft = this.#modes.some(({ context }) => context.draft.text);
    show(this.#switch, hasDraft || mayWrite(this.#context));
  }

  /** @param {Context["writesAs"]} [writesAs] Change to this input. */
  focus(writesAs) {
    if (writesAs) {
      this.#chosen = writesAs;
      this.#remembered.write(writesAs);
      this.update(this.#isStoppable);
    }
    this.#current.composer.focus();
  }

  dispose() {
    for (const { composer } of this.#modes) composer.dispose();
  }

  get #current() {
    const [reply, note] = this.#modes;
    this.#chosen ??= this.#remembered.read() ?? (note.context.draft.text ? "system" : undefined);
    return this.#chosen === "system" ? note : reply;
  }
}
