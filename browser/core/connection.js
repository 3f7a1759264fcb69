import { callListener, Emitter } from "./emitter.js";
import { claimsOf, encode, randomId } from "./encode.js";
import { attempt, SessionwireError } from "./errors.js";
import { Outbox } from "./outbox.js";
import { Replica } from "./replica.js";
import { Socket } from "./socket.js";
import { storableOp } from "./storable.js";
import { Store } from "./store.js";
import { webStorage } from "./web-storage.js";

/** @import { Request } from "./outbox.js" */
/** @import { Token } from "./socket.js" */
/** @import { Data, OpOptions, Storage, Summary } from "./types.js" */

/** The server's defaults, for writes that are made before its welcome. */
const LIMITS = {
  opBytes: 2 ** 18,
  presenceBytes: 1024,
  depth: 32,
  window: 2000,
  windowBytes: 2 ** 23,
  sensitivePaths: [["context", "user", "email"]],
};
const PRESENCE_MS = 50;

/** The client's side of the protocol, across any number of sockets. */
export class Connection {
  events = new Emitter();
  /** @type {"connecting" | "online" | "offline" | "closed"} */
  status = "connecting";
  /** @type {string | undefined} */
  sub;
  /** @type {Data | undefined} */
  welcome;
  /** When the welcome came, by this device's clock. */
  welcomedAt = 0;
  /** @type {Store | undefined} */
  store;
  /** @type {Map<string, Replica>} */
  replicas = new Map();
  /** @type {Map<string, {prefix: string, listener: (summary: Summary) => void}>} */
  #watches = new Map();
  /** @type {Map<string, number>} Unconfirmed unsubscribes. A session's messages are stale till then. */
  #unsubscribes = new Map();
  /** @type {Set<Replica>} */
  #subscribed = new Set();
  /** @type {Map<string, number>} The last op number, by writer and session. */
  #counts = new Map();
  #page = randomId();
  /** Counts connects and disconnects. After each, stored ops are read before any op is sent. */
  #epoch = 0;
  #storedOpsEpoch = -1;
  #flushing = false;
  #lastError = "";
  #wasRefused = false;
  #url;
  #storage;

  /**
   * @param {string} url
   * @param {{token?: Token, subject?: string, storage?: Storage} & import("./dialer.js").Network} options
   * @param {Storage | undefined} defaultStorage
   */
  constructor(url, { token, subject, WebSocket, fetch, storage }, defaultStorage) {
    this.#url = url;
    this.#storage = storage ?? defaultStorage;
    /** For text that is typed before anyone is signed in. It waits for whoever comes next. */
    this.earlyStore = new Store(storage ?? webStorage(() => localStorage), url, "", () => {});
    this.outbox = new Outbox(this.#page, {
      changed: (session) => this.replicas.get(session)?.pendingChanged(),
      refused: (request, error) => this.#refused(request, error),
      stored: () => this.status === "online" || this.events.emit("storedOffline"),
    });
    this.socket = new Socket(
      url,
      token,
      {
        token: (token) => this.sub || this.#identify(subjectOf(token)),
        message: (message) => this.#receive(message),
        lost: () => this.#disconnected(),
        failed: (error, final) => {
          this.#wasRefused ||= error.code === "unauthorized";
          if (final) this.close(error);
          else this.#report(error);
        },
      },
      { WebSocket, fetch },
    );
    this.#identify(subject);
  }

  get limits() {
    return { ...LIMITS, ...this.welcome?.limits };
  }

  /** The sign-in is over: refused since the last welcome, or expired with no server to say so. */
  get hasLapsed() {
    const { now, expiresAt } = this.welcome ?? {};
    if (!this.welcome || this.status === "online") return false;
    return this.#wasRefused || (!!expiresAt && now + Date.now() - this.welcomedAt >= expiresAt);
  }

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
    if (this.#subscribed.delete(replica)) {
      this.#unsubscribes.set(id, (this.#unsubscribes.get(id) ?? 0) + 1);
      this.#send({ type: "unsubscribe", session: id });
    }
    replica.end(error);
  }

  /** @type {(replica: Replica, op: string, args: Data, options: OpOptions<any>) => Promise<any>} */
  write(replica, op, args, { expect, predict }) {
    const session = replica.id;
    const message = { type: "op", session, op, args, expect };
    let written;
    try {
      if (replica.error) throw replica.error;
      const earlier = args.formId
        ? this.outbox.waiting(session).filter((other) => other.message.args.formId === args.formId)
        : [];
      const stored = storableOp(message, replica, earlier, this.limits.sensitivePaths);
      // Another tab can send only the stored ops. The rest get their own numbers, so it finds no gaps.
      const writer = `#${this.#page}${stored ? "" : "-"}`;
      const counter = `${writer} ${session}`;
      const count = (this.#counts.get(counter) ?? 0) + 1;
      const id = `${writer}:${count}`;
      const text = this.#encode({ ...message, id });
      this.#counts.set(counter, count);
      const storedText = stored === message ? text : stored && JSON.stringify({ ...stored, id });
      if (predict) replica.predictions.add(id, predict);
      written = this.outbox.add(text, storedText);
      this.#flushSoon();
    } catch (error) {
      written = Promise.reject(error);
      queueMicrotask(() => this.#refused({ message }, /** @type {SessionwireError} */ (error)));
    }
    written.catch(() => {}); // The caller needn't await it: a refusal is also an event.
    return written;
  }

  /** @type {(session: string | undefined, query: string, args: Data) => Promise<any>} */
  read(session, query, args) {
    return this.#ask({ type: "query", session, query, args });
  }

  /** @param {string} id */
  async erase(id) {
    await this.#ask({ type: "erase", session: id });
    // This also drops a stored copy, and doesn't wait for the subscription to hear of it.
    const replica = this.replicas.get(id) ?? this.join(id);
    const gone = new SessionwireError("gone", "The session was erased.");
    this.leave(replica, gone);
    for (const request of this.outbox.waiting(id)) this.outbox.fail(request, gone);
  }

  /** @type {(message: Data) => Promise<any>} It waits for a connection, but is never stored. */
  async #ask(message) {
    this.#checkOpen();
    this.#flushSoon();
    return this.outbox.add(this.#encode({ ...message, id: `?${randomId()}` }));
  }

  /** @type {(replica: Replica, data: any) => void} */
  setPresence(replica, data) {
    const { presenceBytes, depth } = this.limits;
    replica.ownPresence = encode(data ?? null, presenceBytes, depth);
    // Only the latest value is sent, so frequent updates can't use up the connection's rate limit.
    replica.presenceTimer ??= setTimeout(() => {
      replica.presenceTimer = undefined;
      this.#sendPresence(replica);
    }, PRESENCE_MS);
  }

  /** @type {(prefix: string, listener: (summary: Summary) => void) => () => void} */
  watch(prefix, listener) {
    const id = `!${randomId()}`;
    this.#watches.set(id, { prefix, listener });
    this.#send({ type: "watch", id, prefix });
    return () => void (this.#watches.delete(id) && this.#send({ type: "unwatch", id }));
  }

  /** Queue and send the ops that earlier pages and other tabs have stored. */
  async loadStoredOps() {
    const epoch = this.#epoch;
    await this.outbox.loadStoredOps();
    if (this.status === "closed") this.outbox.close(closed());
    this.#storedOpsEpoch = Math.max(this.#storedOpsEpoch, epoch);
    this.#flushSoon();
  }

  /** @param {SessionwireError} [error] */
  close(error) {
    if (this.status === "closed") return;
    if (error) this.#report(error);
    this.#setStatus("closed");
    this.socket.stop();
    const reason = error ?? closed();
    for (const replica of this.replicas.values()) this.leave(replica, reason);
    this.outbox.close(reason);
  }

  /** @param {any} message */
  #receive(message) {
    const { type, session, id } = message;
    const request = type !== "event" && typeof id === "string" && this.outbox.find(session, id);
    const replica = this.#unsubscribes.has(session) ? undefined : this.replicas.get(session);
    const watch = this.#watches.get(id);
    if (type === "welcome") {
      this.#receiveWelcome(message);
    } else if (type === "unsubscribed") {
      const unconfirmed = (this.#unsubscribes.get(session) ?? 0) - 1;
      if (unconfirmed > 0) this.#unsubscribes.set(session, unconfirmed);
      else this.#unsubscribes.delete(session);
    } else if (type === "error") {
      const error = new SessionwireError(message.code, message.message);
      this.#receiveError(error, request, id ? undefined : replica);
    } else if (request && (type === "ack" || type === "result")) {
      this.replicas.get(session)?.answered(id, message.seq);
      this.outbox.succeed(request, type === "ack" ? message : message.value);
    } else if (watch && type === "summary") {
      callListener(watch.listener, message);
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
  #receiveWelcome(welcome) {
    if (this.sub && welcome.sub !== this.sub) {
      const problem = `This client is ${this.sub}'s, but ${welcome.sub} is signed in. Connect anew.`;
      for (const replica of this.replicas.values()) replica.reset();
      this.events.emit("signedOut");
      this.close(new SessionwireError("unauthorized", problem));
      return;
    }
    this.welcome = welcome;
    this.welcomedAt = Date.now();
    this.#wasRefused = false;
    if (this.status === "online") return;
    this.#epoch++;
    this.#lastError = "";
    if (this.sub) this.loadStoredOps();
    else this.#identify(welcome.sub);
    this.status = "online";
    for (const replica of this.replicas.values()) this.#subscribe(replica);
    for (const [id, { prefix }] of this.#watches) this.#send({ type: "watch", id, prefix });
    this.events.emit("status", this.status);
  }

  /** @type {(error: SessionwireError, request: Request | false | undefined, replica?: Replica) => void} */
  #receiveError(error, request, replica) {
    const session = request ? request.message.session : replica?.id;
    if (request && !request.caller && error.code === "forbidden" && !this.replicas.has(session)) {
      this.outbox.remove(request, true); // The tab that wrote it may have other grants.
    } else if (request) {
      this.outbox.fail(request, error);
    } else {
      this.#report(error);
    }
    const ended = error.code === "gone" ? this.replicas.get(session) : replica;
    // To a live session these refuse one message, such as its presence, and not the subscription.
    const isHarmless = ended?.status === "live" && ["invalid", "too_large"].includes(error.code);
    if (ended && !isHarmless) this.leave(ended, error);
    if (error.code === "gone" && session) {
      for (const other of this.outbox.waiting(session)) this.outbox.fail(other, error);
    }
  }

  #disconnected() {
    this.#epoch++;
    this.outbox.rewind();
    this.#subscribed.clear();
    this.#unsubscribes.clear();
    if (this.status !== "closed") this.#setStatus("offline");
    for (const replica of this.replicas.values()) replica.interrupt();
  }

  /** @param {string | undefined} sub Ops and copies are stored only once this is known. */
  #identify(sub) {
    if (!sub) return;
    this.sub = sub;
    if (this.#storage) {
      this.store = new Store(this.#storage, this.#url, sub, (error) => this.#report(error));
      this.outbox.attachStore(this.store);
      this.outbox.lostEdits.load(this.store).then(() => this.events.emit("lostEdits"));
    }
    this.loadStoredOps();
    for (const replica of this.replicas.values()) this.#load(replica);
    this.events.emit("identified");
  }

  /** @param {Replica} replica */
  async #load(replica) {
    if (!this.sub) return;
    await (this.store && replica.load(this.store)); // Always later, so the caller can listen first.
    if (this.replicas.get(replica.id) !== replica) return;
    replica.loaded = true;
    if (this.status === "online") this.#subscribe(replica);
    this.#flushSoon();
  }

  /** @param {Replica} replica */
  #subscribe(replica) {
    if (!replica.loaded || this.#subscribed.has(replica)) return;
    this.#subscribed.add(replica);
    const { id: session, position: after, audience } = replica;
    this.#send({ type: "subscribe", session, after, audience: after && audience });
    this.#sendPresence(replica);
  }

  /** @param {Replica} replica */
  #sendPresence(replica) {
    const { id, ownPresence } = replica;
    if (!ownPresence || !this.#subscribed.has(replica)) return;
    this.socket.send([`{"type":"presence","session":"${id}","data":${ownPresence}}`]);
  }

  /** @param {object} request */
  #encode(request) {
    return encode(request, this.limits.opBytes, this.limits.depth);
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
      const ready =
        this.#storedOpsEpoch === this.#epoch && this.#subscribed.size === this.replicas.size;
      if (this.status !== "online" || !ready) return;
      for (const frame of this.outbox.frames(this.limits)) this.socket.send(frame);
    });
  }

  /** @type {(request: {message: any, queuedAt?: number}, error: SessionwireError) => void} */
  #refused({ message: { session, id, op, args }, queuedAt: at = Date.now() }, error) {
    const replica = this.replicas.get(session);
    replica?.answered(id);
    const refusal = { session, op, args, error };
    this.events.emit("lostEdits");
    const failure = { session, op, args, at, code: error.code, reason: error.message };
    const hasChat = this.events.emit("writeFailed", failure);
    // Any page may send a stored message. One without a chat stores the refusal for one that has.
    if (!hasChat && op === "message.add" && args.messageId && error.code !== "gone") {
      const name = `refused/${session}/${args.messageId}`;
      attempt(() => this.store?.put(name, JSON.stringify(failure))); // `args` may not be JSON.
    }
    const sessionHeard = replica?.events.emit("refused", refusal);
    const wireHeard = this.events.emit("refused", refusal);
    if (!sessionHeard && !wireHeard) console.warn(`sessionwire: ${op}: ${error.message}`);
  }

  /** @param {SessionwireError} error A repeated error is reported once, not at every retry. */
  #report(error) {
    if (error.message === this.#lastError) return;
    this.#lastError = error.message;
    if (!this.events.emit("error", error)) console.warn(`sessionwire: ${error.message}`);
  }

  /** @param {Connection["status"]} status */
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
 * The subject that a token claims, which only picks the storage. The server's welcome must agree.
 * @param {string | undefined} token
 */
function subjectOf(token) {
  const { sub, role, sessions } = claimsOf(token);
  return typeof sub === "string" && (role || sessions) ? sub : undefined;
}
