// Strings become text nodes, never markup: a title that holds HTML shows as text.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

export const byId = (id) => document.getElementById(id);
export const icon = (name) => byId("icons").content.querySelector(`[data-name="${name}"]`).cloneNode(true);
export const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);
export const quiet = (text, onclick, ariaLabel = null) => element("button", { className: "quiet", onclick, ariaLabel }, text);

export function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

// Gives a row the id by which `fill` knows it again.
export function keyed(id, made) {
  made.dataset.id = id;
  return made;
}

export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

const drawn = new WeakMap(); // each row's markup as it was made, before the user touched it

// Makes `rows` the children of `list`. Those that look as before stay, with their focus and any click under way,
// so a row's handlers must not hold state that its markup does not show.
export function fill(list, rows) {
  const before = new Map([...list.children].map((row) => [drawn.get(row), row]));
  const kept = rows.map((row) => {
    const same = before.get(row.outerHTML) ?? row;
    before.delete(row.outerHTML);
    drawn.set(same, row.outerHTML);
    return same;
  });
  const controls = () => [...list.querySelectorAll("button, a, input, select")];
  const place = controls().indexOf(document.activeElement);
  before.forEach((row) => row.remove());
  kept.forEach((row, at) => list.children[at] === row || list.insertBefore(row, list.children[at] ?? null));
  if (place >= 0 && !list.contains(document.activeElement)) {
    (controls()[place] ?? controls().at(-1))?.focus({ preventScroll: true });
  }
}

// Fills a list of keyed rows. Those that move slide, new ones fade in, and neither takes a click until it rests.
export function rearrange(list, rows) {
  const before = new Map([...list.children].map((row) => [row.dataset.id, row.offsetTop - list.offsetTop]));
  fill(list, rows);
  if (!before.size) return;
  const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
  for (const row of list.children) {
    const shift = before.get(row.dataset.id) - (row.offsetTop - list.offsetTop);
    if (shift === 0) continue;
    const motion = Number.isNaN(shift) ? { opacity: [0, 1] } : { translate: [`0 ${shift}px`, "0 0"] };
    row.animate({ ...(!still && motion), pointerEvents: ["none", "none"] }, { duration: 300, easing: "ease-out" });
  }
}
