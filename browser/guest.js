import { claimsOf } from "./core/encode.js";
import { attempt } from "./core/errors.js";

const STORED = "sessionwire/1/guest/";

/**
 * A `token` for anonymous visitors, on a server with guests on. It is kept in localStorage, so the
 * visitor stays the same subject in every tab, and renewed when half of its time is over.
 * @param {string | URL} url The server, with its prefix.
 * @returns {() => Promise<string>}
 */
export function guestToken(url) {
  /** @type {string | undefined} */
  let token;
  let asked = false;

  async function fetchToken() {
    const route = `${new URL(url, document.baseURI).href.replace(/\/+$/, "")}/v1/guests`;
    token = attempt(() => localStorage.getItem(STORED + route)) ?? token;
    // A second call can mean that the server refused the token, so only the first skips renewal.
    const trusted = !asked && token && isFresh(token);
    asked = true;
    if (trusted && token) return token;
    /** @param {string} [old] */
    const post = (old) =>
      fetch(route, { method: "POST", headers: old ? { authorization: `Bearer ${old}` } : {} });
    let response = await post(token).catch((error) => {
      if (!token) throw error;
    });
    if (response?.status === 401) response = await post();
    if (response?.ok) {
      const fresh = (await response.json()).token;
      token = fresh;
      attempt(() => localStorage.setItem(STORED + route, fresh));
    }
    if (!token) throw new Error((await response?.json())?.message);
    return token;
  }

  // Two tabs that open together must not become two guests. Plain http has no locks.
  return async () =>
    navigator.locks ? await navigator.locks.request(STORED, fetchToken) : fetchToken();
}

/** @param {string} token */
function isFresh(token) {
  const { iat, exp } = claimsOf(token);
  return Date.now() / 1000 < (iat + exp) / 2;
}
