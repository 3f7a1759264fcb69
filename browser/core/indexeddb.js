/** @import { Storage } from "./types.js" */

const STORE = "entries";

/**
 * IndexedDB alone. A write that is made in a page's last milliseconds may not get in.
 * @param {string} [name] Of the database.
 * @returns {Storage}
 */
export function indexedDbAdapter(name = "sessionwire") {
  /** @type {Promise<IDBDatabase> | undefined} */
  let opening;
  const forget = () => {
    opening = undefined;
  };

  /** @type {() => Promise<IDBDatabase>} */
  const open = () =>
    new Promise((resolve, reject) => {
      const request = indexedDB.open(name, 1);
      request.onupgradeneeded = () => request.result.createObjectStore(STORE);
      request.onerror = () => reject(request.error);
      request.onsuccess = () => {
        const db = request.result;
        db.onclose = db.onversionchange = () => {
          db.close();
          forget();
        };
        resolve(db);
      };
    });

  /** @param {IDBTransactionMode} mode */
  const begin = async (mode) => {
    opening ??= open();
    return (await opening).transaction(STORE, mode);
  };

  /** @type {<T>(mode: IDBTransactionMode, work: (store: IDBObjectStore) => T) => Promise<T>} */
  const transact = async (mode, work) => {
    opening ??= open();
    const tried = opening;
    // Safari can close the connection of a page in the background without telling it.
    const transaction = await begin(mode).catch(() => {
      if (opening === tried) forget();
      return begin(mode);
    });
    const result = work(transaction.objectStore(STORE));
    transaction.commit(); // Now, since the page may be about to close or freeze.
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(result);
      transaction.onabort = () => reject(transaction.error);
    });
  };

  return {
    async read(prefix) {
      const { keys, values } = await transact("readonly", (store) => {
        const range = IDBKeyRange.bound(prefix, `${prefix}\uffff`);
        return { keys: store.getAllKeys(range), values: store.getAll(range) };
      });
      return keys.result.map((key, index) => [String(key), String(values.result[index])]);
    },
    write: (changes) =>
      transact("readwrite", (store) => {
        for (const [key, value] of changes) {
          if (value === null) store.delete(key);
          else store.put(value, key);
        }
      }),
  };
}
