// Requests to the server. Every failure becomes an error whose message a user can act on.
import { sentence } from "./format.js";
import { askForKey, storedKey, storeKey } from "./keys.js";

const PATIENCE = 70_000; // milliseconds: a change may wait a minute for the server's workers

let asking = null; // requests that are refused together share one question

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}
export class KeyNeeded extends Refusal {}
export class NoAnswer extends Refusal {}

// A route with users' text in it: path`users/${id}/history`.
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

// Resolves to JSON or text. With a `body` it is a POST, unless a `method` is given. With a `revision` it is
// refused if somebody else has made a later one. If it needs a key of its `level` it asks, unless it is
// `silent`.
export async function request(route, options = {}) {
  const { level = "api", silent = false } = options;
  const key = storedKey();
  const reply = await exchange(route, options, key);
  if (!needsKey(reply)) return contentOf(reply);
  if (!silent && !asking && storedKey() === key) {
    asking = retryWithNewKey(route, options, level).finally(() => (asking = null));
    const accepted = await asking;
    if (accepted) return contentOf(accepted);
  } else {
    await asking?.catch(() => null);
    if (storedKey() !== key) return request(route, options);
  }
  throw new KeyNeeded(`This needs the server's RECSYS_${level.toUpperCase()}_KEY.`, reply.status);
}

// Only a key that the server has accepted replaces the stored one.
async function retryWithNewKey(route, options, level) {
  for (let key = await askForKey(level); key !== null; key = await askForKey(level, true)) {
    const reply = await exchange(route, { ...options, signal: null }, key);
    if (needsKey(reply)) continue;
    if (reply.ok || reply.content.detail) storeKey(key);
    return reply;
  }
  return null;
}

async function exchange(route, { query = {}, body, method, revision, signal }, key) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  try {
    const reply = await fetch(`v1/${route}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`, {
      method: method ?? (body ? "POST" : "GET"),
      headers: {
        "Content-Type": "application/json",
        ...(key && { Authorization: `Bearer ${key}` }),
        ...(revision != null && { "If-Match": `"${revision}"` }),
      },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(PATIENCE), signal].filter(Boolean)),
    });
    const isJson = reply.status !== 204 && reply.headers.get("Content-Type")?.includes("json");
    // Not a proxy's sign-in page.
    const ok = reply.ok && (isJson || reply.status === 204 || route.endsWith(".html"));
    return { ok, status: reply.status, content: await (isJson ? reply.json() : reply.text()) };
  } catch {
    throw new NoAnswer("The server does not answer.");
  }
}

// A 403 may also refuse the host or a proxy, which no key would mend.
const needsKey = ({ status, content }) =>
  status === 401 || (status === 403 && /needs the key/.test(content.detail));

function contentOf({ ok, status, content }) {
  if (ok) return content;
  if (typeof content.detail === "string") throw new Refusal(sentence(content.detail), status);
  throw new NoAnswer(`The server does not answer: something in front of it replied ${status}.`, status);
}
