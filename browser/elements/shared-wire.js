import { connect } from "../core/wire.js";
import { guestToken } from "../guest.js";

/** @import { Token } from "../core/socket.js" */
/** @import { Wire } from "../core/wire.js" */

/** @type {{url: string, credential: unknown, subject?: string, wire: Wire, users: number}[]} */
const open = [];

/**
 * The connection that an element's `url`, `token`, `guest` and `subject` ask for. Elements that ask
 * for the same share one, which closes when the last releases it.
 * @param {Element} element
 * @param {Token} [token]
 * @returns {{wire: Wire, release(): void}}
 */
export function acquireWire(element, token) {
  const url = element.getAttribute("url") ?? "/";
  const guest = element.hasAttribute("guest");
  const subject = element.getAttribute("subject") ?? undefined;
  const credential = token ?? guest;
  const found = open.find(
    (each) =>
      each.url === url &&
      each.credential === credential &&
      each.subject === subject &&
      each.wire.status !== "closed",
  );
  const entry = found ?? {
    url,
    credential,
    subject,
    wire: connect({ url, subject, token: token ?? (guest ? guestToken(url) : undefined) }),
    users: 0,
  };
  if (!found) open.push(entry);
  entry.users++;
  return {
    wire: entry.wire,
    // Later, since an element that is only moved in the page acquires it again at once.
    release: () =>
      void setTimeout(() => {
        if (--entry.users) return;
        open.splice(open.indexOf(entry), 1);
        entry.wire.close();
      }),
  };
}
