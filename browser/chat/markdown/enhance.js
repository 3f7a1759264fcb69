// Colours code and typesets formulas that already show as text. Each library loads when it is
// first needed, and the work is done in slices, so a long conversation doesn't hold up the page.

import { attempt } from "../../core/errors.js";
import { loadHighlighter, loadTypesetter } from "../../vendor.js";
import { colour } from "./colour.js";
import { patch } from "./patch.js";
import { typeset } from "./typeset.js";

/** @import { Load } from "../../vendor.js" */

const SLICE_MS = 10;
const RETRY_MS = 30_000;

class Enhancer {
  /** @type {Set<HTMLElement>} */
  #waiting = new Set();
  /** @type {WeakMap<HTMLElement, string>} What each was last drawn from. */
  #drawn = new WeakMap();
  /** @type {unknown} */
  #library;
  #busy = false;
  #failures = 0;
  #load;
  #draw;

  /**
   * @param {Load} load
   * @param {(library: any, element: HTMLElement) => Node[] | undefined} draw
   */
  constructor(load, draw) {
    this.#load = load;
    this.#draw = draw;
  }

  /** @type {(element: HTMLElement, source: string) => void} */
  add(element, source) {
    if (this.#drawn.get(element) === source) return;
    this.#drawn.set(element, source);
    this.#waiting.add(element);
    if (!this.#busy) this.#work();
  }

  async #work() {
    this.#busy = true;
    await (this.#library ?? this.#loadLibrary());
    let deadline = performance.now() + SLICE_MS;
    for (const element of this.#waiting) {
      this.#waiting.delete(element);
      const nodes = attempt(() => this.#draw(this.#library, element));
      if (nodes) patch(element, element.firstChild, nodes);
      if (performance.now() < deadline) continue;
      await new Promise((resume) => setTimeout(resume));
      deadline = performance.now() + SLICE_MS;
    }
    this.#busy = false;
  }

  async #loadLibrary() {
    while (!this.#library) {
      try {
        this.#library = (await this.#load(this.#failures)).default;
      } catch {
        await onlineOrAfter(RETRY_MS * 2 ** Math.min(this.#failures++, 10));
      }
    }
  }
}

/** @param {number} ms */
function onlineOrAfter(ms) {
  return new Promise((resume) => {
    addEventListener("online", resume, { once: true, signal: AbortSignal.timeout(ms) });
    setTimeout(resume, ms);
  });
}

const highlighter = new Enhancer(loadHighlighter, colour);
const typesetter = new Enhancer(loadTypesetter, typeset);

/** @param {HTMLElement} block */
export function enhance(block) {
  const inner = block.querySelectorAll("[data-language], [data-formula]");
  for (const element of /** @type {HTMLElement[]} */ ([block, ...inner])) {
    const { language, formula } = element.dataset;
    if (formula) typesetter.add(element, formula);
    else if (language && !/^(text|txt|plain|plaintext)$/i.test(language))
      highlighter.add(element, `${language} ${element.textContent}`);
  }
}
