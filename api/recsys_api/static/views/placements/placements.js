// The rows of a site's pages: all of them, or the one that the address names.
import { go, linkTo } from "../../core/address.js";
import { capital, counted, money, number, percent, when } from "../../core/format.js";
import { html, useState } from "../../core/preact.js";
import { useServer, useSetting } from "../../core/server.js";
import { filledIn, whereInWords } from "../../parts/conditions.js";
import { Field, Menu, NameInput } from "../../parts/controls.js";
import { Badge, Card, Dialog, Empty, Heading, Loaded, Opener, Table } from "../../parts/layout.js";
import { Editor } from "./editor.js";
import { recipeOf, SOURCES, sourceInWords } from "./recipe.js";
import { RuleInWords } from "./rules.js";

const MOST_RULES = 3; // that the table shows of a placement

export function Placements() {
  const { name } = useSetting().address;
  return name ? html`<${Editor} key=${name} name=${name} />` : html`<${Overview} />`;
}

function Overview() {
  const query = { dataset: useSetting().catalogue.dataset };
  const all = useServer("placements", { query });
  const earnings = useServer("earnings", { query }).data?.placements ?? [];
  const names = all.data?.placements.map(({ name }) => name);

  const figure =
    (write) =>
    ({ name }) => {
      const earned = earnings.find(({ placement }) => placement === name);
      return earned ? write(earned) : "–";
    };
  const columns = [
    [
      "Placement",
      (each) => html`<${Name} placement=${each} />`,
    ],
    [
      "What it shows",
      (each) => html`<${Summary} placement=${each} />`,
      "prose",
    ],
    ["Impressions", figure(({ impressions }) => number(impressions)), "number"],
    ["Click rate", figure(({ click_rate }) => percent(click_rate, 1)), "number"],
    ...(earnings.some(({ revenue }) => revenue)
      ? [["Revenue", figure(({ revenue }) => money(revenue)), "number"]]
      : []),
  ];
  const table = (rows) => html`<${Table} columns=${columns} rows=${rows} keyOf=${({ name }) => name} />`;
  const period = html`<span class="muted">Last 30 days</span>`;

  function tables({ placements }) {
    const { stored, builtIn } = Object.groupBy(placements, (each) => (each.stored ? "stored" : "builtIn"));
    return html`
      <div class="stack">
        <${Card} id="stored" title="Your placements" tools=${stored && period}>
          ${stored
            ? table(stored)
            : html`<${Empty}>There is none yet. Make one, or open a built-in one and change it.<//>`}
        <//>
        ${builtIn && html`<${Card} id="built-in" title="Built in" tools=${period}>${table(builtIn)}<//>`}
      </div>
    `;
  }

  return html`
    <${Heading}
      title="Placements"
      about="Each is one row on your pages: where its items come from, and the rules that shape it."
    >
      <${Opener} text="New placement" tone="primary">
        ${(close) => html`<${NewPlacement} taken=${names} onClose=${close} />`}
      <//>
    <//>
    <${Loaded} from=${all}>${tables}<//>
  `;
}

function Name({ placement: { name, stored, changed_at, warnings } }) {
  return html`
    <a class="name" href=${linkTo("placements", { name })}>${name}</a>${" "}
    ${warnings.length > 0 && html`<${Badge} tone="bad">needs mending<//>`}
    ${stored && html`<small>${when(changed_at)}</small>`}
  `;
}

function Summary({ placement: { source, k, where, rules } }) {
  return html`
    ${sourceInWords(source)}${source !== "rerank" && `, ${counted(k, "item")}`}
    ${filledIn(where) && html`<small>${capital(whereInWords(where))}</small>`}
    ${rules.slice(0, MOST_RULES).map(
      (rule) => html`<small><${RuleInWords} rule=${rule} /></small>`,
    )}
    ${rules.length > MOST_RULES && html`<small>and ${rules.length - MOST_RULES} more</small>`}
  `;
}

// It only opens a draft. Nothing is stored until that is saved.
function NewPlacement({ taken, onClose }) {
  const [name, setName] = useState("");
  const [source, setSource] = useState("for_you");
  const open = () => go(linkTo("placements", { name, draft: recipeOf({ source }), base: 0 }));
  return html`
    <${Dialog}
      title="New placement"
      action="Continue"
      work=${async () => null}
      then=${open}
      onClose=${onClose}
    >
      <${Field} label="Name, by which your pages ask for it">
        <${NameInput} value=${name} onChange=${setName} taken=${taken} />
      <//>
      <${Field} label="Source">
        <${Menu}
          value=${source}
          options=${Object.keys(SOURCES).map((each) => [each, sourceInWords(each)])}
          onChange=${setSource}
        />
      <//>
    <//>
  `;
}
