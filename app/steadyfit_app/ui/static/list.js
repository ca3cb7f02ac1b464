// The list's forms: filters go into its address, and chosen experiments are kept from page to page.

const KEY = "steadyfit chosen by name";
const LEVEL = ["protects", "budget", "epsilon", "delta"];
const USUAL_OPERATOR = { text: "~", number: "=", boolean: "=", time: ">=" };
// Each chosen experiment's name, by its id.
const chosen = () => new Map(JSON.parse(sessionStorage.getItem(KEY)));
const boxes = (within) => [...document.querySelectorAll(`#${within} input[name=experiment]`)];

export function find(form, button) {
  const { field, operator, value } = Object.fromEntries(new FormData(form));
  const query = new URLSearchParams(location.search);
  query.delete("cursor");
  if (button?.value === "sort") query.set("sort", field.trim());
  else query.append("filter", field.trim() + operator + value.trim());
  location.assign(`/ui?${query}`);
}

export function suggest(form) {
  const { field, operator } = form.elements;
  const known = [...field.list.options].find((option) => option.value === field.value.trim());
  if (!known) return;
  const choices = known.dataset.type === "boolean" ? ["true", "false"] : JSON.parse(known.dataset.choices);
  document.getElementById("choices").replaceChildren(...choices.map((choice) => new Option(choice)));
  operator.value = choices.length ? "=" : USUAL_OPERATOR[known.dataset.type];
}

export function choose(box) {
  const names = chosen();
  for (const { value, dataset } of box.id === "choose-all" ? boxes("experiments") : [box]) {
    if (box.checked) names.set(value, dataset.name);
    else names.delete(value);
  }
  sessionStorage.setItem(KEY, JSON.stringify([...names]));
  showChosen();
}

export function chooseNone() {
  sessionStorage.removeItem(KEY);
  for (const box of boxes("elsewhere")) box.parentElement.remove();
  showChosen();
}

export function showChosen() {
  const [form, names] = [document.getElementById("compare"), chosen()];
  if (!form) return;
  showThoseElsewhere(names);
  for (const box of [...boxes("experiments"), ...boxes("elsewhere")]) box.checked = names.has(box.value);
  document.getElementById("choose-all").checked = boxes("experiments").every((box) => box.checked);
  const [clear, submit] = form.elements;
  clear.hidden = !names.size;
  submit.disabled = names.size < 2;
  submit.textContent = names.size < 2 ? "Choose two or more to compare" : `Compare ${names.size}`;
}

// Give a box to each chosen experiment that is filtered out or on another page. One that is unticked stays, with its focus.
function showThoseElsewhere(names) {
  const group = document.getElementById("elsewhere");
  const listed = new Set(boxes("experiments").map((box) => box.value));
  for (const box of boxes("elsewhere")) {
    if (listed.has(box.value)) box.parentElement.remove();
    listed.add(box.value);
  }
  for (const [id, name] of names) {
    if (listed.has(id)) continue;
    const box = Object.assign(document.createElement("input"), { type: "checkbox", name: "experiment", value: id });
    box.dataset.name = name;
    group.appendChild(Object.assign(document.createElement("label"), { className: "tag" })).append(box, name);
  }
  group.hidden = !boxes("elsewhere").length;
}

export function compare() {
  const level = [...new URLSearchParams(location.search)].filter(([name]) => LEVEL.includes(name));
  const ids = [...chosen().keys()].map((id) => ["experiment", id]);
  location.assign(`/ui/compare?${new URLSearchParams([...ids, ...level])}`);
}
