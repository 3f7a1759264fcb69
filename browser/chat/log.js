import { arrange, h, show, textButton } from "../elements/dom.js";
import { iconButton } from "./buttons.js";
import { MessageView } from "./message-view.js";
import { isStaff } from "./setup.js";
import { moveByArrow } from "./tab-stops.js";

/** @import { Context } from "./context.js" */
/** @import { Row } from "./rows.js" */

const AT_END_PX = 8;
const NEAR_START_PX = 300;
/** How much of a message's end has to show for Approve and Deny to be in sight. */
const CHOICES_PX = 80;
/** Tab always reaches the latest two questions and their answers. */
const CURRENT_MESSAGES = 4;

/** The scrolling list. It stays at the end until the reader scrolls up. */
export class Log {
  /** @type {Map<string, MessageView>} */
  #views = new Map();
  /** @type {HTMLElement[]} */
  #shown = [];
  #list = h("div");
  #following = true;
  #lastTop = 0;
  #loading = false;
  #resizes = new ResizeObserver(() => this.#scrollIfFollowing());
  #context;
  /** @type {Element | null} */
  #focused = null;
  #listener;
  #older;
  #empty;
  #latest;
  #toApproval;
  /** @type {HTMLElement | undefined} The oldest message that awaits an answer. */
  #awaitingAnswer;
  #scroller;

  /**
   * @param {Context} context
   * @param {{loadOlder(): Promise<void>, changed(): void}} listener
   * @param {HTMLElement} last What comes after the messages.
   */
  constructor(context, listener, last) {
    const { t } = context;
    this.#context = context;
    this.#listener = listener;
    this.#older = textButton(t("older"), () => this.#showOlder(), "older");
    const greeting = isStaff(context) ? "noMessages" : "empty";
    this.#empty = h("div", { part: "empty" }, h("slot", { name: "empty" }, t(greeting)));
    this.#latest = iconButton("down", t("latest"), () => this.#goToLatest(), "latest");
    this.#latest.hidden = true;
    this.#toApproval = textButton(t("toApproval"), () => this.#showApproval(), "to-approval");
    const content = h("div", { class: "content" }, this.#older, this.#empty, this.#list, last);
    // Not live, or every token would be read out. Finished answers are announced instead.
    const role = { role: "log", "aria-live": "off", "aria-label": t("messages"), tabindex: "0" };
    this.#scroller = h("div", { part: "log", ...role, scroll: () => this.#onScroll() }, content);
    this.#scroller.setAttribute("aria-description", t("messagesHint"));
    this.#scroller.addEventListener("keydown", (e) => moveByArrow(e, this.#scroller, this.#shown));
    this.#scroller.addEventListener("focusin", ({ target }) => {
      this.#focused =
        this.#shown.find((each) => each.contains(/** @type {Node} */ (target))) ?? null;
      queueMicrotask(listener.changed); // Drawing can itself move the focus.
    });
    this.element = h("div", { class: "log" }, this.#scroller, this.#latest);
    if (isStaff(context)) this.element.prepend(this.#toApproval);
    this.#resizes.observe(content);
    this.#resizes.observe(this.#scroller);
  }

  get isAtEnd() {
    return this.#following;
  }

  /** @type {(rows: Row[], hasOlder: boolean) => void} */
  update(rows, hasOlder) {
    const elements = rows.map((row, index) => {
      const { id, type } = row.message;
      const key = `${type} ${id}`;
      let view = this.#views.get(key);
      if (!view) {
        const notes = type === "system" ? this.#context.notes : undefined;
        view = new MessageView(row.message, notes ?? this.#context);
        this.#views.set(key, view);
      }
      view.update(row, view.element === this.#focused || index >= rows.length - CURRENT_MESSAGES);
      return view.element;
    });
    this.#awaitingAnswer = elements[rows.findIndex(({ message }) => awaitsAnswer(message))];
    this.#offerApproval();
    const shown = this.#shown;
    const same = elements.length === shown.length && elements.every((e, i) => e === shown[i]);
    show(this.#empty, !rows.length && this.#context.session.status !== "loading");
    if (same && hasOlder !== this.#older.hidden) return;
    this.#keepingScrollPosition(() => {
      show(this.#older, hasOlder);
      arrangeInGroups(this.#list, elements);
    });
    this.#shown = elements;
    for (const [key, view] of this.#views) {
      if (this.#list.contains(view.element)) continue;
      view.dispose();
      this.#views.delete(key);
    }
  }

  focus() {
    this.#scroller.focus({ preventScroll: true });
  }

  followEnd() {
    this.#following = true;
    this.#scrollIfFollowing();
    this.#listener.changed();
  }

  dispose() {
    this.#resizes.disconnect();
    for (const view of this.#views.values()) view.dispose();
  }

  #goToLatest() {
    this.#scroller.focus();
    this.followEnd();
  }

  /** Shows operators a way to a waiting approval that has scrolled out of sight. */
  #offerApproval() {
    if (!isStaff(this.#context)) return;
    const bottom =
      this.#awaitingAnswer?.isConnected && this.#awaitingAnswer.getBoundingClientRect().bottom;
    const isAbove = bottom && bottom < this.#scroller.getBoundingClientRect().top + CHOICES_PX;
    show(this.#toApproval, isAbove);
  }

  #showApproval() {
    this.#awaitingAnswer?.focus({ preventScroll: true });
    this.#awaitingAnswer?.scrollIntoView({ block: "nearest" });
  }

  #scrollIfFollowing() {
    if (!this.#following) return;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#lastTop = this.#scroller.scrollTop;
    show(this.#latest, false);
  }

  #onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    const wasFollowing = this.#following;
    if (scrollHeight - scrollTop - clientHeight < AT_END_PX) this.#following = true;
    else if (scrollTop < this.#lastTop) this.#following = false;
    this.#lastTop = scrollTop;
    show(this.#latest, !this.#following);
    this.#offerApproval();
    if (this.#following !== wasFollowing) this.#listener.changed();
    if (!this.#following && scrollTop < NEAR_START_PX) this.#showOlder();
  }

  async #showOlder() {
    if (this.#loading || this.#older.hidden) return;
    this.#loading = true;
    await this.#listener.loadOlder().catch(this.#context.showError);
    this.#loading = false;
  }

  /**
   * Browsers anchor the scroll position themselves, but not at the very top, and not every browser.
   * @param {() => void} change
   */
  #keepingScrollPosition(change) {
    if (this.#following) return change();
    const top = this.#scroller.getBoundingClientRect().top;
    const anchor = this.#shown.find((element) => element.getBoundingClientRect().bottom > top);
    const before = anchor?.getBoundingClientRect().top ?? 0;
    change();
    const moved = anchor?.isConnected ? anchor.getBoundingClientRect().top - before : 0;
    if (moved) this.#scroller.scrollTop += moved;
  }
}

/** @param {Row["message"]} message */
const awaitsAnswer = ({ status, parts }) =>
  status === "waiting" && !!parts?.some((part) => "state" in part && part.state === "awaiting");

const GROUP_SIZE = 40;

/**
 * Like `arrange`, with the elements in groups that the browser lays out and paints as one, so a
 * frame's cost grows with the groups, not the messages. An element never changes its group.
 * @param {Element} parent
 * @param {HTMLElement[]} elements
 */
function arrangeInGroups(parent, elements) {
  /** @type {Map<HTMLElement, HTMLElement[]>} */
  const groups = new Map();
  /** @type {HTMLElement[] | undefined} */
  let members;
  for (const element of elements) {
    const home = element.parentElement;
    if (home && !groups.has(home)) {
      members = [];
      groups.set(home, members);
    } else if (!members || (!home && members.length >= GROUP_SIZE)) {
      members = [];
      groups.set(h("div", { class: "group" }), members);
    }
    members.push(element);
  }
  arrange(parent, [...groups.keys()]);
  for (const [group, members] of groups) arrange(group, members);
}
