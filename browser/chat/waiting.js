import { connectionOf } from "../core/session.js";

/** @import { Session } from "../core/session.js" */
/** @import { Data } from "../core/types.js" */

/** @typedef {{id: string, op: string, args: Data}} WaitingOp */

/**
 * The ops whose effect doesn't show yet. They include those of earlier pages and other tabs.
 * @type {(session: Session) => WaitingOp[]}
 */
export const waitingOps = (session) =>
  connectionOf(session)
    .outbox.waiting(session.id)
    .flatMap(({ message, shown }) => (shown ? [] : message));

/** @param {Session} session A second press would be refused, since the first changes what it meant. */
export const isChangingVersion = (session) =>
  waitingOps(session).some(({ op }) => op === "message.retry" || op === "message.switch");
