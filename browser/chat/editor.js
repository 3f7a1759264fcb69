import { h, isEscapeKey, isSendKey, setText, textButton } from "../elements/dom.js";
import { autosize } from "./autosize.js";
import { failureName, reasonOf } from "./refusals.js";

/** @import { Message } from "../core/types.js" */
/** @import { Context } from "./context.js" */
/** @import { Edit } from "./edits.js" */

/** The box in which a message is changed. It stays until the server has the change. */
export class Editor {
  #status = h("span", { part: "status", role: "status" });
  #message;
  #context;
  /** @type {HTMLTextAreaElement} */
  #input;
  #fit;
  #choices;

  /**
   * @param {Message} message
   * @param {Context} context
   */
  constructor(message, context) {
    const { t, edits } = context;
    this.#message = message;
    this.#context = context;
    const save = () => edits.save(this.#message);
    const cancel = () => edits.cancel(message.id);
    this.#input = h("textarea", {
      "aria-label": t("editing"),
      dir: "auto",
      input: () => edits.type(this.#message, this.#input.value),
      keydown: (event) => {
        if (isSendKey(event)) save();
        else if (isEscapeKey(event)) edits.escape(message.id);
        else return;
        event.preventDefault();
      },
    });
    this.#fit = autosize(this.#input);
    this.#choices = [textButton(t("save"), save, "primary"), textButton(t("cancel"), cancel)];
    const choices = h("div", { class: "choices" }, ...this.#choices);
    this.element = h("div", { part: "editor" }, this.#input, this.#status, choices);
  }

  focus() {
    this.#input.focus();
  }

  /** @type {(message: Message, edit: Edit) => void} */
  update(message, { text, original, seen }) {
    const { t, edits, storage, session } = this.#context;
    this.#message = message;
    const isSaving = edits.isSaving(message.id);
    const failure = storage.get(failureName(session.id, message.id));
    const problem = failure
      ? t("notSaved", { reason: reasonOf(failure, t) })
      : (!text.trim() && t("emptyEdit")) || (message.content !== original && t("changedMeanwhile"));
    const progress = isSaving ? t("saving") : seen !== undefined && t("waitingToSave");
    if (this.#input.value !== text) this.#input.value = text;
    this.#fit();
    this.#input.readOnly = isSaving;
    // Not `disabled`, which would drop the focus.
    for (const button of this.#choices) button.setAttribute("aria-disabled", String(isSaving));
    setText(this.#status, progress || problem || "");
    this.#status.classList.toggle("problem", !progress);
  }
}
