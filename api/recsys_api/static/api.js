import { byId } from "./dom.js";

let asking = null; // requests that are refused together share one question

function askForKey(reason) {
  const dialog = byId("key-dialog");
  asking ??= new Promise((resolve) => {
    byId("key-reason").textContent = reason;
    dialog.returnValue = "";
    dialog.onclose = () => {
      const given = dialog.returnValue === "use";
      if (given) sessionStorage.setItem("key", byId("key").value.trim());
      byId("key").value = "";
      asking = null;
      resolve(given);
    };
    dialog.showModal();
  });
  return asking;
}

// A GET, or with a body a POST. Where the key is missing or too weak, it asks for one and tries again.
export async function send(path, body) {
  const key = sessionStorage.getItem("key");
  const reply = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: body && JSON.stringify(body),
  }).catch(() => Promise.reject(new Error("The server does not answer.")));
  if (reply.ok) return reply;
  const { detail } = await reply.json();
  const reasons = { 401: key ? "That key was not accepted." : "It is kept only while this tab is open." };
  if (key) reasons[403] = `Your key is too weak: ${detail}.`;
  if (reasons[reply.status] && (await askForKey(reasons[reply.status]))) return send(path, body);
  throw new Error(detail);
}

export const call = async (path, body) => (await send(path, body)).json();
