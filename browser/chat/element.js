import { acquireWire } from "../elements/shared-wire.js";
import { Panel } from "./panel.js";
import { styles } from "./styles.js";
import { translator } from "./texts.js";

/** @import { Token } from "../core/socket.js" */
/** @import { Wire } from "../core/wire.js" */
/** @import { Upload } from "./context.js" */
/** @import { Texts } from "./texts.js" */

/** On a server there are no elements, and the class only has to exist. */
const Base = globalThis.HTMLElement ?? Object;

/** `<sessionwire-chat>`. */
export class SessionwireChat extends Base {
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
  #root = this.attachShadow({ mode: "open" });

  constructor() {
    super();
    this.#root.adoptedStyleSheets = [styles()];
    // Properties set before this class was defined would hide its accessors.
    for (const name of ["token", "wire", "upload", "texts", "session", "open"]) {
      if (!Object.hasOwn(this, name)) continue;
      const value = Reflect.get(this, name);
      Reflect.deleteProperty(this, name);
      Reflect.set(this, name, value);
    }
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
    this.#update({});
  }

  disconnectedCallback() {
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
    this.#panel?.dispose();
    this.#shared?.release();
    this.#panel = this.#shared = undefined;
    if (!this.isConnected) return;
    const wire = given ?? this.#acquire();
    this.#panel = new Panel(
      {
        wire,
        say: translator(texts),
        upload: upload && ((file) => (this.upload ?? upload)(file)),
        writesAs: this.getAttribute("as")?.toLowerCase() === "operator" ? "assistant" : "user",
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

  #acquire() {
    this.#shared = acquireWire({
      url: this.getAttribute("url") ?? "/",
      token: this.token,
      guest: this.hasAttribute("guest"),
      subject: this.getAttribute("subject") ?? undefined,
    });
    return this.#shared.wire;
  }
}
