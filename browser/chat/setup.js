// What all views of one element share.

/**
 * Stores a file, and says where it is.
 * @typedef {{url: string, mediaType?: string, filename?: string, size?: number}} Uploaded
 * @typedef {(file: File) => Uploaded | Promise<Uploaded>} Upload
 */

/**
 * @typedef {object} Setup
 * @property {import("../core/wire.js").Wire} wire
 * @property {import("./texts.js").Translate} t
 * @property {"user" | "assistant" | "system"} writesAs The type of new messages. `system` is a note.
 * @property {string | null} remoteImages The attribute.
 * @property {import("./chat-storage.js").ChatStorage} storage
 * @property {Upload} [upload]
 * @property {(text: string) => void} announce Tells a screen reader.
 */

/**
 * A chat that is not an operator's is the customer's view, whoever is signed in.
 * @param {Setup} setup
 */
export const isStaff = ({ writesAs }) => writesAs !== "user";
