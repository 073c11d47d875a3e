// All that a view shows follows from the address: #placements?name=home&user=c7.
import { useLayoutEffect, useState } from "./preact.js";

const AS_JSON = new Set(["answers", "draft", "fields", "items", "where"]);
const listeners = new Set();

export function readAddress() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const entries = [...new URLSearchParams(query)].map(([name, text]) => [
    name,
    AS_JSON.has(name) ? parsed(text) : text,
  ]);
  return { ...Object.fromEntries(entries), view };
}

function parsed(text) {
  try {
    return JSON.parse(text) ?? undefined;
  } catch {
    return undefined; // a link that was cut short
  }
}

function written({ view, ...parameters }) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(
    given.map(([name, value]) => [name, AS_JSON.has(name) ? JSON.stringify(value) : value]),
  );
  return `#${view}${query.size ? `?${query}` : ""}`;
}

// The address of a view. The chosen model and fields go along.
export function linkTo(view, parameters) {
  const { model, fields } = readAddress();
  return written({ view, model, fields, ...parameters });
}

// The present address with some changes. An empty value removes its parameter.
export const linkWith = (changes) => written({ ...readAddress(), ...changes });

// A step that Back undoes.
export function go(link) {
  history.pushState(null, "", link);
  announce();
}

// A change too small for a step of its own, such as a typed letter.
export function amend(changes) {
  history.replaceState(null, "", linkWith(changes));
  announce();
}

export function useAddress() {
  const [address, setAddress] = useState(readAddress);
  useLayoutEffect(() => {
    listeners.add(setAddress);
    return () => listeners.delete(setAddress);
  }, []);
  return address;
}

const announce = () => listeners.forEach((listener) => listener(readAddress()));

addEventListener("hashchange", announce);
