import { callListener } from "./emitter.js";
import { randomId } from "./encode.js";
import { lookup } from "./patch.js";
import { locate, rowIds } from "./rows.js";

/** @import { Connection } from "./connection.js" */
/** @import { Replica } from "./replica.js" */
/** @import { Ack, ComponentState, Data, FormState, Guard, Member, Message, OpOptions, Part, Refusal, SessionEvent, StateWith, Step } from "./types.js" */

/** @type {(session: Session<any>) => Connection} For the package's own elements. */
export let connectionOf;

/**
 * A live copy of one session. A write's promise resolves once the server has stored it, however
 * long the network is away, and rejects if it is refused.
 * @template [App={}] The keys that the app's features add to the state.
 */
export class Session {
  #replica;
  #connection;

  static {
    connectionOf = (session) => session.#connection;
  }

  /**
   * @param {Replica} replica
   * @param {Connection} connection
   */
  constructor(replica, connection) {
    this.#replica = replica;
    this.#connection = connection;
  }

  get id() {
    return this.#replica.id;
  }

  /** With this browser's pending messages, field edits and predictions. */
  get state() {
    return /** @type {StateWith<App>} */ (this.#replica.state);
  }

  /** `loading` shows the empty state, `stored` one that may be old, and `live` the server's. */
  get status() {
    return this.#replica.status;
  }

  /** Why the status is `ended`. */
  get error() {
    return this.#replica.error;
  }

  get seq() {
    return this.#replica.position?.seq ?? 0;
  }

  /** How many of its writes the server has yet to confirm. */
  get unsent() {
    return this.#replica.unsent;
  }

  /** By connection. A connection sees and is seen only once it has called `setPresence`. */
  get presence() {
    return this.#replica.presence;
  }

  /**
   * Resolves once the session is live.
   * @returns {Promise<this>}
   */
  async ready() {
    while (this.status !== "live") {
      if (this.error) throw this.error;
      await this.#replica.events.next("status");
    }
    return this;
  }

  /**
   * Get the state now and after changes, at most once a frame for others' changes. This is also
   * Svelte's store contract.
   * @param {(state: StateWith<App>) => void} listener
   * @returns {() => void} Stops listening.
   */
  subscribe(listener) {
    callListener(listener, this.state);
    return this.#replica.events.on("change", () => listener(this.state));
  }

  /**
   * @overload
   * @param {"status"} name
   * @param {(status: Session["status"]) => void} listener
   * @returns {() => void}
   */
  /**
   * @overload
   * @param {"ready"} name It caught up: by the missed events if `resumed`, or else by a snapshot.
   * @param {(ready: {resumed: boolean}) => void} listener
   * @returns {() => void}
   */
  /**
   * @overload
   * @param {"refused"} name A write failed for good, and has left the state.
   * @param {(refusal: Refusal) => void} listener
   * @returns {() => void}
   */
  /**
   * @overload
   * @param {"unsent"} name
   * @param {(unsent: number) => void} listener
   * @returns {() => void}
   */
  /**
   * @overload
   * @param {"presence"} name
   * @param {(presence: Record<string, Member>) => void} listener
   * @returns {() => void}
   */
  /**
   * @overload
   * @param {"*" | `${string}${"-" | "."}${string}`} name An event's, such as `message-added` or `cart.add`.
   * @param {(event: SessionEvent) => void} listener
   * @returns {() => void}
   */
  /** @type {(name: string, listener: (value: any) => void) => () => void} */
  on(name, listener) {
    return this.#replica.events.on(name, listener);
  }

  /** @param {any} data */
  setPresence(data) {
    this.#connection.setPresence(this.#replica, data);
  }

  /** @param {string} id */
  form(id) {
    return new Form(this, id);
  }

  /** @param {string} id */
  component(id) {
    return new Component(this, id);
  }

  /** @type {(name: string, args?: Data, options?: OpOptions<App>) => Promise<Ack>} */
  op(name, args = {}, { expect, predict, ...more } = {}) {
    return this.#connection.write(this.#replica, name, { ...more, ...args }, { expect, predict });
  }

  /** @type {(name: string, args?: Data) => Promise<any>} */
  query(name, args = {}) {
    return this.#connection.read(this.id, name, args);
  }

  /**
   * @param {Message["type"]} type
   * @param {any} [content]
   * @param {{messageId?: string, parts?: Part[], replyTo?: string, metadata?: Data, streaming?: boolean, audience?: "staff"} & Guard} [options]
   * @returns {Promise<string>} Its id.
   */
  addMessage(type, content, options = {}) {
    const messageId = options.messageId ?? randomId();
    const written = this.op("message.add", { type, content, messageId }, options);
    const added = written.then(() => messageId);
    added.catch(() => {});
    return added;
  }

  /** @type {(text: string, options?: {messageId?: string, parts?: Part[], metadata?: Data} & Guard) => Promise<string>} For staff alone. */
  addNote(text, options) {
    return this.addMessage("system", text, { ...options, audience: "staff" });
  }

  /** @type {(messageId: string, text: string, options?: {partId?: string} & Guard) => Promise<Ack>} */
  appendText(messageId, text, options) {
    return this.op("message.append", { messageId, text }, options);
  }

  /** @type {(messageId: string, part: Part, options?: Guard) => Promise<Ack>} */
  setPart(messageId, part, options) {
    return this.op("message.part", { messageId, part }, options);
  }

  /** @type {(messageId: string, status?: "done" | "failed" | "waiting", options?: {metadata?: Data} & Guard) => Promise<Ack>} */
  endMessage(messageId, status, options) {
    return this.op("message.end", { messageId, status }, options);
  }

  /** @type {(messageId: string, options?: Guard) => Promise<Ack>} */
  resumeMessage(messageId, options) {
    return this.op("message.resume", { messageId }, options);
  }

  /** @type {(messageId: string, options?: Guard) => Promise<Ack>} */
  cancelMessage(messageId, options) {
    return this.op("message.cancel", { messageId }, options);
  }

  /** @type {(options?: Guard) => Promise<Ack>} Ends every open message, and those yet to begin. */
  stop(options) {
    return this.op("message.cancel", {}, options);
  }

  /** @type {(messageId: string, partId: string, value: any, options?: {reason?: string, error?: string} & Guard) => Promise<Ack>} */
  respond(messageId, partId, value, options) {
    return this.op("message.respond", { messageId, partId, value }, options);
  }

  /** @type {(messageId: string, content?: any, options?: {parts?: Part[], metadata?: Data} & Guard) => Promise<Ack>} */
  retryMessage(messageId, content, options) {
    return this.op("message.retry", { messageId, content }, options);
  }

  /** @type {(messageId: string, version: number, options?: Guard) => Promise<Ack>} */
  switchMessage(messageId, version, options) {
    return this.op("message.switch", { messageId, version }, options);
  }

  /** @type {(messageId: string, content?: any, options?: {metadata?: Data} & Guard) => Promise<Ack>} */
  updateMessage(messageId, content, options) {
    return this.op("message.update", { messageId, content }, options);
  }

  /** @type {(messageId: string, value: any, options?: Guard) => Promise<Ack>} */
  react(messageId, value, options) {
    return this.op("message.react", { messageId, value: value ?? null }, options);
  }

  /** @type {(messageId: string, options?: Guard) => Promise<Ack>} */
  removeMessage(messageId, options) {
    return this.op("message.remove", { messageId }, options);
  }

  /** @type {(updates: Data, options?: {audience?: "user" | "staff"} & Guard) => Promise<Ack>} */
  updateContext(updates, options) {
    return this.op("context.update", { updates }, options);
  }

  /** @type {(updates: Data, options?: Guard) => Promise<Ack>} */
  updatePreferences(updates, options) {
    return this.op("preferences.update", { updates }, options);
  }

  /** @type {(changes: {title?: string | null, labels?: string[] | null, assignee?: string | null}, options?: Guard) => Promise<Ack>} */
  update(changes, options) {
    return this.op("session.update", changes, options);
  }

  /** @type {(assignee: string | null) => Promise<Ack>} A `conflict` if someone else was quicker. */
  assign(assignee) {
    const seen = this.state.metadata.assignee ?? null;
    return this.update({ assignee }, { expect: [[["metadata", "assignee"], seen]] });
  }

  /** @type {(options?: Guard) => Promise<Ack>} */
  clear(options) {
    return this.op("session.clear", {}, options);
  }

  /** @type {(seq?: number, options?: Guard) => Promise<Ack>} For all of this subject's devices. */
  markRead(seq = this.seq, options = {}) {
    return this.op("session.read", { seq }, options);
  }

  /** @type {(agent: string, options?: Guard) => Promise<Ack>} */
  activateAgent(agent, options) {
    return this.op("agent.activate", { agent }, options);
  }

  /** @type {(agent: string, command: string, options?: {success?: boolean, result?: any, error?: string} & Guard) => Promise<Ack>} */
  recordCommand(agent, command, options) {
    return this.op("command.record", { agent, command }, options);
  }

  /** @type {(options?: Guard) => Promise<Ack>} */
  undoCommand(options) {
    return this.op("command.undo", {}, options);
  }

  /**
   * @param {string} name It starts with `timer-`, and is the default `key`.
   * @param {{after?: number, at?: number, every?: number, data?: Data, key?: string} & Guard} options Times are milliseconds.
   * @returns {Promise<Ack>}
   */
  schedule(name, options) {
    return this.op("timer.set", { name, key: options.key ?? name }, options);
  }

  /** @type {(key: string, options?: Guard) => Promise<Ack>} */
  unschedule(key, options) {
    return this.op("timer.cancel", { key }, options);
  }

  /** @type {(agent: string) => Promise<Data>} */
  greeting(agent) {
    return this.query("greeting", { agent });
  }

  /**
   * The last `limit` messages, or those before the one with this id, oldest first.
   * @param {{before?: string, limit?: number, notes?: boolean}} [options]
   * @returns {Promise<Message[]>}
   */
  async history({ before, limit = 50, notes } = {}) {
    const { messages, more } = await this.query("history", { before, limit, notes });
    if (!more || !messages.length || messages.length >= limit) return messages;
    const rest = { before: messages[0].id, limit: limit - messages.length, notes };
    return [...(await this.history(rest)), ...messages];
  }

  /** @type {(count?: number, options?: {notes?: boolean}) => Promise<Data>} */
  recentContext(count, options) {
    return this.query("recentContext", { count, ...options });
  }
}

/** The verbs of one form. A field is a dotted path, such as `drivers.0.name`. */
export class Form {
  /**
   * @param {Session} session
   * @param {string} id
   */
  constructor(session, id) {
    this.session = session;
    this.id = id;
  }

  /** @returns {FormState | undefined} */
  get current() {
    return lookup(this.session.state.forms, [this.id]);
  }

  /** @type {() => Promise<FormState>} Also finds a completed form that has left the state. */
  fetch() {
    return this.session.query("form", { formId: this.id });
  }

  /** @type {(formType: string, schema?: Data, options?: {data?: Data, reset?: boolean} & Guard) => Promise<Ack>} */
  start(formType, schema, options) {
    return this.#op("start", { formType, schema }, options);
  }

  /** @type {(field: string, value: any, options?: Guard) => Promise<Ack>} */
  set(field, value, options) {
    return this.#op("set", { field, value: value ?? null }, options);
  }

  /** @type {(field: string, value: any, options?: {rowId?: string} & Guard) => Promise<Ack>} */
  insert(field, value, options) {
    return this.#op("insert", { field, value }, options);
  }

  /** @type {(field: string, value: any, chosen?: boolean, options?: {before?: any[]} & Guard) => Promise<Ack>} */
  choose(field, value, chosen, options) {
    return this.#op("choose", { field, value, chosen }, options);
  }

  /** @type {(list: string) => string[]} One for each row. `drivers.#ID.name` finds it wherever it moves. */
  rowIds(list) {
    const { current } = this;
    const place = current && locate(current, list);
    return place ? rowIds(current, place.name, lookup(current.data, place.path)) : [];
  }

  /** @type {(options?: Guard) => Promise<Ack>} Back to the data that it started with. */
  reset(options) {
    return this.#op("reset", {}, options);
  }

  /** @type {(options?: Guard) => Promise<Ack>} Puts off the idle timeout. */
  keep(options) {
    return this.#op("keep", {}, options);
  }

  /** @type {(field: string, options?: Guard) => Promise<Ack>} */
  remove(field, options) {
    return this.#op("remove", { field }, options);
  }

  /** @type {(step: number, options?: Guard) => Promise<Ack>} */
  step(step, options) {
    return this.#op("step", { step }, options);
  }

  /** @type {(options?: {seen?: Data} & Guard) => Promise<Ack>} An invalid form stays `open`, and shows its errors. */
  submit(options) {
    return this.#op("submit", {}, options);
  }

  /** @type {(result?: any, options?: Guard) => Promise<Ack>} */
  complete(result, options) {
    return this.#op("complete", { result }, options);
  }

  /** @type {(errors?: Record<string, string>, options?: {result?: any} & Guard) => Promise<Ack>} */
  fail(errors, options) {
    return this.#op("fail", { errors }, options);
  }

  /** @type {(verb: string, args: Data, options?: Guard) => Promise<Ack>} */
  #op(verb, args, options) {
    return this.session.op(`form.${verb}`, { formId: this.id, ...args }, options);
  }
}

/** The verbs of one component. */
export class Component {
  /**
   * @param {Session} session
   * @param {string} id
   */
  constructor(session, id) {
    this.session = session;
    this.id = id;
  }

  /** @returns {ComponentState | undefined} */
  get current() {
    return lookup(this.session.state.components, [this.id]);
  }

  /** @type {(type: string, state?: Data, options?: {keep?: boolean} & Guard) => Promise<Ack>} */
  register(type, state, options) {
    return this.session.op("component.register", { componentId: this.id, type, state }, options);
  }

  /** @type {(updates?: Data, options?: {patch?: Step[], renderTime?: number} & Guard) => Promise<Ack>} */
  update(updates, options) {
    return this.session.op("component.update", { componentId: this.id, updates }, options);
  }

  /** @type {(type: string, data?: any, options?: Guard) => Promise<Ack>} */
  interact(type, data, options) {
    return this.session.op("component.interact", { componentId: this.id, type, data }, options);
  }
}
