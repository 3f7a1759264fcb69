import { SessionwireError } from "./errors.js";
import { isContainer } from "./patch.js";

const utf8 = new TextEncoder();

/** @param {string} text */
export const sizeOf = (text) => utf8.encode(text).length;

/** @param {string} text */
export const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

/** `crypto.randomUUID` is missing on plain http. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(14)), (n) => (n % 36).toString(36)).join("");

/**
 * A message as JSON. Throws for a value that would make the server reject the whole frame.
 * @param {object} message
 * @param {number} maxBytes
 * @param {number} maxDepth Of a value. The server counts exactly; this check allows for the envelope.
 */
export function encode(message, maxBytes, maxDepth) {
  check("message", message, maxDepth + 3);
  const text = JSON.stringify(message);
  const size = sizeOf(text);
  if (size > maxBytes) {
    throw new SessionwireError("too_large", `This is ${size} bytes, and the limit is ${maxBytes}.`);
  }
  return text;
}

/** @type {(name: string, value: any, levels: number) => void} */
function check(name, value, levels) {
  let problem;
  if (typeof value?.toJSON === "function") {
    check(name, value.toJSON(), levels - 1);
  } else if (typeof value === "string") {
    if (/\p{Surrogate}/u.test(value)) problem = "holds half an emoji. Send whole characters";
  } else if (typeof value === "number" || typeof value === "bigint") {
    if (typeof value === "bigint" || !(Math.abs(value) <= 2 ** 53)) {
      problem = `is ${value}, which is not a number within ±2^53`;
    }
  } else if (isContainer(value)) {
    if (levels <= 0) problem = "is nested too deeply";
    else {
      for (const [key, item] of Object.entries(value)) {
        check(name, key, 0);
        check(Array.isArray(value) ? name : key, item, levels - 1);
      }
    }
  }
  if (problem) throw new SessionwireError("invalid", `${JSON.stringify(name)} ${problem}.`);
}

/**
 * A JWT's claims, unverified. Any other token has none.
 * @param {string} [token]
 * @returns {Record<string, any>}
 */
export function claimsOf(token = "") {
  try {
    const base64 = token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
    return JSON.parse(new TextDecoder().decode(fromBase64(base64))) ?? {};
  } catch {
    return {};
  }
}
