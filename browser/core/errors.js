/**
 * `code` is one of the server's, or this client's own: `expired` for a write that waited a day,
 * `storage` for something that could not be kept, and `closed`.
 */
export class SessionwireError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "SessionwireError";
    this.code = code;
  }
}

/** @type {<T>(action: () => T) => T | undefined} Undefined if it throws, as blocked storage does. */
export function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}
