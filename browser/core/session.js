import { callListener } from "./emitter.js";
import { randomId } from "./encode.js";
import { locate, rowIds } from "./field-paths.js";
import { lookup } from "./patch.js";

/** @import { Connection } from "./connection.js" */
/** @import { Replica } from "./replica.js" */
/** @import { Ack, ComponentState, Data, FormState, Guard, Message, OpOptions, StateWith, Step } from "./types.js" */
/** @import { EventName, ListenerValue, NoBuiltInOp } from "../typings/events.js" */
/** @import { NewPart } from "../typings/parts.js" */

// A method with an optional parameter uses `@param`. With `@type`, the packed types would require it.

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

  /** Why the status is `ended`. After `gone` or `forbidden`, the copy is emptied, in storage too. */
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
   * @template {EventName} Name
   * @param {NoBuiltInOp<Name>} name An event's, such as `message-added`, `cart.add` or `timer-nudge`,
   *   or `*` for all. The session's own are `status`, `ready`, `presence`, `refused` and `unsent`.
   * @param {(value: ListenerValue<Name>) => void} listener
   * @returns {() => void} Stops listening.
   */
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

  /**
   * @param {string} name
   * @param {Data} [args]
   * @param {OpOptions<App>} [options]
   * @returns {Promise<Ack>}
   */
  op(name, args = {}, { expect, predict, ...more } = {}) {
    return this.#connection.write(this.#replica, name, { ...more, ...args }, { expect, predict });
  }

  /**
   * @param {string} name
   * @param {Data} [args]
   * @returns {Promise<any>}
   */
  query(name, args = {}) {
    return this.#connection.read(this.id, name, args);
  }

  /**
   * @template {string} Type
   * @param {Message["type"]} type
   * @param {any} [content]
   * @param {{messageId?: string, parts?: NewPart<Type>[], replyTo?: string, metadata?: Data, streaming?: boolean, audience?: "staff"} & Guard} [options]
   * @returns {Promise<string>} Its id.
   */
  addMessage(type, content, options = {}) {
    const messageId = options.messageId ?? randomId();
    const written = this.op("message.add", { type, content, messageId }, options);
    const added = written.then(() => messageId);
    added.catch(() => {});
    return added;
  }

  /**
   * For staff alone. It is pending in `state.staff.notes`.
   * @template {string} Type
   * @param {string} text
   * @param {{messageId?: string, parts?: NewPart<Type>[], metadata?: Data} & Guard} [options]
   */
  addNote(text, options) {
    return this.addMessage("system", text, { ...options, audience: "staff" });
  }

  /**
   * @param {string} messageId
   * @param {string} text
   * @param {{partId?: string} & Guard} [options]
   */
  appendText(messageId, text, options) {
    return this.op("message.append", { messageId, text }, options);
  }

  /**
   * @template {string} Type
   * @param {string} messageId
   * @param {NewPart<Type>} part
   * @param {Guard} [options]
   */
  setPart(messageId, part, options) {
    return this.op("message.part", { messageId, part }, options);
  }

  /**
   * @param {string} messageId
   * @param {"done" | "failed" | "waiting"} [status]
   * @param {{metadata?: Data} & Guard} [options]
   */
  endMessage(messageId, status, options) {
    return this.op("message.end", { messageId, status }, options);
  }

  /**
   * @param {string} messageId
   * @param {Guard} [options]
   */
  resumeMessage(messageId, options) {
    return this.op("message.resume", { messageId }, options);
  }

  /**
   * @param {string} messageId
   * @param {Guard} [options]
   */
  cancelMessage(messageId, options) {
    return this.op("message.cancel", { messageId }, options);
  }

  /**
   * Ends every open message, and those yet to begin.
   * @param {Guard} [options]
   */
  stop(options) {
    return this.op("message.cancel", {}, options);
  }

  /**
   * @param {string} messageId
   * @param {string} partId
   * @param {any} value
   * @param {{reason?: string, error?: string} & Guard} [options]
   */
  respond(messageId, partId, value, options) {
    return this.op("message.respond", { messageId, partId, value }, options);
  }

  /**
   * @template {string} Type
   * @param {string} messageId
   * @param {any} [content]
   * @param {{parts?: NewPart<Type>[], metadata?: Data} & Guard} [options]
   */
  retryMessage(messageId, content, options) {
    return this.op("message.retry", { messageId, content }, options);
  }

  /**
   * @param {string} messageId
   * @param {number} version
   * @param {Guard} [options]
   */
  switchMessage(messageId, version, options) {
    return this.op("message.switch", { messageId, version }, options);
  }

  /**
   * @param {string} messageId
   * @param {any} [content]
   * @param {{metadata?: Data} & Guard} [options]
   */
  updateMessage(messageId, content, options) {
    return this.op("message.update", { messageId, content }, options);
  }

  /**
   * @param {string} messageId
   * @param {any} value
   * @param {Guard} [options]
   */
  react(messageId, value, options) {
    return this.op("message.react", { messageId, value: value ?? null }, options);
  }

  /**
   * @param {string} messageId
   * @param {Guard} [options]
   */
  removeMessage(messageId, options) {
    return this.op("message.remove", { messageId }, options);
  }

  /**
   * @param {Data} updates
   * @param {{audience?: "user" | "staff"} & Guard} [options]
   */
  updateContext(updates, options) {
    return this.op("context.update", { updates }, options);
  }

  /**
   * @param {Data} updates
   * @param {Guard} [options]
   */
  updatePreferences(updates, options) {
    return this.op("preferences.update", { updates }, options);
  }

  /**
   * @param {{title?: string | null, labels?: string[] | null, assignee?: string | null}} changes
   * @param {Guard} [options]
   */
  update(changes, options) {
    return this.op("session.update", changes, options);
  }

  /** @type {(assignee: string | null) => Promise<Ack>} A `conflict` if someone else was quicker. */
  assign(assignee) {
    const seen = this.state.metadata.assignee ?? null;
    return this.update({ assignee }, { expect: [[["metadata", "assignee"], seen]] });
  }

  /** @param {Guard} [options] */
  clear(options) {
    return this.op("session.clear", {}, options);
  }

  /**
   * For all of this subject's devices.
   * @param {number} [seq]
   * @param {Guard} [options]
   */
  markRead(seq = this.seq, options) {
    return this.op("session.read", { seq }, options);
  }

  /**
   * @param {string} agent
   * @param {Guard} [options]
   */
  activateAgent(agent, options) {
    return this.op("agent.activate", { agent }, options);
  }

  /**
   * @param {string} agent
   * @param {string} command
   * @param {{success?: boolean, result?: any, error?: string} & Guard} [options]
   */
  recordCommand(agent, command, options) {
    return this.op("command.record", { agent, command }, options);
  }

  /** @param {Guard} [options] */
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

  /**
   * @param {string} key
   * @param {Guard} [options]
   */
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

  /**
   * @param {number} [count]
   * @param {{notes?: boolean}} [options]
   * @returns {Promise<Data>}
   */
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

  /**
   * @param {string} formType
   * @param {Data} [schema]
   * @param {{data?: Data, reset?: boolean} & Guard} [options]
   */
  start(formType, schema, options) {
    return this.#op("start", { formType, schema }, options);
  }

  /**
   * @param {string} field
   * @param {any} value
   * @param {Guard} [options]
   */
  set(field, value, options) {
    return this.#op("set", { field, value: value ?? null }, options);
  }

  /**
   * @param {string} field
   * @param {any} value
   * @param {{rowId?: string} & Guard} [options]
   */
  insert(field, value, options) {
    return this.#op("insert", { field, value }, options);
  }

  /**
   * @param {string} field
   * @param {any} value
   * @param {boolean} [chosen]
   * @param {{before?: any[]} & Guard} [options]
   */
  choose(field, value, chosen, options) {
    return this.#op("choose", { field, value, chosen }, options);
  }

  /** @type {(list: string) => string[]} One for each row. `drivers.#ID.name` finds it wherever it moves. */
  rowIds(list) {
    const { current } = this;
    const place = current && locate(current, list);
    return place ? rowIds(current, place.name, lookup(current.data, place.path)) : [];
  }

  /**
   * Back to the data that it started with.
   * @param {Guard} [options]
   */
  reset(options) {
    return this.#op("reset", {}, options);
  }

  /**
   * Puts off the idle timeout.
   * @param {Guard} [options]
   */
  keep(options) {
    return this.#op("keep", {}, options);
  }

  /**
   * @param {string} field
   * @param {Guard} [options]
   */
  remove(field, options) {
    return this.#op("remove", { field }, options);
  }

  /**
   * @param {number} step
   * @param {Guard} [options]
   */
  step(step, options) {
    return this.#op("step", { step }, options);
  }

  /**
   * An invalid form stays `open`, and shows its errors.
   * @param {{seen?: Data} & Guard} [options]
   */
  submit(options) {
    return this.#op("submit", {}, options);
  }

  /**
   * @param {any} [result]
   * @param {Guard} [options]
   */
  complete(result, options) {
    return this.#op("complete", { result }, options);
  }

  /**
   * @param {Record<string, string>} [errors]
   * @param {{result?: any} & Guard} [options]
   */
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

  /**
   * @param {string} type
   * @param {Data} [state]
   * @param {{keep?: boolean} & Guard} [options]
   */
  register(type, state, options) {
    return this.session.op("component.register", { componentId: this.id, type, state }, options);
  }

  /**
   * @param {Data} [updates]
   * @param {{patch?: Step[], renderTime?: number} & Guard} [options]
   */
  update(updates, options) {
    return this.session.op("component.update", { componentId: this.id, updates }, options);
  }

  /**
   * @param {string} type
   * @param {any} [data]
   * @param {Guard} [options]
   */
  interact(type, data, options) {
    return this.session.op("component.interact", { componentId: this.id, type, data }, options);
  }
}
