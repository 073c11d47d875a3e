// A control for each item field: a range for a number, a menu for a few values, and a look-up for many.
import { request } from "./api.js";
import { byId, element, fill } from "./dom.js";

const AT_FIRST = 3; // filters that show before "More filters"

const entered = new Map(); // by control: what the user has finished entering
let dataset;
let model;
let expanded = false;

byId("filters").onchange = ({ target }) => entered.set(target.name, target.value);
byId("options").onreset = () => entered.clear();
byId("all-filters").onclick = () => {
  expanded = true;
  showSome();
};

// What the user has entered outlasts a new version, as far as it still applies.
export function showFilters(catalogue) {
  if (dataset !== catalogue.dataset) byId("options").reset();
  ({ dataset, model } = catalogue);
  const before = controls();
  fill(byId("filters"), catalogue.item_fields.filter(varies).map(filter));
  for (const control of controls().filter((control) => !before.includes(control))) {
    control.value = entered.get(control.name) ?? "";
    control.value ||= ""; // a menu that has lost the value goes back to "Any"
    entered.set(control.name, control.value);
  }
  showSome();
}

// The `where` of a request.
export function conditions() {
  const where = new Map();
  for (const { name } of controls().filter(({ name }) => entered.get(name)?.trim())) {
    const [field, end] = JSON.parse(name);
    where.set(field, end ? { ...where.get(field), [end]: Number(entered.get(name)) } : [entered.get(name)]);
  }
  return Object.fromEntries(where);
}

const controls = () => [...byId("filters").querySelectorAll("input, select")];
const varies = ({ kind, count, min }) => (kind === "numeric" ? min != null : count > 0);

function showSome() {
  const filters = [...byId("filters").children];
  const inUse = (filter) => controls().some((control) => control.value && filter.contains(control));
  filters.forEach((filter, at) => (filter.hidden = at >= AT_FIRST && !expanded && !inUse(filter)));
  byId("all-filters").hidden = !filters.some(({ hidden }) => hidden);
}

function filter(field, at) {
  const label = field.name.replaceAll("_", " ");
  const parts = field.kind === "numeric" ? range(field, label) : field.values.length ? menu(field, label) : lookUp(field, label, at);
  return element("div", { className: "filter" }, element("span", { ariaHidden: "true" }, label), ...parts);
}

function range(field, label) {
  const end = (end, word) =>
    element("input", {
      type: "number",
      step: "any",
      name: JSON.stringify([field.name, end]),
      placeholder: `${+field[end].toPrecision(6)}`,
      ariaLabel: `${label} ${word}`,
    });
  return [end("min", "from"), "–", end("max", "to")];
}

function menu({ name, values }, ariaLabel) {
  const options = values.map((value) => element("option", { value }, value));
  return [element("select", { name: JSON.stringify([name]), ariaLabel }, element("option", { value: "" }, "Any"), ...options)];
}

function lookUp({ name }, ariaLabel, at) {
  const suggestions = element("datalist", { id: `values-${at}` });
  const input = element("input", { type: "text", name: JSON.stringify([name]), placeholder: "Any", autocomplete: "off", ariaLabel });
  input.setAttribute("list", suggestions.id);
  input.oninput = input.onfocus = async () => {
    const query = { model, field: name, q: input.value };
    // Without suggestions a value can still be typed, and the list reports a server that is down.
    const { values } = await request("catalogue/values", { query, background: true }).catch(() => ({ values: [] }));
    if (input.value === query.q) fill(suggestions, values.map(({ value }) => element("option", { value })));
  };
  return [input, suggestions];
}
