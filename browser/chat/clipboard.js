import { h } from "../elements/dom.js";
import { icon, iconButton } from "./icons.js";

/** @import { Context } from "./context.js" */

const CONFIRM_MS = 1500;

/** @type {(label: string, text: () => string, context: Context) => HTMLButtonElement} */
export function copyButton(label, text, { say, announce, showError }) {
  const button = iconButton("copy", label, () => copy(text()).then(confirm, showError));

  /** @param {string} text */
  async function copy(text) {
    if (navigator.clipboard) return navigator.clipboard.writeText(text);
    // Plain http has no clipboard API.
    const source = h("textarea", { class: "unseen", readonly: true }, text);
    button.after(source);
    source.select();
    document.execCommand("copy");
    source.remove();
    button.focus();
  }

  function confirm() {
    announce(say("copied"));
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), CONFIRM_MS);
  }

  return button;
}
