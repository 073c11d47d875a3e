// Numbers and times in words.
const UNITS = { day: 86400, hour: 3600, minute: 60, second: 1 };

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const nameOf = (item) => item.title || item.item_id;
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

// No prediction is a certainty.
export const chance = (share) => (share > 0.99 ? "Over 99%" : share < 0.01 ? "Under 1%" : percent(share));

export function duration(seconds) {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds >= size) ?? ["second", 1];
  return counted(Math.max(0, Math.floor(seconds / size)), unit);
}

// Kinds of event, as in "purchase, add to cart, or view".
export const anyOf = (kinds) => new Intl.ListFormat("en", { type: "disjunction" }).format(kinds.map((kind) => kind.replaceAll("_", " ")));
