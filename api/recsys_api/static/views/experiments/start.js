// The dialogs that start an experiment: on a draft of a placement, or on what is stored.
import { go, linkTo } from "../../core/address.js";
import { path } from "../../core/api.js";
import { html, useState } from "../../core/preact.js";
import { useServer, useSetting } from "../../core/server.js";
import { Field, Menu, NameInput } from "../../parts/controls.js";
import { Dialog } from "../../parts/layout.js";

const METRICS = [
  ["revenue", "Revenue per user"],
  ["orders", "Orders per user"],
  ["clicks", "Clicks per user"],
];
const SHARES = [50, 20, 10, 5].map((share) => [`${share}`, `${share}% of the users`]);

// `start` is given the admin's `request`, and a function that makes the design from the two arms.
function Start({ title, suggestion, start, onClose, children }) {
  const { model, scale } = useSetting().catalogue;
  const taken = useServer("experiments", { renewOn: true }).data?.experiments.map(({ name }) => name);
  const [name, setName] = useState(suggestion);
  const [metric, setMetric] = useState("conversion");
  const [share, setShare] = useState("50");
  const metrics = [
    ["conversion", `The share of users who ${scale ? "like an item" : "buy, or take an item"}`],
    ...METRICS,
  ];
  const design = (control, other) => ({
    name,
    model,
    metric,
    arms: [
      { ...control, weight: 100 - share },
      { ...other, weight: Number(share) },
    ],
  });

  return html`
    <${Dialog}
      title=${title}
      action="Start"
      work=${(request) => start(request, design, name)}
      then=${() => go(linkTo("experiments"))}
      onClose=${onClose}
    >
      ${children}
      <${Field} label="Name"><${NameInput} value=${name} onChange=${setName} taken=${taken} /><//>
      <${Field} label="Judge by"><${Menu} value=${metric} options=${metrics} onChange=${setMetric} /><//>
      <${Field} label="The new arm gets"><${Menu} value=${share} options=${SHARES} onChange=${setShare} /><//>
    <//>
  `;
}

const today = () => new Date().toISOString().slice(0, 10);

// The draft is stored as a placement of the experiment's name, which must be free.
export function TryDraft({ placement, recipe, onClose }) {
  const query = { dataset: useSetting().catalogue.dataset };

  async function start(request, design, name) {
    const route = path`placements/${name}`;
    const { placements } = await request("placements", { query });
    if (placements.some((each) => each.name === name))
      throw new Error(`There is a placement ${name} already: choose another name.`);
    const { revision } = await request(route, { method: "PUT", query, body: recipe, revision: 0 });
    try {
      await request("experiments", {
        body: design({ name: "live", placement }, { name: "draft", placement: name }),
      });
    } catch (error) {
      // It was refused for sure.
      if (error.status < 500) await request(route, { method: "DELETE", query, revision });
      throw error;
    }
  }

  return html`
    <${Start}
      title="Try this draft in an experiment"
      suggestion="${placement.slice(0, 80)}-${today()}"
      start=${start}
      onClose=${onClose}
    >
      <p class="muted">
        Some of the users who ask for ${placement} get the draft, which is stored under the experiment's name.
        Your pages need no change.
      </p>
    <//>
  `;
}

export function NewExperiment({ onClose }) {
  const { catalogue, serving } = useSetting();
  const placements =
    useServer("placements", { query: { dataset: catalogue.dataset }, renewOn: true }).data?.placements ?? [];
  const models = serving.models.filter(({ dataset }) => dataset === catalogue.dataset);
  const options = [
    ...models.map(({ name }) => [{ model: name }, `The model ${name}`]),
    ...placements.map(({ name }) => [{ placement: name }, `The placement ${name}`]),
    [{ external: true }, "Your own lists, or none"],
  ].map(([arm, text]) => [JSON.stringify(arm), text]);
  const [control, setControl] = useState(JSON.stringify({ external: true }));
  const [other, setOther] = useState(JSON.stringify({ model: catalogue.model }));
  const start = (request, design) =>
    request("experiments", {
      body: design({ name: "control", ...JSON.parse(control) }, { name: "new", ...JSON.parse(other) }),
    });

  return html`
    <${Start} title="New experiment" suggestion="test-${today()}" start=${start} onClose=${onClose}>
      <${Field} label="The control: what users get today">
        <${Menu} value=${control} options=${options} onChange=${setControl} />
      <//>
      <${Field} label="The new arm"><${Menu} value=${other} options=${options} onChange=${setOther} /><//>
      <p class="muted">
        It splits the requests for the first placement named here, or else those for ${catalogue.model}.
      </p>
    <//>
  `;
}
