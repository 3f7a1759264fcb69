/**
 * What one connection's subscriptions and watches share.
 * @typedef {object} Link
 * @property {import("./requests.js").Requests} requests
 * @property {import("./streams.js").Streams} streams
 * @property {{size: number}} feeds
 * @property {number} heartbeat
 * @property {import("../types.js").Audience} [audience] If it changes, the connection ends.
 * @property {(messages: import("../types.js").Data[]) => void} deliver
 * @property {() => void} fail
 */

export {};
