import { Emitter } from "../core/emitter.js";
import { randomId } from "../core/encode.js";

/** @import { Part } from "../core/types.js" */
/** @import { ChatStorage } from "./chat-storage.js" */
/** @import { Upload } from "./setup.js" */
/** @import { Translate } from "./texts.js" */

/**
 * One with no `part`, `error` or `upload` was cut off when its page closed.
 * @typedef {{name: string, part?: Part, error?: string, upload?: Promise<void>, retry?(): void}} Attachment
 */

/** @type {(file: Attachment) => Attachment} */
export const storableFile = ({ name, part, error }) => ({ name, part, error });

/** @type {(file: Attachment, t: Translate) => string} */
export function describeFile({ name, part, error, upload }, t) {
  if (part) return name;
  if (upload) return t("uploading", { name });
  return t(error === undefined ? "uploadCutOff" : "uploadFailed", { name, reason: error });
}

/** What is being written in one conversation. Its uploads go on while another is on show. */
export class Draft {
  /** `change`, and `uploadFailed` with the attachment. */
  events = new Emitter();
  text = "";
  /** @type {Attachment[]} */
  files = [];
  #storage;
  #prefix;

  /**
   * @param {ChatStorage} storage
   * @param {string} conversation
   */
  constructor(storage, conversation) {
    this.#storage = storage;
    this.#prefix = `draft/${conversation}/`;
    for (const [, { text, files }] of storage.own(this.#prefix)) this.set(text, files);
  }

  /** Pick up what a page that has closed was writing here. */
  restore() {
    this.#storage.claim(this.#prefix, ({ text, files }) => this.prepend(text, files));
  }

  /** @type {(text: string, files: Attachment[]) => void} */
  prepend(text, files) {
    const texts = text === this.text ? [text] : [text, this.text].filter(Boolean);
    this.set(texts.join("\n"), [...files, ...this.files]);
  }

  /** @type {(text: string, files?: Attachment[]) => void} */
  set(text, files = this.files) {
    this.text = text;
    this.files = files;
    const isEmpty = !text && !files.length;
    const value = { text, files: files.map(storableFile), at: Date.now() };
    this.#storage.setOwn(this.#prefix, isEmpty ? undefined : value);
    this.events.emit("change");
  }

  /** @type {(file: File, upload: Upload) => void} */
  attach(file, upload) {
    /** @type {Attachment} */
    const attachment = { name: file.name };
    attachment.retry = () => {
      attachment.upload = uploadPart(file, upload)
        .then(
          (part) => Object.assign(attachment, { part }),
          (error) => Object.assign(attachment, { error: String(error?.message ?? error) }),
        )
        .then(() => {
          attachment.upload = undefined;
          if (!this.files.includes(attachment)) return;
          this.set(this.text);
          if (!attachment.part) this.events.emit("uploadFailed", attachment);
        });
    };
    attachment.retry();
    this.set(this.text, [...this.files, attachment]);
  }
}

/** @type {(file: File, upload: Upload) => Promise<Part>} */
async function uploadPart(file, upload) {
  const uploaded = await upload(file);
  if (typeof uploaded?.url !== "string") throw new TypeError("upload() must give {url}.");
  const { name: filename, size, type } = file;
  const known = { mediaType: type || "application/octet-stream", filename, size };
  return { ...known, ...uploaded, id: randomId(), type: "file" };
}
