import { arrange, h, setText, show } from "../elements/dom.js";
import { decisionButton } from "./buttons.js";
import { waitingOps } from "./waiting.js";

/** @import { Context } from "./context.js" */

/** Says who is answering, and lets an operator take over and hand back. */
export class Takeover {
  #text = h("span", { role: "status" });
  #choices = h("div", { class: "choices" });
  element = h("div", { part: "takeover" }, this.#text, this.#choices);
  /** @type {string | undefined} The colleague from whom it would be taken, once that is confirmed. */
  #takingFrom;
  #buttons;
  #context;

  /** @param {Context} context */
  constructor(context) {
    const { say, session, wire } = context;
    this.#context = context;
    const take = () => {
      const { assignee } = session.state.metadata;
      if (assignee) this.#ask(assignee);
      else this.#assign(wire.sub);
    };
    this.#buttons = {
      take: decisionButton(say("takeOver"), take, "primary"),
      handBack: decisionButton(say("handBack"), () => this.#assign(null)),
      confirm: decisionButton(say("takeAnyway"), () => this.#assign(wire.sub)),
      cancel: decisionButton(say("cancel"), () => this.#ask(undefined)),
    };
  }

  update() {
    const { say, session, wire } = this.#context;
    const { take, handBack, confirm, cancel } = this.#buttons;
    const { assignee: name } = session.state.metadata;
    const waiting = waitingOps(session).findLast(
      ({ op, args }) => op === "session.update" && "assignee" in args,
    );
    if (name !== this.#takingFrom) this.#takingFrom = undefined;
    /** @type {[keyof import("./texts.js").Texts, ...HTMLElement[]]} */
    let view = [name ? "colleagueAnswers" : "botAnswers", take];
    if (waiting) view = [waiting.args.assignee ? "takingOver" : "handingBack"];
    else if (this.#takingFrom) view = ["takeFrom", confirm, cancel];
    else if (name && name === wire.sub) view = ["youAnswer", handBack];
    const [text, ...buttons] = view;
    const isKnown = wire.sub && wire.role !== "viewer" && session.status !== "loading";
    show(this.element, isKnown && !session.error);
    setText(this.#text, say(text, { name }));
    arrange(this.#choices, buttons);
  }

  /** @param {string | undefined} colleague */
  #ask(colleague) {
    this.#takingFrom = colleague;
    this.update();
    this.#buttons[colleague ? "cancel" : "take"].focus();
  }

  /** @param {string | null | undefined} assignee */
  #assign(assignee = null) {
    const { session, storage, releaseFocus } = this.#context;
    releaseFocus();
    storage.set(`failed/${session.id}/`);
    session.assign(assignee);
    this.#takingFrom = undefined;
    this.update();
  }
}
