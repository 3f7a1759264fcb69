import { BaseElement, styledShadowRoot, upgradeProperties } from "../elements/dom.js";
import { keepTypedKeys } from "../elements/keys.js";
import { acquireWire } from "../elements/shared-wire.js";
import { storageOf } from "./chat-storage.js";
import { Panel } from "./panel.js";
import { STYLES } from "./styles.js";
import { translator } from "./texts.js";

/** @import { Token } from "../core/socket.js" */
/** @import { Wire } from "../core/wire.js" */
/** @import { Upload } from "./setup.js" */
/** @import { Texts } from "./texts.js" */

/** `<sessionwire-chat>`. */
export class SessionwireChat extends BaseElement {
  static observedAttributes = [
    ...["url", "session", "token", "guest", "subject"],
    ...["launcher", "open", "conversations", "heading", "remote-images", "as"],
  ];

  /** @type {{token?: Token, wire?: Wire, upload?: Upload, texts?: Partial<Texts>}} */
  #given = {};
  /** @type {ReturnType<typeof acquireWire> | undefined} */
  #shared;
  /** @type {Panel | undefined} */
  #panel;
  /** What the panel was built from. Frameworks set equal values again on every render. */
  #built = /** @type {unknown[]} */ ([]);
  #buildScheduled = false;
  #stopFollowingRole = () => {};
  #releaseKeys = () => {};
  #root = styledShadowRoot(this, STYLES);

  constructor() {
    super();
    upgradeProperties(this, ["token", "wire", "upload", "texts", "session", "open"]);
  }

  /** @returns {Token | undefined} */
  get token() {
    return this.#given.token ?? this.getAttribute("token") ?? undefined;
  }

  set token(token) {
    this.#update({ token });
  }

  /** The connection in use. Set it to share your own, which then stays yours to close. */
  get wire() {
    return this.#given.wire ?? this.#shared?.wire;
  }

  set wire(wire) {
    this.#update({ wire });
  }

  /** With it, files can be attached. */
  get upload() {
    return this.#given.upload;
  }

  set upload(upload) {
    this.#update({ upload });
  }

  /** Replaces any of the texts. */
  get texts() {
    return this.#given.texts;
  }

  set texts(texts) {
    this.#update({ texts });
  }

  /** The id of the session that is shown. */
  get session() {
    return (!this.#buildScheduled && this.#panel?.sessionId) || this.getAttribute("session");
  }

  set session(id) {
    if (id) this.setAttribute("session", id);
    else this.removeAttribute("session");
  }

  get open() {
    return this.hasAttribute("open");
  }

  set open(open) {
    this.toggleAttribute("open", Boolean(open));
  }

  focus() {
    this.#panel?.focus();
  }

  connectedCallback() {
    this.#releaseKeys = keepTypedKeys(this.#root);
    this.#update({});
  }

  disconnectedCallback() {
    this.#releaseKeys();
    this.#update({});
  }

  /** @param {string} name */
  attributeChangedCallback(name) {
    if (name === "open") this.#panel?.setOpen(this.open);
    else this.#update({});
  }

  /** @param {Partial<SessionwireChat>} changes Changes in one tick cause one rebuild. */
  #update(changes) {
    Object.assign(this.#given, changes);
    if (this.#buildScheduled) return;
    this.#buildScheduled = true;
    queueMicrotask(() => {
      this.#buildScheduled = false;
      this.#build();
    });
  }

  #build() {
    const { wire: given, upload, texts } = this.#given;
    const names = SessionwireChat.observedAttributes.filter((name) => name !== "open");
    const inputs = [this.isConnected, given, this.token, Boolean(upload), JSON.stringify(texts)];
    inputs.push(...names.map((name) => this.getAttribute(name) ?? undefined));
    if (inputs.every((input, index) => input === this.#built[index])) return;
    this.#built = inputs;
    this.#stopFollowingRole();
    this.#panel?.dispose();
    this.#shared?.release();
    this.#panel = this.#shared = undefined;
    if (!this.isConnected) return;
    if (!given) this.#shared = acquireWire(this, this.token);
    const wire = /** @type {Wire} */ (this.wire);
    // An operator can't write as a user, so that role needs no attribute.
    const wantsOperator = () =>
      wire.role === "operator" || this.getAttribute("as")?.toLowerCase() === "operator";
    const isOperator = wantsOperator();
    this.#stopFollowingRole = wire.on("status", () => {
      if (isOperator === wantsOperator()) return;
      this.#built = [];
      this.#update({});
    });
    this.#panel = new Panel(
      {
        wire,
        storage: storageOf(wire),
        t: translator(texts),
        upload: upload && ((file) => (this.upload ?? upload)(file)),
        writesAs: isOperator ? "assistant" : "user",
        remoteImages: this.getAttribute("remote-images"),
      },
      {
        session: this.getAttribute("session"),
        heading: this.getAttribute("heading"),
        conversations: this.getAttribute("conversations"),
        launcher: this.hasAttribute("launcher"),
        toggle: (open) => {
          this.open = open;
          this.dispatchEvent(new CustomEvent("toggle", { detail: { open } }));
        },
        switched: (session) =>
          queueMicrotask(() =>
            this.dispatchEvent(new CustomEvent("sessionchange", { detail: { session } })),
          ),
      },
    );
    this.#panel.setOpen(this.open);
    this.#root.append(this.#panel.element);
  }
}
