// Numbers, times and names in words.
const UNITS = { day: 86400, hour: 3600, minute: 60, second: 1 };

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });
export const short = (value) =>
  value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const money = (value) =>
  value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const signed = (value, write) => `${value < 0 ? "−" : "+"}${write(Math.abs(value))}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

// No prediction is a certainty.
export const chance = (share) => (share > 0.99 ? "Over 99%" : share < 0.01 ? "Under 1%" : percent(share));

export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const utcDay = (time) =>
  new Date(time).toLocaleString([], { month: "short", day: "numeric", timeZone: "UTC" });
export const utcMoment = (time) =>
  new Date(time).toLocaleString([], {
    dateStyle: "medium",
    timeZone: "UTC",
    ...(Date.parse(time) % 86_400_000 && { timeStyle: "long" }),
  });

// In the largest unit that misleads by little: 42 hours are neither one day nor two.
export function duration(seconds) {
  const fits = ([, size]) => seconds >= 4 * size || (seconds >= size && seconds % size < 0.1 * size);
  const [unit, size] = Object.entries(UNITS).find(fits) ?? ["second", 1];
  return counted(Math.max(0, Math.round(seconds / size)), unit);
}

export const secondsBetween = (earlier, later) => (Date.parse(later) - Date.parse(earlier)) / 1000;

export function ago(time, now) {
  const seconds = secondsBetween(time, now);
  if (seconds < 10) return "just now";
  return `${duration(seconds < 60 ? seconds : 60 * Math.round(seconds / 60))} ago`;
}

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text).replace(/[^.?!]$/, "$&.");
export const spaced = (name) => name.replaceAll("_", " ");
export const nameOf = (item) => item.title || item.item_id;

// As in "purchase, add to cart, or view".
export const anyOf = (words) => new Intl.ListFormat("en", { type: "disjunction" }).format(words.map(String));
