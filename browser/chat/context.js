/**
 * Stores a file, and says where it is.
 * @typedef {{url: string, mediaType?: string, filename?: string, size?: number}} Uploaded
 * @typedef {(file: File) => Uploaded | Promise<Uploaded>} Upload
 */

/**
 * What the element was given.
 * @typedef {object} Setup
 * @property {import("../core/wire.js").Wire} wire
 * @property {import("./texts.js").Say} say
 * @property {"user" | "assistant"} writesAs
 * @property {string | null} remoteImages The attribute.
 * @property {Upload} [upload]
 * @property {(text: string) => void} announce Tells a screen reader.
 */

/**
 * What the views of one conversation share.
 * @typedef {Setup & {
 *   session: import("../core/session.js").Session,
 *   showError: (error: Error) => void,
 *   focusInput: () => void,
 * }} Context
 */

export {};
