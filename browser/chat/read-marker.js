/** @import { Session } from "../core/session.js" */

/** Tells the server how far a conversation has been read. */
export class ReadMarker {
  #isInViewport = false;
  #isEndShown = false;
  /** Messages have changed since the last mark. Other events, such as a form's, need none. */
  #hasChanged = true;
  #seen = 0;
  #lifetime = new AbortController();
  #observer;
  #cleanups;
  #session;
  #marked;

  /**
   * @param {Session} session
   * @param {Element} element
   * @param {(seq: number) => void} marked
   */
  constructor(session, element, marked) {
    this.#session = session;
    this.#marked = marked;
    const update = () => this.update(this.#isEndShown);
    this.#observer = new IntersectionObserver((entries) => {
      this.#isInViewport = entries[entries.length - 1].isIntersecting;
      update();
    });
    this.#observer.observe(element);
    const { signal } = this.#lifetime;
    document.addEventListener("visibilitychange", update, { signal });
    addEventListener("pagehide", () => this.#send(), { signal, capture: true });
    const changed = () => {
      this.#hasChanged = true;
    };
    this.#cleanups = [
      session.on("*", ({ name }) => name.startsWith("message-") && changed()),
      session.on("ready", ({ resumed }) => resumed || changed()),
    ];
  }

  /** @param {boolean} isEndShown The log is uncovered, and scrolled to its end. */
  update(isEndShown) {
    const { seq, state } = this.#session;
    this.#isEndShown = isEndShown;
    const isReading = isEndShown && this.#isInViewport && !document.hidden;
    if (isReading && this.#hasChanged && (state.messages.length || state.staff?.notes)) {
      this.#hasChanged = false;
      this.#seen = seq;
    }
    // An answer that grows is marked once, when it ends or the person looks away.
    if (!isReading || !state.messages.some(({ status }) => status === "streaming")) this.#send();
  }

  dispose() {
    this.#send();
    this.#observer.disconnect();
    this.#lifetime.abort();
    for (const cleanup of this.#cleanups) cleanup();
  }

  #send() {
    const seq = this.#seen;
    this.#seen = 0;
    if (!seq || this.#session.error) return;
    this.#session.op("session.read", { seq });
    this.#marked(seq);
  }
}
