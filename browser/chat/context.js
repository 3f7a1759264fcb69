/**
 * What the views of one conversation share. `act` sends an op that applies only to what is on show.
 * An operator's notes have a context of their own, `notes`. `focusDraft` goes to this context's
 * input, and `focusInput` to the one on show.
 * @typedef {import("./setup.js").Setup & import("./writing.js").Writing & {
 *   session: import("../core/session.js").Session,
 *   act: (op: string, args: import("../core/types.js").Data) => Promise<unknown>,
 *   showError: (error: Error) => void,
 *   focusInput: () => void,
 *   focusDraft: () => void,
 *   notes?: Context,
 *   releaseFocus: () => void,
 * }} Context
 */

export {};
