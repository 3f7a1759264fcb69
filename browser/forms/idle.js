import { connectionOf } from "../core/session.js";
import { Timer } from "../core/timer.js";

/** @import { Form } from "../core/session.js" */

const WARNING_MS = 120_000;

/**
 * Watch for the idle timeout, which clears a form's sensitive answers.
 * @param {Form} form
 * @param {() => void} changed Called when the result of `isNear` may have changed.
 */
export function watchIdle(form, changed) {
  const { session } = form;
  let lastOpAt = 0;
  const timer = new Timer();

  function isNear() {
    const { welcome, welcomedAt } = connectionOf(session);
    timer.stop();
    if (!welcome || !form.current || session.state.status !== "active") return false;
    const onServer = Math.max(form.current.lastUpdatedAt, session.state.metadata.lastActiveAt ?? 0);
    const activeAt = Math.max(lastOpAt, onServer - welcome.now + welcomedAt); // By this device's clock.
    const { idleTimeout } = welcome.limits;
    const wait = activeAt + idleTimeout - Math.min(WARNING_MS, idleTimeout / 2) - Date.now();
    if (wait > 0) timer.start(Math.min(wait, WARNING_MS), changed);
    return wait <= 0;
  }

  const stopListening = session.on("*", ({ id }) => {
    if (!id || session.status !== "live") return;
    const wasNear = isNear();
    lastOpAt = Date.now();
    if (wasNear) changed();
  });
  const stop = () => {
    stopListening();
    timer.stop();
  };
  return { isNear, stop };
}
