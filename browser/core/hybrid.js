import { attempt } from "./errors.js";
import { indexedDbAdapter } from "./indexeddb.js";

/** @import { Storage } from "./types.js" */

/** @typedef {[key: string, value: string | null]} Change */

const PARKED = "parked:";
/** localStorage is small and blocks the page, so a longer write is parked only as the page hides. */
const SHORT_WRITE = 2 ** 16;

/**
 * The default storage. IndexedDB may not finish a write before the page ends, so until it has, the
 * write is parked in localStorage, which is synchronous. A deletion is parked as empty text.
 *
 * Every write replaces or removes its key's parked entry. So in any tab, a parked entry is newer
 * than what `main` holds.
 * @param {Storage} [main]
 * @returns {Storage}
 */
export function hybridAdapter(main = indexedDbAdapter()) {
  /** @type {Map<string, Change>} Each key's latest change, until `main` has it. */
  const unfinished = new Map();
  /** @type {Set<Change>} Those of them that are not parked yet. */
  const deferred = new Set();
  let closing = false;

  function parkDeferred() {
    for (const change of deferred) if (unfinished.get(change[0]) === change) park(change);
    deferred.clear();
  }

  // A phone kills a hidden page without a `pagehide`.
  globalThis.document?.addEventListener("visibilitychange", parkDeferred);
  globalThis.addEventListener?.("pagehide", () => {
    closing = true;
    parkDeferred();
  });
  globalThis.addEventListener?.("pageshow", () => {
    closing = false;
  });

  /** @type {Storage["write"]} */
  async function write(changes) {
    const length = changes.reduce(
      (sum, [key, value]) => sum + key.length + (value ?? "").length,
      0,
    );
    const isUrgent = length < SHORT_WRITE || closing || globalThis.document?.hidden;
    for (const change of changes) {
      unfinished.set(change[0], change);
      if (isUrgent && park(change)) continue;
      unpark(change[0]);
      deferred.add(change);
    }
    let isStored = false;
    try {
      await main.write(changes);
      isStored = true;
    } finally {
      // A page that closes aborts its transactions, and the next page needs those entries.
      const isAborted = !isStored && (closing || globalThis.document?.hidden);
      for (const change of changes) {
        deferred.delete(change);
        if (unfinished.get(change[0]) !== change) continue;
        unfinished.delete(change[0]);
        if (!isAborted && isParked(change)) unpark(change[0]);
      }
    }
  }

  return {
    write,
    async read(prefix) {
      const parked = parkedUnder(prefix);
      const entries = new Map(await main.read(prefix));
      /** @type {Change[]} */
      const missed = [];
      for (const change of parked) {
        const [key, value] = change;
        // A tab that is still open may have finished this write meanwhile, or made a newer one.
        if (!unfinished.has(key) && isParked(change)) {
          if ((entries.get(key) ?? null) === value) unpark(key);
          else missed.push(change);
        }
        if (value === null) entries.delete(key);
        else entries.set(key, value);
      }
      if (missed.length) {
        const moved = () => missed.filter(isParked).map(([key]) => unpark(key));
        main.write(missed).then(moved, () => {}); // If it fails they stay parked, and readable.
      }
      return [...entries];
    },
  };
}

/** @type {(change: Change) => boolean | undefined} Undefined if localStorage is full or blocked. */
const park = ([key, value]) =>
  attempt(() => {
    localStorage.setItem(PARKED + key, value ?? "");
    return true;
  });

/** @param {string} key */
const unpark = (key) => attempt(() => localStorage.removeItem(PARKED + key));

/** @param {Change} change */
const isParked = ([key, value]) =>
  attempt(() => localStorage.getItem(PARKED + key)) === (value ?? "");

/** @type {(prefix: string) => Change[]} */
const parkedUnder = (prefix) =>
  (attempt(() => Object.keys(localStorage)) ?? [])
    .filter((key) => key.startsWith(PARKED + prefix))
    .map((key) => ({ key, text: localStorage.getItem(key) }))
    .flatMap(({ key, text }) => (text === null ? [] : [[key.slice(PARKED.length), text || null]]));
