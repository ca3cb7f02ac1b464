// The upload form. Each change sends the files to be read, and only Upload stores them.

import { leave } from "./actions.js";
import { byId, warn } from "./frame.js";
import { askingForLatest } from "./latest.js";
import { morph } from "./morph.js";
import { sendForm } from "./service.js";

// These have no columns to show, and may be gigabytes, so they are sent only once.
const NO_TABLE = /\.(npz|zip|tar|tgz|gz|bz2|xz)$/i;
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
let suggestedName = "";
// From Upload until the next change. A preview that answers only then must not replace the refusal.
let isSubmitted = false;

const preview = askingForLatest(
  async () => {
    const form = byId("upload");
    const [file] = form.elements.file.files;
    if (!file || NO_TABLE.test(file.name)) return "";
    const fields = fieldsOf(form);
    fields.set("name", "preview");
    fields.delete("continues");
    return post("/ui/parts/upload", fields, "Reading the table…");
  },
  ({ answer, problem }) => {
    if (!byId("upload") || byId("upload").ariaBusy) return;
    showProgress("");
    if (!isSubmitted) warn(problem?.message);
    if (problem) return;
    morph(byId("preview"), answer);
    byId("error")?.scrollIntoView({ block: "nearest" });
  },
);

export function changed(field) {
  const { name, file } = field.form.elements;
  if (["name", "continues"].includes(field.name)) return;
  // Other columns may follow, so what was chosen of these no longer holds.
  if (["file", "header"].includes(field.name)) byId("preview").replaceChildren();
  if (field === file && file.files.length && name.value === suggestedName) {
    name.value = suggestedName = nameFor(file.files[0].name);
  }
  isSubmitted = false;
  preview();
}

export async function store(form) {
  isSubmitted = true;
  try {
    const { name } = JSON.parse(await post("/v1/datasets", fieldsOf(form), "Checking and storing…"));
    return leave(`/ui/datasets/${name}`);
  } catch (problem) {
    showProgress("");
    throw problem;
  }
}

function nameFor(filename) {
  const stem = filename.replace(/(\.tar)?\.\w+$/i, "").normalize("NFKD").replace(/\p{M}/gu, "");
  return stem.replace(/[^\w.-]+/g, "-").replace(/^[_.-]+|-+$/g, "").slice(0, 100);
}

function fieldsOf(form) {
  const fields = new FormData();
  let bytes = 0;
  for (const [name, value] of new FormData(form)) {
    if (value.name ?? value) fields.set(name, value);
    bytes += value.size ?? 0;
  }
  if (bytes > form.dataset.maxBytes) {
    throw new Error(`The files have ${megabytes(bytes)}, past the limit of ${megabytes(form.dataset.maxBytes)}. Compress them, or send fewer rows.`);
  }
  const columns = declarations(form);
  if (columns.size) fields.set("columns", JSON.stringify(Object.fromEntries(columns)));
  return fields;
}

// What was typed as JSON, and over that the corrections in the table.
function declarations(form) {
  let typed;
  try {
    typed = JSON.parse(form.elements.columns.value.trim() || "{}");
  } catch (error) {
    throw new Error(`Columns is not valid JSON: ${error.message}`);
  }
  if (Object.getPrototypeOf(typed ?? 0) !== Object.prototype) throw new Error('Write Columns as {"name": {...}}.');
  const columns = new Map(Object.entries(typed));
  for (const row of form.querySelectorAll("[data-column]")) {
    const missing = row.querySelector("input").value.split(";").map((text) => text.trim()).filter(Boolean);
    const chosen = { ...JSON.parse(row.querySelector("select").value), ...(missing.length && { missing }) };
    const before = columns.get(row.dataset.column);
    if (!Object.keys(chosen).length) continue;
    columns.set(row.dataset.column, { ...(typeof before === "string" ? { kind: before } : before), ...chosen });
  }
  return columns;
}

function post(path, fields, afterwards) {
  showProgress("Sending…");
  return sendForm(path, fields, ({ loaded, total }) => {
    if (loaded < total) showProgress(`Sent ${megabytes(loaded)} of ${megabytes(total)}`, loaded / total);
    else showProgress(afterwards);
  });
}

function showProgress(text, share) {
  const bar = byId("submission")?.querySelector("progress");
  if (!bar) return;
  byId("sending").textContent = text;
  bar.hidden = !text;
  if (share === undefined) bar.removeAttribute("value");
  else bar.value = share;
}
