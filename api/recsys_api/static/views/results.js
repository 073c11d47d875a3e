// What the placements have earned: side by side, and one of them over time and by item.
import { go, linkTo, linkWith } from "../core/address.js";
import { path } from "../core/api.js";
import { counted, money, number, percent, short, utcDay } from "../core/format.js";
import { html } from "../core/preact.js";
import { useServer, useSetting } from "../core/server.js";
import { Bar, Chart } from "../parts/charts.js";
import { Menu } from "../parts/controls.js";
import { FieldChooser, Item, Rows } from "../parts/items.js";
import { Card, Empty, Heading, Loaded, Table, Tiles } from "../parts/layout.js";

const PERIODS = [7, 30, 90, 366].map((days) => [`${days}`, `Last ${days} days`]);
const ITEMS = 6;
const POSITIONS = 12;

const rate = (share) => percent(share, 1);
const hasSales = ({ orders, revenue }) => orders > 0 || revenue !== 0;

// The columns of any table of figures. Where nothing is sold, orders and revenue are left out.
function figureColumns(sells) {
  const sales = [
    ["Orders", ({ orders }) => number(orders)],
    ["Revenue", ({ revenue }) => money(revenue)],
  ];
  const columns = [
    ["Impressions", ({ impressions }) => number(impressions)],
    ["Clicks", ({ clicks }) => number(clicks)],
    ["Click rate", ({ click_rate }) => rate(click_rate)],
    ...(sells ? sales : []),
  ];
  return columns.map((column) => [...column, "number"]);
}

export function Results() {
  const { address, catalogue } = useSetting();
  const query = { dataset: catalogue.dataset, days: address.days ?? "30" };
  const earnings = useServer("earnings", { query });
  const about = earnings.data?.placements.some(hasSales)
    ? "A purchase goes to the row in which its buyer last clicked the item."
    : "What users saw and clicked in each row.";

  function content({ placements }) {
    const chosen = address.placement ?? placements[0]?.placement;
    const link = ({ placement }) => html`
      <a class="name" href=${linkWith({ placement })} aria-current=${placement === chosen ? "true" : null}>
        ${placement}
      </a>
    `;
    const columns = [
      ["Placement", link],
      ["Rows served", ({ lists }) => number(lists), "number"],
      ...figureColumns(placements.some(hasSales)),
    ];
    return html`
      <div class="stack">
        <${Card} id="earnings">
          ${placements.length
            ? html`
                <${Table}
                  columns=${columns}
                  rows=${placements}
                  keyOf=${({ placement }) => placement}
                  isChosen=${({ placement }) => placement === chosen}
                />
              `
            : html`<${NothingServed} />`}
        <//>
        ${chosen && html`<${Report} key=${chosen} name=${chosen} query=${query} />`}
      </div>
    `;
  }

  return html`
    <${Heading} title="Results" about="${about} Days are in UTC.">
      <${Menu}
        label="Period"
        value=${query.days}
        options=${PERIODS}
        onChange=${(days) => go(linkWith({ days }))}
      />
    <//>
    <${Loaded} from=${earnings}>${content}<//>
  `;
}

function NothingServed() {
  return html`
    <${Empty}>
      <b>No row was served in this period.</b>
      <br />
      Put one of your <a href=${linkTo("placements")}>placements</a>${" "}
      on a page with <code>/recsys.js</code>, which reports what is seen and clicked. Or ask${" "}
      <code>POST /v1/lists</code>, and send each <code>list_id</code> back with its events.
    <//>
  `;
}

function Report({ name, query }) {
  const report = useServer(path`placements/${name}/report`, {
    query: { ...query, items: ITEMS, worst: 2 * ITEMS },
  });
  return html`
    <div class="heading subject">
      <h2>${name}</h2>
      <div class="tools">
        <${FieldChooser} />
        <a href=${linkTo("placements", { name })}>Edit this placement</a>
      </div>
    </div>
    <${Loaded} from=${report}>
      ${(found) => html`
        <div class="stack">
          <${Totals} report=${found} />
          <${OverTime} report=${found} />
          <div class="split even">
            <${BestItems} report=${found} />
            <${WorstItems} report=${found} />
          </div>
          <div class="split even">
            <${NewItems} report=${found} />
            <${Positions} report=${found} />
          </div>
        </div>
      `}
    <//>
  `;
}

function Totals({ report }) {
  const { lists, impressions, clicks, click_rate, orders, revenue } = report;
  const sales = [
    ["Orders", number(orders), clicks ? `${rate(orders / clicks)} of the clicks` : ""],
    ["Revenue", money(revenue), lists ? `${money((1000 * revenue) / lists)} for 1,000 rows` : ""],
  ];
  const tiles = [
    ["Impressions", number(impressions), `in ${counted(lists, "row")}`],
    ["Click rate", rate(click_rate), counted(clicks, "click")],
    ...(hasSales(report) ? sales : []),
  ];
  return html`<${Tiles} tiles=${tiles} />`;
}

function OverTime({ report }) {
  const days = report.by_day;
  const ticks = [0, days.length >> 1, days.length - 1].map((at) => utcDay(days[at].day));
  const chart = (label, figure, write, look) => {
    const points = days.map((each) => ({
      value: each[figure],
      note: `${utcDay(each.day)}: ${write(each[figure])}`,
    }));
    return html`
      <${Card} title=${label}>
        <${Chart} label="${label} by day" points=${points} ticks=${ticks} write=${short} ...${look} />
      <//>
    `;
  };
  const columns = [["Day", ({ day }) => day], ...figureColumns(hasSales(report))];
  return html`
    <div class="charts">
      ${chart("Impressions", "impressions", number)}
      ${chart("Click rate", "click_rate", rate, {
        asLine: true,
        least: 0.002,
        write: (share) => `${short(100 * share)}%`,
      })}
      ${hasSales(report) ? chart("Revenue", "revenue", money) : chart("Clicks", "clicks", number)}
    </div>
    <details class="by-day">
      <summary>The days as a table</summary>
      <${Card}>
        <${Table}
          columns=${columns}
          rows=${days.filter((each) => each.lists || each.impressions || hasSales(each)).toReversed()}
          keyOf=${({ day }) => day}
        />
      <//>
    </details>
  `;
}

const clicked = ({ clicks, impressions }) => `${counted(clicks, "click")} in ${number(impressions)}`;
const Figure = ({ value, note }) => html`
  <div class="figure">
    <b>${value}</b>
    <small>${note}</small>
  </div>
`;

// No item is in both lists. One that earns stays among the best, and one that only has clicks from being
// shown so much goes to the worst.
function bestAndWorst({ by_item, worst_items }) {
  const isAmong = (items, item) => items.some(({ item_id }) => item_id === item.item_id);
  const best = by_item.filter((item) => item.revenue > 0 || (item.clicks > 0 && !isAmong(worst_items, item)));
  const worst = worst_items.filter((item) => !isAmong(best, item));
  return { best, worst: worst.slice(0, ITEMS) };
}

function BestItems({ report }) {
  const items = bestAndWorst(report).best;
  const figure = (item) =>
    report.revenue
      ? { value: money(item.revenue), note: clicked(item) }
      : { value: counted(item.clicks, "click"), note: `in ${counted(item.impressions, "impression")}` };
  const row = (item) => html`
    <${Item} item=${item} />
    <${Figure} ...${figure(item)} />
  `;
  return html`
    <${Card}
      id="best"
      title="Best items"
      tools=${html`<span class="muted">By ${report.revenue ? "revenue" : "clicks"}</span>`}
    >
      ${items.length
        ? html`<${Rows} items=${items}>${row}<//>`
        : html`<${Empty}>No item stands out yet.<//>`}
    <//>
  `;
}

function WorstItems({ report }) {
  const items = bestAndWorst(report).worst;
  const row = (item) => html`
    <${Item} item=${item} />
    <${Figure} value=${rate(item.click_rate)} note=${clicked(item)} />
  `;
  return html`
    <${Card}
      id="worst"
      title="Worst items"
      tools=${html`<span class="muted">Shown much, clicked little</span>`}
    >
      ${items.length
        ? html`<${Rows} items=${items}>${row}<//>`
        : html`<${Empty}>No item falls short of this row's click rate yet.<//>`}
    <//>
  `;
}

function NewItems({ report }) {
  const fresh = report.new_items;
  const [impressions, clicks] = [report.impressions - fresh.impressions, report.clicks - fresh.clicks];
  const others = { impressions, clicks, click_rate: impressions ? clicks / impressions : null };
  const most = Math.max(fresh.click_rate, others.click_rate);
  const earned = `${money(fresh.revenue)}, or ${rate(fresh.revenue / report.revenue)} of the revenue`;
  const line = (name, figures, tone) => html`
    <span>${name}</span>
    <${Bar} value=${figures.click_rate} most=${most} tone=${tone} />
    <${Figure} value=${rate(figures.click_rate)} note=${clicked(figures)} />
  `;
  return html`
    <${Card}
      id="new-items"
      title="New items"
      tools=${html`<span class="muted">Click rate</span>`}
    >
      ${fresh.impressions
        ? html`
            <p>
              Items that were new to the model had ${rate(fresh.impressions / report.impressions)} of the
              impressions${report.revenue > 0 && `, and earned ${earned}`}.
            </p>
            <div class="bars">${line("New", fresh)}${line("All others", others, "plain")}</div>
            <p class="muted">New items often stand last in a row, where any item is clicked less.</p>
          `
        : html`<${Empty}>No new item was seen in this row. The rule “explore” gives them a slot.<//>`}
    <//>
  `;
}

function Positions({ report }) {
  const positions = report.by_position.slice(0, POSITIONS);
  const most = Math.max(...positions.map(({ click_rate }) => click_rate));
  const line = ({ position, click_rate }) => html`
    <span>${position}</span>
    <${Bar} value=${click_rate} most=${most} />
    <span class="figure">${rate(click_rate)}</span>
  `;
  return html`
    <${Card}
      id="positions"
      title="By position"
      tools=${html`<span class="muted">Click rate</span>`}
    >
      ${positions.length
        ? html`<div class="bars">${positions.map(line)}</div>`
        : html`<${Empty}>Nothing was seen yet.<//>`}
    <//>
  `;
}
