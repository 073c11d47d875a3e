// A `where`: as a form, and in words. A condition that is still being filled in counts for nothing.
import { request } from "../core/api.js";
import { anyOf, capital, counted, spaced } from "../core/format.js";
import { html } from "../core/preact.js";
import { useSetting } from "../core/server.js";
import { Chip, Menu, NumberInput, Picker } from "./controls.js";
import { Remove } from "./layout.js";

const SUGGESTIONS = 50;

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

// { negated, range } or { negated, values }, from any way of writing a condition.
function read(condition) {
  const negated = isObject(condition) && "not" in condition;
  const wanted = negated ? condition.not : condition;
  return isObject(wanted) ? { negated, range: wanted } : { negated, values: [wanted].flat() };
}

const write = ({ negated, range, values }) => (negated ? { not: range ?? values } : (range ?? values));
const isFilledIn = ({ range, values }) =>
  range ? range.min != null || range.max != null : values.length > 0;

// Only the conditions that are filled in, or undefined if none is.
export function filledIn(where) {
  const entries = Object.entries(where ?? {}).filter(([, condition]) => isFilledIn(read(condition)));
  return entries.length ? Object.fromEntries(entries) : undefined;
}

export function whereInWords(where) {
  const inWords = ([name, condition]) => {
    const { negated, range, values } = read(condition);
    const span = ({ min, max }) =>
      min == null ? `at most ${max}` : max == null ? `at least ${min}` : `${min} to ${max}`;
    return `${spaced(name)} is ${negated ? "not " : ""}${range ? span(range) : anyOf(values)}`;
  };
  return Object.entries(filledIn(where) ?? {})
    .map(inWords)
    .join(" and ");
}

export function Conditions({ where = {}, onChange, adding = "Add a filter" }) {
  const fields = useSetting().catalogue.item_fields;
  const unused = fields.filter(({ name }) => !Object.hasOwn(where, name));
  const find = (text) =>
    unused
      .filter(({ name }) => spaced(name).toLowerCase().includes(text.toLowerCase()))
      .map((field) => ({ value: field, text: capital(spaced(field.name)) }));
  const add = ({ name, kind }) => onChange({ ...where, [name]: kind === "numeric" ? {} : [] });

  function remove(name) {
    const { [name]: _, ...others } = where;
    onChange(Object.keys(others).length ? others : undefined);
  }

  const row = ([name, condition]) => html`
    <${Condition}
      key=${name}
      field=${fields.find((field) => field.name === name) ?? { name }}
      condition=${read(condition)}
      onChange=${(changed) => onChange({ ...where, [name]: write(changed) })}
      onRemove=${() => remove(name)}
    />
  `;
  return html`
    <div class="conditions">
      ${Object.entries(where).map(row)}
      ${unused.length > 0 &&
      html`<${Picker} key="+" label=${adding} placeholder="+ ${adding}" find=${find} onPick=${add} />`}
    </div>
  `;
}

function Condition({ field, condition, onChange, onRemove }) {
  const name = spaced(field.name);
  const change = (changes) => onChange({ ...condition, ...changes });
  return html`
    <div class="condition" role="group" aria-label=${name}>
      <div class="inline">
        <b>${capital(name)}</b>
        <${Menu}
          label="${name} is or is not"
          value=${condition.negated ? "not" : "is"}
          options=${[
            ["is", "is"],
            ["not", "is not"],
          ]}
          onChange=${(choice) => change({ negated: choice === "not" })}
        />
        ${condition.range
          ? html`
              <${Range} field=${field} range=${condition.range} onChange=${(range) => change({ range })} />
            `
          : html`
              <${Values}
                field=${field}
                values=${condition.values}
                onChange=${(values) => change({ values })}
              />
            `}
      </div>
      <${Remove} name="the condition on ${name}" onClick=${onRemove} />
    </div>
  `;
}

function Range({ field, range, onChange }) {
  const end = (end, word) => html`
    <${NumberInput}
      label="${spaced(field.name)} ${word}"
      value=${range[end]}
      placeholder=${field[end] == null ? "" : `${+field[end].toPrecision(6)}`}
      onChange=${(value) => onChange({ ...range, [end]: value })}
    />
  `;
  return html`
    <span class="inline">
      ${end("min", "from")}
      <span>to</span>
      ${end("max", "to")}
    </span>
  `;
}

function Values({ field, values, onChange }) {
  const { model } = useSetting().catalogue;

  // A value that no item has yet, such as next season's, can be named too.
  async function find(q) {
    const query = { model, field: field.name, q, k: SUGGESTIONS };
    const known = field.count ? (await request("catalogue/values", { query, silent: true })).values : [];
    const isTyped = ({ value }) => value.toLowerCase() === q.toLowerCase();
    const typed = q && !known.some(isTyped) ? [{ value: q, items: 0 }] : [];
    const options = [...known.toSorted((one, other) => isTyped(other) - isTyped(one)), ...typed];
    return options
      .filter(({ value }) => !values.includes(value))
      .map(({ value, items }) => ({ value, text: value, note: counted(items, "item") }));
  }

  return html`
    ${values.map(
      (value) => html`
        <${Chip}
          key=${value}
          name="${value}"
          onRemove=${() => onChange(values.filter((other) => other !== value))}
        />
      `,
    )}
    <${Picker}
      key="+"
      label="Choose ${spaced(field.name)}"
      placeholder=${values.length ? "or…" : "Choose…"}
      find=${find}
      onPick=${(value) => onChange([...values, value])}
    />
  `;
}
