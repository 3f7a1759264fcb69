import { randomId } from "../core/encode.js";
import { h } from "../elements/dom.js";
import { iconButton } from "./buttons.js";

/** @import { Part } from "../core/types.js" */
/** @import { Context } from "./context.js" */

/** The files of the message that is being written. */
export class Attachments {
  element = h("div", { part: "attachments" });
  /** @type {Map<HTMLElement, Part | undefined>} By chip. No part yet means that it is uploading. */
  #files = new Map();
  #context;
  #changed;

  /**
   * @param {Context} context
   * @param {() => void} changed
   */
  constructor(context, changed) {
    this.#context = context;
    this.#changed = changed;
  }

  get parts() {
    return [...this.#files.values()].filter((part) => part !== undefined);
  }

  get uploading() {
    return [...this.#files.values()].includes(undefined);
  }

  /** @param {File} file */
  async upload(file) {
    const { say, upload, announce } = this.#context;
    const { name, size, type } = file;
    const { chip, label } = this.#add(name);
    label.textContent = say("uploading", { name });
    this.#changed();
    try {
      const uploaded = await upload?.(file);
      if (typeof uploaded?.url !== "string") throw new TypeError("upload() must give {url}.");
      const known = { mediaType: type || "application/octet-stream", filename: name, size };
      const part = { ...known, ...uploaded, id: randomId(), type: "file" };
      if (this.#files.has(chip)) this.#files.set(chip, part);
      label.textContent = name;
    } catch (error) {
      const reason = error instanceof Error ? error.message : error;
      this.#files.delete(chip);
      chip.classList.add("problem");
      label.textContent = say("uploadFailed", { name, reason });
      announce(label.textContent);
    }
    this.#changed();
  }

  /** @param {Part} part A file that was uploaded before a reload. */
  restore(part) {
    this.#add(part.filename, part);
  }

  clear() {
    this.#files.clear();
    this.element.replaceChildren();
  }

  /** @type {(name: string, part?: Part) => {chip: HTMLElement, label: HTMLElement}} */
  #add(name, part) {
    const { say, focusInput } = this.#context;
    const remove = iconButton("close", say("detach", { name }), () => {
      this.#files.delete(chip);
      chip.remove();
      focusInput();
      this.#changed();
    });
    const label = h("span", {}, name);
    const chip = h("div", { part: "attachment" }, label, remove);
    this.#files.set(chip, part);
    this.element.append(chip);
    return { chip, label };
  }
}
