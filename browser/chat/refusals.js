// What the server refused: kept until the person has seen it, and said in plain words.

import { notesOf } from "../core/optimistic.js";
import { isEqual } from "../core/patch.js";
import { responseOf } from "./messages.js";

/** @import { Data, State } from "../core/types.js" */
/** @import { Translate } from "./texts.js" */

/** @typedef {{op: string, args: Data, at: number, code?: string, reason: string}} Failure */

const ACTIONS = ["retry", "update", "switch", "cancel", "respond", "react"];

/**
 * The name in the storage of a refused action. With no message, it is the session's own.
 * @type {(session: string, messageId?: string) => string}
 */
export const failureName = (session, messageId = "") => `failed/${session}/${messageId}`;

/**
 * What to store for a refusal, if it is one to show. An entry with no value deletes.
 * @type {(refusal: Failure & {session: string}) => [name: string, value?: Failure] | undefined}
 */
export function entryOf({ session, ...failure }) {
  const { op, args, code, reason } = failure;
  if (op === "message.add" && args.messageId) {
    // The ids are random, so one that is taken belongs to an earlier copy that did arrive.
    const hasArrived = code === "conflict" && reason.startsWith('"messageId"');
    return [`unsent/${session}/${args.type}/${args.messageId}`, hasArrived ? undefined : failure];
  }
  const isTakeover = op === "session.update" && "assignee" in args;
  const isAction = isTakeover || ACTIONS.some((verb) => op === `message.${verb}`);
  return isAction ? [failureName(session, args.messageId ?? ""), failure] : undefined;
}

/** @type {(failure: Partial<Failure>, t: Translate) => string} Ours, where the server's would name ids. */
export function reasonOf({ op, code, reason = "" }, t) {
  if (code === "expired") return t("expired");
  if (code === "too_large" && /\d bytes/.test(reason)) return t("tooLong");
  if (op === "message.add" || (code !== "conflict" && code !== "not_found")) return reason;
  if (op === "session.update") return t("assigneeChanged");
  return t(op === "message.respond" ? "noLongerAsked" : "movedOn");
}

/** @type {(failure: Failure, state: State) => boolean} Another tab or press may have done it. */
export function isDoneAnyway({ op, args }, state) {
  if (op === "session.update") return (state.metadata.assignee ?? null) === args.assignee;
  const message = [...state.messages, ...notesOf(state)].find(({ id }) => id === args.messageId);
  if (op === "message.switch") return message?.version === args.version;
  if (op !== "message.respond") return !!args.content && message?.content === args.content;
  const part = message?.parts?.find(({ id }) => id === args.partId);
  return isEqual(part && responseOf(part), args.value);
}
