import { fromBase64 } from "./encode.js";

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
