// Keeps keyboard and pointer from acting on what the user has not seen, or from losing their place.
let trail = []; // the focused element and its ancestors, each with its place in its parent

function remember({ target }) {
  trail = [];
  for (let element = target; element.parentElement; element = element.parentElement) {
    trail.push({ element, place: [...element.parentElement.children].indexOf(element) });
  }
}

// When the focused element goes, the focus goes to the row that took its place, or else to the part around
// it. Never to another control, which a second Enter would press.
function restore() {
  if (document.activeElement !== document.body) return;
  const at = trail.findIndex(({ element }) => element.isConnected);
  if (at < 0) return;
  const { element } = trail[at];
  const row =
    at && element.matches("ul, ol") && (element.children[trail[at - 1].place] ?? element.lastElementChild);
  focusOn(
    at ? row || element.closest("li, fieldset, section, main") || document.querySelector("main") : element,
  );
}

export function focusOn(element) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

// A click changes what lies under the pointer, so the second of a double click would hit something unseen.
// So would a key that is held down.
function dropRepeats(event) {
  const repeated = event.detail > 1 || (event.repeat && event.key === "Enter");
  if (!repeated || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

export function guardFocus(root) {
  addEventListener("focusin", remember);
  addEventListener("pointerdown", ({ target }) => trail[0]?.element.contains(target) || (trail = []));
  addEventListener("click", dropRepeats, true);
  addEventListener("keydown", dropRepeats, true);
  new MutationObserver(restore).observe(root, { childList: true, subtree: true });
}
