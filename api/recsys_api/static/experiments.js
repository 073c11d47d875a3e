// The running experiments, each arm with its rate and interval.
import { interval } from "./charts.js";
import { badge, byId, element, fill } from "./dom.js";
import { anyOf, counted, percent, when } from "./format.js";
import { Panel } from "./panel.js";

const TONES = { better: "good", worse: "bad", control: "plain" };

export const experiments = new Panel("experiments-card", fetchRunning, showRunning);

async function fetchRunning(request) {
  const running = (await request("experiments")).experiments.filter(({ running }) => running);
  return Promise.all(running.map(({ name }) => request(`experiments/${encodeURIComponent(name)}`)));
}

function showRunning(running) {
  const none = element("p", { className: "muted" }, "None is running. POST /v1/experiments starts one.");
  fill(byId("experiments"), running.length ? running.map(experiment) : [none]);
}

function experiment({ name, dataset, counted: kinds, started_at, result: { arms, split, notes } }) {
  const most = Math.max(...arms.map(({ rate }) => rate?.high ?? 0));
  return element(
    "section",
    {},
    element("h3", {}, name, " ", !split.sound && badge("uneven split", "bad")),
    element("p", { className: "muted" }, `On ${dataset} since ${when(started_at)}. The share of users with any ${anyOf(kinds)}, and its 95% interval. Differences are from the control.`),
    element("ul", {}, ...arms.map((each) => arm(each, most))),
    ...notes.map((note) => element("p", { className: "muted" }, note)),
  );
}

function arm({ name, users, rate, difference, verdict }, most) {
  const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;
  const figure = (value, note) => element("div", { className: "about" }, value, note && element("small", {}, note));
  return element(
    "li",
    { className: "arm" },
    figure(element("span", { className: "title" }, name, " ", badge(verdict, TONES[verdict])), counted(users, "user")),
    rate && interval(rate, most),
    rate && figure(element("b", {}, percent(rate.mean, 1)), `${percent(rate.low, 1)} to ${percent(rate.high, 1)}`),
    difference && figure(element("b", {}, `${points(difference.mean)} points`), `${points(difference.low)} to ${points(difference.high)}`),
  );
}
