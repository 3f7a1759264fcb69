import { attempt } from "./errors.js";

/** @import { Connection } from "./connection.js" */

const SCAN_MS = 15_000;

/** @param {Connection} connection To the subject's other tabs. Blocked site data may forbid it. */
const channelOf = ({ store }) => store && attempt(() => new BroadcastChannel(store.prefix));

/** @param {Connection} connection */
function forgetHere({ events, socket, store, earlyStore, sub }) {
  events.emit("signedOut");
  socket.forgetToken(sub);
  return Promise.all([store?.clear(), earlyStore.clear()]);
}

/**
 * Delete what is stored of the subject, and stop its other tabs from storing it again.
 * @param {Connection} connection
 */
export function forgetSubject(connection) {
  const channel = channelOf(connection);
  channel?.postMessage("forget");
  channel?.close();
  return forgetHere(connection);
}

/**
 * Reacts to the page: the network changing, the page hiding or closing, and other tabs' ops.
 * @param {Connection} connection
 */
export function followLifecycle(connection) {
  const closed = new AbortController();
  /** @type {BroadcastChannel | undefined} */
  let channel;
  let paused = false;
  /** The key that this page stored as it went into the back-forward cache. */
  let marker = "";
  let announcing = false;

  /** @type {(target: EventTarget, name: string, listener: (event: any) => void) => void} */
  const on = (target, name, listener) =>
    target.addEventListener(name, listener, { signal: closed.signal });

  function openChannel() {
    channel?.close();
    channel = channelOf(connection);
    channel?.addEventListener("message", ({ data }) =>
      data === "forget" ? forgetHere(connection) : connection.loadStoredOps(),
    );
  }

  function closeChannel() {
    if (connection.outbox.waiting().length) channel?.postMessage("ops");
    channel?.close();
    channel = undefined;
  }

  function save() {
    for (const replica of connection.replicas.values()) replica.save();
    connection.store?.flush();
  }

  function wake() {
    if (!paused) connection.socket.wake();
  }

  connection.events.on("identified", openChannel);
  openChannel();
  // Another tab may have a working socket, and can show these ops in any case.
  connection.events.on("storedOffline", () => {
    if (announcing) return;
    announcing = true;
    setTimeout(() => {
      announcing = false;
      channel?.postMessage("ops");
    }, 100);
  });
  // A tab that crashed could not announce its stored ops.
  const scan = setInterval(() => connection.loadStoredOps(), SCAN_MS);
  const cleanup = setTimeout(() => connection.store?.deleteExpired(), SCAN_MS);

  on(window, "online", wake);
  on(window, "offline", wake);
  on(document, "resume", wake);
  on(document, "visibilitychange", () => (document.hidden ? save() : wake()));
  // An open socket or channel would keep the page out of the back-forward cache.
  on(window, "pagehide", ({ persisted }) => {
    paused = true;
    // A cached page gets no messages. If this key is gone on its return, the subject has signed out.
    const key = persisted && connection.store && `${connection.store.prefix}cached`;
    attempt(() => {
      if (key) localStorage.setItem(key, `${Date.now()} true`);
      marker = key || "";
    });
    save();
    closeChannel();
    connection.socket.stop();
  });
  on(window, "pageshow", () => {
    paused = false;
    if (marker && attempt(() => localStorage.getItem(marker)) === null) forgetHere(connection);
    marker = "";
    openChannel();
    wake();
  });

  connection.events.on("status", (status) => {
    if (status !== "closed") return;
    closed.abort();
    clearInterval(scan);
    clearTimeout(cleanup);
    closeChannel();
  });
}
