import { find, make } from "./dom.js";

/** @import { Session, Wire } from "/v1/client/index.js" */

const LINES = 100;

/** @param {Record<string, any>} data */
const detailOf = (data) => data.field ?? data.formId ?? data.status ?? data.keys?.join(", ");

/** @type {(wire: Wire, session: Session) => void} */
export function showEvents(wire, session) {
  const log = find("#log");
  let last = { name: "", detail: "", count: 0 };

  /** @type {(name: string, detail?: string, seq?: number) => void} */
  function write(name, detail = "", seq = undefined) {
    // A stream's tokens share one line.
    const repeated = name === last.name && detail === last.detail;
    last = { name, detail, count: repeated ? last.count + 1 : 1 };
    if (repeated) log.firstElementChild.remove();
    log.prepend(
      make(
        "li",
        { className: seq ? name.split(/[-.]/)[0] : "connection" },
        make("span", {}, seq ? String(seq) : ""),
        make("b", {}, repeated ? `${name} \u00d7${last.count}` : name),
        make("span", {}, detail),
      ),
    );
    log.children[LINES]?.remove();
  }

  session.on("*", ({ name, data, seq }) => write(name, detailOf(data), seq));
  session.on("ready", ({ resumed }) => write("caught up", resumed ? "by events" : "by a snapshot"));
  session.on("refused", ({ op, error }) => write("refused", `${op}: ${error.message}`));
  wire.on("status", (status) => write(status));
}
