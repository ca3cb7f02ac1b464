// What surrounds a page's content: its title, the menu, the alert, and what stands in for content that is refused.

import { request, token } from "./service.js";

export const byId = (id) => document.getElementById(id);
export const main = byId("main");

// The service says which sections this token opens. Without a valid one there are none.
export async function showMenu() {
  byId("menu").innerHTML = await request("/ui/parts/menu").then((answer) => answer.text(), () => "");
  const section = location.pathname.split("/")[2] || "experiments";
  byId("menu").querySelector(`[data-section~="${CSS.escape(section)}"]`)?.setAttribute("aria-current", "page");
}

export function showRefusal(problem) {
  if (problem.code === "forbidden" && location.pathname === "/ui") return location.replace("/ui/releases");
  main.replaceChildren(byId(problem.status === 401 ? "signing-in" : "refused").content.cloneNode(true));
  if (problem.status === 401) {
    const text = token.get() ? "This token is unknown or revoked." : "";
    Object.assign(main.querySelector(".notice"), { textContent: text, hidden: !text });
    main.querySelector("input").focus();
    token.forget();
    byId("menu").replaceChildren();
  } else {
    main.querySelector("h1").textContent = problem.title;
    main.querySelector("p").textContent = problem.message;
  }
  updateHeader();
}

export function updateHeader() {
  document.title = `${main.querySelector("h1").textContent} · steadyfit`;
  byId("sign-out").hidden = !token.get();
}

export function warn(text) {
  Object.assign(byId("alert"), { textContent: text, hidden: !text });
}
