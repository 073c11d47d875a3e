// How an item looks in any list: its picture, its title, its id and the chosen fields.
import { amend } from "../core/address.js";
import { request } from "../core/api.js";
import { capital, nameOf, spaced } from "../core/format.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../core/preact.js";
import { useSetting } from "../core/server.js";
import { Check, Picker } from "./controls.js";

const AT_ONCE = 40; // ids in one request's address
const USUAL_FIELDS = 2;
const MOST_VALUES = 3; // shown of one field
const SUGGESTIONS = 8;

let batch = null; // the look-ups that have yet to be sent

// Look-ups of one moment go in one request.
function lookUp(model, id) {
  if (batch?.model !== model || batch.ids.size >= AT_ONCE) {
    const own = (batch = { model, ids: new Set() });
    own.reply = new Promise((resolve) => setTimeout(resolve)).then(() => {
      if (batch === own) batch = null;
      return request("items", { query: { model, only: [...own.ids], k: AT_ONCE }, silent: true });
    });
  }
  batch.ids.add(id);
  return batch.reply.then(({ items }) => items.find(({ item_id }) => item_id === id));
}

// The item with the catalogue's title and fields, once they have come. Without them it is still fit to show.
export function useItem(item) {
  const { catalogue, serving } = useSetting();
  const [found, setFound] = useState();
  useEffect(() => {
    if (catalogue && !item.fields) lookUp(catalogue.model, item.item_id).then(setFound, () => null);
  }, [item.item_id, catalogue?.model, serving.revision]);
  return found?.item_id === item.item_id ? { ...found, ...item } : item;
}

export const ItemName = ({ id }) => nameOf(useItem({ item_id: id }));

function useShownFields() {
  const { catalogue, address } = useSetting();
  const names = catalogue?.item_fields.map(({ name }) => name) ?? [];
  return Array.isArray(address.fields)
    ? names.filter((name) => address.fields.includes(name))
    : names.slice(0, USUAL_FIELDS);
}

// Its children stand below the title.
export function Item({ item: given, children }) {
  const [item, shown, { catalogue }] = [useItem(given), useShownFields(), useSetting()];
  const id = item.title && labelled("id", item.item_id);
  const facts = [...shown.map((name) => fact(name, item.fields?.[name])), id].filter(Boolean);
  return html`
    <div class="item">
      ${catalogue?.has_images && html`<${Picture} key=${item.fields?.image} image=${item.fields?.image} />`}
      <div class="about">
        <span class="title">${nameOf(item)}</span>
        <small class="facts">${facts.join(" · ")}</small>
        ${children}
      </div>
    </div>
  `;
}

// No line ends between the two.
const labelled = (name, value) => `${spaced(name)}\u00a0${value}`;

function fact(name, value) {
  if (Array.isArray(value))
    return value.slice(0, MOST_VALUES).join(", ") + (value.length > MOST_VALUES ? ", …" : "");
  if (typeof value === "boolean") return labelled(`${name}:`, value ? "yes" : "no");
  return typeof value === "number" ? labelled(name, +value.toPrecision(7)) : value;
}

// A relative address is the shop's. None may call this server's API, which would take it for the user's own
// request.
function Picture({ image }) {
  const { site } = useSetting().serving;
  const [isBroken, setBroken] = useState(false);
  const source = image && URL.parse(image, site ?? location.origin)?.href;
  const isShown = source && !isBroken && !source.startsWith(new URL("v1/", location.href).href);
  return html`
    <span class="picture">
      ${isShown && html`<img src=${source} alt="" loading="lazy" onError=${() => setBroken(true)} />`}
    </span>
  `;
}

export function FieldChooser() {
  const [shown, fields] = [useShownFields(), useSetting().catalogue.item_fields];
  const toggle = (name, isOn) =>
    amend({ fields: isOn ? [...shown, name] : shown.filter((other) => other !== name) });
  const choice = ({ name }) => html`
    <${Check} checked=${shown.includes(name)} onChange=${(isOn) => toggle(name, isOn)}>
      ${capital(spaced(name))}
    <//>
  `;
  return (
    fields.length > 0 &&
    html`
      <details class="chooser">
        <summary>Fields</summary>
        <div>${fields.map(choice)}</div>
      </details>
    `
  );
}

export function ItemPicker(picker) {
  const { model } = useSetting().catalogue;
  const find = async (q) => {
    const { items } = await request("items", { query: { model, q, k: SUGGESTIONS }, silent: true });
    return items.map((item) => ({
      value: item.item_id,
      text: nameOf(item),
      note: item.title && item.item_id,
    }));
  };
  return html`<${Picker} ...${picker} find=${find} />`;
}

// A row for each item, filled by the function that is its child.
// Rows that move slide, new ones fade in, and neither takes a click until it rests.
export function Rows({ items, ranked = false, children }) {
  const list = useRef();
  const offsets = () =>
    new Map([...(list.current?.children ?? [])].map((row) => [row, row.offsetTop - list.current.offsetTop]));
  const before = offsets();
  useLayoutEffect(() => {
    const isStill = matchMedia("(prefers-reduced-motion: reduce)").matches;
    for (const [row, offset] of before.size ? offsets() : []) {
      const shift = before.get(row) - offset;
      const motion = Number.isNaN(shift) ? { opacity: [0, 1] } : { translate: [`0 ${shift}px`, "0 0"] };
      if (shift !== 0)
        row.animate(
          { ...(!isStill && motion), pointerEvents: ["none", "none"] },
          { duration: 300, easing: "ease-out" },
        );
    }
  }, [JSON.stringify(items.map(({ item_id }) => item_id))]);
  return html`
    <ol ref=${list} class="rows ${ranked ? "ranked" : ""}">
      ${items.map(
        (item, at) => html`<li key=${item.item_id} data-id=${item.item_id}>${children(item, at)}</li>`,
      )}
    </ol>
  `;
}

// An item's reason. It opens to the user's events that moved the item most.
export function Why({ text, because }) {
  if (!because?.length)
    return html`<small class="reason">${text}</small>`;
  const cause = (each) => html`
    <p>
      <span class=${each.effect > 0 ? "good" : "bad"}>${each.effect > 0 ? "▲ Raised" : "▼ Lowered"}</span>${" "}
      by ${nameOf(each)}: ${each.did}
    </p>
  `;
  return html`
    <details class="why">
      <summary class="reason">${text}</summary>
      ${because.map(cause)}
    </details>
  `;
}
