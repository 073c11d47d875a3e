// Answer questions, or name a known user, and watch the list change.
import { amend, linkWith } from "../../core/address.js";
import { path } from "../../core/api.js";
import { counted, nameOf, number, when } from "../../core/format.js";
import { html, useRef } from "../../core/preact.js";
import { wordsFor } from "../../core/scales.js";
import { useServer, useSetting } from "../../core/server.js";
import { Item, Rows, useItem } from "../../parts/items.js";
import { Badge, Card, Empty, Heading, Loaded, Remove } from "../../parts/layout.js";
import { eventInWords, UserChooser } from "../../parts/users.js";
import { useAnswers } from "./answers.js";
import { List } from "./list.js";
import { leaveRow, Rater } from "./rater.js";

const QUESTIONS = 5;
const RESULTS = 10; // of a search, at a time
const MOST_RESULTS = 990;
const EVENTS = 25; // of a history, at a time

export function Recommend() {
  const { user } = useSetting().address;
  const answers = useAnswers();
  return html`
    <${Heading}
      title="Recommend"
      about="Try the model as a newcomer, or see what a known user gets, and why."
    >
      <${UserChooser} leaving="Back to me" />
    <//>
    <div class="split recommend">
      <div class="stack">
        ${user
          ? html`<${History} key=${user} user=${user} />`
          : html`
              <${Asking} answers=${answers} />
              <${Answered} answers=${answers} />
            `}
      </div>
      <${List} answers=${answers} />
    </div>
  `;
}

function Asking({ answers }) {
  const { address, catalogue } = useSetting();
  const words = wordsFor(catalogue.scale);
  const progress = html`
    <span id="count" class="muted">${answers.ratings.length} ${words.done}</span>
    <progress max="10" value=${answers.ratings.length} aria-labelledby="count" />
  `;
  return html`
    <${Card} id="questions" title=${words.ask} tools=${progress}>
      <input
        type="search"
        maxlength="500"
        placeholder="Search the catalogue"
        aria-label="Search the catalogue"
        autocomplete="off"
        value=${address.q ?? ""}
        onInput=${({ target }) => amend({ q: target.value, results: undefined })}
      />
      <${address.q?.trim() ? Found : Questions} answers=${answers} />
    <//>
  `;
}

// Questions are slow to choose, and would only shuffle if they followed trends.
function Questions({ answers }) {
  const { catalogue, serving } = useSetting();
  const { ratings, skipped } = answers;
  const body = { model: catalogue.model, ratings, skipped, k: QUESTIONS };
  const best = useServer("questions", { body, renewOn: serving });
  const shown = useRef({});
  if (best.data && best.data !== shown.current.from) {
    const goesOn =
      shown.current.serving === serving.revision &&
      shown.current.from?.model === best.data.model &&
      ratings.length + skipped.length > 0;
    const isOpen = ({ item_id }) => !skipped.includes(item_id) && answers.ratingOf({ item_id }) === undefined;
    shown.current = {
      from: best.data,
      serving: serving.revision,
      items: refilled(goesOn ? shown.current.items : [], best.data.items, isOpen),
    };
  }

  function skip(event, item) {
    leaveRow(event);
    answers.skip(item);
  }

  const row = (item) => html`
    <${Item} item=${item} />
    <div class="controls">
      <${Rater} item=${item} answers=${answers} leaves />
      <button
        type="button"
        class="quiet"
        aria-label="Skip ${nameOf(item)}"
        onClick=${(event) => skip(event, item)}
      >
        Skip
      </button>
    </div>
  `;
  return html`
    <${Loaded} from=${best}>
      ${({ items }) => html`
        <p class="muted hint">
          ${items.length ? "These would tell most about your taste" : "There is nothing to ask about"}
        </p>
        <${Rows} items=${shown.current.items}>${row}<//>
      `}
    <//>
  `;
}

// Questions that are still open keep their places, and the best new ones fill the gaps.
function refilled(before, best, isOpen) {
  const fresh = best.filter((item) => !before.some(({ item_id }) => item_id === item.item_id));
  return best
    .map((_, place) => (before[place] && isOpen(before[place]) ? before[place] : fresh.shift()))
    .filter(Boolean);
}

function Found({ answers }) {
  const { address, catalogue, serving } = useSetting();
  const count = Number(address.results) || RESULTS;
  const found = useServer("items", {
    query: { model: catalogue.model, q: address.q.trim(), k: count + 1 },
    renewOn: serving,
  });
  const row = (item) => html`
    <${Item} item=${item} />
    <div class="controls"><${Rater} item=${item} answers=${answers} /></div>
  `;
  return html`
    <${Loaded} from=${found}>
      ${({ items }) => html`
        <p class="muted hint">${items.length ? "Found in the catalogue" : "No title matches"}</p>
        <${Rows} items=${items.slice(0, count)}>${row}<//>
        ${items.length > count &&
        count < MOST_RESULTS &&
        html`
          <button class="quiet wide" onClick=${() => amend({ results: count + RESULTS })}>Show more</button>
        `}
      `}
    <//>
  `;
}

function Answered({ answers }) {
  const { scale } = useSetting().catalogue;
  if (!answers.ratings.length && !answers.skipped.length) return null;

  function startAgain() {
    answers.forget();
    amend({
      q: undefined,
      results: undefined,
      where: undefined,
      sort: undefined,
      variety: undefined,
      repeats: undefined,
    });
  }

  return html`
    <${Card}
      id="rated"
      title=${wordsFor(scale).own}
      tools=${html`<button class="quiet" onClick=${startAgain}>Start again</button>`}
    >
      <${Rows} items=${answers.ratings.toReversed()}>
        ${(item) => html`<${Answer} item=${item} answers=${answers} />`}
      <//>
    <//>
  `;
}

function Answer({ item: given, answers }) {
  const [item, { scale }] = [useItem(given), useSetting().catalogue];
  return html`
    <${Item} item=${item} />
    <div class="controls">
      <${Rater} item=${item} answers=${answers} />
      ${scale && html`<${Remove} name=${nameOf(item)} onClick=${() => answers.rate(item, undefined)} />`}
    </div>
  `;
}

function History({ user }) {
  const { address, catalogue } = useSetting();
  const offset = Number(address.skip) || 0;
  const history = useServer(path`users/${user}/history`, {
    query: { model: catalogue.model, limit: EVENTS, offset },
  });

  const row = (event, at) => {
    const deed = eventInWords(event, catalogue.scale);
    return html`
      <li key=${offset + at}>
        <${Item} item=${event}>
          ${event.timestamp !== null && html`<small>${when(1000 * event.timestamp)}</small>`}
        <//>
        ${deed &&
        html`<${Badge} tone=${event.role === "negative" ? "bad" : event.liked ? "" : "plain"}>${deed}<//>`}
      </li>
    `;
  };
  const pager = (shown, total) => html`
    <div class="pager">
      <span class="muted">
        ${shown < total ? `${number(offset + 1)} to ${number(offset + shown)} of ` : ""}${counted(
          total,
          "event",
        )}
      </span>
      ${offset > 0 &&
      html`<a key="newer" href=${linkWith({ skip: Math.max(offset - EVENTS, 0) || undefined })}>← Newer</a>`}
      ${offset + shown < total &&
      html`<a key="older" href=${linkWith({ skip: offset + EVENTS })}>Older →</a>`}
    </div>
  `;
  return html`
    <${Card} id="history" title="History of ${user}">
      <${Loaded} from=${history}>
        ${({ total, events }) =>
          total
            ? html`
                ${pager(events.length, total)}
                <ol class="rows" tabindex="0" aria-label="Events">
                  ${events.map(row)}
                </ol>
              `
            : html`<${Empty}>This user has no events, and gets a newcomer's list.<//>`}
      <//>
    <//>
  `;
}
