// The two libraries that render Markdown, as a bundler finds them. A page without a bundler can't
// resolve these names, so the server answers this file's address with its own packed copies.

export { default as DOMPurify } from "dompurify";
export { Marked } from "marked";
