// Name, tags and notes. Only what was typed in is sent, so that someone else's change to the rest stays.

import { request } from "./service.js";

const READ = {
  name: (text) => text.trim() || null,
  tags: (text) => text.split(",").map((tag) => tag.trim()).filter(Boolean),
  notes: (text) => text,
};
const typedIn = new Set();

export const noteTyping = (field) => typedIn.add(field);

export async function save(form) {
  const changes = Object.fromEntries([...typedIn].map(({ name, value }) => [name, READ[name](value)]));
  const headers = { "Content-Type": "application/json" };
  await request(form.getAttribute("action"), { method: "PATCH", headers, body: JSON.stringify(changes) });
}

export function close(form) {
  typedIn.clear();
  form.closest("details").open = false;
  form.closest("details").querySelector("summary").focus();
}
