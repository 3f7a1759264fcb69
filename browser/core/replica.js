import { audienceOf, withoutStaffContent } from "./audience.js";
import { Emitter } from "./emitter.js";
import { withPending } from "./optimistic.js";
import { apply, emptyState } from "./patch.js";
import { Predictions } from "./predictions.js";
import { storableState } from "./storable.js";
import { DAY_MS } from "./store.js";

/** @import { SessionwireError } from "./errors.js" */
/** @import { Outbox } from "./outbox.js" */
/** @import { Store } from "./store.js" */
/** @import { Audience, Member, Position, SessionEvent, State, Step } from "./types.js" */

/** @typedef {{outbox: Outbox, sub?: string, welcome?: {role?: string}, store?: Store, limits: {sensitivePaths: string[][]}}} Connection */

const SAVE_MS = 1000;

/** One session's copy: what the server has confirmed, with this browser's writes on top. */
export class Replica {
  events = new Emitter();
  predictions = new Predictions();
  /** @type {"loading" | "stored" | "live" | "ended"} */
  status = "loading";
  /** @type {SessionwireError | undefined} */
  error;
  /** @type {Position | undefined} Where to resume. Absent if the confirmed state is incomplete. */
  position;
  /** @type {Audience | undefined} The audience of the confirmed state. */
  audience;
  /** @type {Record<string, Member>} */
  presence = {};
  /** @type {string | undefined} This tab's latest presence data, as JSON. */
  ownPresence;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  presenceTimer;
  /** Its stored copy has been read, so it knows where to resume. */
  loaded = false;
  /** @type {{state?: State, copies: Set<unknown>} | undefined} */
  #snapshot;
  /** @type {State | undefined} */
  #view;
  /** @type {(() => void) | undefined} */
  #cancelFrame;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #saving;
  #notifying = false;
  /** The count that listeners were last given. */
  #unsent;
  #connection;

  /**
   * @param {string} id
   * @param {Connection} connection
   */
  constructor(id, connection) {
    this.id = id;
    this.confirmed = emptyState(id);
    this.#connection = connection;
    this.#unsent = this.unsent;
  }

  get unsent() {
    return this.#connection.outbox.waiting(this.id).length;
  }

  get state() {
    if (!this.#view) {
      const { outbox, sub } = this.#connection;
      const pending = outbox.waiting(this.id).filter(({ shown }) => !shown);
      this.#view = this.confirmed; // A prediction that reads `session.state` must not recurse.
      this.#view = withPending(this.predictions.applyTo(this.confirmed), pending, sub);
    }
    return this.#view;
  }

  /** @param {any} message Throws if it doesn't apply, and drops the position to get a snapshot. */
  receive(message) {
    if (message.type === "event") this.#receiveEvent(message);
    else if (message.type === "snapshot") this.#receiveSnapshotPart(message.patch);
    else if (message.type === "ready") this.#receiveReady(message);
    else this.#receivePresence(message);
  }

  /** @param {SessionEvent} event */
  #receiveEvent(event) {
    const { seq, id, by } = event;
    const isNext = seq - 1 === this.position?.seq;
    this.position = undefined;
    if (!isNext) throw new RangeError("An event came out of order.");
    this.confirmed = apply(this.confirmed, event.patch);
    const { outbox, sub } = this.#connection;
    const request = id && by === sub && outbox.find(this.id, id);
    if (request) {
      request.shown = true;
      this.predictions.settle(id, seq);
    }
    this.#advanceTo(event);
    this.events.emit(event.name, event);
    this.events.emit("*", event);
  }

  /** @param {Step[]} patch */
  #receiveSnapshotPart(patch) {
    this.#snapshot ??= { copies: new Set() };
    this.#snapshot.state = apply(this.#snapshot.state, patch, this.#snapshot.copies);
  }

  /** @param {Position} ready */
  #receiveReady(ready) {
    if (this.#snapshot) {
      this.predictions.snapshot(this.confirmed);
      this.confirmed = /** @type {State} */ (this.#snapshot.state);
      this.#snapshot = undefined;
    }
    this.#advanceTo(ready);
    this.#setStatus("live");
    this.events.emit("ready", ready);
  }

  /** @param {{set: Record<string, Member>, left: string[]}} changes */
  #receivePresence({ set, left }) {
    const members = Object.entries({ ...this.presence, ...set });
    this.#setPresence(Object.fromEntries(members.filter(([id]) => !left.includes(id))));
  }

  /** @param {Position} position */
  #advanceTo({ seq, at }) {
    this.position = { seq, at };
    this.audience = audienceOf(this.#connection.welcome?.role);
    this.predictions.prune(seq);
    this.#changed();
    this.#saving ??= setTimeout(() => this.save(), SAVE_MS);
  }

  /** @type {(id: string, seq?: number) => void} An op's ack came, or with no `seq`, its refusal. */
  answered(id, seq) {
    this.predictions.settle(id, seq);
    if (this.position) this.predictions.prune(this.position.seq);
  }

  /** This tab's writes show before the next paint, or a controlled input would lose its caret. */
  pendingChanged() {
    this.#view = undefined;
    if (this.#notifying) return;
    this.#notifying = true;
    queueMicrotask(() => this.#notify());
  }

  /** The socket closed. A partial snapshot is dropped, and the earlier state still shows. */
  interrupt() {
    this.#snapshot = undefined;
    if (Object.keys(this.presence).length) this.#setPresence({});
    if (this.status === "live") this.#setStatus("stored");
  }

  /** Empty the copy, which the person at this page may no longer see. */
  reset() {
    this.confirmed = emptyState(this.id);
    this.position = undefined;
  }

  /** @param {SessionwireError} error */
  end(error) {
    this.error = error;
    this.predictions = new Predictions();
    if (["gone", "forbidden"].includes(error.code)) {
      this.reset();
      this.#connection.store?.put(this.#storageKey, null);
      this.#connection.outbox.lostEdits.dropAll(this.id);
    }
    this.save();
    this.#setStatus("ended");
    this.#changed();
  }

  /** @param {Store} store */
  async load(store) {
    const [copy] = await store.read(this.#storageKey);
    if (!copy || this.status !== "loading" || Date.now() - copy.savedAt > DAY_MS) return;
    const { state, position, audience } = copy.value ?? {};
    if (!Array.isArray(state?.messages) || !state.forms || !state.components) return;
    this.confirmed = state;
    this.position = position;
    this.audience = audience;
    this.#setStatus("stored");
  }

  save() {
    if (!this.#saving) return;
    clearTimeout(this.#saving);
    this.#saving = undefined;
    if (!this.position) return;
    const { audience } = this;
    // The subject may come back as a mere user, and sees this copy before the server has answered.
    const shared = audience === "staff" ? withoutStaffContent(this.confirmed) : this.confirmed;
    const state = storableState(shared, this.#connection.limits.sensitivePaths);
    // Patches would not apply to a copy with values removed, so it is stored with no position.
    const position = state === this.confirmed ? this.position : undefined;
    this.#connection.store?.put(this.#storageKey, JSON.stringify({ state, position, audience }));
  }

  get #storageKey() {
    return `state/${this.id}/`;
  }

  /** @param {Replica["status"]} status */
  #setStatus(status) {
    if (status === this.status) return;
    this.status = status;
    this.#changed();
    this.events.emit("status", status);
  }

  /** @param {Record<string, Member>} presence */
  #setPresence(presence) {
    this.presence = presence;
    this.events.emit("presence", presence);
  }

  /** Notifies listeners once per animation frame. A hidden tab has no frames, hence the timer. */
  #changed() {
    this.#view = undefined;
    if (this.#cancelFrame) return;
    const notify = () => this.#notify();
    const frame = globalThis.requestAnimationFrame?.(notify);
    const timer = setTimeout(notify, frame ? 250 : 0);
    this.#cancelFrame = () => {
      if (frame) cancelAnimationFrame(frame);
      clearTimeout(timer);
    };
  }

  #notify() {
    this.#cancelFrame?.();
    this.#cancelFrame = undefined;
    this.#notifying = false;
    this.events.emit("change");
    const { unsent } = this;
    if (unsent === this.#unsent) return;
    this.#unsent = unsent;
    this.events.emit("unsent", unsent);
  }
}
