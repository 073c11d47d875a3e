// The first view: answer questions, or name a known user, and watch the list change.
import { describeModel, showModel } from "./chosen-model.js";
import { byId, element, fill, quiet, rearrange, setText } from "./dom.js";
import { conditions, showFilters } from "./filters.js";
import { counted, nameOf } from "./format.js";
import { controls, forecast, pastEvent, rater, row } from "./items.js";
import { Panel } from "./panel.js";
import { kindOf, opinion, wordsFor } from "./scales.js";
import * as visitor from "./visitor.js";

const QUESTIONS = 5;
const RESULTS = 10; // of a search, at a time
const MOST_RESULTS = 990;
const HISTORY = 100;

let catalogue = null;
let userId = null; // of the known user whose list is shown
let questions = [];
let outdated = true; // the questions were chosen before the server's last change
let results = RESULTS;

const setting = new Panel("recommend-view", describeModel, showSetting);
const asking = new Panel("ask-card", fetchQuestions, showQuestions);
const history = new Panel("user-card", fetchHistory, showHistory);
const list = new Panel("list-card", fetchList, showList);

// Lists follow trends and others' events, so they are always renewed. Questions are slow, and would only shuffle.
export async function refresh(options = {}) {
  if (!(await setting.load(options))) return;
  if (userId !== null) history.load(options);
  else if (outdated || asking.error || !options.background) asking.load(options);
  const aiming = byId("recommendations").querySelector(".rater:hover"); // then no trend may move the rows
  if (!aiming || outdated || list.error || !options.background) list.load(options);
}

function showSetting(described) {
  showModel(described);
  if (described === catalogue) return;
  const differs = (...keys) => keys.some((key) => JSON.stringify(described[key]) !== JSON.stringify(catalogue?.[key]));
  (differs("model", "version") ? [asking, history, list] : [asking]).forEach((panel) => panel.cancel());
  if (differs("dataset", "scale")) byId("recommend-view").querySelectorAll("ul, ol").forEach((rows) => rows.replaceChildren());
  [catalogue, questions, outdated] = [described, [], true];
  const [kind, words] = [kindOf(catalogue.scale), wordsFor(catalogue.scale)];
  setText("ask-heading", words.ask);
  setText("rated-heading", words.own);
  setText("by-rating", words.best);
  byId("legend").hidden = kind === "picks" || kind === "thumbs";
  byId("sort-label").hidden = kind === "picks";
  byId("repeats-label").hidden = kind !== "picks";
  showFilters(catalogue);
  showAnswers();
}

// After a change to who is asked about, or to what they have answered.
function update() {
  if (!catalogue) return refresh();
  showAnswers();
  (userId === null ? asking : history).load();
  list.load();
}

function showAnswers() {
  const ratings = visitor.ratings(catalogue);
  setText("count", `${ratings.length} ${wordsFor(catalogue.scale).done}`);
  byId("progress").value = ratings.length;
  byId("ask-card").hidden = userId !== null;
  byId("leave-user").hidden = userId === null;
  byId("rated-card").hidden = userId !== null || !(ratings.length || visitor.skips(catalogue).length);
  const remove = (item) => catalogue.scale && quiet("✕", () => rate(item, undefined), `Remove ${nameOf(item)}`);
  rearrange(byId("rated"), ratings.toReversed().map((item) => row(item, null, controls(raterOf(item, ratings), remove(item)))));
}

function rate(item, rating) {
  visitor.rate(catalogue, item, rating);
  update();
}

function skip({ item_id }) {
  visitor.skip(catalogue, item_id);
  update();
}

function raterOf(item, ratings) {
  const given = ratings.find(({ item_id }) => item_id === item.item_id)?.rating;
  return rater(item, catalogue.scale, given, (rating) => rate(item, rating));
}

const posted = (ratings) => ratings.map(({ item_id, rating }) => ({ item_id, rating }));

async function fetchQuestions(request) {
  const [{ model }, text] = [catalogue, byId("search").value.trim()];
  const [ratings, skipped] = [visitor.ratings(catalogue), visitor.skips(catalogue)];
  const { items } = text
    ? await request("items", { query: { model, q: text, k: results + 1 } })
    : await request("questions", { body: { model, ratings: posted(ratings), skipped, k: QUESTIONS } });
  return { items, searched: Boolean(text), ratings, skipped };
}

function showQuestions({ items, searched, ratings, skipped }) {
  if (!searched) questions = refilled(items, [...ratings.map(({ item_id }) => item_id), ...skipped]);
  outdated = false;
  const shown = searched ? items.slice(0, results) : questions;
  const skipper = (item) => !searched && quiet("Skip", () => skip(item), `Skip ${nameOf(item)}`);
  rearrange(byId("questions"), shown.map((item) => row(item, null, controls(raterOf(item, ratings), skipper(item)))));
  byId("more").hidden = !searched || items.length <= results || results >= MOST_RESULTS;
  const hints = searched ? ["Found in the catalogue", "No title matches"] : ["These would tell most about your taste", "Nothing is left to ask"];
  setText("hint", hints[shown.length ? 0 : 1]);
}

// Unanswered questions keep their places, and the best new ones fill the gaps.
function refilled(best, answered) {
  const open = (item) => item && !answered.includes(item.item_id);
  const fresh = best.filter((item) => !questions.some(({ item_id }) => item_id === item.item_id));
  return best.map((_, place) => (open(questions[place]) ? questions[place] : fresh.shift())).filter(Boolean);
}

function fetchHistory(request) {
  return request(`users/${encodeURIComponent(userId)}/history`, { query: { model: catalogue.model, limit: HISTORY } });
}

function showHistory({ user_id, total, events }) {
  const some = `The ${events.length < total ? `latest ${events.length} of ` : ""}${counted(total, "event")} of user ${user_id}`;
  setText("history-hint", events.length ? some : `User ${user_id} has no events, and gets a newcomer's list.`);
  fill(byId("history"), events.map((event) => pastEvent(event, catalogue.scale)));
}

async function fetchList(request) {
  const { model, scale } = catalogue;
  const options = {
    model,
    explain: true,
    where: conditions(),
    diversity: byId("diversity").valueAsNumber,
    ...(scale ? { sort: byId("sort").value } : { repeats: byId("repeats").checked }),
  };
  // An operator's look at a user's list must not count as that user seeing it.
  if (userId !== null) return request(`users/${encodeURIComponent(userId)}/recommendations`, { body: { ...options, experiment: false } });
  const ratings = visitor.ratings(catalogue);
  return { ratings, ...(await request("recommendations", { body: { ...options, ratings: posted(ratings) } })) };
}

function showList({ items, personalized, ratings }) {
  setText("list-heading", personalized ? `Recommended for ${userId === null ? "you" : `user ${userId}`}` : "For a newcomer");
  setText("peek", items.length ? `↓ Top of the list: ${nameOf(items[0])}` : "");
  const rows = items.map((item) => row(item, reason(item, ratings), forecast(item, catalogue.scale), ratings && raterOf(item, ratings)));
  rearrange(byId("recommendations"), rows.length ? rows : [element("li", { className: "empty" }, "No item is left that passes these filters.")]);
}

// A visitor's own answer is told in the words of the page's controls. A known user's `ratings` are not at hand.
function reason({ reason }, ratings) {
  const own = reason.type === "history" && ratings?.find(({ item_id }) => item_id === reason.item_id);
  return own ? `Because you ${opinion(own.rating, catalogue.scale, nameOf(reason))}` : reason.text;
}

function search(count) {
  results = count;
  if (catalogue) asking.load();
}

function lookAt(id) {
  userId = id;
  [asking, history].forEach((panel) => panel.cancel());
  setText("history-hint", "");
  byId("history").replaceChildren();
  update();
}

byId("search").oninput = () => search(RESULTS);
byId("more").onclick = () => search(results + RESULTS);
byId("options").onchange = () => catalogue && list.load();
byId("options").onsubmit = (event) => event.preventDefault();
byId("user-form").onreset = () => lookAt(null);
byId("user-form").onsubmit = (event) => {
  event.preventDefault();
  lookAt(byId("user").value.trim() || null);
};
byId("reset").onclick = () => {
  visitor.forgetAll(catalogue);
  byId("options").reset();
  [byId("search").value, questions] = ["", []];
  update();
};
addEventListener("storage", () => catalogue && !byId("recommend-view").hidden && update());
