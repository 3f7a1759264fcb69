const HIDDEN_MS = 10_000;

/** The wait between two polls, which is long in a hidden page. */
export class Pause {
  #isSkipped = false;
  /** @type {(() => void) | undefined} */
  #end;

  /** @param {number} ms */
  async wait(ms) {
    if (!this.#isSkipped) {
      let timer;
      await new Promise((resolve) => {
        this.#end = () => resolve(undefined);
        timer = setTimeout(resolve, globalThis.document?.hidden ? Math.max(ms, HIDDEN_MS) : ms);
      });
      clearTimeout(timer);
    }
    this.#isSkipped = false;
  }

  /** End the wait. If a poll is under way it may be too early, so the next wait is skipped. */
  skip() {
    this.#isSkipped = true;
    this.#end?.();
  }
}
