// The second view, for operators: the live model, the events that arrive, trends, the backtest and experiments.
import { bar, columns } from "./charts.js";
import { describeModel, showModel } from "./chosen-model.js";
import { byId, element, fill, rearrange, setText } from "./dom.js";
import { experiments } from "./experiments.js";
import { anyOf, counted, duration, number, when } from "./format.js";
import { row } from "./items.js";
import { Panel } from "./panel.js";

const TRENDING = 8;
const FEWEST_USERS = 30; // a backtest of fewer is mostly chance
const GROUPS = {
  visitor: "New visitors",
  returning: "Returning users",
  again: "Next visit, with repeats",
  new_items: "New items only",
  live: "While events stream in",
};

const overview = new Panel("overview", fetchOverview, showOverview);

export function refresh(options) {
  overview.load(options);
  experiments.load(options);
}

async function fetchOverview(request) {
  const catalogue = await describeModel(request);
  const query = { model: catalogue.model, span: byId("span").value, k: TRENDING };
  return { catalogue, ...(await request("activity", { query })) };
}

function showOverview({ catalogue, now, model, arrivals, trending }) {
  const since = (time) => (Date.parse(now) - Date.parse(time)) / 1000; // by the server's clock
  const ago = (time) => (since(time) < 10 ? "Just now" : `${duration(since(time))} ago`);
  const period = byId("span").selectedOptions[0].text.toLowerCase();
  const total = arrivals.counts.reduce((sum, count) => sum + count, 0);
  showModel(catalogue);
  fill(byId("tiles"), [
    tile("Answering", `Version ${model.version}`, `${model.method} on ${model.dataset}`),
    tile("Its age", duration(since(model.created_at)), `trained ${when(model.created_at)}`),
    tile("Events", `${number(total)}${arrivals.counts.includes(null) ? "+" : ""}`, `in the ${period}`),
    tile("Latest event", ...(arrivals.latest ? [ago(arrivals.latest), when(arrivals.latest)] : ["None", `in the ${period}`])),
  ]);
  fill(byId("arrivals"), [columns(arrivals), element("p", { className: "muted" }, `Each column is ${duration(arrivals.step)}.`)]);
  showTrending(trending, model);
  showBacktest(model);
}

function tile(name, value, note) {
  return element("div", { className: "card" }, element("dt", {}, name), element("dd", {}, element("b", {}, value), element("small", {}, note)));
}

function showTrending({ seconds, counted: kinds, items }, { method, follows_events }) {
  const period = duration(seconds).replace(/^1 /, "");
  const found = items.length ? `The users of each in the last ${period}, against the same time before. What counts: ${anyOf(kinds)}.` : `No item has risen in the last ${period}. Post events to /v1/events.`;
  setText("trending-hint", `${found} ${follows_events ? "Lists follow these at once." : `Lists of ${method} follow them only after training.`}`);
  const most = Math.max(...items.map(({ users }) => users));
  const rise = ({ users, users_before }) => element("span", { className: "figure" }, number(users), element("small", {}, ` from ${number(users_before)}`));
  rearrange(byId("trending"), items.map((item) => row(item, null, bar(item.users, most), rise(item))));
}

function showBacktest({ backtest, method }) {
  const groups = Object.keys(backtest?.users ?? {});
  const hint = groups.length && `How well lists foretold what users did after ${when(backtest.cut)}, beside simple methods. NDCG@10: higher is better.`;
  setText("backtest-hint", hint || "This version has no backtest. Training makes one from data with times.");
  const sections = groups.map((group) => {
    const baselines = Object.entries(backtest.baselines).filter(([, figures]) => group in figures);
    const rows = [[method, backtest.ndcg[group]], ...baselines.map(([name, figures]) => [name, figures[group]])];
    const most = Math.max(...rows.map(([, figure]) => figure));
    const line = ([name, figure], at) => [element("span", {}, name), bar(figure, most, at ? "plain" : ""), element("span", { className: "figure" }, figure.toFixed(3))];
    const heading = element("h3", {}, GROUPS[group] ?? group, element("small", {}, ` ${counted(backtest.users[group], "user")}`));
    const few = backtest.users[group] < FEWEST_USERS && element("small", {}, "Too few to tell the methods apart.");
    return element("section", {}, heading, few || element("div", { className: "bars" }, ...rows.flatMap(line)));
  });
  fill(byId("backtest"), sections);
}

byId("span").onchange = () => overview.load();
