// The running experiments, each arm with its rate or amount per user, and its interval.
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

function experiment({ name, dataset, counted: kinds, metric, started_at, result: { arms, split, notes } }) {
  const most = Math.max(...arms.map(({ rate, per_user }) => (per_user ?? rate)?.high ?? 0));
  const measure = metric === "conversion" ? `The share of users with any ${anyOf(kinds)}` : `The ${metric} per user`;
  return element(
    "section",
    {},
    element("h3", {}, name, " ", !split.sound && badge("uneven split", "bad")),
    element("p", { className: "muted" }, `On ${dataset} since ${when(started_at)}. ${measure}, and its 95% interval. Differences are from the control.`),
    element("ul", {}, ...arms.map((each) => arm(each, most))),
    ...notes.map((note) => element("p", { className: "muted" }, note)),
  );
}

function arm({ name, users, rate, per_user, difference, verdict }, most) {
  const judged = per_user ?? rate;
  const level = (value) => (per_user ? value.toFixed(3) : percent(value, 1));
  const gap = (value) => `${value < 0 ? "−" : "+"}${per_user ? level(Math.abs(value)) : Math.abs(100 * value).toFixed(1)}`;
  const figure = (value, note) => element("div", { className: "about" }, value, note && element("small", {}, note));
  return element(
    "li",
    { className: "arm" },
    figure(element("span", { className: "title" }, name, " ", badge(verdict, TONES[verdict])), counted(users, "user")),
    judged && most > 0 && interval(judged, most),
    judged && figure(element("b", {}, level(judged.mean)), `${level(judged.low)} to ${level(judged.high)}`),
    difference && figure(element("b", {}, `${gap(difference.mean)}${per_user ? "" : " points"}`), `${gap(difference.low)} to ${gap(difference.high)}`),
  );
}
