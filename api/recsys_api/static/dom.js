// Strings become text nodes, never markup: a title that holds HTML shows as text.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

export const byId = (id) => document.getElementById(id);

// Runs `action`, and shows its error, if it ends in one, at the top of the page.
export async function attempt(action) {
  byId("error").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign(byId("error"), { textContent: error.message, hidden: false });
  }
}

// Replaces a list's rows. Those with a known `data-id` slide from their old place, and the others fade in.
export function rearrange(list, rows) {
  const before = new Map([...list.children].map((row) => [row.dataset.id, row.offsetTop]));
  list.replaceChildren(...rows);
  if (!before.size || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const row of rows) {
    const shift = before.get(row.dataset.id) - row.offsetTop;
    const from = Number.isNaN(shift) ? { opacity: 0 } : { translate: `0 ${shift}px` };
    row.animate([from, { opacity: 1, translate: "0 0" }], { duration: 350, easing: "ease-out" });
  }
}
