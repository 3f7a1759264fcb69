import { find, make } from "./dom.js";

/**
 * @import { Session } from "/v1/client/index.js"
 * @typedef {{cart?: {tins: Record<string, number>, since?: number}}} Shop
 * @typedef {Record<string, {name: string, notes: string, price: number}>} Products
 */

const money = new Intl.NumberFormat("en", { style: "currency", currency: "EUR" }).format;

/** @type {(session: Session<Shop>, product: string, count: number) => void} */
function addTins(session, product, count) {
  // A press after a Start over that this tab has seen counts, even if this tab's clock is behind.
  const at = Math.max(Date.now(), session.state.cart?.since ?? 0);
  /** @param {Shop} state */
  function predict(state) {
    state.cart ??= { tins: {} };
    const { tins, since = 0 } = state.cart;
    if (at >= since) tins[product] = Math.max(0, (tins[product] ?? 0) + count);
  }
  session.op("cart.add", { product, count, at }, { predict });
}

/** @param {Session<Shop>} session */
export function emptyCart(session) {
  const at = Math.max(Date.now(), (session.state.cart?.since ?? 0) + 1);
  /** @param {Shop} state */
  function predict(state) {
    state.cart = { tins: {}, since: at };
  }
  session.op("cart.empty", { at }, { predict });
}

/** @type {(id: string, products: Products, session: Session<Shop>) => HTMLElement} */
export function productCard(id, products, session) {
  const { name, notes, price } = products[id];
  const card = make("div", { className: id });
  // With a shadow root, it looks the same in the page and inside the chat.
  const root = card.attachShadow({ mode: "open" });
  root.append(find("#product").content.cloneNode(true));
  find("strong", root).append(name);
  find("small", root).append(notes);
  find("b", root).append(money(price));
  find("button", root).ariaLabel = `Add to cart: ${name}`;
  find("button", root).onclick = () => addTins(session, id, 1);
  return card;
}

/** @type {(products: Products, session: Session<Shop>) => void} */
export function showCart(products, session) {
  const lines = Object.entries(products).map(([id, { name, price }]) => {
    const [label, sum] = [make("span", {}), make("span", {})];
    const onclick = () => addTins(session, id, -1);
    const remove = make("button", { ariaLabel: `Remove one ${name}`, onclick }, "\u2212");
    const line = make("li", {}, label, sum, remove);
    find("#cart").append(line);
    return () => {
      const count = session.state.cart?.tins[id] ?? 0;
      line.hidden = !count;
      label.textContent = `${count} \u00d7 ${name}`;
      sum.textContent = money(count * price);
      return count * price;
    };
  });

  session.subscribe(() => {
    const total = lines.reduce((sum, draw) => sum + draw(), 0);
    const text = total ? `Total ${money(total)}` : "Your cart is empty.";
    if (find("#total").textContent !== text) find("#total").textContent = text;
  });
}
