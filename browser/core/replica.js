import { Emitter } from "./emitter.js";
import { withPending } from "./optimism.js";
import { apply, emptyState } from "./patch.js";
import { withoutSensitive } from "./sensitive.js";
import { DAY_MS } from "./shelf.js";

/** @import { SessionwireError } from "./errors.js" */
/** @import { Link } from "./link.js" */
/** @import { Shelf } from "./shelf.js" */
/** @import { Member, Position, State } from "./types.js" */

const SAVE_MS = 1000;

/** One session's copy: what the server has confirmed, with this browser's writes on top. */
export class Replica {
  events = new Emitter();
  /** @type {"loading" | "stored" | "live" | "ended"} */
  status = "loading";
  /** @type {SessionwireError | undefined} */
  error;
  /** @type {Position | undefined} Absent unless the confirmed state is whole. */
  position;
  /** @type {Record<string, Member>} */
  presence = {};
  /** @type {string | undefined} The latest presence message of our own. */
  ownPresence;
  /** @type {{state?: State, copies: Set<unknown>} | undefined} */
  #snapshot;
  /** @type {State | undefined} */
  #view;
  /** @type {(() => void) | undefined} */
  #cancelFrame;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #saving;
  #notifying = false;
  /** As listeners last heard it. */
  #unsent;
  #link;

  /**
   * @param {string} id
   * @param {Link} link
   */
  constructor(id, link) {
    this.id = id;
    this.confirmed = emptyState(id);
    this.#link = link;
    this.#unsent = this.unsent;
  }

  get unsent() {
    return this.#link.outbox.waiting(this.id).length;
  }

  get state() {
    const { outbox, sub } = this.#link;
    this.#view ??= withPending(
      this.confirmed,
      outbox.waiting(this.id).filter(({ shown }) => !shown),
      sub,
    );
    return this.#view;
  }

  /** @param {any} message It throws if that doesn't fit, and then resumes no more. */
  receive(message) {
    const { type, seq, at, patch } = message;
    const { position } = this;
    if (type === "presence") {
      const members = Object.entries({ ...this.presence, ...message.set });
      this.#setPresence(Object.fromEntries(members.filter(([id]) => !message.left.includes(id))));
      return;
    }
    if (type === "snapshot") {
      this.#snapshot ??= { copies: new Set() };
      this.#snapshot.state = apply(this.#snapshot.state, patch, this.#snapshot.copies);
      return;
    }
    this.position = undefined;
    if (type === "ready") {
      this.confirmed = this.#snapshot?.state ?? this.confirmed;
      this.#snapshot = undefined;
    } else if (position && seq === position.seq + 1) {
      this.confirmed = apply(this.confirmed, patch);
      const request =
        message.id && message.by === this.#link.sub && this.#link.outbox.find(this.id, message.id);
      if (request) request.shown = true;
    } else {
      throw new RangeError("An event came out of turn.");
    }
    this.position = { seq, at };
    this.#changed();
    this.#saving ??= setTimeout(() => this.save(), SAVE_MS);
    if (type === "event") {
      this.events.emit(message.name, message);
      this.events.emit("*", message);
    } else {
      this.#setStatus("live");
      this.events.emit("ready", message);
    }
  }

  /** Its own writes show before the next paint, or a controlled input would lose its caret. */
  pendingChanged() {
    this.#view = undefined;
    if (this.#notifying) return;
    this.#notifying = true;
    queueMicrotask(() => this.#notify());
  }

  /** Half a snapshot is of no use, and the state from before it stays on show. */
  interrupt() {
    this.#snapshot = undefined;
    if (Object.keys(this.presence).length) this.#setPresence({});
    if (this.status === "live") this.#setStatus("stored");
  }

  /** Whoever is here may not see this any more. */
  blank() {
    this.confirmed = emptyState(this.id);
    this.position = undefined;
  }

  /** @param {SessionwireError} error */
  end(error) {
    this.error = error;
    if (["gone", "forbidden"].includes(error.code)) {
      this.blank();
      this.#link.shelf?.put(this.#name, null);
      this.#link.outbox.leftovers.dropAll(this.id);
    }
    this.save();
    this.#setStatus("ended");
    this.#changed();
  }

  /** @param {Shelf} shelf */
  async load(shelf) {
    const [copy] = await shelf.read(this.#name);
    if (!copy || this.status !== "loading" || Date.now() - copy.savedAt > DAY_MS) return;
    const { state, position } = copy.value ?? {};
    if (!Array.isArray(state?.messages) || !state.forms || !state.components) return;
    this.confirmed = state;
    this.position = position;
    this.#setStatus("stored");
  }

  save() {
    if (this.#saving === undefined) return;
    clearTimeout(this.#saving);
    this.#saving = undefined;
    if (!this.position) return;
    const state = withoutSensitive(this.confirmed, this.#link.sensitivePaths);
    // Patches would not fit a copy that lacks something, so that one is only for painting.
    const position = state === this.confirmed ? this.position : undefined;
    this.#link.shelf?.put(this.#name, JSON.stringify({ state, position }));
  }

  get #name() {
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

  /** However many tokens come, listeners hear once a frame. A hidden tab has no frames. */
  #changed() {
    this.#view = undefined;
    if (this.#cancelFrame) return;
    const frame = globalThis.requestAnimationFrame?.(() => this.#notify());
    const timer = setTimeout(() => this.#notify(), frame ? 250 : 0);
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
