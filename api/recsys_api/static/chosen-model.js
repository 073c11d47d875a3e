// The model that the page tries: the user's choice for as long as it answers, and else the default.
import { byId, element, fill, setText } from "./dom.js";
import { counted } from "./format.js";

let known = {}; // the last description, and the state of the server that it holds for

byId("model").addEventListener("change", ({ target }) => sessionStorage.setItem("model", target.value));

// Resolves to /v1/catalogue and the names of all `models`. It is the same object until something changes.
export async function describeModel(request) {
  const serving = await request("serving");
  const models = serving.models.map(({ name }) => name);
  const model = models.find((name) => name === sessionStorage.getItem("model"));
  const state = JSON.stringify([serving, model]);
  if (state === known.state) return known.catalogue;
  const catalogue = { ...(await request("catalogue", { query: model && { model } })), models };
  known = { state, catalogue };
  return catalogue;
}

export function showModel({ models, model, version, items }) {
  fill(byId("model"), models.map((name) => element("option", { value: name }, name)));
  Object.assign(byId("model"), { hidden: models.length < 2 }, byId("model").value !== model && { value: model });
  setText("serving", `${models.length < 2 ? `${model}, ` : ""}version ${version} · ${counted(items, "item")}`);
}
