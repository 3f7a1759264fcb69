// Finds the stretches of a paragraph that Markdown's own rules would garble.

/** @typedef {{type: (typeof TYPES)[number], raw: string, at: number}} Span */

const TYPES = /** @type {const} */ (["code", "formula", "literal", "breakTag"]);

/** @type {(...patterns: RegExp[]) => string} */
const either = (...patterns) => patterns.map(({ source }) => source).join("|");

const CODE = /(?<!`)(?<ticks>`+)(?!`).*?(?<!`)\k<ticks>(?!`)/;
const ADDRESS = /\]\([^\s)]{1,2000}\)|https?:\/\/[!-;=-_a-z~]+/;
const FORMULA = either(
  /\\\((?:(?!\\\()[^`]){1,4000}?\\\)/,
  /\\\[(?:(?!(?<!\\)\\\[)[^`]){1,4000}?\\\]/,
  /(?<!\$)\$\$(?![$),.])(?:\\.|[^\\`$]){1,4000}\$\$(?!\$)/,
  // Pandoc's rule for dollars, and no shell variable after the second.
  /(?<![\w$])\$(?![\s),.])(?:\\.|[^\\`$\n]){1,1000}(?<![\s(/])\$(?!(?!th\b)[\w${(])/,
  /(?<![\w$])\$ (?=[^$\n]{0,1000}[\\^])[^`$\n]{1,1000} \$(?![\w$])/,
);
const LITERAL = either(
  // Windows paths. Only a folder's name may have spaces, since nothing marks a file name's end.
  /(?:\b[A-Za-z]:|%\w{1,99}%|\bHK[A-Z_]{2,20}|(?<![^\s(])(?:\.\.?|~|\\\\[\w.$-]{1,99}))\\(?!\\)(?:[\w.$~()-]{1,99}(?: [\w.()-]{1,99}){1,3}\\|[\p{L}\p{N}_.$~-]{1,99}\\)*(?:\*(?=\.))?(?:[\w.$~-]*[^\W_])?/u,
  // Products and powers, unless emphasis is open, as in *f*(x).
  /(?<=[A-Za-z\d)\]α-ω²³])\*(?=[A-Za-z\d(α-ω])(?<!(?<![\w*)\]α-ω²³/])\*[^\s*][^*\n]{0,99}\*)/,
  /(?<=[A-Za-z\d)\]α-ω²³])\*\*(?=\d|\([\d-])(?<!(?<![\w*)\]α-ω²³/])\*\*[^\s*][^*\n]{0,99}\*\*)/,
  // Wildcards.
  /(?<=\/)\*\*?(?=\/|\.\w)|(?<=\()\*(?=\))|(?<=["'])\*(?=["'])|(?<!\S)\*\*\/\*(?=\.\w)|(?<![^\s(,])\*(?=\.\w)/,
  // Regular expressions, from their first class of characters on.
  /(?:\\[.$+?*])?\\[dwsDWS](?![A-Za-z])(?:\\[!-_a-{}]|[A-Za-z\d+?.,{}()[^$@:/-]|\](?!\()|(?<=[dwsDWS\]).])\*(?!\*))*/,
  // Python's special names.
  /(?<=\w[./])__[a-z]+__|\b__[a-z]+__(?=\.[a-z]|[(/])/,
  /\b__(?:init|main|name|str|repr|call|dict|file|all|new|len|eq|iter|enter|exit|proto|pycache)__\b/,
  // A call such as handlers[0](event) is no link.
  /(?<=\w)\[\w{1,99}\]\(\w{0,99}\)/,
  // The start of a formula that is yet to end.
  /\\[([](?=[^\n)\]]{0,200}(?:\^|\\[a-z]))/,
);
const BREAK_TAG = /<\/?[Bb][Rr] *\/?>/;
const SPAN = new RegExp(
  `(?<code>${CODE.source})|${ADDRESS.source}|(?<formula>${FORMULA})|(?<literal>${LITERAL})|` +
    `(?<breakTag>${BREAK_TAG.source})|\\\\.`,
  "gsu",
);

const TEX = /[\\^_={]/;
const PROSE = /\p{L}{3} \p{L}{2}|\p{L}{2} \p{L}{3}|\*\*|[\u3000-\ud7af]/u;
const PRICE = /^\$+[\d.,]+ \(?\p{L}{2}/u;
const CITATION = /^\\\[[\p{L}\d][\p{L}\d ,.-]*\\\]$/u;

/** @type {(raw: string) => string} A formula without its delimiters. */
export const texOf = (raw) => raw.replace(/^(?:\$\$?|\\[([])|(?:\$\$?|\\[)\]])$/g, "");

/** @param {string} raw Prices and escaped brackets can look like delimiters. */
export function isFormula(raw) {
  const tex = texOf(raw);
  return TEX.test(tex) || (/\S/.test(tex) && !PROSE.test(tex) && !PRICE.test(raw));
}

/** @type {(source: string, checkTime: () => void) => Span[]} */
export function findSpans(source, checkTime) {
  const spans = [];
  SPAN.lastIndex = 0;
  for (let match = SPAN.exec(source); match; match = SPAN.exec(source)) {
    checkTime();
    const { 0: raw, index: at, groups } = match;
    const type = TYPES.find((name) => groups?.[name]);
    if (type === "formula" && (!isFormula(raw) || CITATION.test(raw))) SPAN.lastIndex = at + 2;
    else if (type) spans.push({ type, raw, at });
  }
  return spans;
}

/** @type {(text: string, spans: Span[], replace: (raw: string) => string) => string} */
export function replaceSpans(text, spans, replace) {
  let [result, end] = ["", 0];
  for (const { at, raw } of spans) {
    result += text.slice(end, at) + replace(raw);
    end = at + raw.length;
  }
  return result + text.slice(end);
}
