// The first view: rate items and watch the list change. The ratings stay in this tab.
import { call } from "./api.js";
import { attempt, byId, element, rearrange } from "./dom.js";
import { forecast, nameOf, rater, reason, row, title } from "./rows.js";

const QUESTIONS = 5;
const LIST = 10;
const MOST_FILTERS = 2;

let catalogue;
let rated = new Map(); // by item id: { item, rating }
let skipped = [];
let questions = [];
const turns = { questions: 0, list: 0 }; // a reply that a later request has overtaken is dropped

const storageKey = () => `ratings of ${catalogue.dataset}`;
const searchText = () => byId("search").value.trim();
const asked = () => ({
  model: catalogue.model,
  ratings: [...rated].map(([item_id, { rating }]) => ({ item_id, rating })),
});

export async function showRecommendations() {
  if (catalogue) return;
  catalogue = await call("catalogue");
  rated = new Map(JSON.parse(sessionStorage.getItem(storageKey())));
  byId("legend").hidden = byId("sort-label").hidden = !catalogue.scale;
  const filterable = catalogue.item_fields.filter(({ values }) => values.length > 1);
  byId("filters").replaceChildren(...filterable.slice(0, MOST_FILTERS).map(filter));
  byId("search").oninput = () => attempt(updateQuestions);
  byId("options").onchange = () => attempt(updateList);
  byId("reset").onclick = () => change(() => ([rated, skipped, questions] = [new Map(), [], []]));
  await update();
}

function filter({ name, values }) {
  const options = values.map((value) => element("option", { value }, value));
  return element("label", {}, name, element("select", { name }, element("option", { value: "" }, "any"), ...options));
}

function change(edit) {
  edit();
  sessionStorage.setItem(storageKey(), JSON.stringify([...rated]));
  attempt(update);
}

function update() {
  byId("count").textContent = `${rated.size} rated`;
  byId("progress").value = rated.size;
  byId("rated-card").hidden = !rated.size;
  const forget = (item) => quiet("✕", `Remove your rating of ${nameOf(item)}`, () => rated.delete(item.item_id));
  const latestFirst = [...rated.values()].reverse();
  fill(byId("rated"), latestFirst.map(({ item }) => row(item, title(item), stars(item), forget(item))));
  return Promise.all([updateQuestions(), updateList()]);
}

async function updateQuestions() {
  const turn = ++turns.questions;
  const text = searchText();
  const { items } = text
    ? await call(`items?${new URLSearchParams({ q: text, k: QUESTIONS, model: catalogue.model })}`)
    : await call("questions", { ...asked(), skipped, k: QUESTIONS });
  if (turn !== turns.questions) return;
  if (!text) questions = refilled(items);
  const skip = (item) => quiet("Skip", `Skip ${nameOf(item)}`, () => skipped.push(item.item_id));
  const shown = text ? items : questions;
  fill(byId("questions"), shown.map((item) => row(item, title(item), stars(item), !text && skip(item))));
  const hints = text ? ["Found in the catalogue", "No title matches"] : ["These would tell most about your taste", "Nothing is left to ask"];
  byId("hint").textContent = hints[shown.length ? 0 : 1];
}

// Unanswered questions keep their places, and the best new ones fill the gaps.
function refilled(best) {
  const open = (item) => item && !rated.has(item.item_id) && !skipped.includes(item.item_id);
  const fresh = best.filter((item) => !questions.some(({ item_id }) => item_id === item.item_id));
  return best.map((_, place) => (open(questions[place]) ? questions[place] : fresh.shift())).filter(Boolean);
}

async function updateList() {
  const turn = ++turns.list;
  const chosen = [...byId("filters").querySelectorAll("select")].filter(({ value }) => value);
  const { items, personalized, model, version } = await call("recommendations", {
    ...asked(),
    k: LIST,
    explain: true,
    sort: byId("sort").value,
    diversity: byId("diversity").valueAsNumber,
    where: Object.fromEntries(chosen.map(({ name, value }) => [name, [value]])),
  });
  if (turn !== turns.list) return;
  byId("serving").textContent = `${model}, version ${version} · ${catalogue.items.toLocaleString("en")} items`;
  byId("list-heading").textContent = personalized ? "Recommended for you" : "For a newcomer";
  byId("nothing").hidden = items.length > 0;
  byId("peek").textContent = items.length ? `Top pick: ${nameOf(items[0])} ↓` : "";
  const { scale } = catalogue;
  const why = (item) => reason(item, scale, (id) => rated.get(id).rating);
  const rows = items.map((item) => row(item, title(item, why(item)), scale && forecast(item, scale), stars(item)));
  fill(byId("recommendations"), rows);
}

function stars({ item_id, title }) {
  const item = { item_id, title };
  const rate = (rating) => change(() => rated.set(item_id, { item, rating }));
  return rater(item, catalogue.scale, rated.get(item_id)?.rating, rate);
}

function quiet(text, ariaLabel, edit) {
  return element("button", { className: "quiet", ariaLabel, onclick: () => change(edit) }, text);
}

// The keyboard's focus stays at the same place in the list.
function fill(list, rows) {
  const buttons = () => [...list.querySelectorAll("button")];
  const place = buttons().indexOf(document.activeElement);
  rearrange(list, rows);
  if (place >= 0) (buttons()[place] ?? buttons().at(-1) ?? byId("search")).focus({ preventScroll: true });
}
