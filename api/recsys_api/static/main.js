import { attempt, byId } from "./dom.js";
import { showModels } from "./models.js";
import { showRecommendations } from "./recommend.js";

const VIEWS = { recommend: showRecommendations, models: showModels };

function showView() {
  const chosen = location.hash === "#models" ? "models" : "recommend";
  for (const name of Object.keys(VIEWS)) {
    byId(`${name}-view`).hidden = name !== chosen;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === chosen ? "page" : null;
  }
  attempt(VIEWS[chosen]);
}

addEventListener("hashchange", showView);
showView();
