// What a conversation's list shows: each message, with what may be done with it now.

import { notesOf } from "../core/optimistic.js";
import { mayWrite, withNotesContext } from "./context.js";
import { describeFile } from "./draft.js";
import { retriable } from "./messages.js";
import { reasonOf } from "./refusals.js";
import { isStaff } from "./setup.js";
import { recentOf } from "./staff.js";
import { withParts } from "./unsent.js";
import { waitingOps } from "./waiting.js";

/** @import { Message } from "../core/types.js" */
/** @import { Context } from "./context.js" */
/** @import { UnsentMessage } from "./unsent.js" */
/** @import { WaitingOp } from "./waiting.js" */

/**
 * @typedef {object} Row
 * @property {Message} message
 * @property {boolean} [isWritable] The person may react, approve or send again.
 * @property {boolean} [isEditable]
 * @property {boolean} [maySwitch]
 * @property {string} [question] The id of the message to retry, to regenerate this one.
 * @property {WaitingOp} [waiting] The latest action on it that the server has yet to confirm.
 * @property {UnsentMessage} [unsent]
 * @property {string} [note] Replaces its usual status.
 */

/** @type {(context: Context, messages: Message[], isStopped: boolean) => Row[]} */
export function messageRows(context, messages, isStopped) {
  const { session, wire, writesAs, t } = context;
  if (!mayWrite(context)) return messages.map((message) => ({ message }));
  const recent = session.state.messages; // Archived messages can't be retried.
  const written = recent.filter(({ type }) => type === writesAs);
  if (isStaff(context)) written.push(...notesOf(session.state));
  const own = new Set(written.filter(({ by }) => by === wire.sub).map(({ id }) => id));
  const switchable = new Set(isStaff(context) ? [] : retriable(session.state, wire.sub));
  const asked = recent.findLast(({ type }) => type === "user");
  const answer = isStopped ? asked : asked && lastAnswerTo(asked, recent);
  const regenerated = asked && switchable.has(asked) && answer;
  const waiting = new Map(waitingOps(session).map((op) => [op.args.messageId, op]));
  return messages.map((message) => ({
    message,
    isWritable: true,
    isEditable: own.has(message.id),
    maySwitch: switchable.has(message),
    question: regenerated && message.id === regenerated.id ? asked?.id : undefined,
    waiting: waiting.get(message.id),
    note: isStopped && message === asked && !waiting.has(asked.id) ? t("cancelled") : undefined,
  }));
}

/** @type {(question: Message, messages: Message[]) => Message | undefined} */
const lastAnswerTo = (question, messages) =>
  messages
    .slice(messages.indexOf(question))
    .findLast(({ type, replyTo = question.id }) => type === "assistant" && replyTo === question.id);

/** @type {WeakMap<UnsentMessage, Message>} Cached, since a new object would redraw its row. */
const unsentMessages = new WeakMap();

/** @type {(context: Context) => Row[]} */
export const unsentRows = (context) => withNotesContext(context).flatMap(unsentOfType);

/** @type {(context: Context) => Row[]} */
function unsentOfType(context) {
  const { session, t, unsent, writesAs } = context;
  const shown = new Set(recentOf(session.state, writesAs).map(({ id }) => id));
  const entries = unsent.all().filter(({ args }) => !shown.has(args.messageId));
  return entries.map((entry) => {
    const { messageId: id, ...written } = withParts(entry.args, entry.files ?? []);
    const uploads = unsent.waitingForUploads.has(id);
    const missing = (entry.files ?? []).filter(({ part }) => !part);
    const files = missing.map((file) => describeFile(file, t)).join(" ");
    const reason = files || reasonOf({ ...entry, op: "message.add" }, t) || t("pageClosed");
    const message = unsentMessages.get(entry) ?? {
      ...written,
      id,
      type: written.type,
      content: written.content,
      status: "done",
      timestamp: 0,
    };
    unsentMessages.set(entry, message);
    const note = uploads ? files || t("sending") : t("notSent", { reason });
    return { message, unsent: entry, note, isWritable: mayWrite(context) };
  });
}
