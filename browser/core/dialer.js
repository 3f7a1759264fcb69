import { attempt } from "./errors.js";
import { HttpSocket } from "./http/socket.js";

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
const PROBE_MS = 10_000;
const MAX_PROBE_WAIT_MS = 30_000;

/**
 * Finds a transport on which the server answers a hello. If that is HTTP, it keeps trying
 * WebSockets, and calls `answered` again when one works.
 */
export class Dialer {
  /** @type {Map<Transport, WebSocket | undefined>} Those that have yet to answer. */
  #trying = new Map();
  /** @type {"dialing" | "probing" | "stopped"} */
  #phase = "stopped";
  #probes = 0;
  #hasHttpFailed = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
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

  /** @param {Transport | undefined} last The one that worked before. */
  dial(last) {
    this.#phase = "dialing";
    this.#probes = 0;
    this.#after(last === "http" ? 0 : HEAD_START_MS, () => this.#try("http"));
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
    clearTimeout(this.#timer);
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
    const type = attempt(() => JSON.parse(event.data)[0].type);
    // A working connection is given up only for another one that works.
    if (!type || (this.#phase === "probing" && type !== "welcome")) return this.#failed(transport);
    this.#trying.delete(transport);
    if (transport === "websocket") this.stop();
    else {
      this.#phase = "probing";
      if (this.#trying.size) this.#limitProbe();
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
    else if (this.#trying.size) this.#after(HEAD_START_MS, () => this.#try("http"));
    else this.#listener.failed();
  }

  /** Soon at first, since the WebSocket may have failed only because the server was restarting. */
  #probeLater() {
    const ceiling = Math.min(1000 * 2 ** this.#probes++, MAX_PROBE_WAIT_MS);
    this.#after(ceiling * (0.5 + Math.random() / 2), () => this.#probe());
  }

  #probe() {
    if (this.#trying.size) return;
    this.#limitProbe();
    this.#try("websocket");
  }

  #limitProbe() {
    this.#after(PROBE_MS, () => this.#failed("websocket"));
  }

  /** @param {Transport} transport */
  #abandon(transport) {
    const socket = this.#trying.get(transport);
    this.#trying.delete(transport);
    socket?.close();
  }

  /** @type {(ms: number, action: () => void) => void} */
  #after(ms, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, ms);
  }
}
