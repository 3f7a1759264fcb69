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
 * @property {"user" | "assistant" | "system"} writesAs The last is for notes.
 * @property {string | null} remoteImages The attribute.
 * @property {import("./chat-storage.js").ChatStorage} storage
 * @property {Upload} [upload]
 * @property {(text: string) => void} announce Tells a screen reader.
 */

export {};
