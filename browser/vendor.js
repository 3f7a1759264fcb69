// The libraries that render Markdown, as a bundler finds them. A page without a bundler can't
// resolve these names, so the server answers this file's address with its own packed copies.

export { characterEntities } from "character-entities";
export { Lexer, Tokenizer } from "marked";

/** @typedef {(failures: number) => Promise<{default: any}>} Load */

/** @type {Load} */
// @ts-expect-error It comes without types.
export const loadHighlighter = () => import("@highlightjs/cdn-assets/es/highlight.min.js");
/** @type {Load} */
export const loadTypesetter = () => import("temml");
