// The list's forms: filters go into its address, and chosen experiments are kept from page to page.

const KEY = "steadyfit chosen";
const USUAL_OPERATOR = { text: "~", number: "=", boolean: "=", time: ">=" };
const chosen = () => new Set(JSON.parse(sessionStorage.getItem(KEY)));
const boxes = () => [...document.querySelectorAll("input[name=experiment]")];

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
  const ids = chosen();
  for (const { value } of box.id === "choose-all" ? boxes() : [box]) ids[box.checked ? "add" : "delete"](value);
  sessionStorage.setItem(KEY, JSON.stringify([...ids]));
  showChosen();
}

export function chooseNone() {
  sessionStorage.removeItem(KEY);
  showChosen();
}

export function showChosen() {
  const [form, ids] = [document.getElementById("compare"), chosen()];
  if (!form) return;
  for (const box of boxes()) box.checked = ids.has(box.value);
  document.getElementById("choose-all").checked = boxes().every((box) => box.checked);
  const [clear, submit] = form.elements;
  clear.hidden = !ids.size;
  submit.disabled = ids.size < 2;
  submit.textContent = ids.size < 2 ? "Choose two or more to compare" : `Compare ${ids.size}`;
}

export function compare() {
  location.assign(`/ui/compare?${new URLSearchParams([...chosen()].map((id) => ["experiment", id]))}`);
}
