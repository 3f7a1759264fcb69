/** @param {string | URL} url Gives it as an absolute `http(s)` address, with no trailing slash. */
export function serverUrl(url) {
  const { origin, pathname } = new URL(url, globalThis.document?.baseURI);
  return origin.replace(/^ws/, "http") + pathname.replace(/\/+$/, "");
}
