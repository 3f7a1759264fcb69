const STORED = "demo/cut";

/**
 * Options for `connect` that leave it no network while the switch is on, even after a reload.
 * @param {HTMLInputElement} cut
 */
export function switchedNetwork(cut) {
  /** @type {WebSocket | undefined} */
  let latest;
  cut.checked = sessionStorage.getItem(STORED) === "true";
  cut.addEventListener("change", () => {
    sessionStorage.setItem(STORED, String(cut.checked));
    if (cut.checked) latest?.close();
    else dispatchEvent(new Event("online"));
  });

  class SwitchedSocket extends WebSocket {
    /** @param {string | URL} url */
    constructor(url) {
      if (cut.checked) throw new Error("The network is cut.");
      super(url);
      latest = this;
    }
  }

  /** @type {typeof fetch} Without this, the client would go on over HTTP. */
  const switchedFetch = (...request) =>
    cut.checked ? Promise.reject(new Error("The network is cut.")) : fetch(...request);

  return { WebSocket: SwitchedSocket, fetch: switchedFetch };
}
