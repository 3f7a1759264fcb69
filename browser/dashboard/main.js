// The page: signing in, and then the frame around the views that the role may read.

import { h } from "../elements/dom.js";
import { button, status, tabLink } from "./components.js";
import { loadView } from "./load.js";
import { update } from "./repaint.js";
import { currentRoute, linkTo } from "./route.js";
import { sessionsView } from "./sessions.js";
import { pastedToken, rememberedToken, signIn } from "./sign-in.js";
import { workflowsView } from "./workflows.js";

/** @import { Account } from "./sign-in.js" */

const ICON = "v1/client/dashboard/icon.svg";

const brand = () => h("p", { class: "brand" }, h("img", { src: ICON, alt: "" }), "sessionwire");

/** @type {(title: string, ...body: Node[]) => void} */
function showCard(title, ...body) {
  const card = h("main", { class: "sign-in card" }, brand(), h("h1", {}, title), ...body);
  document.body.replaceChildren(card);
}

/** @param {string | undefined} token */
function start(token) {
  const progress = h("p", { class: "note", role: "status" }, "Connecting…");
  showCard("Dashboard", progress);
  signIn(token, {
    signedIn: showFrame,
    refused: askForToken,
    waiting: (why) => update(progress, why),
  });
}

/** @param {string} why */
function askForToken(why) {
  // With no name, the token can't end up in a URL.
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const form = h("form", {}, h("label", {}, "Token", input), h("button", {}, "Sign in"));
  form.onsubmit = (event) => {
    event.preventDefault();
    start(pastedToken(input.value));
  };
  const command = h("code", {}, "sessionwire token --sub NAME --role operator");
  showCard(
    "Sign in",
    h("p", { class: "problem", role: "alert" }, why),
    form,
    h(
      "p",
      { class: "note" },
      "Make one with ",
      command,
      ", or for the role admin. Only this tab keeps it.",
    ),
  );
  input.focus();
}

/** @param {Account} account */
function showFrame(account) {
  const { wire, signal, signOut } = account;
  const views = [
    { name: "sessions", title: "Inbox", ...sessionsView(account) },
    { name: "workflows", title: "Workflows", ...workflowsView(account) },
    ...(wire.role === "admin" ? [{ name: "load", title: "Load", ...loadView(account) }] : []),
  ];
  const nav = h("nav", { class: "tabs", "aria-label": "Views" });
  const connection = h("span", { role: "status" }, status(wire.status));
  const who = h("bdi", { class: "note" }, wire.sub);
  const signOutButton = signOut && button("Sign out", signOut);
  const accountLine = h("div", { class: "line" }, connection, who, signOutButton);
  document.body.replaceChildren(
    h("header", {}, brand(), nav, accountLine),
    h("main", {}, ...views.map((view) => view.element)),
  );
  wire.on("status", (now) => update(connection, status(now)));

  function showRoute() {
    const route = currentRoute();
    const current = views.find((view) => view.name === route.view) ?? views[0];
    const links = views.map((view) => {
      view.element.hidden = view !== current;
      return tabLink(view.title, linkTo({ view: view.name }), view === current);
    });
    update(nav, ...links);
    for (const view of views) view.show(view === current ? route : undefined);
  }
  addEventListener("hashchange", showRoute, { signal });
  showRoute();
}

start(rememberedToken());
