// A placement's recipe: its parts in words, how two differ, and how two people's changes combine.
import { anyOf, capital, counted, spaced } from "../../core/format.js";
import { html } from "../../core/preact.js";
import { filledIn, whereInWords } from "../../parts/conditions.js";
import { isComplete, RuleInWords, tidyRule } from "./rules.js";

// `needs` says what the row of a source is about.
export const SOURCES = {
  for_you: { text: "Picked for the user" },
  similar: { text: "Similar items", needs: "Choose the product whose page this is." },
  together: { text: "Often taken together", needs: "Choose a product, or fill a basket." },
  again: { text: "Take again", wantsUser: true },
  recent: { text: "Recently viewed", wantsUser: true },
  trending: { text: "Trending now" },
  rerank: {
    text: "Given items, in the user's order",
    needs: "Choose the items that are to be put in order.",
  },
};

export const sourceInWords = (source) => SOURCES[source]?.text ?? spaced(source);

const PARTS = {
  source: ["Source", sourceInWords],
  k: ["Length", (k) => counted(k, "item")],
  where: ["Filter", (where) => whereInWords(where) || "none"],
  hide: ["Hides", (hide) => (hide ? anyOf(hide.map(spaced)) || "nothing" : "what the source usually does")],
  diversity: ["Variety", String],
  model: ["Model", (model) => model ?? "the usual one"],
};

// Only the parts of a recipe, also of a stored placement with its name and revision.
export const recipeOf = ({ source = "for_you", k = 10, model, where, hide, diversity = 0, rules = [] }) => ({
  source,
  k,
  model,
  where,
  hide,
  diversity,
  rules,
});

// What answers to a name for which nothing is stored.
export const unconfigured = (name) => (Object.hasOwn(SOURCES, name) ? recipeOf({ source: name }) : undefined);

// As the server takes it: without what is still being filled in.
export const finished = (draft) =>
  recipeOf({ ...draft, where: filledIn(draft.where), rules: draft.rules.filter(isComplete).map(tidyRule) });

const inOrder = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([one], [other]) => one.localeCompare(other)))
    : value;
export const isSame = (one, other) => JSON.stringify(one, inOrder) === JSON.stringify(other, inOrder);
const lacking = (rules, others) =>
  rules.filter((rule) => !others.some((other) => isSame(tidyRule(rule), tidyRule(other))));

// `theirs`, with the changes that lead from `base` to `mine`. Where both changed one part, mine holds.
export function combined(base, mine, theirs) {
  const changed = Object.keys(PARTS).filter((part) => !isSame(base[part], mine[part]));
  const kept = lacking(theirs.rules, lacking(base.rules, mine.rules));
  const added = lacking(lacking(mine.rules, base.rules), kept);
  return {
    ...theirs,
    ...Object.fromEntries(changed.map((part) => [part, mine[part]])),
    rules: [...kept, ...added],
  };
}

export function Differences({ before, after }) {
  if (!after)
    return html`
      <ul class="differences">
        <li>Deleted</li>
      </ul>
    `;
  const old = before ?? recipeOf({});
  const parts = Object.entries(PARTS).filter(([part]) => !isSame(old[part], after[part]));
  const lines = [
    ...(before ? [] : ["Created"]),
    ...parts.map(
      ([part, [name, inWords]]) =>
        `${name}: ${inWords(after[part])}${before ? `, was ${inWords(old[part])}` : ""}`,
    ),
    ...lacking(old.rules, after.rules).map(
      (rule) => html`
        <span class="bad">Removed: </span>
        <${RuleInWords} rule=${rule} />
      `,
    ),
    ...lacking(after.rules, old.rules).map(
      (rule) => html`
        <span class="good">Added: </span>
        <${RuleInWords} rule=${rule} />
      `,
    ),
  ];
  if (!lines.length)
    lines.push(
      isSame(old.rules.map(tidyRule), after.rules.map(tidyRule))
        ? "No difference"
        : "The rules' order changed",
    );
  return html`
    <ul class="differences">
      ${lines.map(
        (line) => html`<li>${line}</li>`,
      )}
    </ul>
  `;
}

// The server names a rule by its place from 0, and by the way to it in the request. `numbers` are those that
// the form shows.
export function inFormsWords(message, numbers) {
  const plain = message.replace(/^(Placements\.0\.draft|Body)[.:] ?/, "").replace("Value error, ", "");
  const numbered = plain.replace(
    /rules\.(\d+)(?:\.[a-z_]+\.?| \(\w+\))?(\w*)/gi,
    (_, at, part) => `rule ${numbers?.[at] ?? +at + 1}${part && `, ${part}`}`,
  );
  return capital(numbered.replace(/^k:/i, "length:").replace(/^where:/i, "filter:"));
}
