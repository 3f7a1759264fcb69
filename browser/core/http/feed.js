import { Pause } from "./pause.js";
import { queryString } from "./requests.js";

/** @import { Audience, Data, Position } from "../types.js" */
/** @import { Link } from "./link.js" */

const BUSY_MS = 200;
const QUIET_MS = 2000;
/** If a stream delivers a message this late, a proxy is buffering it. */
const BUFFERED_MS = 2000;
/** Another node may lag behind an ack. If the session was erased and begun again, it never catches up. */
const MAX_POLLS_FOR_ACK = 5;

/** One subscription. Polls and streams take turns, and read as one unbroken run of messages. */
export class Feed {
  #pause = new Pause();
  #interval = BUSY_MS;
  #isReady = false;
  #isEnded = false;
  /** @type {AbortController | undefined} */
  #stream;
  #isStreamLive = false;
  /** @type {{seq: number, polls: number, resolve(): void} | undefined} */
  #awaited;
  #link;
  #path;
  #position;
  #audience;

  /**
   * @param {Link} link
   * @param {string} session
   * @param {Position | undefined} after
   * @param {Audience | undefined} audience That of the copy at `after`.
   */
  constructor(link, session, after, audience) {
    this.#link = link;
    this.#path = `sessions/${session}/events`;
    this.#position = after;
    this.#audience = audience;
  }

  /** Resolves once it has caught up, and then goes on by itself. */
  async start() {
    await this.#poll();
    this.#follow().catch(this.#link.fail);
  }

  /** @param {number} seq Resolves once the events up to this one have been passed on. */
  async waitForSeq(seq) {
    this.#interval = BUSY_MS;
    if (this.#isEnded || seq <= (this.#position?.seq ?? 0)) return;
    if (!this.#isStreamLive) this.refresh();
    const timer = setTimeout(() => this.#isStreamLive && this.#giveUpStreams(), BUFFERED_MS);
    await new Promise((resolve) => {
      this.#awaited = { seq, polls: 0, resolve: () => resolve(undefined) };
    });
    this.#awaited = undefined;
    clearTimeout(timer);
  }

  /** Let go of the stream, if any, and poll now. */
  refresh() {
    this.#stream?.abort();
    this.#pause.skip();
  }

  end() {
    this.#isEnded = true;
    this.#awaited?.resolve();
    this.refresh();
  }

  async #follow() {
    while (!this.#isEnded) {
      await this.#link.streams.ifFree(() => this.#listen());
      // With many sessions each is polled less often, to save the rate limit for writes.
      const interval = Math.max(this.#interval, this.#link.feeds.size * 100);
      await this.#pause.wait(this.#awaited ? BUSY_MS : interval);
      this.#interval = Math.min(this.#interval * 1.4, QUIET_MS);
      if (!this.#isEnded) await this.#poll();
      if (this.#awaited && ++this.#awaited.polls >= MAX_POLLS_FOR_ACK) this.#awaited.resolve();
    }
  }

  /** Its response ends at `ready`, so it also passes a proxy that buffers. */
  async #poll() {
    let isComplete = false;
    await this.#read({ follow: false }, new AbortController(), (message) => {
      isComplete = true;
      if (message.type !== "error") return;
      // A live session ignores these two codes, and would go on without a feed. So reconnect.
      if (this.#isReady && ["invalid", "too_large"].includes(message.code)) this.#link.fail();
      else this.#refuse(message);
    });
    if (!isComplete && !this.#isEnded) throw new Error("The response was cut off.");
  }

  /** Whatever ends a stream, the next poll finds out what it means. */
  async #listen() {
    if (this.#isEnded || this.#awaited) return;
    this.#stream = new AbortController();
    const timer = setTimeout(() => this.#giveUpStreams(), BUFFERED_MS);
    try {
      await this.#read({}, this.#stream, (message) => {
        clearTimeout(timer);
        this.#isStreamLive = message.type === "ready";
        if (message.code === "gone") this.#refuse(message);
      });
    } finally {
      clearTimeout(timer);
      this.#stream = undefined;
      this.#isStreamLive = false;
    }
  }

  /** @type {(query: Data, abort: AbortController, onOutcome: (readyOrError: Data) => void) => Promise<void>} */
  #read(query, abort, onOutcome) {
    const { requests, deliver, heartbeat } = this.#link;
    const after = this.#position;
    const headers = after && { "last-event-id": `${after.seq}:${after.at}` };
    const path = `${this.#path}?${queryString({ ...query, audience: this.#audience })}`;
    /** @type {Data[]} Held until it is whole, since the response may end half way. */
    let snapshot = [];
    return requests
      .events(path, { headers, abort, heartbeat }, (message) => {
        const { type, seq, at } = message;
        if (this.#isEnded) return abort.abort();
        if (type === "snapshot") snapshot.push(message);
        if (type === "ready" || type === "error") onOutcome(message);
        if (type !== "ready" && type !== "event") return;
        this.#position = { seq, at };
        this.#audience = this.#link.audience;
        if (type === "event" || snapshot.length || !this.#isReady) {
          this.#interval = BUSY_MS;
          deliver([...snapshot, message]);
        }
        snapshot = [];
        this.#isReady ||= type === "ready";
        if (this.#awaited && seq >= this.#awaited.seq) this.#awaited.resolve();
      })
      .catch((error) => {
        if (!this.#isEnded) throw error;
      });
  }

  /** @param {Data} error */
  #refuse(error) {
    this.end();
    this.#link.deliver([error]);
  }

  #giveUpStreams() {
    this.#link.streams.noteBuffered();
    this.refresh();
  }
}
