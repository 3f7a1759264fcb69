/** On HTTP/1.1 a browser has six connections to a server, for all its tabs and all their needs. */
const SLOTS = 2;
const RETRY_MS = 300_000;

/** Decides whether a session may hold a connection open. The others poll. */
export class Streams {
  #bufferedUntil = 0;
  #origin;

  /** @param {string} url */
  constructor(url) {
    this.#origin = new URL(url).origin;
  }

  /** A proxy buffers streams, so only poll for a while. */
  noteBuffered() {
    this.#bufferedUntil = performance.now() + RETRY_MS;
  }

  /** @param {() => Promise<void>} stream Is run only if a slot is free, and holds it meanwhile. */
  async ifFree(stream) {
    if (globalThis.document?.hidden || performance.now() < this.#bufferedUntil) return;
    try {
      for (let slot = 0; slot < SLOTS; slot++) {
        const name = `sessionwire/stream/${this.#origin}/${slot}`;
        const wasFree = await navigator.locks.request(name, { ifAvailable: true }, async (lock) => {
          if (lock) await stream();
          return !!lock;
        });
        if (wasFree) return;
      }
    } catch {
      // The stream broke, or there are no locks to count the tabs' streams with. Polls go on.
    }
  }
}
