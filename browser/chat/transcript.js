import { apply, isContainer, lookup } from "../core/patch.js";

/** @import { Session } from "../core/session.js" */
/** @import { Message, SessionEvent, State } from "../core/types.js" */
/** @import { Say } from "./texts.js" */

const PAGE = 20;

/** @param {Message} message */
export const isOpen = ({ status }) => status === "streaming" || status === "waiting";

/** @param {Message} message */
export function textOf({ type, content, parts = [] }) {
  if (type === "component") return content.summary ?? "";
  const texts = parts.filter((part) => part.type === "text").map((part) => part.text);
  return [content, ...texts].filter(Boolean).join("\n\n");
}

/** @param {Message} message An operator's answers have their name, or `true`, in `metadata.operator`. */
export const isFromOperator = ({ type, metadata }) => type === "assistant" && !!metadata?.operator;

/** @type {(state: State, sub?: string) => Message[]} A retry would hide no other person's words. */
export function retriable({ messages, metadata }, sub) {
  const lastByOther = messages.findLastIndex(
    (message) => (message.type === "user" && message.by !== sub) || isFromOperator(message),
  );
  return metadata.assignee ? [] : messages.slice(lastByOther + 1).filter((m) => m.type === "user");
}

/** @type {(message: Message, say: Say) => string} Empty for system and component messages. */
export function authorOf(message, say) {
  const { type, metadata } = message;
  if (!isFromOperator(message)) return type === "user" || type === "assistant" ? say(type) : "";
  return typeof metadata?.operator === "string" ? metadata.operator : say("operator");
}

/**
 * Apply an event's edit to an archived message. Applying it twice does no lasting harm.
 * @param {Map<string, Message>} messages
 * @param {SessionEvent} event
 */
function edit(messages, { data }) {
  let message = messages.get(data.messageId);
  if (!message) return;
  for (const step of data.patch ?? []) {
    const parent = lookup(message, step[1].slice(0, -1));
    if (isContainer(parent)) message = apply(message, [step]);
  }
  messages.set(data.messageId, data.message ?? message);
}

/** A session's messages, with those that were scrolled back to or have since left the state. */
export class Transcript {
  /** @type {Map<string, Message>} Oldest first. */
  #known = new Map();
  /** @type {Set<SessionEvent[]>} For each page being fetched, the events since it was asked for. */
  #eventsDuringLoads = new Set();
  #session;

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
  }

  /** Pending messages come last. */
  messages() {
    this.#takeState();
    return [...this.#known.values(), ...this.#session.state.messages.filter((m) => m.pending)];
  }

  /** @param {string} id */
  has(id) {
    return this.#known.has(id);
  }

  get hasOlder() {
    return this.#known.size < this.#session.state.metadata.messageCount;
  }

  /** For a snapshot, which doesn't say what became of archived messages. */
  reset() {
    this.#known = new Map();
  }

  /** @param {SessionEvent} event */
  follow(event) {
    const { name, data } = event;
    for (const events of this.#eventsDuringLoads) events.push(event);
    const known = this.#known;
    if (name === "message-removed") known.delete(data.messageId);
    if (name === "message-retried" || name === "message-switched") {
      const ids = [...known.keys()];
      for (const id of ids.slice(ids.indexOf(data.messageId) + 1)) known.delete(id);
      // A long version comes back partly archived, which would leave a gap.
      if (!this.#session.state.messages.some(({ id }) => id === data.messageId)) this.reset();
    }
    // A message can end and leave the state in one event.
    for (const id of name === "message-ended" ? data.messageIds : []) {
      const message = known.get(id);
      if (message) known.set(id, { ...message, status: data.status });
    }
    edit(known, event);
    this.#takeState();
  }

  async loadOlder() {
    const known = this.#known;
    // An open message stays in the state while later ones leave, so it can't be the cursor.
    const before = [...known.values()].find((message) => !isOpen(message))?.id;
    /** @type {SessionEvent[]} */
    const events = [];
    this.#eventsDuringLoads.add(events);
    const { messages } = await this.#session
      .query("history", { before, limit: PAGE })
      .finally(() => this.#eventsDuringLoads.delete(events));
    if (known !== this.#known) return;
    const page = new Map(messages.map((/** @type {Message} */ m) => [m.id, m]));
    for (const event of events) edit(page, event);
    this.#known = new Map([...page, ...known]);
  }

  #takeState() {
    const { messages, metadata } = this.#session.state;
    if (!metadata.messageCount) this.reset();
    for (const message of messages) if (!message.pending) this.#known.set(message.id, message);
  }
}
