import { h, setText, show } from "../elements/dom.js";
import { icon } from "./buttons.js";
import { storedValue } from "./stored-value.js";

/** @import { Session } from "../core/session.js" */
/** @import { Setup } from "./context.js" */

/** The floating button. What is read in one tab is read in all of them. */
export class Launcher {
  #badge = h("span", { part: "unread", "aria-hidden": "true" });
  #open = false;
  /** @type {Session | undefined} */
  #session;
  /** @type {{id: string, timestamp: number} | undefined} The last message that was seen. */
  #seen;
  #unsubscribe = () => {};
  #lifetime = new AbortController();
  #setup;

  /**
   * @param {Setup} setup
   * @param {() => void} click
   */
  constructor(setup, click) {
    this.#setup = setup;
    const attributes = { type: "button", part: "launcher", click };
    this.element = h("button", attributes, icon("chat"), this.#badge);
    const { signal } = this.#lifetime;
    window.addEventListener("storage", () => this.#draw(), { signal });
    document.addEventListener("visibilitychange", () => this.#draw(), { signal });
  }

  /** @param {Session} session */
  follow(session) {
    this.#unsubscribe();
    this.#session = session;
    this.#seen = undefined;
    this.#unsubscribe = session.subscribe(() => this.#draw());
  }

  /** @param {boolean} open */
  setOpen(open) {
    this.#open = open;
    this.element.ariaExpanded = String(open);
    this.element.firstChild?.replaceWith(icon(open ? "close" : "chat"));
    this.#draw();
  }

  dispose() {
    this.#unsubscribe();
    this.#lifetime.abort();
  }

  #draw() {
    const { say } = this.#setup;
    const count = this.#session ? this.#countUnread(this.#session) : 0;
    this.element.ariaLabel = say(this.#open ? "close" : count ? "openUnread" : "open", { count });
    setText(this.#badge, count > 9 ? "9+" : String(count));
    show(this.#badge, count && !this.#open);
  }

  /** @param {Session} session */
  #countUnread(session) {
    const { wire, writesAs } = this.#setup;
    const stored = storedValue("localStorage", wire, "seen", session.id, writesAs);
    const messages = session.state.messages.filter(({ type }) => type !== writesAs);
    const last = messages.at(-1);
    if (this.#open && !document.hidden) {
      if (last && last.id !== this.#seen?.id) {
        this.#seen = { id: last.id, timestamp: last.timestamp };
        stored.write(this.#seen);
      }
      return 0;
    }
    const seen = stored.read() ?? this.#seen;
    const index = messages.findIndex(({ id }) => id === seen?.id);
    if (index >= 0) return messages.length - index - 1;
    return messages.filter(({ timestamp }) => timestamp > (seen?.timestamp ?? 0)).length;
  }
}
