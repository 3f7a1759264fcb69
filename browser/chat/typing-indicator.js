import { h, setText, show } from "../elements/dom.js";
import { updatePresence } from "../elements/presence.js";
import { isOpen, isStreaming } from "./messages.js";
import { isStaff } from "./setup.js";
import { tabValue } from "./tab-value.js";

/** @import { SessionEvent } from "../core/types.js" */
/** @import { Context } from "./context.js" */

const TYPING_MS = 4000;
/** Nothing says whether a bot will answer, so a question counts as awaited for this long. */
const AWAIT_ANSWER_MS = 30_000;

/** Shows while a person types, or a bot has yet to send its first token. */
export class TypingIndicator {
  #label = h("span", { class: "unseen" });
  element = h("div", { part: "typing" }, h("i"), h("i"), h("i"), this.#label);
  /** @type {{id: string, until?: number} | undefined} The open question. No `until` means stopped. */
  #awaited;
  /** @type {boolean | undefined} */
  #typing;
  #typingTimer = 0;
  #awaitTimer = 0;
  #stopped;
  #context;
  #changed;

  /**
   * @param {Context} context
   * @param {() => void} changed
   */
  constructor(context, changed) {
    this.#context = context;
    this.#changed = changed;
    this.#stopped = tabValue(context.wire, "stopped", context.session.id);
    this.setTyping(false); // A connection gets presence only once it has sent its own.
  }

  /** @param {boolean} typing */
  setTyping(typing) {
    clearTimeout(this.#typingTimer);
    if (typing) this.#typingTimer = setTimeout(() => this.setTyping(false), TYPING_MS);
    if (typing === this.#typing) return;
    this.#typing = typing;
    updatePresence(this.#context.session, { typing });
  }

  /** @param {SessionEvent} event */
  follow({ name, data }) {
    const question = this.#unanswered();
    if (!question) return;
    const isAsked = name === "message-added" || name === "message-retried";
    if (isAsked && data.messageId === question.id) {
      this.#stopped.write(undefined);
      this.#expectAnswer(question.id, AWAIT_ANSWER_MS);
    } else if (
      name === "message-switched" ||
      (name === "message-ended" && data.status === "cancelled")
    ) {
      this.#stopped.write(question.id);
      this.#expectAnswer(question.id, undefined);
    }
  }

  /** Says whether there is an answer to stop, and whether one was stopped before it began. */
  update() {
    const { session, wire, t } = this.#context;
    const { messages } = session.state;
    const question = isStaff(this.#context) ? undefined : this.#unanswered();
    if (question && this.#awaited?.id !== question.id) {
      const left = Math.min(AWAIT_ANSWER_MS, question.timestamp + AWAIT_ANSWER_MS - Date.now());
      this.#expectAnswer(question.id, this.#stopped.read() === question.id ? undefined : left);
    }
    const awaited = Boolean(question) && Date.now() < (this.#awaited?.until ?? 0);
    const last = messages.at(-1);
    const silent = last?.status === "streaming" && !last.content && !last.parts?.length;
    const typing = Object.values(session.presence).some(
      ({ sub, data }) => sub !== wire.sub && data?.typing === true,
    );
    show(this.element, typing || (wire.status === "online" && (awaited || silent)));
    setText(this.#label, t(typing ? "typing" : "thinking"));
    const isStopped = Boolean(question) && this.#awaited?.until === undefined;
    // An operator gets no Stop for a waiting approval, which a slip beside Send would cancel.
    const canStop = isStaff(this.#context) ? isStreaming : isOpen;
    return { isStoppable: awaited || messages.some(canStop), isStopped };
  }

  dispose() {
    clearTimeout(this.#awaitTimer);
    this.setTyping(false);
  }

  #unanswered() {
    const { messages, metadata } = this.#context.session.state;
    const question = messages.findLast(({ type, pending }) => type === "user" && !pending);
    if (!question || metadata.assignee) return undefined;
    const later = messages.slice(messages.indexOf(question) + 1);
    const isAnswered = later.some(
      ({ pending, replyTo }) => !pending && (replyTo ?? question.id) === question.id,
    );
    return isAnswered ? undefined : question;
  }

  /** @type {(id: string, ms: number | undefined) => void} */
  #expectAnswer(id, ms) {
    this.#awaited = { id, until: ms === undefined ? ms : Date.now() + ms };
    clearTimeout(this.#awaitTimer);
    if (ms && ms > 0) this.#awaitTimer = setTimeout(this.#changed, ms + 50);
  }
}
