import { h, isSendKey, show } from "../elements/dom.js";
import { Attachments } from "./attachments.js";
import { iconButton } from "./buttons.js";
import { storedValue } from "./stored-value.js";

/** @import { Part } from "../core/types.js" */
/** @import { Context } from "./context.js" */

/** @typedef {{send(text: string, parts: Part[]): void, stop(): void, typed(text: string): void}} Actions */

/** The message input. Its draft is kept per tab and subject, and survives a reload. */
export class Composer {
  #attachments;
  #draft;
  #input;
  #send;
  #stop;
  #actions;

  /**
   * @param {Context} context
   * @param {Actions} actions
   */
  constructor(context, actions) {
    const { say, wire, session, upload, writesAs } = context;
    this.#actions = actions;
    this.#draft = storedValue("sessionStorage", wire, "draft", session.id, writesAs);
    this.#attachments = new Attachments(context, () => this.#changed());
    this.#input = h("textarea", {
      part: "input",
      rows: "1",
      dir: "auto",
      enterkeyhint: "send",
      "aria-label": say("input"),
      placeholder: say("placeholder"),
      input: () => {
        this.#changed();
        actions.typed(this.#input.value);
      },
      keydown: (event) => {
        if (!isSendKey(event)) return;
        event.preventDefault();
        this.#submit();
      },
    });
    this.#send = iconButton("send", say("send"), () => this.#submit(), "send");
    this.#send.disabled = true;
    this.#stop = iconButton("stop", say("stop"), () => actions.stop(), "stop");
    const box = h("div", { class: "box" }, this.#input, this.#stop, this.#send);
    this.element = h("div", { part: "composer" }, this.#attachments.element, box);
    if (upload) box.prepend(...this.#acceptFiles(say("attach")));
  }

  /** Call it once the subject is known. What was typed before then comes after the draft. */
  restoreDraft() {
    const { text, parts } = this.#draft.read() ?? {};
    if (typeof text === "string") this.#input.setRangeText(text, 0, 0, "preserve");
    if (Array.isArray(parts)) for (const part of parts) this.#attachments.restore(part);
    this.#changed();
  }

  clear() {
    this.#input.value = "";
    this.#attachments.clear();
    this.#changed();
  }

  /** @param {boolean} stoppable */
  offerStop(stoppable) {
    if (!stoppable && this.#stop.matches(":focus")) this.focus();
    show(this.#stop, stoppable);
  }

  focus() {
    this.#input.focus({ preventScroll: true });
  }

  /** @param {string} label */
  #acceptFiles(label) {
    /** @type {(files: FileList | null | undefined, event?: Event) => void} */
    const take = (files, event) => {
      if (files?.length) event?.preventDefault();
      for (const file of files ?? []) this.#attachments.upload(file);
    };
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", () => {
      take(picker.files);
      picker.value = "";
    });
    this.element.addEventListener("paste", (event) => {
      // Office programs put a picture of the text beside the text.
      if (!event.clipboardData?.getData("text/plain")) take(event.clipboardData?.files, event);
    });
    this.element.addEventListener("drop", (event) => take(event.dataTransfer?.files, event));
    this.element.addEventListener("dragover", (event) => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    });
    return [picker, iconButton("attach", label, () => picker.click(), "attach")];
  }

  #changed() {
    const text = this.#input.value;
    const { parts, uploading } = this.#attachments;
    this.#send.disabled = uploading || !(text.trim() || parts.length);
    this.#draft.write(text || parts.length ? { text, parts } : undefined);
  }

  #submit() {
    if (this.#send.disabled) return;
    this.#actions.send(this.#input.value.trim().toWellFormed(), this.#attachments.parts);
    this.clear();
    this.focus();
    this.#actions.typed("");
  }
}
