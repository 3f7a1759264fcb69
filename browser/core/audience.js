import { emptyState } from "./patch.js";

/** @import { Audience, State } from "./types.js" */

/** @type {(role?: string) => Audience} */
export const audienceOf = (role = "") =>
  ["operator", "service", "admin"].includes(role) ? "staff" : "user";

/**
 * Only the keys that every user gets, since an app's own may be for staff. It is the same object
 * if it has no others.
 * @param {State} state
 * @returns {State}
 */
export function withoutStaffContent(state) {
  const shared = emptyState(state.id);
  const kept = Object.entries(state).filter(([key]) => Object.hasOwn(shared, key));
  if (kept.length === Object.keys(state).length) return state;
  return /** @type {State} */ (Object.fromEntries(kept));
}
