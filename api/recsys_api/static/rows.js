// How an item looks in a list: its title, the buttons that rate it, and its prediction.
import { element } from "./dom.js";

const MOST_BUTTONS = 11;

export const nameOf = (item) => item.title ?? item.item_id;

export function row(item, ...parts) {
  const made = element("li", {}, ...parts);
  made.dataset.id = item.item_id;
  return made;
}

export function title(item, note) {
  const name = element("span", { className: "title" }, nameOf(item));
  return element("div", { className: "about" }, name, note && element("small", {}, note));
}

// A heart for purchases or clicks, stars for a scale that ends at 5, and else some of the levels.
function choices(scale) {
  if (!scale) return [{ value: null, text: "♥", label: "I like it" }];
  const { levels } = scale;
  const high = levels.at(-1);
  const stars = high === 5 && levels[0] >= 0 && levels[0] <= 1;
  const count = Math.min(levels.length, MOST_BUTTONS);
  const spread = Array.from({ length: count }, (_, at) => levels[Math.round((at * (levels.length - 1)) / (count - 1))]);
  const values = stars ? [1, 2, 3, 4, 5] : spread;
  return values.map((value) => ({ value, text: stars ? "★" : `${value}`, label: `${value} of ${high}` }));
}

// `given` is undefined while the item has no rating.
export function rater(item, scale, given, onRate) {
  const buttons = choices(scale).map(({ value, text, label }) =>
    element("button", { ariaLabel: label, ariaPressed: `${value === given}`, onclick: () => onRate(value) }, text),
  );
  const className = "★♥".includes(buttons[0].textContent) ? "rater stars" : "rater levels";
  return element("div", { className, role: "group", ariaLabel: `Rate ${nameOf(item)}` }, ...buttons);
}

// A low rating can raise an item too, so the reason says what the user thought.
export function reason(item, scale, ratingOf) {
  const opinion = (cause) => {
    const rating = ratingOf(cause.item_id);
    if (!scale || rating >= scale.liked_from) return `liked ${nameOf(cause)}`;
    const low = rating < (scale.levels[0] + scale.levels.at(-1)) / 2;
    return low ? `disliked ${nameOf(cause)}` : `gave ${rating} to ${nameOf(cause)}`;
  };
  const raising = item.because.find(({ effect }) => effect > 0);
  if (raising) return `Because you ${opinion(raising)}`;
  return item.because.length ? `Though you ${opinion(item.because[0])}` : null;
}

export function forecast(item, { levels }) {
  const share = (rating) => `${(100 * (rating - levels[0])) / (levels.at(-1) - levels[0])}%`;
  const band = element("i", { className: "band" });
  const dot = element("i", { className: "dot" });
  Object.assign(band.style, { left: share(item.low), width: share(levels[0] + item.high - item.low) });
  dot.style.left = share(item.mean);
  const interval = `probably ${item.low} to ${item.high}`;
  return element(
    "div",
    { className: "forecast" },
    element("b", {}, item.mean.toFixed(1)),
    element("span", { className: "track", role: "img", ariaLabel: interval, title: interval }, band, dot),
    element("small", {}, `${Math.round(100 * item.p_like)}% chance that you like it`),
  );
}
