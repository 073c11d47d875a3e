// How a dataset's model is kept fresh: the last runs, the next, and a way to start one now.
import { path } from "../../core/api.js";
import { ago, capital, counted, sentence, when } from "../../core/format.js";
import { html } from "../../core/preact.js";
import { useChange, useServer } from "../../core/server.js";
import { Badge, Card, Failure } from "../../parts/layout.js";

const RUNS = 3;
const TONES = { live: "good", "held back": "warn", failed: "bad", waiting: "", running: "" };
const OUTCOMES = { live: "a new version went live", unchanged: "nothing had changed" };

export function renewalTile({ renew, renewal: { last, running } }, now) {
  if (running)
    return [
      "Last renewal",
      `${capital(running.status)}…`,
      last ? `the one before: ${last.status}` : "the first",
    ];
  return last
    ? ["Last renewal", capital(ago(last.ended_at, now)), OUTCOMES[last.status] ?? last.status]
    : ["Last renewal", "None yet", renew ? "" : "it is not renewed by itself"];
}

export function Renewal({ dataset: { name, renew, new_events, renewal }, now }) {
  const route = path`datasets/${name}`;
  const runs =
    useServer(`${route}/renewals`, { renewOn: [renewal.running, renewal.last] }).data?.renewals ?? [];
  const change = useChange();
  const send = (route, options) => () => change.run((request) => request(route, options));

  const tools = html`
    <button class="quiet" onClick=${send(route, { method: "PATCH", body: { renew: !renew } })}>
      ${renew ? "Pause" : "Renew daily"}
    </button>
    ${renewal.can_train &&
    !renewal.running &&
    html`<button onClick=${send(`${route}/renew`, { method: "POST" })}>Renew now</button>`}
  `;
  const row = ({ id, status, events, reasons, requested_at, ended_at }) => html`
    <li key=${id}>
      <div class="about">
        <span>
          ${capital(ago(ended_at ?? requested_at, now))}${events !== null &&
          `, on ${counted(events, "event")}`}
        </span>
        ${reasons.map(
          (reason) => html`<small>${sentence(reason)}</small>`,
        )}
      </div>
      <${Badge} tone=${TONES[status] ?? "plain"}>${status}<//>
    </li>
  `;
  const plan = renewal.next_at
    ? `The next is due by ${when(renewal.next_at)}.`
    : renew ? "No server can train at present." : "The server does not renew it by itself.";
  return html`
    <${Card} id="renewal" title="Renewal" tools=${tools}>
      <${Failure} of=${change} />
      <p class="muted hint">
        A renewal trains on all events so far, and goes live only if it passes its checks.${" "}
        ${counted(new_events, "event")} came since the last build. ${plan}
      </p>
      <ol class="rows">
        ${runs.slice(0, RUNS).map(row)}
      </ol>
    <//>
  `;
}
