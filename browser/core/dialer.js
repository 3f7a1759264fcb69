import { attempt } from "./errors.js";
import { HttpSocket } from "./http/socket.js";
import { backoff, Timer } from "./timer.js";

/**
 * @typedef {"websocket" | "http"} Transport
 * @typedef {{WebSocket?: typeof globalThis.WebSocket, fetch?: typeof globalThis.fetch}} Network
 * @typedef {object} DialerListener
 * @property {() => string} hello
 * @property {(socket: WebSocket, transport: Transport, first: MessageEvent) => void} answered
 * @property {() => void} failed
 */

/** How long a WebSocket has before HTTP is tried beside it. */
const HEAD_START_MS = 2000;
const WEBSOCKET_TIMEOUT_MS = 10_000;

/**
 * Finds a transport on which the server answers a hello. If that is HTTP, it keeps trying
 * WebSockets, and calls `answered` again when one works.
 */
export class Dialer {
  /** @type {Map<Transport, WebSocket | undefined>} Those that have yet to answer. */
  #trying = new Map();
  /** @type {"dialing" | "probing" | "stopped"} `probing` tries WebSockets while HTTP is in use. */
  #phase = "stopped";
  #probes = 0;
  #hasHttpFailed = false;
  /** A WebSocket is chosen only once it has also answered a ping. */
  #needsPong = false;
  #timer = new Timer();
  /** @type {Record<Transport, () => any>} */
  #create;
  #listener;

  /**
   * @param {string} url The server, with its prefix.
   * @param {Network} network
   * @param {DialerListener} listener
   */
  constructor(url, { WebSocket, fetch }, listener) {
    this.#create = {
      websocket: () =>
        new (WebSocket ?? globalThis.WebSocket)(`${url.replace(/^http/, "ws")}/v1/ws`),
      http: () => new HttpSocket(url, fetch ?? globalThis.fetch),
    };
    this.#listener = listener;
  }

  /**
   * @param {Transport | undefined} last The one that answered before.
   * @param {boolean} wasUnresponsive It left a message unanswered.
   */
  dial(last, wasUnresponsive) {
    this.#phase = "dialing";
    this.#probes = 0;
    this.#needsPong = wasUnresponsive || last === "http";
    this.#timer.start(last === "http" ? 0 : HEAD_START_MS, () => this.#try("http"));
    this.#try("websocket");
  }

  /** The network may have changed, so don't wait for the next try. */
  wake() {
    if (this.#phase === "probing") this.#probe();
    else if (this.#phase === "dialing" && this.#hasHttpFailed) this.#try("http");
  }

  stop() {
    this.#phase = "stopped";
    this.#hasHttpFailed = false;
    this.#timer.stop();
    for (const transport of this.#trying.keys()) this.#abandon(transport);
  }

  /** @param {Transport} transport */
  #try(transport) {
    if (this.#trying.has(transport)) return;
    // A page's policy can forbid WebSockets, or the class can be missing.
    /** @type {WebSocket | undefined} */
    const socket = attempt(this.#create[transport]);
    this.#trying.set(transport, socket);
    if (!socket) return this.#failed(transport);
    const isTried = () => this.#trying.get(transport) === socket;
    socket.onopen = () => isTried() && socket.send(`[${this.#listener.hello()}]`);
    socket.onerror = socket.onclose = () => isTried() && this.#failed(transport);
    socket.onmessage = (event) => isTried() && this.#answered(socket, transport, event);
  }

  /** @type {DialerListener["answered"]} */
  #answered(socket, transport, event) {
    const type = typeOf(event);
    // A working connection is given up only for another one that works.
    if (!type || (this.#phase === "probing" && type !== "welcome")) return this.#failed(transport);
    if (transport === "websocket" && type === "welcome" && this.#needsPong) {
      this.#awaitPong(socket, event);
    } else if (transport === "http" && type !== "welcome" && this.#trying.has("websocket")) {
      // A gateway may have dropped the token's header. A WebSocket needs none, so wait for it.
      this.#abandon("http");
      this.#startWebSocketTimeout();
    } else {
      this.#choose(socket, transport, event);
    }
  }

  /**
   * A proxy may pass a WebSocket's first frames and drop the rest, so it must answer once more.
   * @type {(socket: WebSocket, welcome: MessageEvent) => void}
   */
  #awaitPong(socket, welcome) {
    socket.onmessage = (event) => {
      if (this.#trying.get("websocket") !== socket) return;
      if (typeOf(event) === "pong") this.#choose(socket, "websocket", welcome);
      else this.#failed("websocket");
    };
    socket.send('[{"type":"ping"}]');
  }

  /** @type {DialerListener["answered"]} */
  #choose(socket, transport, event) {
    this.#trying.delete(transport);
    if (transport === "websocket") this.stop();
    else {
      this.#phase = "probing";
      this.#needsPong = true;
      if (this.#trying.size) this.#startWebSocketTimeout();
      else this.#probeLater();
    }
    this.#listener.answered(socket, transport, event);
  }

  /** @param {Transport} transport */
  #failed(transport) {
    this.#abandon(transport);
    this.#hasHttpFailed ||= transport === "http";
    if (this.#phase === "probing") this.#probeLater();
    else if (transport === "websocket") this.#try("http");
    else if (this.#trying.size) this.#timer.start(HEAD_START_MS, () => this.#try("http"));
    else this.#listener.failed();
  }

  /** Soon at first, since the WebSocket may have failed only because the server was restarting. */
  #probeLater() {
    const wait = backoff(this.#probes++) * (0.5 + Math.random() / 2);
    this.#timer.start(wait, () => this.#probe());
  }

  #probe() {
    if (this.#trying.size) return;
    this.#startWebSocketTimeout();
    this.#try("websocket");
  }

  #startWebSocketTimeout() {
    this.#timer.start(WEBSOCKET_TIMEOUT_MS, () => this.#failed("websocket"));
  }

  /** @param {Transport} transport */
  #abandon(transport) {
    const socket = this.#trying.get(transport);
    this.#trying.delete(transport);
    socket?.close();
  }
}

/** @param {MessageEvent} event */
const typeOf = ({ data }) => attempt(() => JSON.parse(data)[0].type);
