// The form element's CSS parts, for `sessionwire-form::part(name)`:
//
//   frame     form, header, title, description, step-count, progress, step, actions
//   fields    field, switch, group, row, label, input, choice, presence
//   messages  error, summary, warning, notice, status (with the name of its text, as in completed)
//   buttons   button, with back, next, submit, add, remove, clear or notice-button
//
// In an app's own markup, each notice is a `span` with `part="notice"`.

import { THEME } from "../elements/theme.js";

export const STYLES = `
:host {
  ${THEME}
  color-scheme: light dark;
  display: block;
  box-sizing: border-box;
  padding: 1.25em;
  border-radius: var(--radius);
  background: var(--background);
  color: var(--text);
  font-family: var(--sw-font, system-ui, sans-serif);
  line-height: 1.4;
  overflow-wrap: anywhere;
}
:host([hidden]), [hidden] { display: none !important; }
* { box-sizing: border-box; min-width: 0; }
p { margin: 0; }
form, .inside, [part~=step] { display: flex; flex-direction: column; gap: 1.1em; }
/* An empty live region has to stay in the page, to be read out when it fills. */
p:empty, span:empty, [data-notice-for]:empty { position: absolute; padding: 0 !important; border: 0 !important; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 1px; }

[part~=title] { font-size: 1.25em; font-weight: 650; }
[part~=description], .meter { color: var(--muted); font-size: 0.875em; }
.meter { display: flex; margin-block: 0.6em 0.4em; }
.meter [data-progress] { margin-inline-start: auto; font-variant-numeric: tabular-nums; }
progress { appearance: none; display: block; width: 100%; height: 6px; border: 0; border-radius: 3px; overflow: hidden; background: var(--border); }
::-webkit-progress-bar { background: none; }
::-webkit-progress-value { background: var(--accent); }
::-moz-progress-bar { background: var(--accent); }

fieldset { margin: 0; padding: 0; border: 0; }
[part~=field], [part~=group] { position: relative; }
[part~=label] { display: block; padding: 0; margin-bottom: 0.3em; font-size: 0.9375em; font-weight: 550; }
legend { float: left; width: 100%; }
legend ~ * { clear: both; }
.required > [part~=label]::after { content: " *"; content: " *" / ""; color: var(--muted); }
[part~=label] ~ [part~=description] { margin-bottom: 0.4em; }
[part~=group] { padding: 0.9em; border: 1px solid var(--border); border-radius: var(--radius); }
[part~=group] > legend { margin-bottom: 0.7em; font-size: 1em; font-weight: 650; }
[part~=row] { display: grid; gap: 0.2em; }
[part~=row] > [part~=field] { margin-bottom: 0.6em; }
[part~=row] > [part~=group] { border: 0; background: var(--surface); }

input, select, textarea, button { font: inherit; color: inherit; }
[part~=input]:not([type=checkbox], [type=radio]) {
  display: block;
  width: 100%;
  min-height: 2.75em;
  padding: 0.55em 0.75em;
  border: 1px solid color-mix(in srgb, var(--border), var(--muted) 45%);
  border-radius: calc(var(--radius) * 0.66);
  background: var(--background);
  font-size: max(1em, 16px); /* A phone zooms in on anything smaller. */
  &[readonly], &:disabled { border-color: var(--border); background: var(--surface); opacity: 1; }
  &[aria-invalid] { border-color: var(--danger); }
}
[part~=input][data-present] { box-shadow: 0 0 0 3px color-mix(in srgb, var(--accent) 35%, transparent); }
::placeholder { color: var(--muted); }
textarea { resize: vertical; }
[type=checkbox], [type=radio] { flex: none; width: 1.2em; height: 1.2em; margin: 0; accent-color: var(--accent); }
[type=radio] { border-radius: 50%; }
.choices { display: flex; flex-wrap: wrap; gap: 0.5em; }
[part~=choice] {
  display: flex;
  align-items: center;
  gap: 0.5em;
  min-height: 2.75em;
  padding: 0.4em 0.8em;
  border: 1px solid var(--border);
  border-radius: calc(var(--radius) * 0.66);
  &:has(:checked) { border-color: var(--accent); background: color-mix(in srgb, var(--accent) 8%, transparent); }
}
[part~=switch] { padding-inline-start: 1.8em; }
[part~=switch] > input { position: absolute; inset: 0.05em auto auto; inset-inline-start: 0; }
[part~=switch] > label { margin: 0; }

[part~=error], [part~=warning] { margin-top: 0.3em; color: var(--danger); font-size: 0.875em; }
[part~=warning] { color: light-dark(#854d0e, #fcd34d); }
/* In the gap below the field, so that no label is covered and nothing moves. */
[part~=presence] {
  position: absolute;
  top: 100%;
  inset-inline-end: 0;
  max-width: 100%;
  overflow: hidden;
  white-space: nowrap;
  text-overflow: ellipsis;
  pointer-events: none;
  padding: 0 0.6em;
  border-radius: 1em;
  background: var(--accent);
  color: var(--on-accent);
  font-size: 0.75em;
}

[data-notice-for]:not(:empty) { display: grid; gap: 0.4em; margin-top: 0.4em; }
form > [data-notice-for]:not(:empty) { position: sticky; top: 0; z-index: 1; max-height: 35dvh; overflow: auto; background: var(--background); }
[part~=notice] {
  padding: 0.6em 0.8em;
  border-inline-start: 3px solid light-dark(#b45309, #fcd34d);
  border-radius: calc(var(--radius) * 0.33);
  background: var(--surface);
  font-size: 0.875em;
}

[part~=actions] { display: flex; gap: 0.6em; }
button {
  min-height: 2.75em;
  padding: 0.5em 1.2em;
  border: 1px solid var(--border);
  border-radius: calc(var(--radius) * 0.66);
  background: none;
  font-weight: 550;
  cursor: pointer;
  &:disabled { opacity: 0.55; cursor: default; }
}
[part~=next], [part~=submit] { margin-inline-start: auto; border-color: transparent; background: var(--accent); color: var(--on-accent); }
[part~=add] { border-style: dashed; color: var(--accent); }
[part~=remove], [part~=clear] { justify-self: end; min-height: 2.2em; padding: 0 0.4em; border: 0; color: var(--muted); font-size: 0.875em; }
[part~=notice-button] { min-height: 2em; padding: 0 0.4em; border: 0; color: var(--accent); text-decoration: underline; }

[part~=status] { padding: 0.8em 1em; border-radius: calc(var(--radius) * 0.66); background: var(--surface); outline: 0; }
form:not([hidden]) + [part~=status] { margin-top: 1em; }
/* A completed form stays visible while it has a notice. */
form[data-status=completed]:not([part~=readonly], :has([part~=notice])) {
  display: none;
  & + [part~=status] { margin-top: 0; }
}
[part~=failed], [part~=unavailable] { color: var(--danger); }
[part~=completed] { font-weight: 550; }
[part~=completed]::before { content: "✓ "; content: "✓ " / ""; color: var(--accent); }
`;
