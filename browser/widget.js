import { SessionwireChat } from "./chat/element.js";

export { registerComponent } from "./chat/components.js";
export { SessionwireChat };

/** @typedef {import("./typings/chat-element.js").ChatElement} ChatElement */
/** @typedef {import("./chat/texts.js").Texts} Texts */
/** @typedef {import("./chat/setup.js").Upload} Upload */
/** @typedef {import("./chat/components.js").Renderer} Renderer */

if (globalThis.customElements && !customElements.get("sessionwire-chat")) {
  customElements.define("sessionwire-chat", SessionwireChat);
}
