// A formula as MathML, from Temml's tree. Its own nodes would break a strict content security
// policy with their style attributes, and could carry ids and links into the page.

import { texOf } from "./spans.js";

/**
 * @typedef {object} Tree
 * @property {string} [type]
 * @property {string} [text]
 * @property {Tree[]} [children]
 * @property {string[]} [classes]
 * @property {Record<string, string>} [attributes]
 * @property {Record<string, string>} [style]
 */

const MATHML = "http://www.w3.org/1998/Math/MathML";
const MAX_LENGTH = 4000;
const MAX_DEPTH = 50;
/** A few macros that call each other can expand to millions of symbols. */
const DEFINES_MACRO = /\\(?:[egx]?def|(?:future)?let|(?:re)?newcommand|providecommand)(?![a-zA-Z])/;
const HUGE_COUNT = /\\begin\s*\{\s*aligne?d?at\*?\s*\}(?!\s*\{\d\d?\})/;
/** Temml builds the arguments of these up to three times, so nesting them takes exponential time. */
const REPEATS_ARGUMENT = /\\(?:cancelto|(?:math)?llap|equilibrium)|<=>>|<<=>/g;
const OPTIONS = { throwOnError: true, trust: false, maxSize: [20, 200], wrap: "tex" };
// Colours are left out: a formula can't know the theme.
const ATTRIBUTE =
  /^(?:accent(?:under)?|column\w+|depth|display(?:style)?|fence|form|height|largeop|line\w+|[lr]space|math(?:size|variant)|(?:max|min)size|movablelimits|notation|row\w+|scriptlevel|separator|stretchy|symmetric|voffset|width)$/;
const STYLE =
  /^(?:border|font|margin|math|padding|text-?align|vertical|width|height|visibility|justify)/i;

/** @type {(temml: any, element: HTMLElement) => Node[] | undefined} Throws if it is malformed. */
export function typeset(temml, { dataset: { formula = "" }, classList }) {
  const tex = texOf(formula.trim());
  if (isTooCostly(tex)) return undefined;
  const displayMode = classList.contains("display");
  // A percent sign would start a comment, and hide the rest of its line.
  const whole = tex.replace(/\\.|%/g, (found) => (found === "%" ? "\\%" : found));
  const lines = displayMode ? stacked(whole) : whole;
  return build(temml.__renderToMathMLTree(lines, { ...OPTIONS, displayMode }), 0);
}

/** @param {string} tex In a displayed formula, `\\` and `&` work only inside an environment. */
function stacked(tex) {
  let depth = 0;
  const outermost = new Set();
  for (const [found] of tex.matchAll(/\\(?:[a-z]+|.)|[{}&]/g)) {
    if (/^(\{|\\begin|\\left)$/.test(found)) depth++;
    else if (/^(\}|\\end|\\right)$/.test(found)) depth--;
    else if (!depth) outermost.add(found);
  }
  if (!outermost.has("\\\\")) return tex;
  const name = (outermost.has("&") ? "align" : "gather") + (outermost.has("\\tag") ? "*" : "ed");
  return `\\begin{${name}}${tex}\\end{${name}}`;
}

/** @param {string} tex Typesetting can't be interrupted. */
function isTooCostly(tex) {
  if (tex.length > MAX_LENGTH || DEFINES_MACRO.test(tex) || HUGE_COUNT.test(tex)) return true;
  return tex.length * 3 ** (tex.match(REPEATS_ARGUMENT)?.length ?? 0) > 10 * MAX_LENGTH;
}

/** @type {(tree: Tree, depth: number) => Node[]} */
function build({ type, text, children = [], classes = [], attributes = {}, style = {} }, depth) {
  if (depth > MAX_DEPTH) throw new RangeError("This formula is nested too deeply.");
  if (text !== undefined) return [new Text(text)];
  const nodes = children.flatMap((child) => build(child, depth + 1));
  if (!type) return nodes;
  const element = document.createElementNS(MATHML, type);
  if (classes.some(Boolean)) element.setAttribute("class", classes.join(" ").trim());
  for (const [name, value] of Object.entries(attributes))
    if (ATTRIBUTE.test(name)) element.setAttribute(name, value);
  const declared = attributes.style?.split(";").map((each) => each.split(":")) ?? [];
  for (const [name, value] of [...Object.entries(style), ...declared])
    if (STYLE.test(name) && !/[(\\]/.test(value)) Reflect.set(element.style, name, value);
  element.append(...nodes);
  return [element];
}
