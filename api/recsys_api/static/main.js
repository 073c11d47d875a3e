// Shows the view that the address names, and keeps it up with the server.
import * as activity from "./activity.js";
import { byId } from "./dom.js";
import * as models from "./models.js";
import { showError } from "./panel.js";
import * as recommend from "./recommend.js";

const BEAT = 2000; // milliseconds between background loads
const VIEWS = { recommend, activity, models };

const named = () => (Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "recommend");
const refresh = (options) => VIEWS[named()].refresh(options);

function showView() {
  for (const name of Object.keys(VIEWS)) {
    byId(`${name}-view`).hidden = name !== named();
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === named() ? "page" : null;
  }
  byId("answering").hidden = named() === "models";
  showError();
  refresh();
}

// A click changes what lies under the pointer, so the second of a double click would hit something unseen.
// So would a key that is held down.
function dropRepeats(event) {
  const repeated = event.detail > 1 || (event.repeat && event.key === "Enter");
  if (!repeated || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

const beat = () => document.hidden || refresh({ background: true });

addEventListener("click", dropRepeats, true);
addEventListener("keydown", dropRepeats, true);
addEventListener("hashchange", showView);
addEventListener("visibilitychange", beat);
byId("retry").onclick = () => refresh();
byId("model").addEventListener("change", () => refresh());
setInterval(beat, BEAT);
showView();
