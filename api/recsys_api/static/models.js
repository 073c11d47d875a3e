// The second view: model versions and stored reports.
import { call, send } from "./api.js";
import { attempt, byId, element } from "./dom.js";

const PAGE = 20;

const cell = (...content) => element("td", {}, ...content);
const badge = (text) => element("span", { className: `badge ${text}` }, text);
const figure = (value) => element("td", { className: "number" }, value?.toFixed(4) ?? "–");
const when = (time) => cell(new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }));

export async function showModels() {
  const { models } = await call("models");
  byId("versions").replaceChildren(...models.flatMap(versionRows));
  byId("reports").replaceChildren();
  byId("older").onclick = () => attempt(addReports);
  await addReports();
}

function versionRows(model) {
  return model.versions.toReversed().map(({ version, live, method, dataset, created_at, metrics }, place) =>
    element(
      "tr",
      {},
      place ? cell() : cell(element("b", {}, model.name), " ", model.default && badge("default")),
      cell(version, " ", live && badge("live")),
      cell(method),
      cell(dataset),
      when(created_at),
      ...[metrics.all?.mae, metrics.all?.rmse, metrics.cold?.top_ndcg].map(figure),
    ),
  );
}

async function addReports() {
  const rows = byId("reports");
  const { evaluations, total } = await call(`evaluations?limit=${PAGE}&offset=${rows.children.length}`);
  rows.append(...evaluations.map(reportRow));
  byId("older").hidden = rows.children.length >= total;
}

function reportRow({ id, kind, model, version, dataset, created_at, status, error }) {
  const open = element("button", { className: "quiet", onclick: () => attempt(() => showReport(id)) }, "Open");
  return element(
    "tr",
    {},
    cell(kind),
    cell(model && `${model}, version ${version}`),
    cell(dataset),
    when(created_at),
    cell(badge(status)),
    status === "done" ? cell(open) : element("td", { className: "muted prose" }, error),
  );
}

async function showReport(id) {
  const frame = byId("report");
  frame.srcdoc = await (await send(`evaluations/${id}/report.html`)).text();
  frame.hidden = false;
  frame.scrollIntoView({ behavior: "smooth" });
}
