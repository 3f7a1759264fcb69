/** @import { Session } from "../core/session.js" */

/** Tells the server how far a conversation has been in front of the person. */
export class ReadMarker {
  #isInViewport = false;
  #isUncovered = false;
  /** Messages have changed since the last mark. Other events, such as a form's, need none. */
  #hasNews = true;
  #seen = 0;
  #lifetime = new AbortController();
  #observer;
  #stops;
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
    const update = () => this.update(this.#isUncovered);
    this.#observer = new IntersectionObserver((entries) => {
      this.#isInViewport = entries[entries.length - 1].isIntersecting;
      update();
    });
    this.#observer.observe(element);
    const { signal } = this.#lifetime;
    document.addEventListener("visibilitychange", update, { signal });
    addEventListener("pagehide", () => this.#send(), { signal, capture: true });
    const news = () => {
      this.#hasNews = true;
    };
    this.#stops = [
      session.on("*", ({ name }) => name.startsWith("message-") && news()),
      session.on("ready", ({ resumed }) => resumed || news()),
    ];
  }

  /** @param {boolean} isUncovered The end of the conversation is on show, if the page is. */
  update(isUncovered) {
    const { seq, state } = this.#session;
    this.#isUncovered = isUncovered;
    const isReading = isUncovered && this.#isInViewport && !document.hidden;
    if (isReading && this.#hasNews && (state.messages.length || state.staff?.notes)) {
      this.#hasNews = false;
      this.#seen = seq;
    }
    // An answer that grows is marked once, when it ends or the person looks away.
    if (!isReading || !state.messages.some(({ status }) => status === "streaming")) this.#send();
  }

  dispose() {
    this.#send();
    this.#observer.disconnect();
    this.#lifetime.abort();
    for (const stop of this.#stops) stop();
  }

  #send() {
    const seq = this.#seen;
    this.#seen = 0;
    if (!seq || this.#session.error) return;
    this.#session.op("session.read", { seq });
    this.#marked(seq);
  }
}
