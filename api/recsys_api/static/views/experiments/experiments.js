// All experiments, running and stopped: what each has found, and what to do next.
import { amend, linkTo } from "../../core/address.js";
import { path } from "../../core/api.js";
import { capital, counted, when } from "../../core/format.js";
import { html } from "../../core/preact.js";
import { useServer, useSetting } from "../../core/server.js";
import { Interval } from "../../parts/charts.js";
import { Badge, Card, Confirm, Empty, Heading, Loaded, Notice, Opener, Table } from "../../parts/layout.js";
import { recipeOf } from "../placements/recipe.js";
import { armInWords, findings, measureOf } from "./findings.js";
import { NewExperiment } from "./start.js";

const AT_ONCE = 5; // of the stopped ones
const TONES = { better: "good", worse: "bad", control: "plain", undecided: "plain" };

// A stopped one's result hardly changes, and is costly to read.
export const useReport = ({ name, running }) =>
  useServer(path`experiments/${name}`, { renewOn: running ? undefined : "stop" });

export function Experiments() {
  const { address, catalogue } = useSetting();
  const all = useServer("experiments");
  const count = Number(address.stopped) || AT_ONCE;

  function content({ experiments }) {
    const { running = [], stopped = [] } = Object.groupBy(experiments, (each) =>
      each.running ? "running" : "stopped",
    );
    const card = (each) => html`<${Experiment} key="${each.name} ${each.started_at}" experiment=${each} />`;
    return html`
      <div class="stack">
        ${[...running, ...stopped.slice(0, count)].map(card)}
        ${stopped.length > count &&
        html`
          <button class="quiet wide" onClick=${() => amend({ stopped: count + AT_ONCE })}>Show older</button>
        `}
        ${experiments.length
          ? html`<${HowToRead} />`
          : html`
              <${Card}>
                <${Empty}>
                  <b>There is no experiment yet.</b>
                  <br />
                  Change one of your <a href=${linkTo("placements")}>placements</a>${" "}
                  and try the draft on some of the users, or set a model against your own lists.
                <//>
              <//>
            `}
      </div>
    `;
  }

  return html`
    <${Heading}
      title="Experiments"
      about="An experiment splits users at random into groups, its arms, and gives each arm another row."
    >
      ${catalogue &&
      html`
        <${Opener} text="New experiment" tone="primary">
          ${(close) => html`<${NewExperiment} onClose=${close} />`}
        <//>
      `}
    <//>
    <${Loaded} from=${all}>${content}<//>
  `;
}

function Experiment({ experiment }) {
  const { name, dataset, model, placement, running, started_at, stopped_at } = experiment;
  const report = useReport(experiment);
  const route = path`experiments/${name}`;
  const title = html`
    ${name} <${Badge} tone=${running ? "" : "plain"}>${running ? "running" : "stopped"}<//>
  `;
  const tools = running
    ? html`
        <${Confirm}
          key="stop"
          text="Stop"
          label="Stop ${name}"
          title="Stop ${name}?"
          work=${(request) => request(`${route}/stop`, { method: "POST" })}
        >
          All users get what is live again. It cannot go on afterwards, and its result stays here.
        <//>
      `
    : html`
        <${Confirm}
          key="delete"
          text="Delete"
          label="Delete ${name}"
          tone="danger"
          title="Delete ${name}?"
          work=${(request) => request(route, { method: "DELETE" })}
        >
          Its result and all that it recorded are deleted for good.
        <//>
      `;
  return html`
    <${Card} title=${title} tools=${tools}>
      <p class="muted">
        On the ${placement ? `placement ${placement}` : `model ${model}`} of ${dataset},${" "}
        ${running ? `since ${when(started_at)}` : `from ${when(started_at)} to ${when(stopped_at)}`}.
      </p>
      <${Loaded} from=${report}>
        ${(found) => html`<${Result} report=${found} />`}
      <//>
    <//>
  `;
}

function Result({ report }) {
  const { tone, found, next, winner } = findings(report);
  const { arms, notes } = report.result;
  const measure = measureOf(report);
  const designOf = (arm) => report.arms.find(({ name }) => name === arm.name);
  const widest = Math.max(
    ...arms.map(({ difference }) => (difference ? Math.max(-difference.low, difference.high) : 0)),
  );
  const span = ({ low, high }, write) => `${write(low)} to ${write(high)}`;

  const name = (arm) => html`
    <b>${arm.name}</b> <${Badge} tone=${TONES[arm.verdict]}>${arm.verdict}<//>
    <small>${armInWords(designOf(arm))} · ${counted(arm.users, "user")}</small>
  `;
  const level = (arm) =>
    measure.of(arm)
      ? html`
          <b>${measure.level(measure.of(arm).mean)}</b>
          <small>${span(measure.of(arm), measure.level)}</small>
        `
      : "–";
  const gap = ({ difference }) =>
    difference
      ? html`
          <b>${measure.gap(difference.mean)}${measure.unit}</b>
          <small>${span(difference, measure.gap)}</small>
        `
      : "–";
  const picture = ({ difference, verdict }) =>
    difference &&
    widest > 0 &&
    html`
      <${Interval}
        of=${difference}
        from=${-1.1 * widest}
        to=${1.1 * widest}
        tone=${TONES[verdict]}
        label=${span(difference, measure.gap)}
      />
    `;
  const columns = [
    ["Arm", name],
    [report.metric === "conversion" ? "Share of users" : capital(measure.name), level, "number"],
    ["Difference", gap, "number"],
    ["Worse or better than the control", picture, "picture-cell"],
  ];
  return html`
    <div class="stack">
      <${Notice} tone=${tone}>
        <div>
          <p><b>${found}</b></p>
          <p>Next: ${next}</p>
        </div>
        ${winner &&
        !report.running &&
        html`<${Adopt} experiment=${report} arm=${designOf(winner)} />`}
      <//>
      <${Table} columns=${columns} rows=${arms} keyOf=${({ name }) => name} />
      ${notes.map(
        (note) => html`<p class="muted">${note}</p>`,
      )}
    </div>
  `;
}

// Opens the winner's recipe as a draft of the placement that was split.
function Adopt({ experiment: { dataset, model, placement }, arm }) {
  const isRecipe = placement && arm.placement && arm.placement !== placement;
  const all = useServer(isRecipe && "placements", { query: { dataset } }).data?.placements;
  const winner = all?.find(({ name }) => name === arm.placement);
  if (!winner) return null;
  const draft = recipeOf({ ...winner, model: arm.model ?? winner.model });
  return html`
    <a class="button primary" href=${linkTo("placements", { model, name: placement, draft })}>
      Review it in ${placement}
    </a>
  `;
}

function HowToRead() {
  return html`
    <${Card} id="reading" title="How to read these">
      <dl class="glossary">
        <dt>Arm</dt>
        <dd>
          A group of users who all get the same kind of row. The first, the control, is what the others are
          measured against.
        </dd>
        <dt>Verdict</dt>
        <dd>
          An arm is better or worse once the interval of its difference lies wholly on one side of zero. Until
          then it is undecided, which does not mean equal.
        </dd>
        <dt>Intervals</dt>
        <dd>
          The range below an arm's own figure is its 95% interval. Two of those may just touch, or lie a
          little apart, and the verdict still be undecided: while an experiment runs, the difference gets a
          wider interval, so that you can look as often as you like without being misled. It narrows at the
          stop.
        </dd>
      </dl>
    <//>
  `;
}
