import { h, isSendKey, show, textButton } from "../elements/dom.js";
import { Attachments } from "./attachments.js";
import { autosize } from "./autosize.js";
import { iconButton } from "./buttons.js";
import { mayWrite } from "./context.js";
import { describeFile } from "./draft.js";
import { waitingOps } from "./waiting.js";

/** @import { Context } from "./context.js" */

/** @typedef {{sent(): void, typed(text: string): void}} Listener */

/** The message input, which shows the conversation's draft. */
export class Composer {
  #attachments;
  #input;
  #fit;
  #send;
  #stop;
  #context;
  #listener;
  #cleanups;

  /**
   * @param {Context} context
   * @param {Listener} listener
   */
  constructor(context, listener) {
    const { t, draft, upload, announce } = context;
    const isNote = context.writesAs === "system";
    const hint = context.writesAs === "assistant" ? "replyPlaceholder" : "placeholder";
    this.#context = context;
    this.#listener = listener;
    this.#attachments = new Attachments(context);
    this.#input = h("textarea", {
      part: isNote ? "note-input" : "input",
      rows: "1",
      dir: "auto",
      enterkeyhint: "send",
      "aria-label": t(isNote ? "noteInput" : "input"),
      placeholder: t(isNote ? "notePlaceholder" : hint),
      input: () => {
        draft.set(this.#input.value);
        listener.typed(this.#input.value);
      },
      keydown: (event) => {
        if (!isSendKey(event)) return;
        event.preventDefault();
        this.#submit();
      },
    });
    this.#fit = autosize(this.#input);
    const submit = () => this.#submit();
    this.#send = isNote
      ? textButton(t("addNote"), submit, "add-note")
      : iconButton("send", t("send"), submit, "send");
    this.#stop = iconButton("stop", t("stop"), () => this.#requestStop(), "stop");
    const box = h("div", { class: "box" }, this.#input, this.#stop, this.#send);
    const part = isNote ? "composer note-composer" : "composer";
    this.element = h("div", { part }, this.#attachments.element, box);
    if (upload) box.prepend(...this.#acceptFiles(t("attach"), upload));
    this.#input.value = draft.text;
    this.#cleanups = [
      draft.events.on("change", () => {
        if (this.#input.value !== draft.text) this.#input.value = draft.text;
        this.#draw();
      }),
      draft.events.on("uploadFailed", (file) => announce(describeFile(file, t))),
    ];
  }

  /** @param {boolean} isStoppable */
  update(isStoppable) {
    if (!isStoppable && this.#stop.matches(":focus")) this.focus();
    show(this.#stop, isStoppable);
    this.#draw();
  }

  dispose() {
    for (const cleanup of this.#cleanups) cleanup();
  }

  focus() {
    this.#input.focus({ preventScroll: true });
  }

  /** @type {(label: string, upload: NonNullable<Context["upload"]>) => HTMLElement[]} */
  #acceptFiles(label, upload) {
    /** @type {(files: FileList | null | undefined, event?: Event) => void} */
    const take = (files, event) => {
      if (files?.length) event?.preventDefault();
      for (const file of files ?? []) this.#context.draft.attach(file, upload);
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

  #draw() {
    const { text, files } = this.#context.draft;
    const isWritable = mayWrite(this.#context);
    this.#input.readOnly = !isWritable;
    this.#send.disabled = !isWritable || !(text.trim() || files.some((f) => f.part || f.upload));
    this.#attachments.update();
    show(this.element, isWritable || text); // What can't be sent can still be copied.
    this.#fit();
  }

  #submit() {
    if (this.#send.disabled) return;
    this.#context.draft.set(this.#input.value); // An extension may have changed it with no event.
    this.#context.edits.sendWaiting();
    this.#context.unsent.sendDraft();
    this.focus();
    this.#listener.sent();
    this.#listener.typed("");
  }

  #requestStop() {
    const { session, act } = this.#context;
    const isRepeated = waitingOps(session).some(
      ({ op, args }) => op === "message.cancel" && args.seen === session.seq,
    );
    if (!isRepeated) act("message.cancel", {});
  }
}
