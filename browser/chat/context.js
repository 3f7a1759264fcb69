// What the views of one conversation share.

/**
 * @typedef {object} Scope
 * @property {import("../core/session.js").Session} session
 * @property {(op: string, args: import("../core/types.js").Data) => Promise<unknown>} act Sends an
 *   op that applies only to what is on show.
 * @property {(error: Error) => void} showError
 * @property {() => void} focusInput Focuses the input that is on show.
 * @property {() => void} focusDraft Shows and focuses this context's input.
 * @property {() => void} releaseFocus Moves the focus off a button that is about to go.
 * @property {Context} [notes] An operator's second context, for writing notes.
 */

/** @typedef {import("./setup.js").Setup & Scope & import("./writing.js").Writing} Context */

/** @param {Context} context */
export const mayWrite = ({ session, wire }) => !session.error && wire.role !== "viewer";

/** @type {(context: Context) => Context[]} */
export const withNotesContext = (context) => (context.notes ? [context, context.notes] : [context]);
