// How an item looks in a list: its title, the buttons that rate it, and its prediction.
import { badge, element, icon, keyed, styled } from "./dom.js";
import { chance, nameOf, when } from "./format.js";
import { choicesOn, hasHalves, kindOf } from "./scales.js";

const STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -Infinity, End: Infinity };

export function row(item, note, ...parts) {
  const name = element("span", { className: "title" }, nameOf(item));
  const about = element("div", { className: "about" }, name, note && element("small", {}, note));
  return keyed(item.item_id, element("li", {}, about, ...parts));
}

export const controls = (...parts) => element("div", { className: "controls" }, ...parts);

// `given` is undefined while the item has no rating. Pressing the given choice again takes it back.
export function rater(item, scale, given, onRate) {
  const choices = choicesOn(scale);
  const start = Math.max(choices.findIndex(({ value }) => value === given), 0);
  const buttons = choices.map(({ value, label, ...look }, at) => {
    const pressed = value === given;
    const content = look.icon ? icon(look.icon) : (look.text ?? (pressed ? "✓ Picked" : "+ Pick"));
    const onclick = () => onRate(pressed ? undefined : value);
    return element("button", { ariaLabel: label, ariaPressed: `${pressed}`, tabIndex: at === start ? 0 : -1, onclick }, content);
  });
  const className = `rater ${kindOf(scale)}${hasHalves(scale) ? " halves" : ""}`;
  return element("div", { className, role: "toolbar", ariaLabel: nameOf(item), onkeydown: moveFocus }, ...buttons);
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
export function forecast(item, scale) {
  if (!scale || item.mean == null) return null;
  const liking = element("small", {}, `${chance(item.p_like)} chance of a like`);
  if (kindOf(scale) === "thumbs") {
    const band = styled(element("i", { className: "band" }), { left: 0, width: `${100 * item.p_like}%` });
    return element("div", { className: "forecast" }, element("span", { className: "track whole" }, band), liking);
  }
  const [low, high] = [scale.levels[0], scale.levels.at(-1)];
  const share = (span) => `${(100 * span) / (high - low)}%`;
  const band = styled(element("i", { className: "band" }), { left: share(item.low - low), width: share(item.high - item.low) });
  const dot = styled(element("i", { className: "dot" }), { left: share(item.mean - low) });
  const interval = `probably ${+item.low.toFixed(2)} to ${+item.high.toFixed(2)}`;
  const track = element("span", { className: "track", role: "img", ariaLabel: interval, title: interval }, band, dot);
  return element("div", { className: "forecast" }, element("b", {}, item.mean.toFixed(1)), track, liking);
}

// One event of a known user.
export function pastEvent(event, scale) {
  const rated = scale && event.rating !== null;
  const thumb = event.liked ? "thumbs up" : "thumbs down";
  const stars = rated && (kindOf(scale) === "thumbs" ? thumb : `${event.rating} of ${scale.levels.at(-1)}`);
  const isReturn = event.amount < 0;
  const amount = event.amount !== null && (isReturn ? `${-event.amount} returned` : `amount ${event.amount}`);
  const text = [event.event?.replaceAll("_", " "), stars, amount].filter(Boolean).join(", ") || (event.liked ? "" : "negative");
  return row(event, event.timestamp !== null && when(1000 * event.timestamp), text && badge(text, event.liked ? "" : "plain"));
}
