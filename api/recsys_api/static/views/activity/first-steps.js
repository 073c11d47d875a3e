// From an empty server to a row on a page. Each step is ticked as the server sees it done.
import { linkTo } from "../../core/address.js";
import { html, useState } from "../../core/preact.js";
import { useChange, useServer, useSetting } from "../../core/server.js";
import { storedKey } from "../../core/keys.js";
import { Field, Menu, NameInput } from "../../parts/controls.js";
import { Card, Failure } from "../../parts/layout.js";

const KINDS = [
  ["", "Views, clicks and purchases"],
  ["1:5", "Ratings of 1 to 5 stars"],
  ["0:1", "Thumbs up or down"],
];

const server = () => new URL(".", location.href).href;

function command(method, route, dataset, body) {
  const key = storedKey() ? ' -H "Authorization: Bearer $RECSYS_ADMIN_KEY"' : "";
  const address = `${server()}v1/${route}?dataset=${dataset}`;
  return `curl -X ${method} '${address}'${key} \\\n  -d '${JSON.stringify(body)}'`;
}

const Code = ({ children }) => html`<pre><code>${children}</code></pre>`;

export function FirstSteps({ hasEvents = false }) {
  const { catalogue } = useSetting();
  const { dataset, scale } = catalogue ?? {};
  const earnings = useServer(catalogue && "earnings", { query: { dataset, days: 366 } });
  const hasRows = earnings.data?.placements.length > 0;
  if (catalogue && (!earnings.data || (catalogue.items && hasEvents && hasRows))) return null;

  const items = { items: [{ item_id: "p1", title: "Red teapot", fields: { brand: "Acme", price: 24 } }] };
  const events = {
    events: [
      { user_id: "ann", item_id: "p1", ...(scale ? { rating: scale.levels.at(-1) } : { event: "purchase" }) },
    ],
  };
  const key = storedKey() ? ' data-key="THE PUBLIC KEY"' : "";
  const row = [
    `<script async src="${server()}recsys.js" data-dataset="${dataset}"${key}></script>`,
    '<recsys-list placement="for_you" heading="Picked for you"></recsys-list>',
  ].join("\n");
  const steps = [
    [
      "Make a dataset",
      Boolean(catalogue),
      () => html`<${NewDataset} />`,
    ],
    [
      "Send your items",
      catalogue?.items > 0,
      () => html`
        <p>
          Up to 10,000 at a time, with any fields. For a file, there is${" "}
          <code>recsys-meta items sync items.csv</code>.
        </p>
        <${Code}>${command("PUT", "items", dataset, items)}<//>
      `,
    ],
    [
      "Send what users do",
      hasEvents,
      () => html`
        <p>Each event shapes the next list at once.</p>
        <${Code}>${command("POST", "events", dataset, events)}<//>
      `,
    ],
    [
      "Put a row on a page",
      hasRows,
      () => html`
        <p>
          Name your site in${" "}
          <code>RECSYS_ALLOWED_ORIGINS</code>, and add this to a page. Shape the row under${" "}
          <a href=${linkTo("placements")}>Placements</a>.
        </p>
        <${Code}>${row}<//>
      `,
    ],
  ];
  const current = steps.findIndex(([, isDone]) => !isDone);
  const step = ([title, isDone, content], at) => html`
    <li class=${isDone ? "done" : ""} aria-current=${at === current ? "step" : null}>
      <span class="mark" role="img" aria-label=${isDone ? "Done" : `Step ${at + 1}`}>
        ${isDone ? "✓" : at + 1}
      </span>
      <div class="stack">
        <h3>${title}</h3>
        ${at === current && content()}
      </div>
    </li>
  `;
  return html`
    <${Card} id="first-steps" title="First steps">
      <ol class="steps">
        ${steps.map(step)}
      </ol>
    <//>
  `;
}

function NewDataset() {
  const [name, setName] = useState("shop");
  const [scale, setScale] = useState("");
  const making = useChange();

  function submit(event) {
    event.preventDefault();
    making.run((request) => request("datasets", { body: { name, scale: scale || undefined } }));
  }

  return html`
    <p>
      It holds your items and events, answers from the first one on, and trains its own model as they grow.
    </p>
    <form class="inline bottom" onSubmit=${submit} aria-busy=${making.busy ? "true" : null}>
      <${Field} label="Name"><${NameInput} value=${name} onChange=${setName} /><//>
      <${Field} label="Users give"><${Menu} value=${scale} options=${KINDS} onChange=${setScale} /><//>
      <button class="primary">Create</button>
    </form>
    <${Failure} of=${making} />
    <p class="muted">If you have a history of orders or ratings, start from that instead:</p>
    <${Code}>${"recsys-meta etl table orders.csv --items items.csv --name shop\nrecsys-meta train shop"}<//>
  `;
}
