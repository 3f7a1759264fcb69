import { Emitter, tell } from "./emitter.js";
import { encode, randomId } from "./encode.js";
import { SessionwireError } from "./errors.js";
import { Outbox } from "./outbox.js";
import { lookup } from "./patch.js";
import { Replica } from "./replica.js";
import { isPrivate, withMasks } from "./sensitive.js";
import { Shelf } from "./shelf.js";
import { Socket } from "./socket.js";

/** @import { Request } from "./outbox.js" */
/** @import { Token } from "./socket.js" */
/** @import { Data, Guard, Storage, Summary } from "./types.js" */

/** The server's defaults, for writes that are made before it has said. */
const LIMITS = {
  opBytes: 2 ** 18,
  presenceBytes: 1024,
  depth: 32,
  window: 2000,
  windowBytes: 2 ** 23,
};
const PRESENCE_MS = 50;

/** The client's side of the protocol, across any number of sockets. */
export class Link {
  events = new Emitter();
  /** @type {"connecting" | "online" | "offline" | "closed"} */
  status = "connecting";
  /** @type {string | undefined} */
  sub;
  /** @type {Data | undefined} */
  welcome;
  /** By this device's clock. */
  welcomedAt = 0;
  /** @type {Shelf | undefined} */
  shelf;
  /** @type {Map<string, Replica>} */
  replicas = new Map();
  /** @type {Map<string, {prefix: string, listener: (summary: Summary) => void}>} */
  #watches = new Map();
  /** @type {Map<string, number>} Until so many are confirmed, a session's messages are stale. */
  #unsubscribes = new Map();
  /** @type {Set<Replica>} */
  #subscribed = new Set();
  /** @type {Set<Replica>} Those whose stored copy has been looked for. */
  #loaded = new Set();
  /** @type {Set<Replica>} */
  #presenceDue = new Set();
  /** @type {Map<string, number>} */
  #counts = new Map();
  #page = randomId();
  /** Counts welcomes and losses. Requests go out while `#adoptedAt` has caught up with it. */
  #epoch = 0;
  #adoptedAt = -1;
  #flushing = false;
  #reported = "";
  #url;
  #storage;

  /**
   * @param {string} url
   * @param {{token?: Token, subject?: string, WebSocket?: typeof globalThis.WebSocket}} options
   * @param {Storage | undefined} storage
   */
  constructor(url, { token, subject, WebSocket = globalThis.WebSocket }, storage) {
    this.#url = url;
    this.#storage = storage;
    this.outbox = new Outbox(this.#page, {
      changed: (session) => this.replicas.get(session)?.pendingChanged(),
      refused: (request, error) => this.#refused(request, error),
      stored: () => this.status === "online" || this.events.emit("stranded"),
    });
    this.socket = new Socket(
      `${url.replace(/^http/, "ws")}/v1/ws`,
      token,
      {
        token: (token) => this.sub || this.#identify(subjectOf(token)),
        message: (message) => this.#receive(message),
        lost: () => this.#lost(),
        failed: (error, final) => (final ? this.close(error) : this.#report(error)),
      },
      WebSocket,
    );
    this.#identify(subject);
  }

  get limits() {
    return { ...LIMITS, ...this.welcome?.limits };
  }

  /** @returns {string[][]} */
  get sensitivePaths() {
    return this.limits.sensitivePaths ?? [["context", "user", "email"]];
  }

  // What the app asks for

  /** @param {string} id */
  join(id) {
    if (typeof id !== "string" || !/^[\w.:@~-]{1,128}$/.test(id)) {
      throw new SessionwireError("invalid", "A session id is 1 to 128 of A-Z a-z 0-9 . _ : @ ~ -");
    }
    this.#checkOpen();
    const replica = new Replica(id, this);
    this.replicas.set(id, replica);
    this.#load(replica);
    return replica;
  }

  /** @type {(replica: Replica, error: SessionwireError) => void} */
  leave(replica, error) {
    const { id } = replica;
    if (this.replicas.get(id) !== replica) return;
    this.replicas.delete(id);
    this.#loaded.delete(replica);
    if (this.#subscribed.delete(replica)) {
      this.#unsubscribes.set(id, (this.#unsubscribes.get(id) ?? 0) + 1);
      this.#send({ type: "unsubscribe", session: id });
    }
    replica.end(error);
  }

  /** @type {(replica: Replica, op: string, args: Data, guard?: Guard) => Promise<any>} */
  write(replica, op, args, { expect } = {}) {
    const session = replica.id;
    const message = { type: "op", session, op, args, expect };
    let written;
    try {
      if (replica.error) throw replica.error;
      const stored = this.#toStore(replica, message);
      // Another tab may send the stored ops, and would leave a gap where any other had its number.
      const writer = `#${this.#page}${stored ? "" : "-"}`;
      const count = (this.#counts.get(`${writer} ${session}`) ?? 0) + 1;
      const id = `${writer}:${count}`;
      const text = encode({ ...message, id }, this.limits.opBytes, this.limits.depth);
      this.#counts.set(`${writer} ${session}`, count);
      const kept = stored === message ? text : stored && JSON.stringify({ ...stored, id });
      written = this.outbox.add(text, kept);
      this.#flushSoon();
    } catch (error) {
      written = Promise.reject(error);
      queueMicrotask(() => this.#refused({ message }, /** @type {SessionwireError} */ (error)));
    }
    written.catch(() => {}); // Nobody has to wait for it: a refusal is also an event.
    return written;
  }

  /** @type {(session: string | undefined, query: string, args: Data) => Promise<any>} */
  async read(session, query, args) {
    this.#checkOpen();
    const message = { type: "query", id: `?${randomId()}`, session, query, args };
    this.#flushSoon();
    return this.outbox.add(encode(message, this.limits.opBytes, this.limits.depth));
  }

  /** @type {(replica: Replica, data: any) => void} */
  setPresence(replica, data) {
    const { presenceBytes, depth } = this.limits;
    const encoded = encode(data ?? null, presenceBytes, depth);
    replica.ownPresence = `{"type":"presence","session":"${replica.id}","data":${encoded}}`;
    // Only the latest counts, so a fast mover can't use up the connection's rate.
    if (!this.#presenceDue.size) setTimeout(() => this.#sendPresence(), PRESENCE_MS);
    this.#presenceDue.add(replica);
  }

  /** @type {(prefix: string, listener: (summary: Summary) => void) => () => void} */
  watch(prefix, listener) {
    const id = `!${randomId()}`;
    this.#watches.set(id, { prefix, listener });
    this.#send({ type: "watch", id, prefix });
    return () => void (this.#watches.delete(id) && this.#send({ type: "unwatch", id }));
  }

  /** Take up what other pages have stored, and send it. */
  async adopt() {
    const epoch = this.#epoch;
    await this.outbox.adopt();
    if (this.status === "closed") this.outbox.close(closed());
    this.#adoptedAt = Math.max(this.#adoptedAt, epoch);
    this.#flushSoon();
  }

  /** @param {SessionwireError} [error] */
  close(error) {
    if (this.status === "closed") return;
    if (error) this.#report(error);
    this.#setStatus("closed");
    this.socket.stop();
    for (const replica of this.replicas.values()) this.leave(replica, error ?? closed());
    this.outbox.close(error ?? closed());
  }

  // What the socket brings

  /** @param {any} message */
  #receive(message) {
    const { type, session, id } = message;
    const request = type !== "event" && typeof id === "string" && this.outbox.find(session, id);
    const replica = this.#unsubscribes.get(session) ? undefined : this.replicas.get(session);
    const watch = this.#watches.get(id);
    if (type === "welcome") {
      this.#welcomed(message);
    } else if (type === "unsubscribed") {
      this.#unsubscribes.set(session, Math.max(0, (this.#unsubscribes.get(session) ?? 0) - 1));
    } else if (type === "error") {
      this.#failed(
        new SessionwireError(message.code, message.message),
        request,
        id ? undefined : replica,
      );
    } else if (request && (type === "ack" || type === "result")) {
      this.outbox.succeed(request, type === "ack" ? message : message.value);
    } else if (watch && type === "summary") {
      tell(watch.listener, message);
    } else if (["event", "snapshot", "ready", "presence"].includes(type)) {
      try {
        replica?.receive(message);
      } catch {
        this.socket.restart(); // The next subscription brings a snapshot.
      }
    }
    if (request) this.#flushSoon();
  }

  /** @param {Data} welcome */
  #welcomed(welcome) {
    if (this.sub && welcome.sub !== this.sub) {
      const problem = `This client is ${this.sub}'s, but ${welcome.sub} is signed in. Connect anew.`;
      for (const replica of this.replicas.values()) replica.blank();
      this.close(new SessionwireError("unauthorized", problem));
      return;
    }
    this.welcome = welcome;
    this.welcomedAt = Date.now();
    if (this.status === "online") return;
    this.#epoch++;
    this.#reported = "";
    if (this.sub) this.adopt();
    else this.#identify(welcome.sub);
    this.status = "online";
    for (const replica of this.#loaded) this.#subscribe(replica);
    for (const [id, { prefix }] of this.#watches) this.#send({ type: "watch", id, prefix });
    this.events.emit("status", this.status);
  }

  /** @type {(error: SessionwireError, request: Request | false | undefined, replica?: Replica) => void} */
  #failed(error, request, replica) {
    const session = request ? request.message.session : replica?.id;
    if (request && !request.caller && error.code === "forbidden" && !this.replicas.has(session)) {
      this.outbox.remove(request, true); // The tab that wrote it may have other grants.
    } else if (request) {
      this.outbox.fail(request, error);
    } else {
      this.#report(error);
    }
    const ended = error.code === "gone" ? this.replicas.get(session) : replica;
    if (ended && !(ended.status === "live" && ["invalid", "too_large"].includes(error.code))) {
      this.leave(ended, error);
    }
    if (error.code === "gone" && session) {
      for (const other of this.outbox.waiting(session)) this.outbox.fail(other, error);
    }
  }

  #lost() {
    this.#epoch++;
    this.outbox.rewind();
    this.#subscribed.clear();
    this.#unsubscribes.clear();
    if (this.status !== "closed") this.#setStatus("offline");
    for (const replica of this.replicas.values()) replica.interrupt();
  }

  // The rest

  /** @param {string | undefined} sub Nothing stored is read or written until it is known. */
  #identify(sub) {
    if (!sub) return;
    this.sub = sub;
    if (this.#storage) {
      this.shelf = new Shelf(this.#storage, this.#url, sub, (error) => this.#report(error));
      this.outbox.storeOn(this.shelf);
      this.outbox.leftovers.load(this.shelf).then(() => this.events.emit("leftovers"));
    }
    this.adopt();
    for (const replica of this.replicas.values()) this.#load(replica);
    this.events.emit("identified");
  }

  /** @param {Replica} replica */
  async #load(replica) {
    if (!this.sub) return;
    await (this.shelf && replica.load(this.shelf));
    if (this.replicas.get(replica.id) !== replica) return;
    this.#loaded.add(replica);
    if (this.status === "online") this.#subscribe(replica);
    this.#flushSoon();
  }

  /** @param {Replica} replica */
  #subscribe(replica) {
    if (this.#subscribed.has(replica)) return;
    this.#subscribed.add(replica);
    this.#send({ type: "subscribe", session: replica.id, after: replica.position });
    if (replica.ownPresence) this.socket.send([replica.ownPresence]);
  }

  #sendPresence() {
    for (const replica of this.#presenceDue) {
      if (replica.ownPresence && this.#subscribed.has(replica))
        this.socket.send([replica.ownPresence]);
    }
    this.#presenceDue.clear();
  }

  /** @param {object} message */
  #send(message) {
    if (this.status === "online") this.socket.send([JSON.stringify(message)]);
  }

  /** An op follows its session's subscription, so that its event comes before its ack. */
  #flushSoon() {
    if (this.#flushing) return;
    this.#flushing = true;
    queueMicrotask(() => {
      this.#flushing = false;
      const ready = this.#adoptedAt === this.#epoch && this.#subscribed.size === this.replicas.size;
      if (this.status !== "online" || !ready) return;
      for (const frame of this.outbox.frames(this.limits)) this.socket.send(frame);
    });
  }

  /** @type {(replica: Replica, message: {op: string, args: Data, expect?: any}) => object | undefined} */
  #toStore(replica, message) {
    const { formId, schema: given, seen } = message.args;
    const earlier = formId
      ? this.outbox.waiting(replica.id).filter((r) => r.message.args.formId === formId)
      : [];
    const schemas = [
      lookup(replica.confirmed.forms, [formId, "schema"]),
      ...earlier.map((request) => request.message.args.schema),
      given,
    ].filter(Boolean);
    const unstored = earlier
      .filter((request) => !request.storable)
      .map((request) => request.message);
    const mayNot = (/** @type {Data | undefined} */ schema) =>
      isPrivate(message, schema, this.sensitivePaths, unstored);
    if ((schemas.length ? schemas : [undefined]).some(mayNot)) return undefined;
    const masked = seen && schemas.reduce((data, schema) => withMasks(schema, data), seen);
    if (masked === seen) return message;
    // The server has the sensitive answers, and can tell whether they have changed since.
    return { ...message, args: { ...message.args, seen: masked, seenAt: replica.position?.seq } };
  }

  /** @type {(request: {message: any}, error: SessionwireError) => void} */
  #refused({ message: { session, op, args } }, error) {
    const refusal = { session, op, args, error };
    this.events.emit("leftovers");
    const heard = this.replicas.get(session)?.events.emit("refused", refusal);
    if (!this.events.emit("refused", refusal) && !heard)
      console.warn(`sessionwire: ${op}: ${error.message}`);
  }

  /** @param {SessionwireError} error The same trouble is reported once, not at every try. */
  #report(error) {
    if (error.message === this.#reported) return;
    this.#reported = error.message;
    if (!this.events.emit("error", error)) console.warn(`sessionwire: ${error.message}`);
  }

  /** @param {Link["status"]} status */
  #setStatus(status) {
    if (status === this.status) return;
    this.status = status;
    this.events.emit("status", status);
  }

  #checkOpen() {
    if (this.status === "closed") throw closed();
  }
}

const closed = () => new SessionwireError("closed", "This client or session was closed.");

/**
 * Whose a JWT says it is. That only picks the storage: the server has the last word.
 * @param {string | undefined} token
 * @returns {string | undefined}
 */
function subjectOf(token) {
  try {
    const base64 = token?.split(".")[1]?.replaceAll("-", "+").replaceAll("_", "/") ?? "";
    const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
    const { sub, role, sessions } = JSON.parse(new TextDecoder().decode(bytes));
    return typeof sub === "string" && (role || sessions) ? sub : undefined;
  } catch {
    return undefined;
  }
}
