// Noticing that a sign-in is over, so that what only staff may see leaves the screen.

import { connectionOfWire } from "../core/wire.js";

/** @import { Wire } from "../core/wire.js" */

/** One long timer would stop while a laptop sleeps. */
const CHECK_MS = 1000;

/** @param {Wire} wire */
export const hasLapsed = (wire) => connectionOfWire(wire).hasLapsed;

/** @type {(wire: Wire, listener: () => void) => () => void} Calls it when `hasLapsed` changes. */
export function watchLapse(wire, listener) {
  let was = false;
  const timer = setInterval(() => {
    if (was === hasLapsed(wire)) return;
    was = !was;
    listener();
  }, CHECK_MS);
  return () => clearInterval(timer);
}
