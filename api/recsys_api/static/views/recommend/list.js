// The list for the visitor's answers or for a known user, with its filters.
import { amend } from "../../core/address.js";
import { path } from "../../core/api.js";
import { nameOf } from "../../core/format.js";
import { html } from "../../core/preact.js";
import { isLiked, kindOf, opinion, wordsFor } from "../../core/scales.js";
import { useServer, useSetting } from "../../core/server.js";
import { Conditions, filledIn } from "../../parts/conditions.js";
import { Check, Menu, Variety } from "../../parts/controls.js";
import { FieldChooser, Item, Rows, Why } from "../../parts/items.js";
import { Card, Empty, Loaded, Notice } from "../../parts/layout.js";
import { Forecast, Rater } from "./rater.js";

// Why a method's order may not depend on low ratings.
const DEAF_TO_DISLIKES = {
  ease: "The method ease orders a list only by the items that you liked.",
  popular: "The method popular gives everyone the same order.",
};

export function List({ answers }) {
  const { address, catalogue } = useSetting();
  const { model, scale } = catalogue;
  const { user } = address;
  const options = {
    model,
    where: filledIn(address.where),
    diversity: Number(address.variety) || 0,
    ...(scale ? { sort: address.sort } : { repeats: Boolean(address.repeats) }),
  };
  // An operator's look at a user's list must not count as that user seeing it.
  const list = useServer(user ? path`users/${user}/recommendations` : "recommendations", {
    body: { ...options, explain: true, ...(user ? { experiment: false } : { ratings: answers.ratings }) },
  });

  // A visitor's own answer is told in the words of the page's controls.
  function reasonOf({ reason }) {
    const own = !user && reason.type === "history" ? answers.ratingOf(reason) : undefined;
    return own === undefined ? reason.text : `Because you ${opinion(own, scale, nameOf(reason))}`;
  }

  const row = (item) => html`
    <${Item} item=${item}><${Why} text=${reasonOf(item)} because=${item.because} /><//>
    <${Forecast} item=${item} />
    ${!user && html`<${Rater} item=${item} answers=${answers} leaves />`}
  `;
  const top = list.data?.items[0];
  const title = list.data?.personalized ? `Recommended for ${user ?? "you"}` : "For a newcomer";
  const hasLegend = ["stars", "numbers"].includes(kindOf(scale));
  const tools = html`
    ${hasLegend &&
    html`
      <span class="muted legend">
        <i class="dot" /> expected rating <i class="band" /> 80% interval
      </span>
    `}
    <${FieldChooser} />
  `;
  return html`
    <${Card}
      id="list"
      title=${html`<span aria-live="polite">${title}</span>`}
      tools=${tools}
    >
      <${Options} />
      ${!user && html`<${UnheardDislikes} list=${list} ratings=${answers.ratings} options=${options} />`}
      <${Loaded} from=${list}>
        ${({ items }) => html`
          <${Rows} items=${items} ranked>${row}<//>
          ${!items.length &&
          html`
            <${Empty}>
              ${catalogue.items ? "No item is left that passes these filters." : "No item is on offer yet."}
            <//>
          `}
        `}
      <//>
    <//>
    ${top &&
    html`
      <button class="peek" onClick=${() => document.getElementById("list").scrollIntoView()}>
        ↓ Top of the list: ${nameOf(top)}
      </button>
    `}
  `;
}

function Options() {
  const { address, catalogue } = useSetting();
  const orders = [
    ["", "Best match"],
    ["rating", wordsFor(catalogue.scale).best],
  ];
  return html`
    <div class="options">
      <${Conditions} where=${address.where} onChange=${(where) => amend({ where })} />
      ${catalogue.scale
        ? html`
            <label class="inline">
              Order${" "}
              <${Menu} value=${address.sort ?? ""} options=${orders} onChange=${(sort) => amend({ sort })} />
            </label>
          `
        : html`
            <${Check}
              checked=${Boolean(address.repeats)}
              onChange=${(isOn) => amend({ repeats: isOn ? "yes" : undefined })}
            >
              Allow repeats
            <//>
          `}
      <label class="inline">
        Variety${" "}
        <${Variety}
          value=${address.variety ?? 0}
          onChange=${(variety) => amend({ variety: variety || undefined })}
        />
      </label>
    </div>
  `;
}

// Says so if the list would be the same without the visitor's low ratings.
function UnheardDislikes({ list, ratings, options }) {
  const { catalogue, serving } = useSetting();
  const { liked = [], low = [] } = Object.groupBy(ratings, ({ rating }) =>
    isLiked(rating, catalogue.scale) ? "liked" : "low",
  );
  const idsOf = (items) => items?.map(({ item_id }) => item_id);
  const body = { ...options, ratings: liked, exclude: idsOf(low) };
  const without = useServer(low.length > 0 && "recommendations", {
    body,
    renewOn: [idsOf(list.data?.items)],
  });
  const isSame =
    without.data?.items.length > 0 && `${idsOf(without.data.items)}` === `${idsOf(list.data?.items)}`;
  const method = serving.models.find(({ name }) => name === catalogue.model)?.method;
  const why = DEAF_TO_DISLIKES[method] ?? "They are not about items like these.";
  return (
    isSame &&
    html`<${Notice}><p>Your low ratings do not change this list. ${why}</p><//>`
  );
}
