// Each type of rule: what it starts as, its form, and what it does in words.
import { counted, spaced, utcMoment } from "../../core/format.js";
import { html } from "../../core/preact.js";
import { useSetting } from "../../core/server.js";
import { Conditions, filledIn, whereInWords } from "../../parts/conditions.js";
import { Chip, Field, Menu, NumberInput } from "../../parts/controls.js";
import { ItemName, ItemPicker } from "../../parts/items.js";

// The form of a rule is given the rule, and a function that changes some of it.
export const RULES = {
  pin: {
    about: "Put one item in one place",
    start: (_, rules) => ({ position: 1 + Math.max(0, ...rules.map(({ position }) => position ?? 0)) }),
    needs: ["item_id", "position"],
    words: ({ item_id, position }) => html`
      Pin <${ItemName} id=${item_id} /> at position ${position}
    `,
    Form: ({ rule, set }) => html`
      <div class="inline">
        ${rule.item_id == null
          ? html`<${ItemPicker} label="Find the item to pin" onPick=${(item_id) => set({ item_id })} />`
          : html`
              <${Chip} name="the pinned item" onRemove=${() => set({ item_id: undefined })}>
                <${ItemName} id=${rule.item_id} />
              <//>
            `}
        <label class="inline">
          at position <${Amount} of="position" rule=${rule} set=${set} />
        </label>
      </div>
    `,
  },
  boost: {
    about: "Raise what matches or, below 1, bury it",
    start: () => ({ factor: 2 }),
    isComplete: ({ field, factor, where }) => field != null || (factor != null && Boolean(filledIn(where))),
    words: boostInWords,
    Form: BoostForm,
  },
  cap: {
    about: "Limit the items of one value, such as a brand",
    start: (fields) => ({
      field: (fields.find(({ kind, count }) => kind !== "numeric" && count > 2) ?? fields[0])?.name,
      most: 2,
    }),
    needs: ["field", "most"],
    words: ({ field, most }) => `At most ${counted(most, "item")} of one ${spaced(field)}`,
    Form: CapForm,
  },
  reserve: {
    about: "Keep slots for the items that match",
    start: () => ({ slots: 2 }),
    isComplete: ({ slots, where }) => slots != null && Boolean(filledIn(where)),
    words: ({ slots, where }) => `At least ${counted(slots, "item")} where ${whereInWords(where)}`,
    Form: ({ rule, set }) => html`
      <label class="inline">
        At least <${Amount} of="slots" rule=${rule} set=${set} /> items where
      </label>
      <${Conditions} where=${rule.where} adding="Add a condition" onChange=${(where) => set({ where })} />
    `,
  },
  fatigue: {
    about: "Rest what a user keeps passing over",
    start: () => ({ impressions: 3, days: 7 }),
    needs: ["impressions", "days"],
    words: ({ impressions, days }) =>
      `Rest what was shown ${counted(impressions, "time")} in ${counted(days, "day")} without a click`,
    Form: ({ rule, set }) => html`
      <div class="inline">
        <label class="inline">
          Leave out what was shown <${Amount} of="impressions" rule=${rule} set=${set} /> times
        </label>
        <label class="inline">
          in <${Amount} of="days" rule=${rule} set=${set} /> days without a click
        </label>
      </div>
    `,
  },
  explore: {
    about: "Give new items their chance",
    start: () => ({ slots: 1 }),
    needs: ["slots"],
    words: ({ slots }) => `${counted(slots, "slot")} for new and little-seen items`,
    Form: ({ rule, set }) => html`
      <label class="inline">
        Last slots for new and little-seen items <${Amount} of="slots" rule=${rule} set=${set} />
      </label>
    `,
  },
};

// A rule that a team has added to the server has no form. It is kept as it is.
const asJson = ({ type, from, until, ...rest }) => `${spaced(type)} ${JSON.stringify(rest)}`;
const OTHER = {
  needs: [],
  words: asJson,
  Form: ({ rule }) => html`<code>${asJson(rule)}</code>`,
};
const typeOf = (rule) => (Object.hasOwn(RULES, rule.type) ? RULES[rule.type] : OTHER);

export const isComplete = (rule) =>
  typeOf(rule).isComplete?.(rule) ?? typeOf(rule).needs.every((part) => rule[part] != null);

// In one spelling, so that two can be compared.
export function tidyRule(rule) {
  const moment = (time) => time && new Date(time).toISOString();
  return { ...rule, where: filledIn(rule.where), from: moment(rule.from), until: moment(rule.until) };
}

const spanOf = (rule) =>
  ["from", "until"].flatMap((end) => (rule[end] ? `${end} ${utcMoment(rule[end])}` : [])).join(" ");

export function RuleInWords({ rule }) {
  return html`${typeOf(rule).words(rule)}${spanOf(rule) && `, ${spanOf(rule)}`}`;
}

export function RuleForm({ rule, set }) {
  const dates = tidyRule(rule);
  const date = (end, label) => html`
    <${Field} label=${label}>
      <input
        type="date"
        max="9999-12-31"
        value=${dates[end]?.slice(0, 10) ?? ""}
        onInput=${({ target }) => set({ [end]: target.value || undefined })}
      />
    <//>
  `;
  return html`
    <${typeOf(rule).Form} rule=${rule} set=${set} />
    <details class="dates">
      <summary>In force ${spanOf(rule) || "always"}</summary>
      <div class="fields">${date("from", "First day (UTC)")}${date("until", "First day without it")}</div>
    </details>
  `;
}

function Amount({ of: part, label, rule, set }) {
  return html`
    <${NumberInput}
      label=${label}
      value=${rule[part]}
      required
      onChange=${(value) => set({ [part]: value })}
    />
  `;
}

// The names of these fields, and of the one that is chosen even if the catalogue has lost it.
const namesOf = (fields, chosen) => [
  ...new Set([...fields.map(({ name }) => name), ...(chosen ? [chosen] : [])]),
];

function boostInWords({ field, factor, where }) {
  const deed = `${factor < 1 ? "Bury" : "Boost"} ${field ? `by ${spaced(field)}` : `× ${factor}`}`;
  return filledIn(where) ? `${deed} where ${whereInWords(where)}` : deed;
}

function BoostForm({ rule, set }) {
  const numeric = useSetting().catalogue.item_fields.filter(({ kind }) => kind === "numeric");
  const ways = [
    ["", "a factor"],
    ...namesOf(numeric, rule.field).map((name) => [name, `each item's ${spaced(name)}`]),
  ];
  const choose = (field) => set(field ? { field, factor: undefined } : { field: undefined, factor: 2 });
  return html`
    <div class="inline">
      <label class="inline">
        Multiply chances by <${Menu} value=${rule.field ?? ""} options=${ways} onChange=${choose} />
      </label>
      ${rule.field == null && html`<${Amount} of="factor" label="Factor" rule=${rule} set=${set} />`}
    </div>
    <${Conditions} where=${rule.where} adding="Add a condition" onChange=${(where) => set({ where })} />
  `;
}

function CapForm({ rule, set }) {
  const options = namesOf(useSetting().catalogue.item_fields, rule.field).map((name) => [name, spaced(name)]);
  return html`
    <div class="inline">
      <label class="inline">
        At most <${Amount} of="most" rule=${rule} set=${set} />
      </label>
      <label class="inline">
        items of one <${Menu} value=${rule.field} options=${options} onChange=${(field) => set({ field })} />
      </label>
    </div>
  `;
}
