import { h, setText, show } from "../elements/dom.js";
import { icon } from "./buttons.js";
import { formatBadge } from "./format.js";

/** @import { Translate } from "./texts.js" */

/** The floating button, with its unread count. */
export class Launcher {
  #badge = h("span", { part: "unread", "aria-hidden": "true" });
  #open = false;
  #count = 0;
  #t;

  /**
   * @param {Translate} t
   * @param {() => void} click
   */
  constructor(t, click) {
    this.#t = t;
    const attributes = { type: "button", part: "launcher", click };
    this.element = h("button", attributes, icon("chat"), this.#badge);
  }

  /** @param {number} count */
  setUnread(count) {
    this.#count = count;
    this.#draw();
  }

  /** @param {boolean} open */
  setOpen(open) {
    this.#open = open;
    this.element.ariaExpanded = String(open);
    this.element.firstChild?.replaceWith(icon(open ? "close" : "chat"));
    this.#draw();
  }

  #draw() {
    const count = this.#count;
    const label = this.#open ? "close" : count ? "openUnread" : "open";
    this.element.ariaLabel = this.#t(label, { count });
    setText(this.#badge, formatBadge(count));
    show(this.#badge, count && !this.#open);
  }
}
