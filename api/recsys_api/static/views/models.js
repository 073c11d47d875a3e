// Model versions and stored reports, or the report that the address names.
import { linkWith } from "../core/address.js";
import { path } from "../core/api.js";
import { when } from "../core/format.js";
import { html } from "../core/preact.js";
import { useServer, useSetting } from "../core/server.js";
import { Badge, Card, Confirm, Empty, Heading, Loaded, Table } from "../parts/layout.js";

const REPORTS = 20; // on a page
const TITLES = { comparison: "Methods compared", tuning: "Settings tuned" };
const TONES = { live: "good", done: "good", damaged: "bad", failed: "bad" };
const FIGURES = [
  ["Top NDCG, cold", ({ cold }) => cold?.top_ndcg],
  ["MAE", ({ all }) => all?.mae],
  ["RMSE", ({ all }) => all?.rmse],
];

const Status = ({ status }) =>
  status &&
  html`<${Badge} tone=${TONES[status]}>${status}<//>`;

export function Models() {
  const { report } = useSetting().address;
  return report ? html`<${Report} key=${report} id=${report} />` : html`<${Overview} />`;
}

function Overview() {
  const all = useServer("models");
  const none = html`
    <${Card}>
      <${Empty}>
        There is no model yet. <a href="#activity">Activity</a> has the first steps.
      <//>
    <//>
  `;
  return html`
    <${Heading}
      title="Models"
      about="Figures are of test users. A higher NDCG and lower errors are better."
    />
    <${Loaded} from=${all}>
      ${({ models }) =>
        models.length
          ? html`
              <div class="stack" id="versions">
                ${models.map(
                  (model) => html`<${Model} key=${model.name} model=${model} />`,
                )}
              </div>
            `
          : none}
    <//>
    <${Reports} />
  `;
}

function Model({ model: { name, dataset, versions, ...model } }) {
  const figures = FIGURES.filter(([, figure]) => versions.some(({ metrics }) => figure(metrics) != null));
  const promote = ({ version, live }) =>
    !live &&
    html`
      <${Confirm}
        text="Make live"
        label="Make version ${version} of ${name} live"
        title="Make version ${version} of ${name} live?"
        work=${(request) => request(path`models/${name}/promote`, { body: { version } })}
      >
        It answers all of this model's requests from then on. The present version is kept.
      <//>
    `;
  const columns = [
    [
      "Version",
      (each) => html`
        <div class="inline">
          <b>version ${each.version}</b> <${Status} status=${each.status} />
          ${promote(each)}
        </div>
      `,
    ],
    ["Method", ({ method }) => method],
    ...figures.map(([name, figure]) => [name, ({ metrics }) => figure(metrics)?.toFixed(4) ?? "–", "number"]),
    ["Trained", ({ created_at }) => when(created_at), "number"],
  ];
  return html`
    <${Card}
      title=${html`
        ${name} ${model.default && html`<${Badge}>default<//>`}
      `}
      tools=${html`<span class="muted">on ${dataset}</span>`}
    >
      <${Table} columns=${columns} rows=${versions.toReversed()} keyOf=${({ version }) => version} />
    <//>
  `;
}

function Reports() {
  const offset = Number(useSetting().address.skip) || 0;
  const reports = useServer("evaluations", { query: { offset, limit: REPORTS } });
  const row = ({ id, kind, model, version, dataset, created_at, error, status }) => html`
    <li key=${id}>
      <div class="about">
        <span class="title">${model ? `${model}, version ${version}` : TITLES[kind]}</span>
        <small>${kind} ${id} on ${dataset} · ${when(created_at)}</small>
        ${error && html`<small class="bad">${error}</small>`}
      </div>
      ${status === "done"
        ? html`<a href=${linkWith({ report: id })} aria-label="Open ${kind} ${id}">Open</a>`
        : html`<${Status} status=${status} />`}
    </li>
  `;
  const content = ({ evaluations, total }) => html`
    ${total
      ? html`
          <ol class="rows">
            ${evaluations.map(row)}
          </ol>
        `
      : html`<${Empty}>There is no report yet.<//>`}
    <div class="pager">
      ${offset > 0 &&
      html`<a key="newer" href=${linkWith({ skip: Math.max(offset - REPORTS, 0) || undefined })}>← Newer</a>`}
      ${offset + REPORTS < total &&
      html`<a key="older" href=${linkWith({ skip: offset + REPORTS })}>Older →</a>`}
    </div>
  `;
  return html`<${Card} id="reports" title="Reports"><${Loaded} from=${reports}>${content}<//><//>`;
}

function Report({ id }) {
  const page = useServer(path`evaluations/${id}/report.html`, { renewOn: id });
  return html`
    <${Heading} title="Report ${id}" back=${{ text: "All models", link: linkWith({ report: undefined }) }} />
    <${Loaded} from=${page}>
      ${(srcdoc) => html`
        <iframe id="report" class="card" title="Report ${id}" sandbox="" srcdoc=${srcdoc} />
      `}
    <//>
  `;
}
