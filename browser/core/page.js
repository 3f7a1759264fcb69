/** @import { Link } from "./link.js" */

const SCAN_MS = 15_000;

/**
 * Ties a client to its page: the network, hiding and closing, and the other tabs.
 * @param {Link} link
 */
export function followPage(link) {
  const ending = new AbortController();
  /** @type {BroadcastChannel | undefined} */
  let tabs;
  let paused = false;
  let telling = false;

  /** @type {(target: EventTarget, name: string, listener: () => void) => void} */
  const on = (target, name, listener) =>
    target.addEventListener(name, listener, { signal: ending.signal });

  function meetTabs() {
    tabs?.close();
    tabs = link.shelf && globalThis.BroadcastChannel && new BroadcastChannel(link.shelf.name);
    tabs?.addEventListener("message", () => link.adopt());
  }

  function leaveTabs() {
    if (link.outbox.waiting().length) tabs?.postMessage("ops");
    tabs?.close();
    tabs = undefined;
  }

  function save() {
    for (const replica of link.replicas.values()) replica.save();
    link.shelf?.flush();
  }

  function wake() {
    if (!paused) link.socket.wake();
  }

  link.events.on("identified", meetTabs);
  meetTabs();
  // Another tab may have a working socket, and can show these ops in any case.
  link.events.on("stranded", () => {
    if (telling) return;
    telling = true;
    setTimeout(() => {
      telling = false;
      tabs?.postMessage("ops");
    }, 100);
  });
  // A tab that crashed told nobody.
  const scan = setInterval(() => link.adopt(), SCAN_MS);
  const sweep = setTimeout(() => link.shelf?.sweep(), SCAN_MS);

  on(window, "online", wake);
  on(window, "offline", wake);
  on(document, "resume", wake);
  on(document, "visibilitychange", () => (document.hidden ? save() : wake()));
  // An open socket or channel would keep the page out of the back-forward cache.
  on(window, "pagehide", () => {
    paused = true;
    save();
    leaveTabs();
    link.socket.stop();
  });
  on(window, "pageshow", () => {
    paused = false;
    meetTabs();
    wake();
  });

  link.events.on("status", (status) => {
    if (status !== "closed") return;
    ending.abort();
    clearInterval(scan);
    clearTimeout(sweep);
    leaveTabs();
  });
}
