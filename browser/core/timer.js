/** A timeout that can be restarted. Starting it cancels the action that was waiting. */
export class Timer {
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #id;

  /** @type {(ms: number, action: () => void) => void} */
  start(ms, action) {
    this.stop();
    this.#id = setTimeout(action, ms);
  }

  stop() {
    clearTimeout(this.#id);
  }
}

/** @type {(ms: number) => Promise<void>} */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {number} failures Gives the longest wait before the next try, in milliseconds. */
export const backoff = (failures) => Math.min(1000 * 2 ** failures, 30_000);
