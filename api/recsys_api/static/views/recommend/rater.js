// The buttons that rate an item, and the rating that the model expects.
import { focusOn } from "../../core/focus.js";
import { chance, nameOf } from "../../core/format.js";
import { html } from "../../core/preact.js";
import { choicesOn, hasHalves, kindOf } from "../../core/scales.js";
import { useSetting } from "../../core/server.js";
import { Bar, Interval } from "../../parts/charts.js";
import { useItem } from "../../parts/items.js";
import { Icon } from "../../parts/layout.js";

const STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -Infinity, End: Infinity };

// Where an answer takes its row away, the focus rests on the row, so that a second Enter answers nothing.
export const leaveRow = ({ currentTarget }) => focusOn(currentTarget.closest("li"));

// Pressing the given choice again takes it back. In a row that `leaves`, an answer takes the row away.
export function Rater({ item, answers, leaves = false }) {
  const { scale } = useSetting().catalogue;
  const [choices, given] = [choicesOn(scale), answers.ratingOf(item)];
  const start = Math.max(
    choices.findIndex(({ value }) => value === given),
    0,
  );

  const button = ({ value, label, icon, text }, at) => {
    const pressed = value === given;
    const press = (event) => {
      if (leaves) leaveRow(event);
      answers.rate(item, pressed ? undefined : value);
    };
    return html`
      <button
        type="button"
        aria-label=${label}
        aria-pressed="${pressed}"
        tabindex=${at === start ? 0 : -1}
        onClick=${press}
      >
        ${icon
          ? html`<${Icon} name=${icon} />`
          : (text ?? (pressed ? "✓ Picked" : "+ Pick"))}
      </button>
    `;
  };
  return html`
    <div
      class="rater ${kindOf(scale)} ${hasHalves(scale) ? "halves" : ""}"
      role="toolbar"
      aria-label=${nameOf(useItem(item))}
      onKeyDown=${moveFocus}
    >
      ${choices.map(button)}
    </div>
  `;
}

// Arrows only move, since a rating takes its question away. Enter or the space bar gives it.
function moveFocus(event) {
  if (!Object.hasOwn(STEPS, event.key) || event.altKey || event.metaKey) return;
  const buttons = [...event.currentTarget.children];
  const next = Math.min(Math.max(buttons.indexOf(event.target) + STEPS[event.key], 0), buttons.length - 1);
  buttons.forEach((button, at) => (button.tabIndex = at === next ? 0 : -1));
  buttons[next].focus();
  event.preventDefault();
}

// A reply may come from a version with another scale than the page knows yet.
export function Forecast({ item }) {
  const { scale } = useSetting().catalogue;
  if (!scale || item.mean == null) return null;
  const liking = html`<small>${chance(item.p_like)} chance of a like</small>`;
  if (kindOf(scale) === "thumbs")
    return html`
      <div class="forecast">
        <${Bar} value=${item.p_like} most=${1} />
        ${liking}
      </div>
    `;
  const label = `Probably ${+item.low.toFixed(2)} to ${+item.high.toFixed(2)}`;
  return html`
    <div class="forecast">
      <b>${item.mean.toFixed(1)}</b>
      <${Interval} of=${item} from=${scale.levels[0]} to=${scale.levels.at(-1)} label=${label} />
      ${liking}
    </div>
  `;
}
