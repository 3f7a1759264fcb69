// What the server refused: kept until the person has seen it, and said in plain words.

import { notesOf } from "../core/optimistic.js";
import { isEqual } from "../core/patch.js";

/** @import { Data, State } from "../core/types.js" */
/** @import { Say } from "./texts.js" */

/** @typedef {{op: string, args: Data, at: number, code?: string, reason: string}} Failure */

const ACTIONS = ["retry", "update", "switch", "cancel", "respond", "react"];

/**
 * The entry under which a refusal is kept, if it is one to show. With no value it is deleted.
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
  return isAction ? [`failed/${session}/${args.messageId ?? ""}`, failure] : undefined;
}

/** @type {(failure: Partial<Failure>, say: Say) => string} The server's own words may name ids. */
export function reasonOf({ op, code, reason = "" }, say) {
  if (code === "expired") return say("expired");
  if (code === "too_large" && /\d bytes/.test(reason)) return say("tooLong");
  if (op === "message.add" || (code !== "conflict" && code !== "not_found")) return reason;
  if (op === "session.update") return say("assigneeChanged");
  return say(op === "message.respond" ? "noLongerAsked" : "movedOn");
}

/** @type {(failure: Failure, state: State) => boolean} Another tab or press may have done it. */
export function isDoneAnyway({ op, args }, state) {
  if (op === "session.update") return (state.metadata.assignee ?? null) === args.assignee;
  const message = [...state.messages, ...notesOf(state)].find(({ id }) => id === args.messageId);
  if (op === "message.switch") return message?.version === args.version;
  if (op !== "message.respond") return !!args.content && message?.content === args.content;
  /** @type {Data | undefined} */
  const part = message?.parts?.find(({ id }) => id === args.partId);
  const response = part?.response;
  return isEqual(response?.approved ?? response, args.value);
}
