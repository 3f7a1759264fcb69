// Which addresses in a message may be linked to, and which may be loaded.

import { attempt } from "../core/errors.js";
import { h } from "../elements/dom.js";

const LINKABLE = ["http:", "https:", "mailto:", "tel:"];

/** @param {string} address */
const parse = (address) => attempt(() => new URL(address, document.baseURI));

/**
 * A link, or plain text if the address may not be linked to.
 * @type {(address: string, ...children: (Node | string)[]) => HTMLElement}
 */
export function link(address, ...children) {
  const url = parse(address);
  if (!url || !LINKABLE.includes(url.protocol)) return h("span", {}, ...children);
  return h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, ...children);
}

/**
 * An image, if its origin is allowed. Loading any other could leak the conversation in its URL.
 * @param {string} address
 * @param {string} alt
 * @param {string | null} allowed Origins, empty for all of them, or `none`.
 */
export function image(address, alt, allowed) {
  const url = parse(address);
  if (!url || allowed === "none") return undefined;
  const origins = allowed?.split(/[\s,]+/).filter(Boolean);
  const permitted = /^https?:$/.test(url.protocol)
    ? url.origin === location.origin ||
      origins?.length === 0 ||
      origins?.some((origin) => parse(origin)?.origin === url.origin)
    : /^(data:image\/|blob:)/.test(url.href);
  if (!permitted) return undefined;
  return h("img", { alt, loading: "lazy", referrerpolicy: "no-referrer", src: url.href });
}
