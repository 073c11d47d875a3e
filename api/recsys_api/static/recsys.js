// @ts-check
/**
 * Draws <recsys-list> rows on any page, and reports what was seen and clicked. See docs/browser.md.
 *
 * A page speaks to it through `(window.recsys ||= []).push({...})`, which works before this file has
 * loaded, and does no harm if it never does.
 */
(() => {
  "use strict";

  /**
   * @typedef {object} Command
   * @property {boolean} [consent] Whether anything personal may be stored and sent.
   * @property {string | null} [customer] The token that the shop's back end signed, or null at logout.
   * @property {string} [itemId] The item of an event, such as that of a product page.
   * @property {string} [event] Its kind. By default, "view".
   *
   * @typedef {{visitor?: string, customer?: string}} Tokens
   * @typedef {{event: string, item_id: string, list_id?: string}} UserEvent
   * @typedef {{item_id: string, title?: string, url?: string, image?: string, reason?: {text: string},
   *   fields?: Record<string, unknown>}} Item
   * @typedef {{list_id: string, items: Item[]}} List
   */

  const TAG = "recsys-list";
  if (customElements.get(TAG)) return;

  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const server = new URL(".", script.src);
  const { key, dataset } = script.dataset;
  const inDataset = dataset ? `?${new URLSearchParams({ dataset })}` : "";
  const STORAGE_KEY = `recsys-meta ${server}`;
  const TIMEOUT = 5000; // ms for a reply
  const SEEN_SHARE = 0.5; // of an item must be in view,
  const SEEN_AFTER = 500; // for so many ms
  const SEND_AFTER = 500; // ms for which events gather
  const MOST_EVENTS = 100; // in one request
  const STYLES = `
    :where(${TAG}) { display: block }
    :where(.recsys-items) { display: grid; gap: 1em; margin: 0; padding: 0; list-style: none;
      grid-template-columns: repeat(auto-fill, minmax(min(9em, 100%), 1fr)) }
    :where(.recsys-link) { display: block }
    :where(.recsys-image) { display: block; width: 100%; aspect-ratio: 1; object-fit: contain }`;

  /** @param {unknown} error */
  const warn = (error) => console.warn("recsys:", error);

  // The server

  class Refusal extends Error {
    /** @param {number} status @param {{detail: string, field?: string}} problem */
    constructor(status, problem) {
      super(problem.detail);
      this.status = status;
      /** Which of the tokens is no longer good, if that is the cause. */
      this.spent = status === 401 && /** @type {const} */ (["visitor", "customer"]).find(
        (kind) => problem.field?.toLowerCase() === `x-${kind}-token`,
      );
    }
  }

  /** @param {string} path @param {object} body @param {Tokens} proof @returns {Promise<any>} */
  async function post(path, body, proof) {
    const headers = new Headers({ "Content-Type": "application/json" });
    if (key) headers.set("Authorization", `Bearer ${key}`);
    if (proof.visitor) headers.set("X-Visitor-Token", proof.visitor);
    if (proof.customer) headers.set("X-Customer-Token", proof.customer);
    const reply = await fetch(new URL(path, server), {
      method: "POST",
      headers,
      body: JSON.stringify(body),
      credentials: "omit",
      referrerPolicy: "strict-origin",
      keepalive: path.startsWith("v1/events"), // so that a click outlives its page
      signal: AbortSignal.timeout(TIMEOUT),
    });
    const content = await reply.json();
    if (!reply.ok) throw new Refusal(reply.status, content);
    return content;
  }

  // The user

  /** @type {boolean | undefined} Until the page says. */
  let consent;
  /** @type {Tokens} Empty without consent. */
  let tokens = {};
  /** @type {string | undefined} A customer's token that waits for consent. */
  let login;

  /** @param {string | undefined} token @returns {string | undefined} */
  function subject(token) {
    try {
      const payload = String(token).split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
      const bytes = Uint8Array.from(atob(payload), (letter) => letter.charCodeAt(0));
      return JSON.parse(new TextDecoder().decode(bytes)).sub;
    } catch {
      return undefined;
    }
  }

  const userId = () => subject(tokens.customer ?? tokens.visitor);

  /** @returns {Tokens} */
  const proof = () => (tokens.customer ? { customer: tokens.customer } : { visitor: tokens.visitor });

  /** @returns {Tokens | null} Where storage is blocked, the tokens last as long as the page. */
  function stored() {
    try {
      return JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "null");
    } catch {
      return tokens;
    }
  }

  /** @param {Tokens | null} kept Null leaves nothing, which tells other tabs that consent is withdrawn. */
  function keep(kept) {
    tokens = consent && kept ? kept : {};
    try {
      if (kept) localStorage.setItem(STORAGE_KEY, JSON.stringify(kept));
      else localStorage.removeItem(STORAGE_KEY);
    } catch (error) {
      warn(error);
    }
  }

  /** @param {boolean} given */
  function setConsent(given) {
    consent = given;
    if (given) {
      tokens = stored() ?? {};
      if (login) setCustomer(login);
    } else {
      unsent.length = 0;
      keep(null);
    }
  }

  /** @param {string | null} token */
  function setCustomer(token) {
    if (token && !subject(token)) return warn("customer must be a token that the shop's back end signed");
    if (consent) sendEvents(); // under the name of the user who made them
    login = undefined;
    if (!token) {
      if (stored()?.customer) keep({}); // whoever comes next is a new visitor
    } else if (!consent) {
      login = token;
    } else {
      const isAnother = tokens.customer && subject(tokens.customer) !== subject(token);
      keep({ visitor: isAnother ? undefined : tokens.visitor, customer: token });
    }
  }

  /** Leaves the browser with one token: a new visitor's, or a customer's with the visitor merged in. */
  async function identify() {
    const { visitor, customer } = tokens;
    if (visitor && customer) {
      await sending;
      const path = `v1/users/${encodeURIComponent(String(subject(customer)))}/merge${inDataset}`;
      await post(path, { visitor_id: subject(visitor) }, { visitor, customer }).catch((error) => {
        if (error.status !== 409) throw error; // which says that the visitor is another customer's
      });
      if (tokens.visitor === visitor) keep({ customer: tokens.customer });
    } else if (consent && !visitor && !customer) {
      const { token } = await post("v1/visitors", {}, {});
      if (!consent || userId()) return; // the page has spoken meanwhile
      const ofOtherTab = stored();
      keep(ofOtherTab?.visitor || ofOtherTab?.customer ? ofOtherTab : { visitor: token });
    }
  }

  /** Another tab, or a later page in this one, may have logged out or withdrawn consent. */
  function followStorage() {
    if (!consent) return;
    const found = stored();
    if (JSON.stringify(found ?? {}) === JSON.stringify(tokens)) return;
    if (found) {
      sendEvents();
      tokens = found;
    } else {
      setConsent(false);
    }
    update();
  }

  // Events

  /** @type {UserEvent[]} */
  const unsent = [];
  /** @type {Promise<unknown>} */
  let sending = Promise.resolve();

  /** @param {UserEvent} event */
  function report(event) {
    if (consent !== false && unsent.push(event) === 1) setTimeout(sendEvents, SEND_AFTER);
  }

  function sendEvents() {
    const user_id = userId();
    while (user_id && unsent.length) {
      const events = unsent.splice(0, MOST_EVENTS).map((event) => ({ ...event, user_id }));
      sending = Promise.all([sending, post(`v1/events${inDataset}`, { events }, proof()).catch(warn)]);
    }
  }

  // Rows

  /** @param {string | undefined} address @returns {string | undefined} It, if it is http(s) or relative. */
  function safe(address) {
    try {
      const { protocol } = new URL(String(address), server);
      return address && ["http:", "https:"].includes(protocol) ? address : undefined;
    } catch {
      return undefined;
    }
  }

  /** @param {string} tag @param {Record<string, string>} attributes @param {(Node | string)[]} children */
  function element(tag, attributes, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  }

  function plainItem() {
    const image = element("img", { class: "recsys-image", "data-field": "image", alt: "", loading: "lazy" });
    const title = element("span", { class: "recsys-title", "data-field": "title" });
    return element("a", { class: "recsys-link", "data-field": "url" }, image, title);
  }

  /** Sets an address or text, and never markup. @param {HTMLElement} slot @param {Record<string, any>} values */
  function fill(slot, values) {
    const name = String(slot.dataset.field);
    const value = Object.hasOwn(values, name) ? values[name] : undefined;
    if (name === "url" && slot instanceof HTMLAnchorElement) {
      if (safe(value)) slot.href = value;
    } else if (slot instanceof HTMLImageElement) {
      if (safe(value)) slot.src = value;
      else slot.remove();
    } else {
      slot.textContent = [value ?? ""].flat().join(", ");
    }
  }

  /** @type {Map<Element, number>} For the items in view, the timers after which they count as seen. */
  const inView = new Map();
  /** @type {Map<Element, () => void>} For the items that have not been seen, what reports them. */
  const unseen = new Map();

  const watcher = new IntersectionObserver(
    (entries) => {
      for (const { target, intersectionRatio } of entries) {
        clearTimeout(inView.get(target));
        inView.delete(target);
        if (intersectionRatio >= SEEN_SHARE && !document.hidden) {
          inView.set(target, setTimeout(markSeen, SEEN_AFTER, target));
        }
      }
    },
    { threshold: SEEN_SHARE },
  );

  /** @param {Element} entry */
  function markSeen(entry) {
    unseen.get(entry)?.();
    unseen.delete(entry);
    stopWatching(entry);
  }

  /** @param {Element} entry */
  function stopWatching(entry) {
    watcher.unobserve(entry);
    clearTimeout(inView.get(entry));
    inView.delete(entry);
  }

  /** @type {Set<Row>} */
  const rows = new Set();

  class Row extends HTMLElement {
    static observedAttributes = ["placement", "item-id"];

    /** @type {string | undefined} The `request` that it last made. */
    requested;
    /** @type {Item[]} */
    items = [];
    /** @type {Element[]} */
    entries = [];

    get placement() {
      return this.getAttribute("placement") ?? "for_you";
    }

    /** One id, or several as a JSON list. @returns {string} */
    get about() {
      return this.getAttribute("item-id") ?? "";
    }

    /** Those that its template names, beside what every item has. */
    get fields() {
      const slots = this.querySelector("template")?.content.querySelectorAll("[data-field]") ?? [];
      const names = [...slots].map((slot) => String(slot.getAttribute("data-field")));
      return names.filter((name) => !["item_id", "title", "url", "image", "reason"].includes(name));
    }

    get request() {
      return JSON.stringify([this.placement, this.about, userId()]);
    }

    connectedCallback() {
      rows.add(this);
      update();
    }

    disconnectedCallback() {
      rows.delete(this);
      queueMicrotask(() => this.isConnected || this.clear()); // unless it was only moved
    }

    attributeChangedCallback() {
      update();
    }

    clear() {
      for (const entry of this.entries) {
        stopWatching(entry);
        unseen.delete(entry);
      }
      for (const own of this.querySelectorAll(":scope > :is(.recsys-heading, .recsys-items)")) own.remove();
      this.removeAttribute("state");
      this.items = [];
      this.entries = [];
      this.requested = undefined;
    }

    /** @param {List} list */
    draw({ list_id, items }) {
      this.setAttribute("state", items.length ? "ready" : "empty");
      if (!items.length) return;
      const template = this.querySelector("template");
      this.items = items;
      this.entries = items.map((item) => this.entry(item, template));
      const heading = this.getAttribute("heading");
      const label = heading ?? this.getAttribute("label") ?? "Recommendations";
      const level = /^[1-6]$/.exec(this.getAttribute("heading-level") ?? "") ?? 2;
      this.replaceChildren(
        ...(template ? [template] : []),
        ...(heading ? [element(`h${level}`, { class: "recsys-heading" }, heading)] : []),
        // Safari tells a screen reader of a list without bullets only if it has the role.
        element("ul", { class: "recsys-items", role: "list", "aria-label": label }, ...this.entries),
      );
      if (userId()) items.forEach(({ item_id }, place) => track(this.entries[place], item_id, list_id));
    }

    /** @param {Item} item @param {HTMLTemplateElement | null} template */
    entry(item, template) {
      const content = template ? document.importNode(template.content, true) : plainItem();
      const entry = element("li", { class: "recsys-item", "data-item-id": item.item_id }, content);
      const values = {
        ...item.fields,
        item_id: item.item_id,
        title: item.title ?? item.item_id,
        url: item.url ?? this.getAttribute("link")?.replace("{item_id}", encodeURIComponent(item.item_id)),
        image: item.image,
        reason: item.reason?.text,
      };
      for (const slot of entry.querySelectorAll("[data-field]")) fill(/** @type {HTMLElement} */ (slot), values);
      return entry;
    }
  }

  /** Report once that it was seen, and once that it was clicked.
   * @param {Element} entry @param {string} item_id @param {string} list_id */
  function track(entry, item_id, list_id) {
    unseen.set(entry, () => report({ event: "impression", item_id, list_id }));
    watcher.observe(entry);
    let isClicked = false;
    /** @param {Event} event */
    const onClick = (event) => {
      const { target, button } = /** @type {MouseEvent & {target: Element}} */ (event);
      const isRightButton = button > 1;
      if (isClicked || isRightButton || !entry.contains(target.closest("a[href], button"))) return;
      isClicked = true;
      markSeen(entry);
      report({ event: "click", item_id, list_id });
      sendEvents();
    };
    for (const type of ["click", "auxclick"]) entry.addEventListener(type, onClick, { capture: true });
  }

  /** One request for rows that are about the same items, or about none. @param {Row[]} asked */
  async function load(asked) {
    const about = asked.find((row) => row.about)?.about;
    const requests = asked.map((row) => (row.requested = row.request));
    for (const row of asked) row.setAttribute("state", "loading");
    try {
      const body = {
        dataset,
        placements: asked.map((row) => row.placement),
        item_ids: about?.startsWith("[") ? JSON.parse(about) : about ? [about] : [],
        fields: [...new Set(asked.flatMap((row) => row.fields))],
        exclude: [...rows].flatMap((row) => row.items.map((item) => item.item_id)),
      };
      /** @type {{lists: List[]}} */
      const { lists } = await post("v1/lists", body, proof());
      asked.forEach((row, place) => {
        const isCurrent = row.requested === requests[place] && row.request === requests[place];
        if (isCurrent) row.draw(lists[place]);
      });
    } catch (error) {
      for (const row of asked) row.setAttribute("state", "failed");
      throw error;
    }
  }

  /** The rows that show nothing yet, in the groups that share a request. @returns {Row[][]} */
  function pending() {
    const inOrder = [...document.querySelectorAll(TAG), ...rows].map((row) => /** @type {Row} */ (row));
    const waiting = [...new Set(inOrder)].filter((row) => rows.has(row) && !row.requested);
    const first = waiting.find((row) => row.about)?.about ?? "";
    const subjects = new Set(waiting.map((row) => row.about || first));
    return [...subjects].map((about) => waiting.filter((row) => (row.about || first) === about));
  }

  // Keeping it all in step

  /** @type {Promise<unknown>} Updates run one after another, once the page is parsed. */
  let updating = new Promise((resolve) => {
    if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", resolve);
    else resolve(undefined);
  });
  let isScheduled = false;

  /** Rows that were another user's go at once. What the page changes in one go then shares a request. */
  function update() {
    for (const row of rows) if (row.requested && row.requested !== row.request) row.clear();
    if (isScheduled) return;
    isScheduled = true;
    updating = updating.then(async () => {
      await new Promise((resolve) => setTimeout(resolve));
      isScheduled = false;
      await identify().catch(recover);
      sendEvents();
      await sending; // so that the rows follow what was just viewed
      for (const row of rows) if (row.requested !== row.request) row.clear();
      for (const group of pending()) await load(group).catch(recover);
    });
  }

  let recoveries = 2; // one for each token, so that a server which refuses all is not asked for ever

  /** Go on without a token that has expired or is spent. @param {unknown} error */
  function recover(error) {
    warn(error);
    if (error instanceof Refusal && error.spent && consent && recoveries-- > 0) {
      keep({ ...tokens, [error.spent]: undefined });
      update();
    }
  }

  /** @param {Command[]} commands */
  function push(...commands) {
    for (const { consent: given, customer, itemId, event = "view", ...others } of commands) {
      for (const name of Object.keys(others)) warn(`there is no command ${name}`);
      if (given !== undefined) setConsent(given === true);
      if (customer !== undefined) setCustomer(customer);
      if (itemId !== undefined) report({ event, item_id: String(itemId) });
    }
    update();
  }

  const styles = new CSSStyleSheet();
  styles.replaceSync(STYLES);
  document.adoptedStyleSheets = [styles, ...document.adoptedStyleSheets];

  addEventListener("storage", followStorage);
  addEventListener("pageshow", followStorage);
  document.addEventListener("visibilitychange", () => {
    sendEvents();
    for (const entry of unseen.keys()) {
      stopWatching(entry);
      watcher.observe(entry);
    }
  });

  const page = /** @type {{recsys?: unknown}} */ (window);
  const early = Array.isArray(page.recsys) ? page.recsys : [];
  page.recsys = {
    push,
    get userId() {
      return userId();
    },
  };
  customElements.define(TAG, Row);
  push(...early);
})();
