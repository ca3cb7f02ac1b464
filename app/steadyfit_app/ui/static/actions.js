// The forms of actions.html. Each makes one request to the API, and makes it once however often it is pressed.

import { main } from "./frame.js";
import { refresh } from "./refresh.js";
import { request } from "./service.js";

const NUMBER = /^(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
// By request, until it has been answered: if the answer is lost, the next press gets the same resource.
const keys = new Map();

export async function send(form) {
  const fields = [...form.querySelectorAll("[name]")];
  const inQuery = ({ name }) => name.startsWith("?");
  const query = new URLSearchParams(fields.filter(inQuery).map(({ name, value }) => [name.slice(1), value]));
  const path = form.getAttribute("action") + (query.toString() && `?${query}`);
  const body = withFields(form.dataset.body, fields.filter((field) => !inQuery(field)));
  const asked = `${path} ${body}`;
  if (!keys.has(asked)) keys.set(asked, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const headers = { "Idempotency-Key": keys.get(asked), ...(body && { "Content-Type": "application/json" }) };
  const response = await request(path, { method: form.dataset.method, headers, body });
  const answer = response.status === 204 ? {} : await response.json();
  keys.delete(asked);
  if (form.dataset.then) return leave(form.dataset.then.replace("{id}", answer.id));
  const fold = form.closest("details");
  await refresh();
  form.reset();
  if (fold) fold.open = false;
  // The button may be gone, and the next key must not press the one that took its place.
  (fold?.isConnected ? fold.querySelector("summary") : main).focus({ preventScroll: true });
}

// It never settles, so the form stays busy until the next page is there.
export function leave(address) {
  location.assign(address);
  return new Promise(() => {});
}

export function goTo(form) {
  return leave(`?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`);
}

// Without fields the text is sent as it is, since JavaScript would round a large seed.
function withFields(text, fields) {
  if (!fields.length) return text;
  const body = JSON.parse(text);
  for (const field of fields) {
    const path = field.name.split(".");
    const last = path.pop();
    const value = field.dataset.type === "number" ? numberIn(field.value.trim()) : field.value || undefined;
    path.reduce((section, name) => section[name], body)[last] = value;
  }
  return JSON.stringify(body);
}

function numberIn(text) {
  if (!text) return null;
  const parts = text.split("/").map((part) => part.trim());
  const value = parts[0] / (parts[1] ?? 1);
  if (parts.length > 2 || !parts.every((part) => NUMBER.test(part)) || !Number.isFinite(value)) {
    throw new Error(`“${text}” cannot be used. Give a number that is not negative, written as 2, 0.5, 1e-3 or 1/128.`);
  }
  return value;
}
