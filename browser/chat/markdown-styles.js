// Each item makes room for its own marker, since its direction may differ from the list's.
const NUMBER_WIDTHS = [2, 3, 4, 5, 6, 7, 8, 9, 10].map(
  (n) => `.markdown [data-digits="${n}"] > li { margin-inline-start: calc(${n}ch + 1.1em); }`,
);

export const MARKDOWN_STYLES = `
.plain { unicode-bidi: plaintext; }
.markdown > *, .markdown blockquote > *, .markdown li > * { margin-block: 0 .65em; }
.markdown .tight > li > :is(p, ul, ol) { margin-bottom: 0; }
.markdown > :last-child, .markdown blockquote > :last-child, .markdown li:last-child > :last-child { margin-bottom: 0; }
.markdown .line { display: block; }
.markdown :is(ul, ol) { padding: 0; }
.markdown li { margin-inline-start: 1.5em; text-align: start; }
.markdown ul > .task { margin-inline-start: .3em; list-style: none; }
${NUMBER_WIDTHS.join("\n")}
.markdown ::marker { font-variant-numeric: tabular-nums; }
.markdown .h1 { font-size: 1.25em; }
.markdown .h2 { font-size: 1.12em; }
.markdown blockquote { margin-inline: 0; padding-inline-start: 12px; border-inline-start: 3px solid var(--border); color: var(--muted); }
.markdown hr { border: 0; border-top: 1px solid var(--border); }
.markdown table { display: block; overflow-x: auto; border-collapse: collapse; overflow-wrap: normal; }
.markdown :is(th, td) { padding: 5px 12px; border-bottom: 1px solid var(--border); }
.markdown th:not([align]) { text-align: start; }
.markdown table[dir=ltr] :is(th, td):not([align]) { text-align: left; }
.markdown table[dir=rtl] :is(th, td):not([align]) { text-align: right; }
.markdown a { color: var(--accent); }
.markdown img { max-width: 100%; max-height: 20rem; border-radius: calc(var(--radius) * .6); vertical-align: middle; }
.markdown :is(code, pre) { font: 13px/1.55 ui-monospace, Menlo, Consolas, monospace; }
.markdown :not(pre) > code { padding: 2px 5px; border-radius: 5px; background: var(--surface); unicode-bidi: plaintext; }
.markdown pre { margin: 0; overflow: auto; outline-offset: -2px; }
[part=code] { border-radius: calc(var(--radius) * .8); background: var(--surface); direction: ltr; }
[part=code] > div { display: flex; align-items: center; justify-content: space-between; padding: 2px 4px 0 12px; color: var(--muted); font-size: 12px; }
[part=code] pre { padding: 0 12px 10px; }

.hljs-keyword, .hljs-doctag, .hljs-template-tag, .hljs-deletion { color: var(--sw-code-keyword, light-dark(#b0235f, #ff9ac1)); }
.hljs-string, .hljs-regexp, .hljs-addition, .hljs-code { color: var(--sw-code-string, light-dark(#17692f, #8fdc9f)); }
.hljs-number, .hljs-literal, .hljs-symbol, .hljs-bullet, .hljs-variable, .hljs-template-variable, .hljs-meta { color: var(--sw-code-value, light-dark(#954400, #f7b977)); }
.hljs-title, .hljs-section, .hljs-name, .hljs-selector-tag, .hljs-selector-class, .hljs-selector-id { color: var(--sw-code-name, light-dark(#6336c4, #c9b3ff)); }
.hljs-type, .hljs-built_in, .hljs-attr, .hljs-attribute, .hljs-link { color: var(--sw-code-type, light-dark(#0b5cad, #8cc8ff)); }
.hljs-comment, .hljs-quote { color: var(--muted); }
.hljs-subst { color: var(--text); }

[part=formula] { direction: ltr; unicode-bidi: isolate; white-space: pre-wrap; }
[part=formula].display { display: block; padding-block: .25em; overflow: auto hidden; outline-offset: -2px; }
[part=formula] math { font-family: "Cambria Math", "STIX Two Math", "Latin Modern Math", "Noto Sans Math", "DejaVu Math TeX Gyre", math; font-size: 1.1em; white-space: normal; overflow-wrap: normal; }
/* Firefox breaks a formula across lines by itself. */
@supports not (-moz-appearance: none) {
  [part=formula]:not(.display):has(math) { display: inline-flex; max-width: 100%; padding: .15em 1px; margin-block: -.15em; overflow: auto hidden; scrollbar-width: none; }
  [part=formula]:not(.display) > math { display: inline-flex; flex-wrap: wrap; align-items: baseline; }
}
.display > math { min-width: max-content; }
[part=formula].copying > math { display: none !important; }
math .tml-left { text-align: left; }
math .tml-right { text-align: right; }
math .tml-prime { font-feature-settings: "ssty"; }
math .tml-jot > * > mtd { padding-block: .6ex; }
math .tml-sml-pad, math .tml-med-pad, math .tml-lrg-pad { padding-left: .08em; }
math :is(.tml-vec, [class*=chr-][class*=-vec]) { scale: .75; }
@supports (-webkit-backdrop-filter: none) { math [class*=wbk-][class*=acc] { translate: 0 .43em; } }
/* Chromium draws no menclose, and aligns cells in its own way. */
@supports not ((-webkit-backdrop-filter: none) or (-moz-appearance: none)) {
  math .tml-left { text-align: -webkit-left; }
  math .tml-right { text-align: -webkit-right; }
  menclose[notation=top] { padding-top: .1em; border-top: 1px solid; }
  menclose[notation=bottom] { padding-bottom: .1em; border-bottom: 1px solid; }
  menclose[notation=box] { padding: .25em; border: 1px solid; }
  menclose[notation*=strike] { background: linear-gradient(to top left, #0000 calc(50% - 1px), currentColor 50%, #0000 calc(50% + 1px)); }
}
`;
