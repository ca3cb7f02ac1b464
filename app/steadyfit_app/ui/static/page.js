// Fill the shell with this address's part, and keep it up to date.

import { drawCharts } from "./charts.js";
import * as editor from "./editor.js";
import * as list from "./list.js";
import { morph } from "./morph.js";
import { download, request, token } from "./service.js";

const MS_WHILE_ACTIVE = 1000;
const MS_AT_REST = 5000;
const byId = (id) => document.getElementById(id);
const main = byId("main");
let timer, shown, latest = 0, isUnreachable = false;

async function refresh() {
  clearTimeout(timer);
  const [sequence, started] = [++latest, performance.now()];
  let pause = MS_AT_REST;
  try {
    const html = await (await request(location.pathname.replace("/ui", "/ui/parts") + location.search)).text();
    if (sequence !== latest) return;
    if (isUnreachable) warn(null);
    isUnreachable = false;
    if (html !== shown) show(html);
    await drawCharts();
    if (main.firstElementChild.dataset.isActive === "True") pause = MS_WHILE_ACTIVE;
  } catch (problem) {
    if (sequence !== latest) return;
    if (problem.status < 500) return showRefusal(problem);
    isUnreachable = true;
    warn(`${problem.message} This page will try again.`);
  }
  // A large page asks less often, so that watching it leaves the service free for others.
  pause = Math.max(pause, 4 * (performance.now() - started));
  if (sequence === latest) timer = setTimeout(() => document.hidden || refresh(), pause);
}

function show(html) {
  morph(main, html);
  shown = html;
  list.showChosen();
  updateHeader();
}

function showRefusal(problem) {
  if (problem.code === "forbidden" && location.pathname === "/ui") return location.replace("/ui/releases");
  shown = undefined;
  main.replaceChildren(byId(problem.status === 401 ? "signing-in" : "refused").content.cloneNode(true));
  if (problem.status === 401) {
    const text = token.get() ? "This token is unknown or revoked." : "";
    Object.assign(main.querySelector(".notice"), { textContent: text, hidden: !text });
    main.querySelector("input").focus();
    token.forget();
  } else {
    main.querySelector("h1").textContent = problem.title;
    main.querySelector("p").textContent = problem.message;
  }
  updateHeader();
}

function updateHeader() {
  document.title = `${main.querySelector("h1").textContent} · steadyfit`;
  byId("sign-out").hidden = !token.get();
}

function warn(text) {
  Object.assign(byId("alert"), { textContent: text, hidden: !text });
}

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
  async "sign-in"(form) {
    token.set(form.elements.token.value.trim());
    await refresh();
  },
};

main.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(event.target, () => FORMS[event.target.id](event.target, event.submitter));
});
main.addEventListener("reset", ({ target }) => {
  warn(null);
  if (target.id === "edit") editor.close(target);
  else list.chooseNone();
});
main.addEventListener("input", ({ target }) => {
  if (target.type === "checkbox") list.choose(target);
  else if (target.name === "field") list.suggest(target.form);
  else if (target.form.id === "edit") editor.noteTyping(target);
});
main.addEventListener("click", (event) => {
  const link = event.target.closest("a[download]");
  if (!link) return;
  event.preventDefault();
  attempt(link, () => download(link.href));
});
byId("alert").addEventListener("click", () => warn(null));
byId("sign-out").addEventListener("click", () => {
  token.forget();
  location.reload();
});
token.onChangeElsewhere(refresh);
document.addEventListener("visibilitychange", () => document.hidden || byId("sign-in") || refresh());
new ResizeObserver(() => drawCharts().catch((problem) => warn(problem.message))).observe(byId("top"));

const section = location.pathname.split("/")[2] ?? "experiments";
document.querySelector(`[data-section~="${section}"]`)?.setAttribute("aria-current", "page");
refresh();
