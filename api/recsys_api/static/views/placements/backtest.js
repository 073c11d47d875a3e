// What a draft would have cost in the dataset's test period.
import { amend } from "../../core/address.js";
import { path } from "../../core/api.js";
import { counted, percent, sentence, signed, when } from "../../core/format.js";
import { html, useEffect, useState } from "../../core/preact.js";
import { useChange, useServer, useSetting } from "../../core/server.js";
import { Card, Failure, Loaded, Notice, Table } from "../../parts/layout.js";
import { RuleNumber } from "./form.js";
import { inFormsWords } from "./recipe.js";
import { RuleInWords } from "./rules.js";

const FEWEST_USERS = 30; // fewer cannot tell a difference from chance

// The address's `test` names the job. Any edit of the draft removes it.
export function Backtest({ name, recipe, isReady }) {
  const { address, catalogue } = useSetting();
  const starting = useChange();
  const [ended, setEnded] = useState(); // the job that need not be asked about again
  const job = useServer(address.test && path`evaluations/${address.test}`, {
    renewOn: ended === address.test || undefined,
  });
  useEffect(() => void (job.data?.finished_at && setEnded(`${job.data.id}`)), [job.data]);

  const start = () =>
    starting.run(
      (request) =>
        request(path`placements/${name}/test`, { query: { dataset: catalogue.dataset }, body: recipe }),
      ({ id }) => amend({ test: id }),
    );
  const isRunning = starting.busy || (job.data && !job.data.finished_at);
  const outcome = ({ status, error, report }) => {
    if (status === "failed")
      return html`<${Notice} tone="warn" role="status"><p>${inFormsWords(sentence(error))}</p><//>`;
    if (status === "done")
      return html`<${Outcome} rules=${report.placement.rules} result=${report.result} />`;
    return html`
      <p class="inline" role="status">
        <progress aria-label="The backtest" /> ${status === "queued" ? "Waiting for its turn…" : "Replaying…"}
      </p>
    `;
  };
  const button =
    isReady &&
    !isRunning &&
    html`<button type="button" onClick=${start}>Run the backtest</button>`;
  return html`
    <${Card} id="backtest" title="What it costs" tools=${button}>
      <${Failure} of=${starting} reword=${inFormsWords} />
      ${address.test
        ? html`<${Loaded} from=${job}>${outcome}<//>`
        : html`
            <p class="muted">
              Replays the end of your log with this row and with the live one, and says how well each foretold
              what users took next.
            </p>
          `}
    <//>
  `;
}

function Outcome({ rules, result }) {
  const { live, draft, users, k } = result;
  const relative = (difference) =>
    live.ndcg
      ? signed(difference / live.ndcg, (share) => percent(share, 1))
      : signed(difference, (gap) => gap.toFixed(4));
  const span = ({ low, high }) => `${relative(low)} to ${relative(high)}`;
  const [tone, verdict] = verdictOf(result, relative, span);

  const figures = [
    [`Accuracy (NDCG@${k})`, ({ ndcg }) => ndcg.toFixed(4)],
    ["Catalogue shown", ({ coverage }) => percent(coverage, 1)],
    ["Short rows", ({ short }) => percent(short, 1)],
  ];
  const sides = [
    ["Figure", ([name]) => name],
    ["Live", ([, write]) => write(live), "number"],
    ["Draft", ([, write]) => write(draft), "number"],
  ];
  const effects = [
    [
      "Rule",
      ({ rule }) => html`
        <${RuleNumber} number=${rule + 1} /> <${RuleInWords} rule=${rules[rule]} />
      `,
    ],
    ["Slots changed", ({ changed }) => percent(changed, 1), "number"],
    [
      "Accuracy",
      ({ ndcg_difference: gap }) =>
        gap
          ? html`
              ${relative(gap.mean)}
              <small>${span(gap)}</small>
            `
          : "–",
      "number",
    ],
  ];
  return html`
    <div class="stack">
      <${Notice} tone=${tone} role="status">
        <p>
          <b>${verdict}</b> It changes ${percent(result.changed)} of the slots.
        </p>
      <//>
      <${Table} columns=${sides} rows=${figures} keyOf=${([name]) => name} />
      ${rules.length > 0 &&
      html`<${Table} columns=${effects} rows=${result.rules} keyOf=${({ rule }) => rule} />`}
      <p class="muted">
        ${counted(users, "user")} after ${when(result.cut)}, with 95% intervals.${" "}
        ${rules.length > 0 && "Each rule is set against the draft without it."} A replay cannot show what a
        rule earns by changing what people buy: an experiment can.${" "}
        ${result.notes.join(" ").replaceAll("`", "")}
      </p>
    </div>
  `;
}

function verdictOf({ users, changed, ndcg_difference: gap }, relative, span) {
  if (!gap || users < FEWEST_USERS) return ["warn", "There are too few users to tell what the draft costs."];
  if (!changed && !gap.low && !gap.high) return ["", "The draft costs nothing."];
  if (gap.high < 0) return ["warn", `The draft costs accuracy: ${relative(gap.mean)} (${span(gap)}).`];
  if (gap.low > 0) return ["good", `The draft gains accuracy: ${relative(gap.mean)} (${span(gap)}).`];
  return ["", `No clear cost or gain in accuracy: ${span(gap)}.`];
}
