// What the visitor has rated and skipped. It stands in the address, and the browser remembers it for a later
// visit.
import { amend } from "../../core/address.js";
import { useEffect } from "../../core/preact.js";
import { choicesOn, converted } from "../../core/scales.js";
import { useSetting } from "../../core/server.js";
import { lastingStorage } from "../../core/storage.js";

export function useAnswers() {
  const { address, catalogue } = useSetting();
  const { dataset, scale } = catalogue;
  const storedAs = `answers of ${dataset}`;
  const given = address.answers?.dataset === dataset ? address.answers : lastingStorage.get(storedAs);
  useEffect(() => void (given && given !== address.answers && amend({ answers: given })));

  // Oldest first, and on the catalogue's scale, whichever they were given on.
  const ratings = (given?.rated ?? [])
    .map(([item_id, rating]) => ({ item_id, rating: converted(rating, given.scale, scale) }))
    .filter(({ rating }) => rating !== undefined);
  const skipped = given?.skipped ?? [];

  function keep(ratings, skipped) {
    const offered = scale && {
      levels: choicesOn(scale).map(({ value }) => value),
      liked_from: scale.liked_from,
    };
    const rated = ratings.map(({ item_id, rating }) => [item_id, rating]);
    const answers = rated.length || skipped.length ? { dataset, scale: offered, rated, skipped } : null;
    lastingStorage.set(storedAs, answers);
    amend({ answers });
  }

  // A `rating` of undefined takes the item's rating back.
  function rate({ item_id }, rating) {
    const entries = rating === undefined ? [] : [{ item_id, rating }];
    const place = ratings.findIndex((each) => each.item_id === item_id);
    keep(place < 0 ? [...ratings, ...entries] : ratings.toSpliced(place, 1, ...entries), skipped);
  }

  return {
    ratings,
    skipped,
    rate,
    ratingOf: (item) => ratings.find(({ item_id }) => item_id === item.item_id)?.rating,
    skip: ({ item_id }) => keep(ratings, [...skipped, item_id]),
    forget: () => keep([], []),
  };
}
