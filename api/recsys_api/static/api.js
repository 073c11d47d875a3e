// Requests to the server. Every failure becomes an error whose message a user can act on.
import { askForKey, storedKey } from "./keys.js";

const PATIENCE = 30_000; // milliseconds
const PUBLIC = /^(serving|catalogue|items|questions|recommendations)\b/;

export class KeyNeeded extends Error {}

// A GET, or with a `body` a POST, that resolves to JSON or text. A `background` request never asks for a key.
export async function request(path, { query, body, signal, background } = {}) {
  const address = `v1/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
  const key = storedKey();
  const reply = await exchange(address, body, key, signal);
  if (reply.ok) return reply.content;
  if (!needsKey(reply)) throw new Error(complaint(reply));
  const level = PUBLIC.test(path) ? "public" : "api";
  const works = async (candidate) => {
    const trial = await exchange(address, body, candidate);
    if (trial.status >= 500) throw new Error(complaint(trial));
    return !needsKey(trial);
  };
  if (storedKey() !== key || (!background && (await askForKey(level, works)))) {
    return request(path, { query, body, signal, background });
  }
  throw new KeyNeeded(`This needs the server's RECSYS_${level.toUpperCase()}_KEY.`);
}

async function exchange(address, body, key, signal) {
  try {
    const reply = await fetch(address, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(PATIENCE), signal].filter(Boolean)),
    });
    const isJson = reply.headers.get("Content-Type")?.includes("json");
    const ok = reply.ok && (isJson || address.endsWith(".html")); // a proxy's sign-in page is no answer
    return { ok, status: reply.status, content: await (isJson ? reply.json() : reply.text()) };
  } catch {
    throw new Error("The server does not answer.");
  }
}

// A 403 may also refuse the host or a proxy, which no key would mend.
const needsKey = ({ status, content }) => status === 401 || (status === 403 && /needs the key/.test(content.detail));

function complaint({ status, content: { detail } }) {
  if (typeof detail !== "string") return `The server does not answer: something in front of it replied ${status}.`;
  return `${detail[0].toUpperCase()}${detail.slice(1)}.`;
}
