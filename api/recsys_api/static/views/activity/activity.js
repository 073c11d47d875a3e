// What is going on: anything that needs a person, the events and items that arrive, trends, and the last
// renewal.
import { go, linkTo, linkWith } from "../../core/address.js";
import {
  ago,
  anyOf,
  capital,
  counted,
  duration,
  number,
  short,
  spaced,
  sum,
  when,
} from "../../core/format.js";
import { html } from "../../core/preact.js";
import { useServer, useSetting } from "../../core/server.js";
import { Bar, Chart } from "../../parts/charts.js";
import { Menu } from "../../parts/controls.js";
import { Item, Rows } from "../../parts/items.js";
import { Badge, Card, Empty, Heading, Loaded, Tiles } from "../../parts/layout.js";
import { eventInWords } from "../../parts/users.js";
import { Attention } from "./attention.js";
import { FirstSteps } from "./first-steps.js";
import { Renewal, renewalTile } from "./renewal.js";

const ROWS = 6;
const FEWEST_USERS = 30; // a backtest of fewer is mostly chance
const SPANS = { hour: "Last hour", day: "Last day", week: "Last week", month: "Last 30 days" };
const GROUPS = {
  visitor: "New visitors",
  returning: "Returning users",
  again: "Next visit, with repeats",
  new_items: "New items only",
  live: "While events stream in",
};

export function Activity() {
  const { address, catalogue } = useSetting();
  const span = Object.hasOwn(SPANS, address.span) ? address.span : "hour";
  const models = useServer("models");
  const datasets = useServer("datasets").data?.datasets ?? [];
  const hasModels = Boolean(catalogue || models.data?.models.length);
  const activity = useServer(hasModels && "activity", { query: { model: catalogue?.model, span, k: ROWS } });
  const dataset = datasets.find(
    ({ name }) => name === (catalogue ?? models.data?.models.find((model) => model.default))?.dataset,
  );

  if (!hasModels) {
    return html`
      <${Heading}
        title="Welcome"
        about="Four steps lead from this empty server to a row of recommendations on your site."
      />
      <${Loaded} from=${models}>
        ${() => html`<${FirstSteps} />`}
      <//>
    `;
  }
  const content = (found) => html`
    <div class="stack">
      ${catalogue &&
      dataset?.origin === "posted" &&
      html`<${FirstSteps} hasEvents=${dataset.events > 0 || found.latest_events.length > 0} />`}
      <${Summary} activity=${found} dataset=${dataset} period=${SPANS[span].toLowerCase()} />
      <${Arrivals} arrivals=${found.arrivals} />
      <div class="split even">
        <${LatestEvents} activity=${found} />
        <${Trending} activity=${found} />
      </div>
      <div class="split even">
        <div class="stack">
          ${dataset && html`<${Renewal} dataset=${dataset} now=${found.now} />`}
          <${LatestItems} items=${found.latest_items} />
        </div>
        ${found.model && html`<${Backtest} model=${found.model} />`}
      </div>
    </div>
  `;
  return html`
    <${Heading} title="Activity" about=${dataset && `Of the dataset ${dataset.name}.`}>
      <${Menu}
        label="Period"
        value=${span}
        options=${Object.entries(SPANS)}
        onChange=${(span) => go(linkWith({ span }))}
      />
    <//>
    <${Attention} models=${models.data?.models ?? []} datasets=${datasets} activity=${activity.data} />
    <${Loaded} from=${activity}>${content}<//>
  `;
}

function Summary({ activity: { now, model, arrivals }, dataset, period }) {
  const { counts, latest } = arrivals;
  const tiles = [
    model
      ? ["Answering", `Version ${model.version}`, `${model.method}, made ${ago(model.created_at, now)}`]
      : ["Answering", "Nothing", "no version loads"],
    ...(dataset ? [renewalTile(dataset, now)] : []),
    ["Events", `${number(sum(counts))}${counts.includes(null) ? "+" : ""}`, `in the ${period}`],
    ["Latest event", ...(latest ? [capital(ago(latest, now)), when(latest)] : ["None", "is in the log"])],
  ];
  return html`<${Tiles} tiles=${tiles} />`;
}

function Arrivals({ arrivals: { start, step, counts } }) {
  const time = (at) => Date.parse(start) + 1000 * step * at;
  const points = counts.map((value, at) => ({
    value,
    note: `${when(time(at))}: ${value === null ? "not counted" : counted(value, "event")}`,
  }));
  const style = step * counts.length > 86400 ? { month: "short", day: "numeric" } : { timeStyle: "short" };
  const ticks = [...[0, counts.length / 2].map((at) => new Date(time(at)).toLocaleString([], style)), "now"];
  return html`
    <${Card}
      id="arrivals"
      title="Events arriving"
      tools=${html`<span class="muted">Each column is ${duration(step)}. Impressions are not counted.</span>`}
    >
      <${Chart} label="Events over time" points=${points} ticks=${ticks} write=${short} />
    <//>
  `;
}

function LatestEvents({ activity: { now, latest_events: events } }) {
  const scale = useSetting().catalogue?.scale;
  const row = (event) => {
    const deed = eventInWords(event, scale);
    return html`
      <li key=${event.id}>
        <${Item} item=${event}>
          <small>
            <a href=${linkTo("recommend", { user: event.user_id })}>${event.user_id}</a>${" "}
            · ${ago(event.received_at, now)}
          </small>
        <//>
        ${deed && html`<${Badge}>${deed}<//>`}
      </li>
    `;
  };
  return html`
    <${Card} id="events" title="Latest events">
      ${events.length
        ? html`
            <ol class="rows">
              ${events.map(row)}
            </ol>
          `
        : html`
            <${Empty}>
              Events show here as they are posted to <code>/v1/events</code>.
            <//>
          `}
    <//>
  `;
}

function LatestItems({ items }) {
  const { catalogue } = useSetting();
  return html`
    <${Card}
      id="items"
      title="Latest items"
      tools=${catalogue &&
      html`<span class="muted">${number(catalogue.items)} on offer</span>`}
    >
      ${items.length
        ? html`
            <${Rows} items=${items}>
              ${(item) => html`<${Item} item=${item} />`}
            <//>
          `
        : html`
            <${Empty}>
              Items show here as they are sent to <code>/v1/items</code>.
            <//>
          `}
    <//>
  `;
}

function Trending({ activity: { trending, model } }) {
  const { seconds, counted: kinds, items } = trending;
  const period = duration(seconds).replace(/^1 /, "");
  const most = Math.max(...items.map(({ users }) => users));
  const row = (item) => html`
    <${Item} item=${item} />
    <${Bar} value=${item.users} most=${most} />
    <div class="figure">
      <b>${number(item.users)}</b> <small>from ${number(item.users_before)}</small>
    </div>
  `;
  return html`
    <${Card} id="trending" title="Trending">
      ${items.length
        ? html`
            <p class="muted hint">
              Users with any ${anyOf(kinds.map(spaced))} in the last ${period}, against as long before.
              ${" "}${model &&
              (model.follows_events
                ? "Lists follow these at once."
                : `Lists of ${model.method} follow them only after training.`)}
            </p>
            <${Rows} items=${items}>${row}<//>
          `
        : html`<${Empty}>No item has risen in the last ${period}.<//>`}
    <//>
  `;
}

function Backtest({ model: { backtest, method } }) {
  const groups = Object.keys(backtest?.users ?? {});
  const section = (group) => {
    const baselines = Object.entries(backtest.baselines).filter(([, figures]) => group in figures);
    const rows = [
      [method, backtest.ndcg[group]],
      ...baselines.map(([name, figures]) => [name, figures[group]]),
    ];
    const most = Math.max(...rows.map(([, figure]) => figure));
    const line = ([name, figure], at) => html`
      <span>${name}</span>
      <${Bar} value=${figure} most=${most} tone=${at ? "plain" : ""} />
      <span class="figure">${figure.toFixed(3)}</span>
    `;
    return html`
      <h3>
        ${GROUPS[group] ?? group} <small>${counted(backtest.users[group], "user")}</small>
      </h3>
      ${backtest.users[group] < FEWEST_USERS
        ? html`<small>Too few to tell the methods apart.</small>`
        : html`<div class="bars named">${rows.map(line)}</div>`}
    `;
  };
  return html`
    <${Card} id="backtest" title="Backtest">
      ${groups.length
        ? html`
            <p class="muted">
              How well lists foretold what users did after ${when(backtest.cut)}, beside simple methods.
              NDCG@10: higher is better.
            </p>
            ${groups.map(section)}
          `
        : html`<${Empty}>This version has no backtest. Training makes one from data with times.<//>`}
    <//>
  `;
}
