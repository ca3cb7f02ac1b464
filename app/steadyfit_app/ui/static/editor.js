// Name, tags and notes. Only what was typed in is sent, and someone else's change to that is shown before it is replaced.

import { refresh } from "./refresh.js";
import { request } from "./service.js";

const READ = {
  name: (text) => text.trim() || null,
  tags: (text) => text.split(",").map((tag) => tag.trim()).filter(Boolean),
  notes: (text) => text,
};
// A stored value as its field shows it.
const SHOW = {
  name: (name) => name ?? "",
  tags: (tags) => tags.join(", "),
  notes: (notes) => notes.replace(/\r\n?/g, "\n"),
};
const LONGEST_QUOTE = 300;
// For each field that was typed in, the stored text that its user knows of.
const seen = new Map();

export function noteTyping(field) {
  if (!seen.has(field)) seen.set(field, field.defaultValue);
}

export async function save(form) {
  const [path, fields] = [form.getAttribute("action"), [...seen.keys()]];
  const byName = (valueOf) => Object.fromEntries(fields.map((field) => [field.name, valueOf(field)]));
  const stored = await (await request(path)).json();
  const theirs = byName(({ name }) => SHOW[name](stored[name]));
  const changed = fields.filter((field) => ![seen.get(field), field.value].includes(theirs[field.name]));
  if (changed.length) return showConflict(form, changed, theirs);

  const changes = byName(({ name, value }) => READ[name](value));
  const body = JSON.stringify({ ...changes, expected: byName(({ name }) => stored[name]) });
  try {
    await request(path, { method: "PATCH", headers: { "Content-Type": "application/json" }, body });
  } catch (problem) {
    if (problem.code !== "edit_conflict") throw problem;
    await save(form);
  }
}

async function showConflict(form, fields, theirs) {
  for (const field of fields) seen.set(field, theirs[field.name]);
  form.addEventListener("click", ignoreSecondClick);
  await refresh();
  const changes = fields.map(({ name }) => (theirs[name] ? `changed the ${name} to “${cut(theirs[name])}”` : `removed the ${name}`));
  throw new Error(
    `Not saved: someone else has ${changes.join(", and ")}. The page shows their text, and the form keeps yours. ` +
      "Save again to replace theirs, or discard yours.",
  );
}

const cut = (text) => (text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}…` : text);
// The second half of a double click is no answer to a message that the first half brought up.
const ignoreSecondClick = (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault();

export function close(form) {
  seen.clear();
  form.closest("details").open = false;
  form.closest("details").querySelector("summary").focus();
}
