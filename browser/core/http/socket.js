import { audienceOf } from "../audience.js";
import { sizeOf } from "../encode.js";
import { Feed } from "./feed.js";
import { isBriefRateLimit, queryString, Requests, waitToRetry } from "./requests.js";
import { Streams } from "./streams.js";
import { Watch } from "./watch.js";

/** @import { Data } from "../types.js" */
/** @import { Link } from "./link.js" */

const BATCH_OPS = 200;
const BATCH_BYTES = 2 ** 18;

/**
 * Speaks the socket's protocol over the HTTP API, and looks like a WebSocket. Messages are carried
 * out one after another, so none overtakes, and it closes at the first request that fails.
 */
export class HttpSocket {
  readyState = 1;
  /** @type {(() => void) | undefined} */
  onopen;
  /** @type {((event: {data: string}) => void) | undefined} */
  onmessage;
  /** @type {(() => void) | undefined} */
  onclose;
  /** @type {Data[]} */
  #queue = [];
  #batchOps = BATCH_OPS;
  #isWorking = false;
  #isPinging = false;
  /** @type {Map<string, Watch>} */
  #watches = new Map();
  /** @type {Omit<Link, "feeds"> & {feeds: Map<string, Feed>}} */
  #link;

  /**
   * @param {string} url The server, with its prefix.
   * @param {typeof fetch} implementation
   */
  constructor(url, implementation) {
    this.#link = {
      requests: new Requests(url, implementation),
      streams: new Streams(url),
      feeds: new Map(),
      heartbeat: 0,
      deliver: (messages) => {
        if (this.readyState !== 1 || !messages.length) return;
        this.onmessage?.({ data: JSON.stringify(messages) });
      },
      fail: () => this.close(),
    };
    globalThis.document?.addEventListener("visibilitychange", this.#refresh);
    queueMicrotask(() => this.onopen?.());
  }

  /** @param {string} frame */
  send(frame) {
    const { fail } = this.#link;
    for (const message of JSON.parse(frame)) {
      if (message.type === "hello") this.#hello(message.token).catch(fail);
      else if (message.type === "ping") this.#ping().catch(fail);
      else if (message.type !== "presence") this.#queue.push(message);
    }
    if (this.#isWorking) return;
    this.#isWorking = true;
    queueMicrotask(() => this.#work().catch(fail));
  }

  close() {
    if (this.readyState !== 1) return;
    this.readyState = 3;
    this.#queue = [];
    globalThis.document?.removeEventListener("visibilitychange", this.#refresh);
    for (const each of this.#subscriptions) each.end();
    this.#link.requests.close();
    this.onclose?.();
  }

  get #subscriptions() {
    return [...this.#link.feeds.values(), ...this.#watches.values()];
  }

  /** A stream may be dead, or have an old token, or hold a slot that a visible tab could use. */
  #refresh = () => {
    for (const each of this.#subscriptions) each.refresh();
  };

  /** @param {string | undefined} token */
  async #hello(token) {
    const { requests, deliver } = this.#link;
    const { value: welcome, error } = await requests.json("welcome", undefined, token ?? "");
    if (welcome?.type !== "welcome") {
      // A missing route is no refusal of this client.
      if (error && error.code !== "not_found") deliver([error]);
      return this.close();
    }
    // What is under way was asked for the other audience, and must not follow this welcome.
    this.#link.audience ??= audienceOf(welcome.role);
    if (this.#link.audience !== audienceOf(welcome.role)) return this.close();
    requests.token = token;
    requests.sub = welcome.sub;
    this.#batchOps = Math.min(BATCH_OPS, welcome.limits.window);
    this.#link.heartbeat = welcome.heartbeat;
    this.#refresh();
    deliver([welcome]);
  }

  async #ping() {
    if (this.#isPinging) return;
    this.#isPinging = true;
    const { value: welcome, error } = await this.#link.requests.json("welcome");
    this.#isPinging = false;
    this.#link.deliver([error ?? { type: "pong" }]);
    // The audience changes if the cookie has.
    if (error || audienceOf(welcome.role) !== this.#link.audience) this.close();
    else this.#refresh();
  }

  async #work() {
    while (this.#queue.length) await this.#next();
    this.#isWorking = false;
  }

  async #next() {
    const { feeds, deliver } = this.#link;
    const message = /** @type {Data} */ (this.#queue.shift());
    const { type, session, id } = message;
    if (type === "unsubscribe") {
      feeds.get(session)?.end();
      feeds.delete(session);
      deliver([{ type: "unsubscribed", session }]);
    } else if (session === "." || session === "..") {
      const problem = `The session "${session}" needs a WebSocket: a browser drops it from a path.`;
      deliver([{ type: "error", code: "invalid", message: problem, session, id }]);
    } else if (type === "subscribe") {
      const feed = new Feed(this.#link, session, message.after, message.audience);
      feeds.set(session, feed);
      await feed.start();
    } else if (type === "op") {
      await this.#post(session, this.#batchFrom(message));
    } else if (type === "query") {
      await this.#query(message);
    } else if (type === "erase") {
      const error = await this.#link.requests.delete(`sessions/${encodeURIComponent(session)}`);
      deliver([error ? { ...error, session, id } : { type: "result", id, value: true }]);
      for (const watch of this.#watches.values()) watch.refresh();
    } else if (type === "watch") {
      const watch = new Watch(this.#link, id, message.prefix);
      this.#watches.set(id, watch);
      await watch.start();
    } else if (type === "unwatch") {
      this.#watches.get(id)?.end();
      this.#watches.delete(id);
    }
  }

  /** @param {Data} first Takes the ops that follow it for the same session. */
  #batchFrom(first) {
    const batch = [first];
    let bytes = sizeOf(encodeOp(first));
    for (const next of this.#queue) {
      if (next.type !== "op" || next.session !== first.session) break;
      bytes += sizeOf(encodeOp(next));
      if (bytes > BATCH_BYTES || batch.length >= this.#batchOps) break;
      batch.push(next);
    }
    this.#queue.splice(0, batch.length - 1);
    return batch;
  }

  /** @type {(session: string, ops: Data[]) => Promise<void>} */
  async #post(session, ops) {
    const { requests, feeds, deliver } = this.#link;
    const body = `[${ops.map(encodeOp).join(",")}]`;
    const { value, error } = await requests.json(`sessions/${session}/ops`, body);
    // A body that stalled or a request that was rerouted says nothing about its ops.
    if (["invalid", "not_found"].includes(error?.code)) return this.close();
    /** @type {Data[]} */
    const answers = ops.map(({ id }, index) => (error ? { ...error, session, id } : value[index]));
    if (answers.some((answer, index) => answer.id !== ops[index].id)) return this.close();
    const limited = answers.findIndex(isBriefRateLimit);
    const final = limited < 0 ? answers : answers.slice(0, limited);
    // As on a socket, an op's event comes before its ack. Otherwise a pending write would flicker.
    await feeds.get(session)?.waitForSeq(Math.max(0, ...final.map(({ seq = 0 }) => seq)));
    deliver(final);
    for (const watch of this.#watches.values()) watch.refresh();
    if (limited < 0) return;
    await waitToRetry(answers[limited]);
    this.#queue.unshift(...ops.slice(limited));
  }

  /** @param {Data} message */
  async #query({ id, session, query, args }) {
    const name = encodeURIComponent(query);
    const path = session ? `sessions/${session}/queries/${name}` : name;
    const { value, error } = await this.#link.requests.json(`${path}?${queryString(args)}`);
    this.#link.deliver([error ? { ...error, id } : { type: "result", id, value }]);
  }
}

/** @param {Data} message */
const encodeOp = ({ id, op, args, expect }) => JSON.stringify({ id, op, args, expect });
