import "/v1/client/forms.js";
import { connect } from "/v1/client/index.js";
import { memoryAdapter, sessionStorageAdapter } from "/v1/client/storage.js";
import { registerComponent } from "/v1/client/widget.js";
import { find } from "./dom.js";
import { showEvents } from "./log.js";
import { switchedNetwork } from "./network.js";
import { emptyCart, productCard, showCart } from "./shop.js";
import { showStatus } from "./status.js";

const setup = await (await fetch("/demo/setup.json")).json();

// Each tab stands for a device, so each has its own storage. With the default, which tabs share,
// a second tab would deliver the writes of one whose network is cut.
const visitorWire = connect({
  subject: "anonymous",
  storage: sessionStorageAdapter(),
  ...switchedNetwork(find("#cut")),
});
const operatorWire = connect({ subject: "anonymous", storage: memoryAdapter() });
const visitor = visitorWire.session(setup.session);
const operator = operatorWire.session(setup.session);

// Once the session is erased, the server names another.
visitor.on("status", () => visitor.error?.code === "gone" && location.reload());

const startBooking = () => visitor.form("tasting").start(setup.formType);
if (!find("#cut").checked) startBooking();
// On the visitor's connection, so that it comes after the visitor's unsent writes.
find("#reset").addEventListener("click", () => {
  visitor.clear();
  emptyCart(visitor);
  startBooking();
});

registerComponent("product", ({ content }) =>
  productCard(content.product, setup.products, visitor),
);
const chat = find("#chat sessionwire-chat");
chat.wire = visitorWire;
chat.session = visitor.id;
chat.texts = { empty: "Ask about our teas, or pick a question below." };
for (const button of find("#suggestions").children) {
  button.addEventListener("click", () => visitor.addMessage("user", button.textContent));
}
visitor.subscribe(({ metadata }) => {
  find("#answering").textContent = metadata.assignee ? "Operator" : setup.assistant;
});
Object.assign(find("#desk sessionwire-chat"), { wire: operatorWire, session: operator.id });

Object.assign(find("#booking sessionwire-form"), {
  wire: visitorWire,
  form: visitor.form("tasting"),
  texts: { submit: "Book", completed: "Your table is booked. See you at the tasting!" },
});
Object.assign(find("#operator sessionwire-form"), {
  wire: operatorWire,
  form: operator.form("tasting"),
  // In open mode everyone is the same subject, whom the form would take for the operator.
  texts: { present: () => "Visitor is here", completed: "Confirmed by the backend." },
});

find("#featured").append(productCard("sencha", setup.products, visitor));
showCart(setup.products, visitor);
showStatus(visitorWire, visitor);
showEvents(visitorWire, visitor);
