// Icons, and the buttons that show one.

import { h, svg, textButton } from "../elements/dom.js";

/** @import { Context } from "./context.js" */

const PATHS = {
  chat: "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3h-6l-5 4v-4H6a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3z",
  close: "M6 6l12 12M18 6 6 18",
  send: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  stop: "M7 7h10v10H7z",
  plus: "M12 5v14M5 12h14",
  list: "M4 7h16M4 12h16M4 17h10",
  attach: "M17 8v8a5 5 0 0 1-10 0V6.5a3.5 3.5 0 0 1 7 0V15a1.75 1.75 0 0 1-3.5 0V8",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  check: "M5 13l5 5 9-11",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13 7l4 4",
  regenerate: "M20 12a8 8 0 1 1-3-6.2L20 9M20 4v5h-5",
  good: "M3 11h4v9H3zM7 11l4-8c2 0 3 1 3 3l-1 4h8l-2 10H7",
  bad: "M3 13h4V4H3zM7 13l4 8c2 0 3-1 3-3l-1-4h8L19 4H7",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export const icon = (name) =>
  svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));

/** @type {(name: Icon, label: string, click: () => unknown, part?: string) => HTMLButtonElement} */
export function iconButton(name, label, click, part = "") {
  const attributes = { part: `icon-button ${part}`.trim(), "aria-label": label, title: label };
  return h("button", { type: "button", ...attributes, click }, icon(name));
}

/**
 * For what can't be undone. It ignores a double click's second click, which may have been meant
 * for the button that was here before.
 * @type {(label: string, click: () => unknown, part?: string) => HTMLButtonElement}
 */
export const decisionButton = (label, click, part) =>
  textButton(label, (event) => event.detail > 1 || click(), part);

const CONFIRM_MS = 1500;

/** @type {(label: string, text: () => string, context: Context) => HTMLButtonElement} */
export function copyButton(label, text, { t, announce, showError }) {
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
    announce(t("copied"));
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), CONFIRM_MS);
  }

  return button;
}
