/** @import { Message } from "../core/types.js" */
/** @import { Say } from "./texts.js" */

/** @param {Message} message A person's answers have their name, or `true`, in `metadata.operator`. */
export const isOperators = ({ type, metadata }) => type === "assistant" && !!metadata?.operator;

/** @type {(message: Message, say: Say) => string} Empty for what nobody says, such as a notice. */
export function authorOf(message, say) {
  const { type, metadata } = message;
  if (!isOperators(message)) return type === "user" || type === "assistant" ? say(type) : "";
  return typeof metadata?.operator === "string" ? metadata.operator : say("operator");
}
