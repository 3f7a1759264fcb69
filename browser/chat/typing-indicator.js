import { h, setText, show } from "../elements/dom.js";
import { storedValue } from "./stored-value.js";
import { isOpen } from "./transcript.js";

/** @import { SessionEvent } from "../core/types.js" */
/** @import { Context } from "./context.js" */

const TYPING_MS = 4000;
/** Nothing says whether a bot will answer, so a question counts as awaited for this long. */
const AWAIT_ANSWER_MS = 30_000;

/** Shows while a person types, or a bot has yet to send its first token. */
export class TypingIndicator {
  #label = h("span", { class: "unseen" });
  element = h("div", { part: "typing" }, h("i"), h("i"), h("i"), this.#label);
  /** @type {{id: string, until: number} | undefined} */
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
    this.#stopped = storedValue("sessionStorage", context.wire, "stopped", context.session.id);
    this.setTyping(false); // A connection gets presence only once it has sent its own.
  }

  /** @param {boolean} typing */
  setTyping(typing) {
    const { session, wire } = this.#context;
    clearTimeout(this.#typingTimer);
    if (typing) this.#typingTimer = setTimeout(() => this.setTyping(false), TYPING_MS);
    if (typing === this.#typing) return;
    this.#typing = typing;
    // A form on the same connection keeps its own keys in the presence data.
    session.setPresence({ ...session.presence[wire.connectionId ?? ""]?.data, typing });
  }

  /** @param {SessionEvent} event */
  follow({ name, data }) {
    const last = this.#context.session.state.messages.findLast((message) => !message.pending);
    if (last?.type !== "user") return;
    if (name === "message-retried" || (name === "message-added" && data.messageId === last.id)) {
      this.#stopped.write(undefined);
      this.#await(last.id, AWAIT_ANSWER_MS);
    } else if (name === "message-ended" && data.status === "cancelled") {
      this.#stopped.write(last.id);
      this.#await(last.id, 0);
    }
  }

  /** @returns {boolean} Whether there is an answer to stop. */
  update() {
    const { session, wire, say, writesAs } = this.#context;
    const { messages, metadata } = session.state;
    const last = messages.at(-1);
    const asked = last?.type === "user" && !last.pending && !metadata.assignee;
    if (asked && this.#awaited?.id !== last.id) {
      const left = Math.min(AWAIT_ANSWER_MS, last.timestamp + AWAIT_ANSWER_MS - Date.now());
      this.#await(last.id, this.#stopped.read() === last.id ? 0 : left);
    }
    const awaited = asked && writesAs === "user" && Date.now() < (this.#awaited?.until ?? 0);
    const silent = last?.status === "streaming" && !last.content && !last.parts?.length;
    const typing = Object.values(session.presence).some(
      ({ sub, data }) => sub !== wire.sub && data?.typing === true,
    );
    show(this.element, typing || (wire.status === "online" && (awaited || silent)));
    setText(this.#label, say(typing ? "typing" : "thinking"));
    return awaited || messages.some(isOpen);
  }

  dispose() {
    clearTimeout(this.#awaitTimer);
    this.setTyping(false);
  }

  /** @type {(id: string, ms: number) => void} */
  #await(id, ms) {
    this.#awaited = { id, until: Date.now() + ms };
    clearTimeout(this.#awaitTimer);
    if (ms > 0) this.#awaitTimer = setTimeout(this.#changed, ms + 50);
  }
}
