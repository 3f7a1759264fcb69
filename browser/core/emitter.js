/**
 * Call the app's function. Its exception is reported, and stops nothing here.
 * @template T
 * @param {(value: T) => void} listener
 * @param {T} value
 */
export function callListener(listener, value) {
  try {
    listener(value);
  } catch (error) {
    (globalThis.reportError ?? console.error)(error);
  }
}

export class Emitter {
  /** @type {Map<string, Set<{listener: (value: any) => void}>>} */
  #listeners = new Map();

  /**
   * @param {string} name
   * @param {(value: any) => void} listener
   * @returns {() => void} Stops listening.
   */
  on(name, listener) {
    const entry = { listener };
    const entries = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, entries.add(entry));
    return () => void entries.delete(entry);
  }

  /** @type {(name: string) => Promise<void>} */
  next(name) {
    return new Promise((resolve) => {
      const stop = this.on(name, () => resolve(stop()));
    });
  }

  /**
   * @param {string} name
   * @param {unknown} [value]
   * @returns {boolean} Whether anyone listened.
   */
  emit(name, value) {
    const entries = this.#listeners.get(name) ?? new Set();
    const heard = entries.size > 0;
    for (const entry of [...entries]) if (entries.has(entry)) callListener(entry.listener, value);
    return heard;
  }
}
