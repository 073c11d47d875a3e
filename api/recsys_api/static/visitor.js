// What the visitor has answered about one dataset. The browser's storage is the only copy, so all tabs agree.
import { converted } from "./scales.js";

const keyOf = ({ dataset }) => `answers about ${dataset}`;
const read = (catalogue) => JSON.parse(localStorage.getItem(keyOf(catalogue))) ?? { rated: [], skipped: [] };

function edit(catalogue, change) {
  const answers = read(catalogue);
  localStorage.setItem(keyOf(catalogue), JSON.stringify({ ...answers, ...change(answers) }));
}

// Oldest first, and on the catalogue's scale, whichever they were given on.
export function ratings(catalogue) {
  return read(catalogue)
    .rated.map(({ scale, rating, ...item }) => ({ ...item, rating: converted(rating, scale, catalogue.scale) }))
    .filter(({ rating }) => rating !== undefined);
}

export const skips = (catalogue) => read(catalogue).skipped;
export const skip = (catalogue, itemId) => edit(catalogue, ({ skipped }) => ({ skipped: [...skipped, itemId] }));
export const forgetAll = (catalogue) => localStorage.removeItem(keyOf(catalogue));

// A `rating` of undefined takes the item's rating back.
export function rate(catalogue, { item_id, title }, rating) {
  const entries = rating === undefined ? [] : [{ item_id, title, rating, scale: catalogue.scale }];
  edit(catalogue, ({ rated }) => {
    const place = rated.findIndex((entry) => entry.item_id === item_id);
    return { rated: place < 0 ? [...rated, ...entries] : rated.toSpliced(place, 1, ...entries) };
  });
}
