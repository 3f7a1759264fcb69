import { h, setText, show } from "../elements/dom.js";
import { icon } from "./buttons.js";

/** @import { Say } from "./texts.js" */

/** The floating button, with its unread count. */
export class Launcher {
  #badge = h("span", { part: "unread", "aria-hidden": "true" });
  #open = false;
  #count = 0;
  #say;

  /**
   * @param {Say} say
   * @param {() => void} click
   */
  constructor(say, click) {
    this.#say = say;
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
    this.element.ariaLabel = this.#say(label, { count });
    setText(this.#badge, count > 9 ? "9+" : String(count));
    show(this.#badge, count && !this.#open);
  }
}
