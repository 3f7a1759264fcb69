import { sleep, Timer } from "../timer.js";

/** @import { Data } from "../types.js" */

/** A request fails after this long without progress. */
const TIMEOUT_MS = 15_000;
/** Hooks may hold an op for this long by default. Sent again, it would only start over. */
const HOOKS_MS = 30_000;
/** The slowest upload that is waited for. */
const BYTES_PER_MS = 5;

/**
 * @typedef {object} RequestOptions
 * @property {string} [method]
 * @property {string} [body]
 * @property {Record<string, string>} [headers]
 * @property {string} [token] In place of the connection's.
 * @property {AbortController} [abort]
 * @property {number} [heartbeat] How long a healthy response may be silent.
 */

/** The HTTP requests of one connection. Each gives the server's answer or error, or else throws. */
export class Requests {
  /** @type {string | undefined} */
  token;
  /** @type {string | undefined} Once set, the server refuses a cookie that has become another's. */
  sub;
  #isClosed = false;
  /** @type {Set<AbortController>} */
  #running = new Set();
  #url;
  #fetch;

  /**
   * @param {string} url
   * @param {typeof fetch} implementation
   */
  constructor(url, implementation) {
    this.#url = url;
    this.#fetch = implementation;
  }

  /** @type {(path: string, body?: string, token?: string) => Promise<{value?: any, error?: Data}>} */
  async json(path, body, token) {
    let text = "";
    const error = await this.#request(path, { body, token }, (chunk) => {
      text += chunk;
    });
    return error ? { error } : { value: JSON.parse(text) };
  }

  /** @param {string} path Resolves to the server's error, if there is one. */
  delete(path) {
    return this.#request(path, { method: "DELETE" }, () => {});
  }

  /**
   * Read server-sent events to their end. `EventSource` could send no token.
   * @type {(path: string, options: RequestOptions, receive: (message: Data) => void) => Promise<void>}
   */
  async events(path, options, receive) {
    let rest = "";
    const error = await this.#request(path, options, (chunk) => {
      const lines = chunk.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith("data:")) receive(JSON.parse(line.slice(5)));
    });
    if (error) receive(error);
  }

  close() {
    this.#isClosed = true;
    for (const abort of this.#running) abort.abort();
  }

  /** @type {(path: string, options: RequestOptions, receive: (chunk: string) => void) => Promise<Data | undefined>} */
  async #request(path, options, receive) {
    for (;;) {
      const error = await this.#attempt(path, options, receive);
      if (!isBriefRateLimit(error)) return error;
      await waitToRetry(error);
    }
  }

  /** @type {(path: string, options: RequestOptions, receive: (chunk: string) => void) => Promise<Data | undefined>} */
  async #attempt(path, options, receive) {
    const {
      body,
      headers,
      token = this.token,
      abort = new AbortController(),
      heartbeat = 0,
    } = options;
    if (this.#isClosed) throw new Error("closed");
    const timer = new Timer();
    /** @param {number} extra */
    const restartTimeout = (extra) => timer.start(TIMEOUT_MS + extra, () => abort.abort());
    this.#running.add(abort);
    restartTimeout(body ? HOOKS_MS + body.length / BYTES_PER_MS : 0);
    try {
      const response = await this.#fetch.call(globalThis, `${this.#url}/v1/${path}`, {
        method: options.method ?? (body ? "POST" : "GET"),
        body,
        headers: {
          ...headers,
          ...(body && { "content-type": "application/json" }),
          ...(token && { authorization: `Bearer ${token}` }),
          ...(this.sub && { "sessionwire-subject": encodeURIComponent(this.sub) }),
        },
        credentials: "include",
        signal: abort.signal,
      });
      if (!response.ok) {
        const error = await response.json();
        if (error.type !== "error" || !error.code) throw new Error("A proxy has answered.");
        return error;
      }
      if (response.status === 204) return undefined;
      const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
      const utf8 = new TextDecoder();
      for (let read = await reader.read(); !read.done; read = await reader.read()) {
        restartTimeout(heartbeat);
        receive(utf8.decode(read.value, { stream: true }));
      }
      return undefined;
    } catch (error) {
      abort.abort();
      throw error;
    } finally {
      timer.stop();
      this.#running.delete(abort);
    }
  }
}

/**
 * Over the rate limit, the server delays a socket's message but refuses a request. So a short
 * refusal is waited out here, and the app sees no difference.
 * @param {Data} [answer]
 */
export const isBriefRateLimit = (answer) =>
  answer?.code === "rate_limited" && answer.retryAfter <= 2000;

/** @param {Data} [error] */
export const waitToRetry = (error) => sleep(error?.retryAfter + 100 + Math.random() * 200);

/** @param {Data} args */
export const queryString = (args) =>
  new URLSearchParams(Object.entries(args).filter(([, value]) => (value ?? null) !== null));
