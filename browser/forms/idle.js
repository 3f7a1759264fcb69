import { linkOf } from "../core/session.js";

/** @import { Form } from "../core/session.js" */

const WARNING_MS = 120_000;

/** Knows when the idle timeout is near, which clears a form's sensitive answers. */
export class IdleWatch {
  /** When the session last had an op, by this device's clock. */
  #activeAt = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #form;
  #changed;
  #stop;

  /**
   * @param {Form} form
   * @param {() => void} changed
   */
  constructor(form, changed) {
    this.#form = form;
    this.#changed = changed;
    this.#stop = form.session.on("*", ({ id }) => {
      if (!id || form.session.status !== "live") return;
      const wasNear = this.isNear();
      this.#activeAt = Date.now();
      if (wasNear) changed();
    });
  }

  stop() {
    this.#stop();
    clearTimeout(this.#timer);
  }

  /** If it isn't, `changed` is called once it is. */
  isNear() {
    const { session, current } = this.#form;
    const { welcome, welcomedAt } = linkOf(session);
    clearTimeout(this.#timer);
    if (!welcome || !current || session.state.status !== "active") return false;
    const known = Math.max(current.lastUpdatedAt, session.state.metadata.lastActiveAt ?? 0);
    const activeAt = Math.max(this.#activeAt, known - welcome.now + welcomedAt);
    const { idleTimeout } = welcome.limits;
    const wait = activeAt + idleTimeout - Math.min(WARNING_MS, idleTimeout / 2) - Date.now();
    if (wait > 0) this.#timer = setTimeout(this.#changed, Math.min(wait, WARNING_MS));
    return wait <= 0;
  }
}
