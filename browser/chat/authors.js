/** @import { Message } from "../core/types.js" */
/** @import { Say } from "./texts.js" */

/** @param {Message} message An operator's answers have their name, or `true`, in `metadata.operator`. */
export const isFromOperator = ({ type, metadata }) => type === "assistant" && !!metadata?.operator;

/** @type {(message: Message, say: Say) => string} Empty for system and component messages. */
export function authorOf(message, say) {
  const { type, metadata } = message;
  if (!isFromOperator(message)) return type === "user" || type === "assistant" ? say(type) : "";
  return typeof metadata?.operator === "string" ? metadata.operator : say("operator");
}
