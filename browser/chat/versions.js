// A question's other versions: going between them, and what was approved in them.

import { h, setText, show } from "../elements/dom.js";
import { partView } from "./parts.js";
import { isStaff } from "./setup.js";
import { withoutStaffParts } from "./staff.js";
import { isChangingVersion } from "./waiting.js";

/** @import { Message } from "../core/types.js" */
/** @import { Context } from "./context.js" */

/** @typedef {(message: Message) => {element: HTMLElement, dispose(): void}} DrawMessage */

/** "‹ 2/3 ›". Whoever may not switch gets to read the other version below the message. */
export class VersionPicker {
  preview = h("div", { part: "preview", role: "group", hidden: true });
  #count = h("span", { dir: "ltr" });
  /** @type {ReturnType<DrawMessage>[]} */
  #previewed = [];
  #shown = 1;
  #maySwitch = false;
  #buttons;
  #message;
  #context;
  #drawMessage;

  /**
   * @param {Message} message
   * @param {Context} context
   * @param {DrawMessage} drawMessage
   */
  constructor(message, context, drawMessage) {
    this.#message = message;
    this.#context = context;
    this.#drawMessage = drawMessage;
    /** @type {(sign: string, label: string, step: number) => HTMLElement} */
    const button = (sign, label, step) => {
      const attributes = { type: "button", part: "icon-button", "aria-label": label, title: label };
      return h("button", { ...attributes, click: () => this.#go(this.#shown + step) }, sign);
    };
    const { t } = context;
    this.#buttons = [button("‹", t("previousVersion"), -1), button("›", t("nextVersion"), 1)];
    const [previous, next] = this.#buttons;
    const children = [previous, " ", this.#count, " ", next];
    this.element = h("span", { part: "versions", role: "group" }, ...children);
    this.#show(message.version ?? 1);
  }

  /** @type {(message: Message, maySwitch: boolean) => void} */
  update(message, maySwitch) {
    const { version, versions } = this.#message;
    this.#message = message;
    this.#maySwitch = maySwitch;
    if (message.version !== version || message.versions !== versions)
      this.#show(message.version ?? 1);
  }

  dispose() {
    for (const view of this.#previewed) view.dispose();
  }

  /** @param {number} version */
  async #go(version) {
    const { session, t, act, announce } = this.#context;
    const { id: messageId, version: current, versions = 1 } = this.#message;
    if (version < 1 || version > versions || isChangingVersion(session)) return;
    if (version === current) return this.#show(version);
    if (!this.#maySwitch) return this.#read(version);
    await act("message.switch", { messageId, version }).then(
      () => announce(t("version", { version, versions })),
      () => (this.#message.version === version ? undefined : this.#read(version)),
    );
  }

  /** @param {number} version */
  async #read(version) {
    const { session, wire, t } = this.#context;
    const loading = t(wire.status === "online" ? "loadingVersion" : "versionOffline");
    const note = h("p", { role: "status" }, loading);
    this.#show(version, note);
    try {
      const messageId = this.#message.id;
      for (let after, more = true; more; ) {
        /** @type {{messages: Message[], more: boolean}} */
        const page = await session.query("version", { messageId, version, after });
        if (!this.preview.contains(note)) return;
        const shown = isStaff(this.#context) ? page.messages : page.messages.map(withoutStaffParts);
        const views = shown.map(this.#drawMessage);
        this.#previewed.push(...views);
        this.preview.append(...views.map(({ element }) => element));
        [after, more] = [page.messages.at(-1)?.id, page.more];
      }
      setText(note, t("otherVersion", { version }));
    } catch (error) {
      setText(note, t("refused", { reason: /** @type {Error} */ (error).message }));
    }
  }

  /** @type {(version: number, note?: HTMLElement) => void} */
  #show(version, note) {
    const { versions = 1 } = this.#message;
    this.#shown = version;
    this.dispose();
    this.#previewed = [];
    this.preview.replaceChildren(note ?? "");
    show(this.preview, note);
    setText(this.#count, `${version}/${versions}`);
    this.element.setAttribute("aria-label", this.#context.t("version", { version, versions }));
    this.#buttons[0].setAttribute("aria-disabled", String(version === 1));
    this.#buttons[1].setAttribute("aria-disabled", String(version === versions));
  }
}

/** @type {(message: Message, context: Context) => HTMLElement} Changing versions undoes no tool. */
export function earlierTools(message, context) {
  const tools = (message.earlierTools ?? []).flatMap(({ part }) => {
    const ended = part.state === "running" ? { ...part, state: "responded" } : part;
    const view = partView(context, ended, message);
    view?.update(ended, message);
    return view?.element ?? [];
  });
  const warning = h("p", { part: "warning" }, context.t("earlierTools"));
  return h("div", { part: "earlier-tools" }, warning, ...tools);
}
