// Small charts, made of plain elements so that they follow the page's width and colours.
import { html } from "../core/preact.js";

const share = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;

// Twice a round number, so that both lines of the grid are round.
function topOf(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 2));
  return 2 * unit * Math.ceil(most / 2 / unit);
}

// Each of `points` is { value, note }, and one whose value is null is unknown. `ticks` label the start,
// middle and end. `write` puts a value on the axis, which goes up to `least` even if no value does.
export function Chart({ label, points, ticks, write, least = 2, asLine = false }) {
  const most = Math.max(...points.map(({ value }) => value ?? 0));
  const top = topOf(Math.max(most, least));
  const column = ({ value, note }, at) => html`
    <span
      data-note=${note}
      class="${value === null ? "unknown" : ""} ${at < points.length / 2 ? "early" : ""}"
    >
      ${(asLine ? value !== null : value > 0) && html`<i style=${{ height: share(value, top) }} />`}
    </span>
  `;
  return html`
    <div class="chart" role="img" aria-label="${label}, up to ${write(most)}">
      <div class="y-axis">
        ${[top, top / 2, 0].map(
          (value) => html`<small>${write(value)}</small>`,
        )}
      </div>
      <div class="columns ${asLine ? "as-line" : ""} ${points.length > 60 ? "dense" : ""}">
        ${asLine && html`<${Line} points=${points} top=${top} />`} ${points.map(column)}
      </div>
      <div class="x-axis">
        ${ticks.map(
          (tick) => html`<small>${tick}</small>`,
        )}
      </div>
    </div>
  `;
}

// It breaks off where a value is unknown.
function Line({ points, top }) {
  const step = ({ value }, at) =>
    value === null ? "" : `${points[at - 1]?.value == null ? "M" : "L"}${at + 0.5} ${1 - value / top}`;
  return html`
    <svg viewBox="0 0 ${points.length} 1" preserveAspectRatio="none">
      <path d=${points.map(step).join("")} />
    </svg>
  `;
}

export const Bar = ({ value, most, tone = "" }) => html`
  <span class="meter ${tone}"><i style=${{ width: share(Math.max(value, 0), most) }} /></span>
`;

// An estimate and its interval, on a line `from` one value `to` another. A line that spans zero marks it.
export function Interval({ of: { mean, low, high }, from = 0, to, label, tone = "" }) {
  const at = (value) => share(value - from, to - from);
  return html`
    <span class="track ${tone}" role="img" aria-label=${label} title=${label}>
      <i class="band" style=${{ left: at(low), width: share(high - low, to - from) }} />
      ${from < 0 &&
      to > 0 &&
      html`<i class="zero" style=${{ left: at(0) }} />`}
      <i class="dot" style=${{ left: at(mean) }} />
    </span>
  `;
}
