// How this browser's own writes look before the server has them.

import { withFormOp } from "./optimistic-forms.js";
import { apply, lookup } from "./patch.js";

/** @import { Request } from "./outbox.js" */
/** @import { Message, State } from "./types.js" */

/**
 * @param {State} confirmed
 * @param {Iterable<Request>} requests
 * @param {string | undefined} sub
 * @returns {State}
 */
export function withPending(confirmed, requests, sub) {
  const known = new Set(confirmed.messages.map((message) => message.id));
  const copies = new Set();
  let state = confirmed;
  for (const request of requests) {
    const { op, args } = request.message;
    try {
      if (op === "message.add" && args.messageId && !known.has(args.messageId)) {
        request.preview ??= pendingMessage(request, sub);
        state = apply(state, [["add", ["messages"], request.preview]], copies);
      } else if (op.startsWith("form.") && lookup(state.forms, [args.formId])) {
        const form = withFormOp(state.forms[args.formId], request.message, request.storable);
        state = apply(state, [["set", ["forms", args.formId], form]], copies);
      }
    } catch {
      // The op doesn't apply to this state, so the server will refuse it.
    }
  }
  return state;
}

/** @type {(request: Request, by: string | undefined) => Message} */
function pendingMessage({ message, queuedAt: timestamp }, by) {
  const { messageId: id, streaming, content = "", ...rest } = message.args;
  return {
    ...rest,
    id,
    content,
    by,
    status: streaming ? "streaming" : "done",
    timestamp,
    pending: true,
  };
}
