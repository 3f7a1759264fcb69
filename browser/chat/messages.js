// Facts about messages and their parts.

/** @import { Data, Message, State } from "../core/types.js" */
/** @import { Translate } from "./texts.js" */

/** @param {Message} message */
export const isStreaming = ({ status }) => status === "streaming";

/** @param {Message} message */
export const isOpen = ({ status }) => status === "streaming" || status === "waiting";

/** @type {(status: string) => status is "cancelled" | "failed" | "interrupted"} */
export const isCutShort = (status) =>
  status === "cancelled" || status === "failed" || status === "interrupted";

/** @param {{audience?: string, id: string}} content A message or a part. */
export const isForStaff = ({ audience }) => audience === "staff";

/** @param {Message} message An operator's answers have their name, or `true`, in `metadata.operator`. */
export const isFromOperator = ({ type, metadata }) => type === "assistant" && !!metadata?.operator;

/** @param {Data} part A tool's response, which some agents wrap as `{approved}`. */
export const responseOf = ({ response }) => response?.approved ?? response;

/**
 * It leaves out staff parts, which must not be pasted to a customer.
 * @param {Message} message
 */
export function textOf({ type, content, parts = [] }) {
  if (type === "component") return content.summary ?? "";
  const texts = parts.map((part) => part.type === "text" && !isForStaff(part) && part.text);
  return [content, ...texts].filter(Boolean).join("\n\n");
}

/** @type {(message: Message, t: Translate) => string} Empty for system and component messages. */
export function authorOf(message, t) {
  const { type, metadata } = message;
  if (!isFromOperator(message)) return type === "user" || type === "assistant" ? t(type) : "";
  return typeof metadata?.operator === "string" ? metadata.operator : t("operator");
}

/**
 * The subject's questions whose retry would hide no other person's words.
 * @type {(state: State, sub?: string) => Message[]}
 */
export function retriable({ messages, metadata }, sub) {
  const lastByOther = messages.findLastIndex(
    (message) => (message.type === "user" && message.by !== sub) || isFromOperator(message),
  );
  return metadata.assignee ? [] : messages.slice(lastByOther + 1).filter((m) => m.type === "user");
}
