// The row that a recipe gives one user on one page, with the rule behind each item.
import { amend } from "../../core/address.js";
import { nameOf, spaced } from "../../core/format.js";
import { html } from "../../core/preact.js";
import { useServer, useSetting } from "../../core/server.js";
import { Chip } from "../../parts/controls.js";
import { FieldChooser, Item, ItemName, ItemPicker, Rows, Why } from "../../parts/items.js";
import { Badge, Card, Empty, Loaded, Notice } from "../../parts/layout.js";
import { UserChooser } from "../../parts/users.js";
import { RuleNumber } from "./form.js";
import { finished, inFormsWords, SOURCES } from "./recipe.js";
import { isComplete } from "./rules.js";

const DEEDS = { pin: "Pinned", boost: "Boosted", reserve: "Reserved", explore: "On trial" };

// A placement that is given whole is a preview: nothing is recorded, and no experiment is entered.
function useRow(recipe) {
  const { address, catalogue } = useSetting();
  const { user, items = [], day } = address;
  const canBeMade = recipe && (items.length > 0 || !SOURCES[recipe.source]?.needs);
  const body = canBeMade && {
    dataset: catalogue.dataset,
    placements: [recipe],
    user_id: user,
    now: day,
    explain: recipe.source === "for_you",
    ...(items.length > 0 && { [recipe.source === "rerank" ? "only" : "item_ids"]: items }),
  };
  return useServer(canBeMade && "lists", { body });
}

// With a `live` recipe, it says what the draft changes.
export function Preview({ draft, live }) {
  const { user } = useSetting().address;
  const row = useRow(finished(draft));
  const before = useRow(live).data?.lists[0].items;
  // Of the rules that were sent.
  const numbers = draft.rules.flatMap((rule, at) => (isComplete(rule) ? [at + 1] : []));
  const reword = (message) => inFormsWords(message, numbers);
  const { needs, wantsUser } = SOURCES[draft.source] ?? {};

  const item = (item, place) => {
    const number = numbers[item.rule];
    const type = draft.rules[number - 1]?.type;
    return html`
      <${Item} item=${item}><${Why} text=${item.reason.text} because=${item.because} /><//>
      <div class="marks">
        ${before &&
        html`<${Move} from=${before.findIndex(({ item_id }) => item_id === item.item_id)} to=${place} />`}
        ${type &&
        html`
          <span class="cause">
            ${DEEDS[type] ?? spaced(type)} by rule <${RuleNumber} number=${number} />
          </span>
        `}
      </div>
    `;
  };
  const whole = ({ lists: [{ items, rule_notes, personalized }] }) => {
    const dropped = before?.filter((old) => !items.some(({ item_id }) => item_id === old.item_id)) ?? [];
    return html`
      ${user &&
      !personalized &&
      html`<${Notice}><p>No event of ${user} counts here, so this is a newcomer's row.</p><//>`}
      ${rule_notes.map(
        (note) => html`<${Notice} tone="warn"><p>${reword(note)}.</p><//>`,
      )}
      <${Rows} items=${items} ranked>${item}<//>
      ${!items.length &&
      html`
        <${Empty}>
          ${wantsUser && !user
            ? "This row draws on a user's own events: look one up."
            : "No item qualifies for this row."}
        <//>
      `}
      ${dropped.length > 0 &&
      html`
        <p class="muted dropped">
          <b>No longer in the row:</b> ${dropped.map(nameOf).join(" · ")}
        </p>
      `}
    `;
  };
  return html`
    <${Card}
      id="preview"
      title="The row for ${user ?? "a newcomer"}"
      tools=${html`<${FieldChooser} />`}
    >
      <${Occasion} />
      ${row.busy === undefined
        ? html`<${Empty}>${needs}<//>`
        : html`<${Loaded} from=${row} reword=${reword}>${whole}<//>`}
    <//>
  `;
}

// Against the item's place in the live row.
function Move({ from, to }) {
  if (from < 0)
    return html`<${Badge} tone="good">enters<//>`;
  return (
    from !== to &&
    html`
      <small title="It is number ${from + 1} in the live row">
        ${from > to ? "↑" : "↓"} ${Math.abs(from - to)}
      </small>
    `
  );
}

// Who looks at which items, and on which day.
function Occasion() {
  const { items = [], day = "" } = useSetting().address;
  const choose = (items) => amend({ items: items.length ? [...new Set(items)] : undefined });
  const chip = (id) => html`
    <${Chip} key=${id} name="item ${id}" onRemove=${() => choose(items.filter((other) => other !== id))}>
      <${ItemName} id=${id} />
    <//>
  `;
  return html`
    <div class="occasion">
      <${UserChooser} leaving="Clear" />
      <div class="inline">
        ${items.map(chip)}
        <${ItemPicker}
          key="+"
          label="Add a product on the page"
          placeholder="A product on the page"
          onPick=${(id) => choose([...items, id])}
        />
        <label key="day" class="inline">
          As of${" "}
          <input
            type="date"
            max="9999-12-31"
            value=${day}
            onInput=${({ target }) => amend({ day: target.value })}
          />
        </label>
      </div>
    </div>
  `;
}
