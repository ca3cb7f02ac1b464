// Send each of the page's events to the script that handles it.

import * as actions from "./actions.js";
import { drawCharts } from "./charts.js";
import * as editor from "./editor.js";
import { byId, main, showMenu, warn } from "./frame.js";
import * as list from "./list.js";
import { refresh } from "./refresh.js";
import { download, token } from "./service.js";
import * as specEditor from "./spec_editor.js";
import * as upload from "./upload.js";

async function attempt(element, act) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  warn(null);
  try {
    await act();
  } catch (problem) {
    warn(problem.message);
  }
  element.ariaBusy = null;
}

const FORMS = {
  find: list.find,
  compare: list.compare,
  async edit(form) {
    await editor.save(form);
    await refresh();
    form.reset();
  },
  action: actions.send,
  address: actions.goTo,
  upload: upload.store,
  async "sign-in"(form) {
    token.set(form.elements.token.value.trim());
    await Promise.all([refresh(), showMenu()]);
  },
};

main.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  attempt(form, () => FORMS[form.getAttribute("name") ?? form.id](form, event.submitter));
});
main.addEventListener("reset", ({ target }) => {
  warn(null);
  if (target.id === "edit") editor.close(target);
  else if (target.id === "compare") list.chooseNone();
});
main.addEventListener("input", ({ target }) => {
  if (target.form?.id === "upload" || target.form?.getAttribute("name") === "action") warn(null);
  if (target.type === "checkbox") list.choose(target);
  else if (target.name === "field") list.suggest(target.form);
  else if (target.id === "spec-text") specEditor.changed(target);
  else if (target.form?.id === "edit") editor.noteTyping(target);
});
main.addEventListener("change", ({ target }) => target.form?.id === "upload" && upload.changed(target));
main.addEventListener("keydown", (event) => {
  // Enter in a correction applies it, and does not yet store the data set. A key that is held down presses once.
  const isCorrection = event.target.matches("[data-column] input");
  if (event.key !== "Enter" || !(isCorrection || (event.repeat && event.target.matches("button, input")))) return;
  event.preventDefault();
  if (isCorrection) upload.changed(event.target);
});
main.addEventListener("click", (event) => {
  // The second click of a double click may find another button in the first one's place.
  if (event.detail > 1 && event.target.closest("button, a")) return event.preventDefault();
  if (event.target.id === "revert") return specEditor.revert();
  const link = event.target.closest("a[download]");
  if (!link) return;
  event.preventDefault();
  attempt(link, () => download(link.href));
});
byId("alert").addEventListener("click", () => warn(null));
byId("sign-out").addEventListener("click", () => {
  token.forget();
  localStorage.removeItem("authorized"); // where Swagger UI keeps its token
  location.reload();
});
token.onChangeElsewhere(() => Promise.all([refresh(), showMenu()]));
// A page that Back restores would still have its form busy.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
document.addEventListener("visibilitychange", () => document.hidden || byId("sign-in") || refresh());
new ResizeObserver(() => drawCharts().catch((problem) => warn(problem.message))).observe(byId("top"));

// The content comes after the browser has looked for the address's anchor, and again after each sign-in.
new MutationObserver(() => {
  if (byId("spec-text")) specEditor.open(byId("spec-text"));
  byId(location.hash.slice(1))?.scrollIntoView();
}).observe(main, { childList: true });

showMenu();
refresh();
