// The third view: model versions and stored reports.
import { badge, byId, element, fill, quiet } from "./dom.js";
import { when } from "./format.js";
import { Panel } from "./panel.js";

const PAGE = 20;
const MOST_AT_ONCE = 200;
const TITLES = { comparison: "Methods compared", tuning: "Settings tuned" };
const TONES = { live: "good", done: "good", damaged: "bad", failed: "bad" };

let wanted = PAGE; // reports
let openId = null;

const versions = new Panel("models-card", (request) => request("models"), showVersions);
const reports = new Panel("reports-card", fetchReports, showReports);
const report = new Panel("report-card", (request) => request(`evaluations/${openId}/report.html`), showReport);

export function refresh(options) {
  versions.load(options);
  reports.load(options);
  if (report.error) report.load(options);
}

const cell = (...content) => element("td", {}, ...content);
const figure = (value) => element("td", { className: "number" }, value?.toFixed(4) ?? "–");
const status = (text) => text && badge(text, TONES[text]);

function showVersions({ models }) {
  const none = element("td", { colSpan: 7, className: "empty" }, "There is no model yet: make one with recsys-meta train.");
  fill(byId("versions"), models.length ? models.flatMap(versionRows) : [element("tr", {}, none)]);
}

function versionRows(model) {
  return model.versions.toReversed().map(({ version, method, dataset, created_at, metrics, ...state }, place) => {
    const name = !place && element("div", {}, element("b", {}, model.name), " ", model.default && badge("default"));
    return element(
      "tr",
      {},
      cell(name, `version ${version} `, status(state.status)),
      cell(method),
      cell(dataset),
      cell(when(created_at)),
      ...[metrics.all?.mae, metrics.all?.rmse, metrics.cold?.top_ndcg].map(figure),
    );
  });
}

// All that are shown are read again, since new ones push the others down and jobs move on.
async function fetchReports(request) {
  const found = new Map();
  let total = wanted;
  for (let offset = 0; offset < Math.min(wanted, total); offset += MOST_AT_ONCE) {
    const page = await request("evaluations", { query: { offset, limit: Math.min(MOST_AT_ONCE, wanted - offset) } });
    page.evaluations.forEach((evaluation) => found.set(evaluation.id, evaluation));
    total = page.total;
  }
  return { evaluations: [...found.values()], total };
}

function showReports({ evaluations, total }) {
  fill(byId("reports"), total ? evaluations.map(reportRow) : [element("li", { className: "empty" }, "There is no report yet.")]);
  byId("older").hidden = evaluations.length >= total;
}

function reportRow({ id, kind, model, version, dataset, created_at, error, ...state }) {
  const title = element("span", { className: "title" }, model ? `${model}, version ${version}` : TITLES[kind]);
  const note = element("small", {}, `${kind} ${id} on ${dataset} · ${when(created_at)}`);
  const about = element("div", { className: "about" }, title, note, error && element("small", { className: "bad" }, error));
  return element("li", {}, about, status(state.status), state.status === "done" && quiet("Open", () => open(id), `Open ${kind} ${id}`));
}

function open(id) {
  openId = id;
  byId("report-sheet").replaceChildren();
  byId("report-card").hidden = false;
  byId("report-card").scrollIntoView();
  report.load();
}

function showReport(srcdoc) {
  byId("report-sheet").replaceChildren(element("iframe", { id: "report", title: "The chosen report", sandbox: "", srcdoc }));
}

byId("older").onclick = () => {
  wanted = byId("reports").children.length + PAGE;
  reports.load();
};
byId("close-report").onclick = () => {
  byId("report-card").hidden = true;
  report.cancel();
};
