// Whatever needs a person, each with what to do.
import { linkTo } from "../../core/address.js";
import { ago, secondsBetween, sentence } from "../../core/format.js";
import { html } from "../../core/preact.js";
import { useServer, useSetting } from "../../core/server.js";
import { Notice } from "../../parts/layout.js";
import { useReport } from "../experiments/experiments.js";
import { findings } from "../experiments/findings.js";
import { inFormsWords } from "../placements/recipe.js";

const SILENCE = 86400; // seconds without an event, after which a feed may have stopped

function Task({ tone = "bad", link, action, children }) {
  return html`
    <${Notice} tone=${tone}>
      <p>${children}</p>
      ${link && html`<a class="button" href=${link}>${action}</a>`}
    <//>
  `;
}

export function Attention({ models, datasets, activity }) {
  const { catalogue, serving } = useSetting();
  const placements =
    useServer(catalogue && "placements", { query: { dataset: catalogue?.dataset }, renewOn: serving }).data
      ?.placements ?? [];
  const experiments = useServer("experiments", { renewOn: serving }).data?.experiments ?? [];
  const latest = activity?.arrivals.latest;

  const damaged = ({ name, version, serving }) => html`
    <${Task} link=${linkTo("models")} action="Models">
      <b>Version ${version} of ${name} is damaged</b>, and${" "}
      ${serving ? `version ${serving} stands in` : "nothing answers for it"}. Make another version live, or
      train it again.
    <//>
  `;
  const broken = ({ name, warnings }) => html`
    <${Task} link=${linkTo("placements", { name })} action="Mend it">
      <b>The placement ${name} no longer fits the catalogue.</b>${" "}
      ${warnings.map((warning) => sentence(inFormsWords(warning))).join(" ")}
    <//>
  `;
  return html`
    <section id="attention" class="stack" aria-label="What needs a person">
      ${models.filter(({ versions }) => versions.some(({ status }) => status === "damaged")).map(damaged)}
      ${catalogue?.filter_fault &&
      html`
        <${Task}>
          <b>No item is on offer, since the catalogue's filter cannot be applied.</b>${" "}
          ${sentence(catalogue.filter_fault)}
        <//>
      `}
      ${datasets.flatMap(({ name, renewal }) =>
        renewal.attention.map(
          (text) => html`
            <${Task} tone="warn">
              <b>The renewal of ${name} needs you.</b> ${sentence(text)}
            <//>
          `,
        ),
      )}
      ${placements.filter(({ warnings }) => warnings.length).map(broken)}
      ${latest &&
      secondsBetween(latest, activity.now) > SILENCE &&
      html`
        <${Task} tone="warn">
          <b>The last event came ${ago(latest, activity.now)}.</b> Check that your site still posts them.
        <//>
      `}
      ${experiments
        .filter(({ running }) => running)
        .map(
          (each) => html`<${Decided} key=${each.name} experiment=${each} />`,
        )}
    </section>
  `;
}

function Decided({ experiment }) {
  const report = useReport(experiment).data;
  const { tone, found } = report ? findings(report) : {};
  return tone
    ? html`
        <${Task} tone=${tone} link=${linkTo("experiments")} action="Experiments">
          <b>The experiment ${experiment.name} can be stopped.</b> ${found}
        <//>
      `
    : null;
}
