// The spec editor. Its text is checked as it is typed, and kept in this tab until it is discarded.

import { byId, warn } from "./frame.js";
import { askingForLatest } from "./latest.js";
import { morph } from "./morph.js";
import { request } from "./service.js";

const MS_AFTER_TYPING = 250;
const draftKey = `steadyfit draft ${location.search}`;

const check = askingForLatest(
  async () => (await request("/ui/parts/new", { method: "POST", body: byId("spec-text").value })).text(),
  ({ answer, problem }) => {
    warn(problem?.message);
    if (!problem && byId("check")) morph(byId("check"), answer);
  },
  MS_AFTER_TYPING,
);

export function open(field) {
  field.value = sessionStorage.getItem(draftKey) ?? field.defaultValue;
  changed(field);
}

export function changed(field) {
  // The button holds the text that was last checked. The next answer enables it.
  byId("start")?.querySelector("button").setAttribute("disabled", "");
  byId("revert").hidden = field.value === field.defaultValue;
  check();
  if (byId("revert").hidden) sessionStorage.removeItem(draftKey);
  else sessionStorage.setItem(draftKey, field.value);
}

export function revert() {
  sessionStorage.removeItem(draftKey);
  open(byId("spec-text"));
  byId("spec-text").focus();
}
