import { arrange, h, setText, show } from "../elements/dom.js";
import { decisionButton } from "./buttons.js";
import { mayWrite } from "./context.js";
import { failureName } from "./refusals.js";
import { waitingOps } from "./waiting.js";

/** @import { Context } from "./context.js" */

/** Says who is answering, and lets an operator take over and hand back. */
export class Takeover {
  #text = h("span", { role: "status" });
  #choices = h("div", { class: "choices" });
  element = h("div", { part: "takeover" }, this.#text, this.#choices);
  /** @type {string | undefined} The assignee, while the operator is asked to confirm. */
  #takingFrom;
  #buttons;
  #context;

  /** @param {Context} context */
  constructor(context) {
    const { t, session, wire } = context;
    this.#context = context;
    const take = () => {
      const { assignee } = session.state.metadata;
      if (assignee) this.#ask(assignee);
      else this.#assign(wire.sub);
    };
    this.#buttons = {
      take: decisionButton(t("takeOver"), take, "primary"),
      handBack: decisionButton(t("handBack"), () => this.#assign(null)),
      confirm: decisionButton(t("takeAnyway"), () => this.#assign(wire.sub)),
      cancel: decisionButton(t("cancel"), () => this.#ask(undefined)),
    };
  }

  update() {
    const { t, session, wire } = this.#context;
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
    show(this.element, wire.sub && session.status !== "loading" && mayWrite(this.#context));
    setText(this.#text, t(text, { name }));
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
    storage.set(failureName(session.id));
    session.assign(assignee);
    this.#takingFrom = undefined;
    this.update();
  }
}
