// The words and choices that fit each kind of feedback: stars, other numbers, thumbs, or purchases and
// clicks.
const MOST_BUTTONS = 11;
const STARS = [1, 2, 3, 4, 5];
const HALVES = STARS.flatMap((star) => [star - 0.5, star]);

const RATINGS = { ask: "Rate what you know", done: "rated", own: "Your ratings", best: "Highest rating" };
const WORDS = {
  stars: RATINGS,
  numbers: RATINGS,
  thumbs: { ask: "Thumbs up or down?", done: "answered", own: "Your answers", best: "Most likely liked" },
  picks: { ask: "Pick what you would choose", done: "picked", own: "Your picks", best: "" },
};

export function kindOf(scale) {
  if (!scale) return "picks";
  const { levels } = scale;
  if (levels.length === 2) return "thumbs";
  return levels[0] >= 0 && levels.at(-1) === 5 && STARS.every((star) => levels.includes(star))
    ? "stars"
    : "numbers";
}

export const hasHalves = (scale) =>
  kindOf(scale) === "stars" && HALVES.every((half) => scale.levels.includes(half));
export const wordsFor = (scale) => WORDS[kindOf(scale)];
export const isLiked = (rating, scale) => !scale || rating >= scale.liked_from;

// What a user can answer. A pick has no rating.
export function choicesOn(scale) {
  const kind = kindOf(scale);
  if (kind === "picks") return [{ value: null, label: "Pick" }];
  const { levels } = scale;
  if (kind === "thumbs")
    return ["Thumbs down", "Thumbs up"].map((label, at) => ({ value: levels[at], label, icon: "thumb" }));
  const choice = (value, icon) => ({ value, label: `${value} of ${levels.at(-1)}`, text: `${value}`, icon });
  if (kind === "stars") {
    const stars = (hasHalves(scale) ? HALVES : STARS).map((star) => choice(star, "star"));
    return levels[0] === 0 ? [choice(0), ...stars] : stars;
  }
  const count = Math.min(levels.length, MOST_BUTTONS);
  return Array.from({ length: count }, (_, at) =>
    choice(levels[Math.round((at * (levels.length - 1)) / (count - 1))]),
  );
}

// The choice on `to` that stands for a rating given on `from`. A like stays a like, and any other rating
// stays below one: among picks it is undefined.
export function converted(rating, from, to) {
  const liked = isLiked(rating, from);
  const side = (scale) =>
    choicesOn(scale)
      .map(({ value }) => value)
      .filter((value) => isLiked(value, scale) === liked);
  const [old, now] = [side(from), side(to)];
  const share = old.length > 1 ? Math.max(old.indexOf(rating), 0) / (old.length - 1) : Number(liked);
  return now[Math.round(share * (now.length - 1))];
}

// How a reason puts it. A low rating can raise an item too, so it says what the user thought.
export function opinion(rating, scale, name) {
  if (!scale) return `picked ${name}`;
  if (isLiked(rating, scale)) return `liked ${name}`;
  const low = rating < (scale.levels[0] + scale.levels.at(-1)) / 2;
  return low ? `disliked ${name}` : `gave ${rating} to ${name}`;
}
