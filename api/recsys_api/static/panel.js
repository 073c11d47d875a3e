// A part of the page that shows something from the server. It never shows a reply that a later request has
// overtaken, marks itself while it waits, and owns up to a failure.
import { KeyNeeded, request } from "./api.js";
import { byId, setText } from "./dom.js";
import { storedKey } from "./keys.js";

const REST = 20; // after a slow reply, background loads pause for so many times as long
const LONGEST_REST = 30_000; // milliseconds
const panels = [];

export class Panel {
  error = null;
  #running = null;
  #restUntil = 0;

  // `fetch` is given a function like `request`, and `show` is given what `fetch` resolves to.
  constructor(id, fetch, show) {
    Object.assign(this, { part: byId(id), fetch, show });
    panels.push(this);
  }

  // Resolves to whether it showed something. A `background` load is silent, and gives way to any other.
  async load({ background = false } = {}) {
    const started = performance.now();
    const waitsForUser = this.error instanceof KeyNeeded && this.error.key === storedKey();
    if (background && (this.#running || started < this.#restUntil || waitsForUser)) return false;
    this.#running?.abort();
    const { signal } = (this.#running = new AbortController());
    this.part.ariaBusy = background ? null : "true";
    try {
      const found = await this.fetch((path, options) => request(path, { ...options, signal, background }));
      if (signal.aborted) return false;
      this.show(found);
      this.#settle(null);
      if (background) this.#restUntil = started + Math.min(REST * (performance.now() - started), LONGEST_REST);
    } catch (error) {
      if (signal.aborted) return false;
      // What a background load could not renew is only old. Otherwise it answers another question, and must go.
      this.#settle(error, background ? this.part.dataset.state || "stale" : "failed");
    }
    return !this.error;
  }

  // Drops the request under way, and the last one's error.
  cancel() {
    this.#running?.abort();
    this.#restUntil = 0;
    this.#settle(null);
  }

  #settle(error, state = "") {
    this.#running = this.part.ariaBusy = null;
    this.error = error && Object.assign(error, { key: storedKey() });
    this.part.dataset.state = state;
    showError();
  }
}

// The first error among the panels in sight.
export function showError() {
  const error = panels.find(({ error, part }) => error && !part.closest("[hidden]"))?.error;
  byId("error").hidden = !error;
  setText("error-text", error?.message ?? "");
  setText("retry", error instanceof KeyNeeded ? "Enter a key" : "Try again");
}
