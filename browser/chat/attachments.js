import { arrange, h, setText } from "../elements/dom.js";
import { iconButton } from "./buttons.js";
import { describeFile } from "./draft.js";

/** @import { Context } from "./context.js" */
/** @import { Attachment } from "./draft.js" */

/** The files of the message that is being written. */
export class Attachments {
  element = h("div", { part: "attachments" });
  /** @type {WeakMap<Attachment, HTMLElement>} */
  #chips = new WeakMap();
  #context;

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
  }

  update() {
    const { t, draft } = this.#context;
    const chips = draft.files.map((file) => {
      const chip = this.#chips.get(file) ?? this.#chip(file);
      this.#chips.set(file, chip);
      setText(chip.children[0], describeFile(file, t));
      chip.classList.toggle("problem", !file.part && !file.upload);
      return chip;
    });
    arrange(this.element, chips);
  }

  /** @param {Attachment} file */
  #chip(file) {
    const { t, draft, focusInput } = this.#context;
    const remove = iconButton("close", t("detach", file), () => {
      const others = draft.files.filter((other) => other !== file);
      draft.set(draft.text, others);
      focusInput();
    });
    return h("div", { part: "attachment" }, h("span"), remove);
  }
}
