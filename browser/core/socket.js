import { Dialer } from "./dialer.js";
import { SessionwireError } from "./errors.js";

/** @import { Network, Transport } from "./dialer.js" */

/**
 * @typedef {string | (() => string | undefined | Promise<string | undefined>)} Token
 * @typedef {object} SocketListener
 * @property {(token: string | undefined) => void} token About to be sent.
 * @property {(message: any) => void} message
 * @property {() => void} lost
 * @property {(error: SessionwireError, final: boolean) => void} failed
 */

const CONNECT_MS = 15_000;
const PONG_MS = 10_000;
const PROBE_MS = 3000;
const FIRST_PING_MS = 2000;
const STABLE_MS = 10_000;

/** Keeps a connection open and signed in: heartbeats, fresh tokens, and backoff. */
export class Socket {
  /** @type {Transport | undefined} The one on which the server last answered. */
  transport;
  /** @type {WebSocket | undefined} */
  #socket;
  /** Counts attempts, so that whatever belongs to an earlier one is dropped. */
  #attempt = 0;
  /** @type {"waiting" | "connecting" | "open" | "stopped"} */
  #phase = "stopped";
  #failures = 0;
  #openedAt = 0;
  #heartbeat = 0;
  #retryAfter = 0;
  /** Something was sent, and nothing has come since. */
  #isUnanswered = false;
  /** The network may have changed since this attempt began, so its failure earns no wait. */
  #isWoken = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #renewal;
  #lastHello = "";
  #dialer;
  #token;
  #listener;

  /**
   * @param {string} url The server, with its prefix.
   * @param {Token | undefined} token
   * @param {SocketListener} listener
   * @param {Network} network
   */
  constructor(url, token, listener, network) {
    this.#token = token;
    this.#listener = listener;
    this.#dialer = new Dialer(url, network, {
      hello: () => this.#lastHello,
      answered: (socket, transport, first) => this.#adopt(socket, transport, first),
      failed: () => this.restart(),
    });
  }

  /** Connect now rather than after the backoff, or check that an open socket is still alive. */
  wake() {
    this.#dialer.wake();
    if (this.#phase === "open") this.#ping(PROBE_MS);
    else if (this.#phase === "connecting") this.#isWoken = true;
    else this.#connect();
  }

  stop() {
    this.#drop("stopped");
  }

  /** @param {string} [sub] A token function that stores its token, as a guest's does, can forget. */
  forgetToken(sub) {
    /** @type {any} */ (this.#token)?.forget?.(sub);
  }

  /** Give up on this socket, and try again after a wait. */
  restart() {
    if (this.#phase === "stopped") return;
    // Only a lasting connection resets the backoff: a failing server may accept and close at once.
    if (this.#phase === "open" && performance.now() - this.#openedAt > STABLE_MS)
      this.#failures = 0;
    const ceiling = this.#isWoken ? 0 : Math.min(1000 * 2 ** this.#failures++, 30_000);
    this.#drop("waiting");
    this.#after(this.#retryAfter + Math.random() * ceiling, () => this.#connect());
    this.#retryAfter = 0;
  }

  /** @param {string[]} messages */
  send(messages) {
    if (this.#socket?.readyState !== 1) return;
    this.#isUnanswered = true;
    this.#socket.send(`[${messages.join(",")}]`);
  }

  async #connect() {
    const attempt = ++this.#attempt;
    this.#phase = "connecting";
    this.#isWoken = false;
    this.#after(CONNECT_MS, () => this.restart());
    try {
      await this.#hello();
      if (attempt === this.#attempt) this.#dialer.dial(this.transport, this.#isUnanswered);
    } catch (cause) {
      if (attempt !== this.#attempt) return;
      this.#listener.failed(new SessionwireError("unavailable", `Can't connect: ${cause}`), false);
      this.restart();
    }
  }

  /** @type {(socket: WebSocket, transport: Transport, first: MessageEvent) => void} */
  #adopt(socket, transport, first) {
    // On leaving HTTP, what has no answer is sent again, as after any other connection.
    const attempt = this.#attempt + (this.#socket ? 1 : 0);
    if (this.#socket) this.#drop("connecting");
    if (attempt !== this.#attempt) return socket.close();
    this.#socket = socket;
    this.#isWoken = false;
    this.transport = transport;
    // After a silence the dialer has made sure that more than a welcome gets through.
    const isProven = transport === "http" || this.#isUnanswered;
    /** @param {MessageEvent} event */
    const receive = (event) => {
      if (attempt !== this.#attempt) return;
      this.#isUnanswered = false;
      for (const message of JSON.parse(event.data)) {
        if (attempt === this.#attempt) this.#receive(message);
      }
      if (attempt !== this.#attempt || this.#phase !== "open") return;
      if (event === first && !isProven) this.#after(FIRST_PING_MS, () => this.#ping(PROBE_MS));
      else this.#after(this.#heartbeat, () => this.#ping(PONG_MS));
    };
    socket.onerror = socket.onclose = () => attempt === this.#attempt && this.restart();
    socket.onmessage = receive;
    receive(first);
  }

  async #hello() {
    const token = typeof this.#token === "function" ? await this.#token() : this.#token;
    this.#listener.token(token);
    this.#lastHello = JSON.stringify({ type: "hello", token });
    return this.#lastHello;
  }

  /** @param {any} message */
  #receive(message) {
    if (message.type === "welcome") {
      if (this.#phase !== "open") this.#openedAt = performance.now();
      this.#phase = "open";
      this.#heartbeat = message.heartbeat;
      const { expiresAt, now } = message;
      if (expiresAt && typeof this.#token === "function") this.#scheduleRenewal(expiresAt - now);
    }
    const { type, code } = message;
    if (type === "error" && ["unauthorized", "rate_limited", "unavailable"].includes(code)) {
      this.#retryAfter = message.retryAfter ?? 0;
      // The same token would only be refused again. A cookie may yet change.
      const final = code === "unauthorized" && typeof this.#token === "string";
      this.#listener.failed(new SessionwireError(code, message.message), final);
      this.restart();
    } else {
      this.#listener.message(message);
    }
  }

  /** @param {number} timeLeft Measured on the server's clock, since this device's may be wrong. */
  #scheduleRenewal(timeLeft) {
    const attempt = this.#attempt;
    const wait = Math.min(Math.max(timeLeft * 0.8, 5000), 2 ** 31 - 1);
    clearTimeout(this.#renewal);
    this.#renewal = setTimeout(async () => {
      // If this fails, the server closes the socket on time, and connecting asks again.
      const hello = await this.#hello().catch(() => {});
      if (hello && attempt === this.#attempt) this.send([hello]);
    }, wait);
  }

  /** @param {number} timeout */
  #ping(timeout) {
    this.send(['{"type":"ping"}']);
    this.#after(timeout, () => this.restart());
  }

  /** @type {(ms: number, action: () => void) => void} */
  #after(ms, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, ms);
  }

  /** @param {"waiting" | "connecting" | "stopped"} phase */
  #drop(phase) {
    this.#dialer.stop();
    this.#attempt++;
    this.#phase = phase;
    clearTimeout(this.#timer);
    clearTimeout(this.#renewal);
    this.#socket?.close();
    this.#socket = undefined;
    this.#listener.lost();
  }
}
