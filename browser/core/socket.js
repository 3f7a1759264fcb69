import { Dialer } from "./dialer.js";
import { SessionwireError } from "./errors.js";
import { backoff, Timer } from "./timer.js";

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
/** For a ping that is sent because the connection is in doubt. */
const QUICK_PONG_MS = 3000;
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
  /** The network may have changed since this attempt began, so a failure is retried at once. */
  #isWoken = false;
  #timer = new Timer();
  #renewal = new Timer();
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
    if (this.#phase === "open") this.#ping(QUICK_PONG_MS);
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
    const wasStable = this.#phase === "open" && performance.now() - this.#openedAt > STABLE_MS;
    if (wasStable) this.#failures = 0;
    const ceiling = this.#isWoken ? 0 : backoff(this.#failures++);
    this.#drop("waiting");
    this.#timer.start(this.#retryAfter + Math.random() * ceiling, () => this.#connect());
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
    this.#timer.start(CONNECT_MS, () => this.restart());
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
    // A proxy may pass only a WebSocket's first frames. After a silence, the dialer has checked that.
    const needsPing = transport === "websocket" && !this.#isUnanswered;
    /** @param {MessageEvent} event */
    const receive = (event) => {
      if (attempt !== this.#attempt) return;
      this.#isUnanswered = false;
      for (const message of JSON.parse(event.data)) {
        if (attempt === this.#attempt) this.#receive(message);
      }
      if (attempt !== this.#attempt || this.#phase !== "open") return;
      if (event === first && needsPing)
        this.#timer.start(FIRST_PING_MS, () => this.#ping(QUICK_PONG_MS));
      else this.#timer.start(this.#heartbeat, () => this.#ping(PONG_MS));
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
    this.#renewal.start(wait, async () => {
      // If this fails, the server closes the socket on time, and connecting asks again.
      const hello = await this.#hello().catch(() => {});
      if (hello && attempt === this.#attempt) this.send([hello]);
    });
  }

  /** @param {number} timeout */
  #ping(timeout) {
    this.send(['{"type":"ping"}']);
    this.#timer.start(timeout, () => this.restart());
  }

  /** @param {"waiting" | "connecting" | "stopped"} phase */
  #drop(phase) {
    this.#dialer.stop();
    this.#attempt++;
    this.#phase = phase;
    this.#timer.stop();
    this.#renewal.stop();
    this.#socket?.close();
    this.#socket = undefined;
    this.#listener.lost();
  }
}
