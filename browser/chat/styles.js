// The widget's CSS parts, for `sessionwire-chat::part(name)`:
//
//   frame     panel, header, heading, launcher, unread, notice, failure, conversations,
//             conversation, last-message, count, list-badge
//   list      log, empty, older, latest, typing
//   message   message (with its type, own and operator), author, bubble, text, code, formula,
//             reasoning, tool, question (an agent's, in a tool), file, embed (around a component),
//             actions, status, editor, versions, preview, earlier-tools, warning
//   input     composer, input, attach, attachments, attachment, send, stop
//   staff     note (in place of system), staff-only, data, responder, reactions, staff-bar,
//             takeover, mode, note-composer, note-input, add-note, to-approval
//   buttons   button, primary, icon-button

import { THEME } from "../elements/theme.js";
import { MARKDOWN_STYLES } from "./markdown-styles.js";

export const STYLES = `
:host {
  ${THEME}
  --note: var(--sw-note, light-dark(#fdf4d7, #38300f));
  --note-border: var(--sw-note-border, light-dark(#a16207, #d9b44a));
  display: block; height: 34rem; max-height: 100dvh; color-scheme: light dark;
}
:host([launcher]) { position: fixed; inset-block-end: 20px; inset-inline-end: 20px; z-index: 1000; height: auto; }
:host([hidden]), [hidden] { display: none !important; }
* { box-sizing: border-box; }
.frame { height: 100%; color: var(--text); text-align: start; font: 15px/1.5 var(--sw-font, system-ui, sans-serif); }
.unseen { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); white-space: nowrap; -webkit-user-select: none; user-select: none; }
textarea.unseen { -webkit-user-select: text; user-select: text; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 1px; }
svg { width: 20px; height: 20px; fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linecap: round; stroke-linejoin: round; }

[part~=button], [part~=icon-button], [part=launcher], [part=conversation] { border: 0; background: none; color: inherit; font: inherit; cursor: pointer; }
[part~=button] { padding: 5px 14px; border: 1px solid var(--border); border-radius: calc(var(--radius) * .7); background: var(--background); color: var(--text); font-size: 14px; font-weight: 500; }
[part~=icon-button] { display: grid; place-items: center; flex: none; width: 36px; height: 36px; padding: 0; border-radius: 50%; color: var(--muted); }
[part~=button]:hover, [part~=icon-button]:hover, [part~=icon-button][aria-expanded=true] { background: var(--surface); color: var(--text); }
button[part~=primary], button[part~=send], button[part~=primary]:hover, button[part~=send]:hover { border-color: transparent; background: var(--accent); color: var(--on-accent); }
button[part]:is(:disabled, [aria-disabled=true]) { opacity: .4; cursor: default; }
.choices { display: flex; gap: 8px; margin: 0; padding: 0; border: 0; }

[part=panel] { position: relative; display: flex; flex-direction: column; height: 100%; overflow: hidden; border: 1px solid var(--border); border-radius: var(--radius); outline: 0; background: var(--background); }
[part=header] { display: flex; align-items: center; gap: 2px; min-height: 54px; padding-inline: 18px 10px; border-bottom: 1px solid var(--border); }
[part=heading] { flex: 1; overflow: hidden; font-size: 16px; font-weight: 600; text-overflow: ellipsis; white-space: nowrap; }
.body, .log { position: relative; flex: 1; min-height: 0; }
.conversation { display: flex; flex-direction: column; height: 100%; }
.covered { visibility: hidden; }
[part=log] { position: absolute; inset: 0; overflow: hidden auto; overscroll-behavior: contain; scrollbar-width: thin; outline-offset: -2px; }
.content { max-width: 48rem; margin: auto; padding: 14px 16px 4px; }
[part~=older] { display: block; margin: 0 auto 12px; overflow-anchor: none; }
[part=empty] { padding: 72px 16px; color: var(--muted); font-size: 17px; text-align: center; }
button[part~=to-approval] { position: absolute; z-index: 1; top: 8px; left: 50%; translate: -50%; white-space: nowrap; border-color: var(--accent); background: var(--background); box-shadow: 0 2px 8px #0002; }
button[part~=latest] { position: absolute; bottom: 10px; left: calc(50% - 18px); border: 1px solid var(--border); background: var(--background); box-shadow: 0 2px 8px #0002; }

[part~=message] { display: flex; flex-direction: column; align-items: flex-start; position: relative; padding: 2px 2px 4px; overflow-wrap: anywhere; }
.group { contain: content; }
[part~=own] { align-items: flex-end; }
[part=bubble] { display: grid; grid-template-columns: minmax(0, 1fr); gap: 8px; width: 100%; }
[part=bubble]:empty { display: none; }
[part=author] { margin: 0 4px 2px; color: var(--muted); font-size: 12.5px; font-weight: 600; }
:is([part~=user], [part~=operator], [part~=own]) > [part=bubble] { width: auto; max-width: 85%; padding: 8px 14px; border-radius: calc(var(--radius) * 1.4); background: var(--surface); }
[part~=own] > [part=bubble] { border-end-end-radius: calc(var(--radius) / 3); }
[part~=own][part~=user] > [part=bubble] { background: var(--accent); color: var(--on-accent); }
[part~=own][part~=user]:is([data-status=pending], [data-status=unsent]) > [part=bubble] { background: var(--surface); color: var(--text); }
[part~=system] { color: var(--muted); font-size: 13px; text-align: center; }
.plain { white-space: pre-wrap; }
[part=actions] { display: flex; flex-wrap: wrap; align-items: center; gap: 2px; min-height: 30px; }
:is([part~=system], [part~=component]) > [part=actions] { min-height: 10px; }
[part~=own] > [part=actions] { justify-content: flex-end; }
[part=actions] [part~=button] { margin: 4px 2px; padding: 2px 10px; font-size: 13px; }
[part~=message] [part~=icon-button] { width: 28px; height: 28px; }
[part~=message] [part~=icon-button] svg { width: 16px; height: 16px; }
[part~=icon-button][aria-pressed=true] { color: var(--accent); }
[aria-pressed=true] svg, [part~=stop] svg { fill: currentColor; }
@media (hover: hover) {
  [part~=message]:not(:hover, :focus-within, .group:last-child > :last-child) > [part=actions] > [part~=icon-button]:not([aria-pressed=true]) { color: transparent; }
}
[part=status] { margin-inline-end: 6px; color: var(--muted); font-size: 12.5px; }
[part=status]:empty { display: none; }
:is([data-status=unsent], [data-status=failed]) [part=status], [data-state=failed] .state, .problem, [part=status].problem { color: var(--danger); }
[part=versions] { display: flex; align-items: center; color: var(--muted); font-size: 12.5px; font-variant-numeric: tabular-nums; }
[part=versions] [part~=icon-button] { font-size: 18px; line-height: 1; }
[part=preview], [part=earlier-tools] { display: grid; grid-template-columns: minmax(0, 1fr); gap: 6px; width: 100%; margin-bottom: 10px; }
[part=preview] { padding: 8px 12px; border: 1px dashed var(--muted); border-radius: var(--radius); }
[part=preview] > p { margin: 0; color: var(--muted); font-size: 12.5px; }
[part=question] { margin: 6px 0 0; }
[part=warning] { margin: 4px 0 0; color: var(--danger); font-size: 13px; }
[part=failure] { display: flex; align-items: center; justify-content: space-between; gap: 8px; margin: 4px 12px 8px; padding: 6px 6px 6px 12px; border: 1px solid var(--danger); border-radius: calc(var(--radius) * .8); color: var(--danger); font-size: 13px; }
[part~=message] { outline-offset: -2px; }
[part=editor] { display: grid; gap: 8px; justify-items: end; width: 100%; margin-bottom: 10px; }
[part=editor] textarea, [part$=input] { width: 100%; max-height: 10lh; background: none; color: inherit; font: inherit; resize: none; field-sizing: content; }
[part=editor] textarea { min-height: 3lh; padding: 8px 12px; border: 1px solid var(--border); border-radius: var(--radius); }

${MARKDOWN_STYLES}
[part=file] img { max-width: 100%; max-height: 20rem; border-radius: calc(var(--radius) * .6); vertical-align: middle; }
:is([part=tool], [part=data]) pre { margin: 0; overflow: auto; outline-offset: -2px; font: 13px/1.55 ui-monospace, Menlo, Consolas, monospace; }
[part=file] a { color: inherit; }
:is([part=reasoning], [part=tool], [part=data]) summary { cursor: pointer; font-size: 13.5px; }
[part=reasoning] { color: var(--muted); font-size: 14px; }
[part=reasoning] > div { margin: 4px 3px 0; padding-inline-start: 12px; border-inline-start: 2px solid var(--border); }
[part=tool], [part=data], .card { margin: 0; padding: 8px 12px; border: 1px solid var(--border); border-radius: calc(var(--radius) * .8); }
[part=tool]:has(.choices:not([hidden])) { border-color: var(--accent); }
[part=tool] .state { float: inline-end; margin-inline-start: 8px; }
[part=tool]:not([data-state=failed]) .state, [part=tool] dt { color: var(--muted); }
[part=tool] :is(dl, dd) { margin: 0; }
[part=tool] dt { margin-top: 6px; font-size: 12px; }
:is([part=tool], [part=data]) pre { max-height: 14rem; white-space: pre-wrap; }
[part=tool] .choices { margin: 10px 0 4px; }

[part=typing] { position: relative; display: flex; gap: 4px; width: fit-content; margin-bottom: 10px; padding: 13px 14px; border-radius: calc(var(--radius) * 1.4); background: var(--surface); }
[part=typing] i { width: 6px; height: 6px; border-radius: 50%; background: var(--muted); }
@media (prefers-reduced-motion: no-preference) {
  [part=typing] i { animation: pulse .6s infinite alternate; }
  [part=typing] i:nth-child(2) { animation-delay: .2s; }
  [part=typing] i:nth-child(3) { animation-delay: .4s; }
}
@keyframes pulse { to { opacity: .25; } }
[part=notice]:not(:empty) { margin: 4px 12px 8px; padding: 7px 12px; border-radius: calc(var(--radius) * .8); background: var(--surface); font-size: 13px; text-align: center; }

[part~=composer] { width: 100%; max-width: 48rem; margin: auto; padding: 2px 12px 12px; }
.box { display: flex; align-items: flex-end; gap: 4px; padding: 5px; border: 1px solid var(--border); border-radius: calc(var(--radius) * 2); }
.box:has(textarea:focus) { border-color: var(--accent); outline: 1px solid var(--accent); }
[part$=input] { flex: 1; min-width: 0; padding: 6px 4px; border: 0; outline: 0; font-size: 16px; }
[part$=input]:first-child { padding-inline-start: 12px; }
[part$=input]::placeholder { color: var(--muted); }
button[part~=stop] { background: var(--surface); color: var(--text); }
[part=attachments] { display: flex; flex-wrap: wrap; gap: 6px; max-height: 7rem; overflow: auto; }
[part=attachment] { display: flex; align-items: center; margin-bottom: 6px; padding-inline-start: 12px; border-radius: var(--radius); background: var(--surface); font-size: 13px; overflow-wrap: anywhere; }
[part=attachment] [part~=icon-button] { width: 30px; height: 30px; padding: 7px; }
[part=attachment] svg { width: 16px; height: 16px; }

[part~=operator] > [part=bubble] { border: 1px solid var(--accent); }
[part~=note] > [part=bubble], [part=staff-only] { padding: 8px 12px; border: 1px dashed var(--note-border); border-radius: calc(var(--radius) * .8); background: var(--note); }
[part=staff-only] { display: grid; grid-template-columns: minmax(0, 1fr); gap: 4px; }
[part=staff-only] > small { color: var(--muted); font-size: 12px; font-weight: 600; }
[part=staff-only] > [part=tool] { background: var(--background); }
:is([part=responder], [part=reactions]) { margin: 0; margin-inline-end: 6px; color: var(--muted); font-size: 12.5px; }
[part=staff-bar], [part=takeover] { display: flex; align-items: center; justify-content: space-between; gap: 8px; min-width: 0; }
[part=staff-bar] { max-width: 48rem; margin: auto; padding: 6px 12px; }
[part=staff-bar] .choices { flex: none; gap: 4px; }
[part=staff-bar] [part~=button] { padding-inline: 10px; }
[part=takeover] { margin-inline-start: auto; color: var(--muted); font-size: 13px; line-height: 1.2; text-align: end; overflow-wrap: anywhere; }
[part~=mode]:not([aria-pressed=true]) { border-color: transparent; color: var(--muted); }
[part~=mode][aria-pressed=true] { border-color: var(--accent); background: var(--surface); }
[part~=mode].drafted::after { content: ""; display: inline-block; width: 6px; height: 6px; margin-inline-start: 4px; border-radius: 50%; background: var(--accent); vertical-align: middle; }
[part~=mode][aria-pressed=true]:last-child, [part~=note-composer] .box { border: 1px dashed var(--note-border); background: var(--note); }
[part~=note-composer] .box:has(textarea:focus) { border-color: var(--note-border); outline-color: var(--note-border); }
[part~=add-note] { flex: none; height: 36px; border-radius: calc(var(--radius) * 1.6); }

[part=conversations] { position: absolute; inset: 0; padding: 8px; overflow: auto; text-align: center; }
[part=conversations] ul { margin: 0; padding: 0; list-style: none; }
[part=conversations] :is(p, small) { color: var(--muted); }
[part=conversation] { display: grid; grid-template-columns: minmax(0, 1fr) auto; width: 100%; padding: 10px 12px; border-radius: calc(var(--radius) * .8); text-align: start; }
[part=conversation] span { overflow: hidden; font-weight: 500; text-overflow: ellipsis; white-space: nowrap; }
[part=conversation] :is([part=last-message], small) { grid-column: 1 / -1; color: var(--muted); font-size: 13px; font-weight: 400; }
[part=count] { min-width: 22px; padding: 0 6px; border-radius: 11px; background: var(--accent); color: var(--on-accent); font-size: 12px; line-height: 22px; text-align: center; }
[part=header] [part~=icon-button] { position: relative; }
[part=list-badge] { position: absolute; top: 0; inset-inline-end: 0; min-width: 16px; padding: 0 4px; border-radius: 8px; background: var(--accent); color: var(--on-accent); font-size: 11px; line-height: 16px; }
[part=conversation]:is(:hover, [aria-current=true]) { background: var(--surface); }

[part=launcher] { position: relative; display: grid; place-items: center; width: 56px; height: 56px; border-radius: 50%; background: var(--accent); color: var(--on-accent); box-shadow: 0 6px 20px #0004; outline-offset: 3px; }
[part=launcher] svg { width: 26px; height: 26px; }
[part=unread] { position: absolute; top: -4px; inset-inline-end: -4px; min-width: 22px; padding: 0 6px; border-radius: 11px; background: var(--danger); color: var(--background); font-size: 12px; font-weight: 700; line-height: 22px; }
:host([launcher]) [part=panel] { position: absolute; bottom: 70px; inset-inline-end: 0; width: 390px; height: min(620px, 100dvh - 110px); box-shadow: 0 16px 48px #0003; }
.focus-guard { display: none; position: absolute; }
@media (max-width: 480px), (max-height: 420px) {
  .focus-guard { display: block; }
  :host([launcher]) [part=panel] { position: fixed; inset: 0; width: auto; height: 100dvh; padding-bottom: env(safe-area-inset-bottom); border: 0; border-radius: 0; }
  .open [part=launcher] { visibility: hidden; }
}
@media (forced-colors: active) {
  [part=launcher], [part~=user] > [part=bubble], [part=code], [part=typing] i { border: 1px solid; }
}
`
  // Inherited, so the short names must not hide the page's own from its components.
  .replace(/--(?!sw-)/g, "--sw-chat-");
