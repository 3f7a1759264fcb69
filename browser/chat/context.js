/**
 * What the element was given.
 * @typedef {object} Setup
 * @property {import("../core/wire.js").Wire} wire
 * @property {import("./texts.js").Say} say
 * @property {"user" | "assistant"} writesAs
 * @property {string | null} remoteImages The attribute.
 * @property {import("./attachments.js").Upload} [upload]
 * @property {(text: string) => void} announce Tells a screen reader.
 */

/**
 * What the views of one conversation share.
 * @typedef {Setup & {
 *   session: import("../core/session.js").Session,
 *   complain: (error: Error) => void,
 *   focusInput: () => void,
 * }} Context
 */

export {};
