// The form of a placement: its source, its filter and its rules.
import { capital, spaced } from "../../core/format.js";
import { html } from "../../core/preact.js";
import { useSetting } from "../../core/server.js";
import { Conditions } from "../../parts/conditions.js";
import { Field, Menu, NumberInput, Variety } from "../../parts/controls.js";
import { Card, Remove } from "../../parts/layout.js";
import { SOURCES, sourceInWords } from "./recipe.js";
import { isComplete, RuleForm, RULES } from "./rules.js";

const HIDING = [
  [null, "As the source usually does"],
  [["taken", "negative"], "Taken, returned or disliked"],
  [["interest", "taken", "negative"], "Those, and looked at"],
  [["negative"], "Only returned or disliked"],
  [[], "Nothing"],
].map(([hide, text]) => [JSON.stringify(hide), text]);
const NEEDS_FIELDS = ["boost", "cap", "reserve"];

export const RuleNumber = ({ number }) => html`
  <span class="rule-number hue-${(number - 1) % 6}">${number}</span>
`;

export function RecipeForm({ recipe, onChange }) {
  const { catalogue, serving } = useSetting();
  const set = (changes) => onChange({ ...recipe, ...changes });
  // What was set by other means stays among the choices.
  const including = (options, value, text) =>
    options.some(([each]) => each === value) ? options : [...options, [value, text]];

  const sources = including(
    Object.keys(SOURCES).map((name) => [name, sourceInWords(name)]),
    recipe.source,
    recipe.source,
  );
  const hide = JSON.stringify(recipe.hide ?? null);
  const own = serving.models
    .filter(({ dataset }) => dataset === catalogue.dataset)
    .map(({ name }) => [name, name]);
  const models = including([["", "The usual one"], ...own], recipe.model ?? "", recipe.model);
  return html`
    <${Card} id="row" title="The row">
      <div class="fields">
        <${Field} label="Source">
          <${Menu} value=${recipe.source} options=${sources} onChange=${(source) => set({ source })} />
        <//>
        <${Field} label="Leave out a user's own items">
          <${Menu}
            value=${hide}
            options=${including(HIDING, hide, recipe.hide?.join(", "))}
            onChange=${(text) => set({ hide: JSON.parse(text) ?? undefined })}
          />
        <//>
        <div class="pair">
          <${Field} label="Length">
            <${NumberInput} value=${recipe.k} required onChange=${(k) => set({ k })} />
          <//>
          <${Field} label="Variety">
            <${Variety} value=${recipe.diversity} onChange=${(diversity) => set({ diversity })} />
          <//>
        </div>
        ${models.length > 2 || recipe.model
          ? html`
              <${Field} label="Answered by">
                <${Menu}
                  value=${recipe.model ?? ""}
                  options=${models}
                  onChange=${(model) => set({ model: model || undefined })}
                />
              <//>
            `
          : null}
      </div>
      <h3>Only items that pass</h3>
      <${Conditions} where=${recipe.where} onChange=${(where) => set({ where })} />
      ${!catalogue.item_fields.length &&
      html`
        <p class="muted">
          These items have no fields. Send some, such as a price or a brand, to filter, boost or cap by them.
        </p>
      `}
    <//>
    <${Rules} rules=${recipe.rules} onChange=${(rules) => set({ rules })} />
  `;
}

function Rules({ rules, onChange }) {
  const fields = useSetting().catalogue.item_fields;
  const types = Object.keys(RULES).filter((type) => fields.length || !NEEDS_FIELDS.includes(type));
  const adder = (type) => html`
    <button
      type="button"
      aria-label="Add a rule: ${type}"
      title=${RULES[type].about}
      onClick=${() => onChange([...rules, { type, ...RULES[type].start(fields, rules) }])}
    >
      + ${capital(type)}
    </button>
  `;

  const row = (rule, at) => html`
    <li key="${at} ${rule.type}" class="rule">
      <${RuleNumber} number=${at + 1} />
      <div class="stack" role="group" aria-label="Rule ${at + 1}">
        <p>
          <b>${capital(spaced(rule.type))}</b>${" "}
          <small>
            ${isComplete(rule)
              ? RULES[rule.type]?.about
              : html`<span class="warn">Fill it in to see its effect</span>`}
          </small>
        </p>
        <${RuleForm} rule=${rule} set=${(changes) => onChange(rules.with(at, { ...rule, ...changes }))} />
      </div>
      <${Remove} name="rule ${at + 1}" onClick=${() => onChange(rules.toSpliced(at, 1))} />
    </li>
  `;
  return html`
    <${Card} id="rules" title="Rules">
      ${!rules.length &&
      html`<p class="muted">Without rules, the model alone decides. No rule overrides the filter.</p>`}
      <ol>
        ${rules.map(row)}
      </ol>
      <div class="inline adders">${types.map(adder)}</div>
    <//>
  `;
}
