export const MARKDOWN_STYLES = `
.markdown > *, .markdown blockquote > *, .markdown li > p { margin-block: 0 .65em; }
.markdown > :last-child, .markdown blockquote > :last-child { margin-bottom: 0; }
.markdown :is(ul, ol) { padding-inline-start: 1.5em; }
.markdown .h1 { font-size: 1.25em; }
.markdown .h2 { font-size: 1.12em; }
.markdown blockquote { margin-inline: 0; padding-inline-start: 12px; border-inline-start: 3px solid var(--border); color: var(--muted); }
.markdown hr { border: 0; border-top: 1px solid var(--border); }
.markdown table { display: block; overflow-x: auto; border-collapse: collapse; overflow-wrap: normal; }
.markdown :is(th, td) { padding: 5px 12px; border-bottom: 1px solid var(--border); }
.markdown th:not([align]) { text-align: start; }
.markdown a { color: var(--accent); }
.markdown img { max-width: 100%; max-height: 20rem; border-radius: calc(var(--radius) * .6); vertical-align: middle; }
.markdown :is(code, pre) { font: 13px/1.55 ui-monospace, Menlo, Consolas, monospace; }
.markdown :not(pre) > code { padding: 2px 5px; border-radius: 5px; background: var(--surface); }
.markdown pre { margin: 0; overflow: auto; outline-offset: -2px; }
[part=code] { border-radius: calc(var(--radius) * .8); background: var(--surface); direction: ltr; }
[part=code] > div { display: flex; align-items: center; justify-content: space-between; padding: 2px 4px 0 12px; color: var(--muted); font-size: 12px; }
[part=code] pre { padding: 0 12px 10px; }
`;
