// The frame around the views: which one the address names, and the model that it is about.
import { amend, go, linkTo, useAddress } from "./core/address.js";
import { focusOn, guardFocus } from "./core/focus.js";
import { counted } from "./core/format.js";
import { html, render, useEffect, useErrorBoundary, useLayoutEffect, useRef } from "./core/preact.js";
import { Setting, useServer } from "./core/server.js";
import { tabStorage } from "./core/storage.js";
import { Menu } from "./parts/controls.js";
import { Card, Empty, Heading, Icon, Notice, Problem } from "./parts/layout.js";
import { Activity } from "./views/activity/activity.js";
import { Experiments } from "./views/experiments/experiments.js";
import { Models } from "./views/models.js";
import { Placements } from "./views/placements/placements.js";
import { Recommend } from "./views/recommend/recommend.js";
import { Results } from "./views/results.js";

const VIEWS = {
  recommend: { title: "Recommend", icon: "star", View: Recommend, needsModel: true },
  placements: { title: "Placements", icon: "rows", View: Placements, needsModel: true },
  results: { title: "Results", icon: "chart", View: Results, needsModel: true },
  experiments: { title: "Experiments", icon: "flask", View: Experiments },
  activity: { title: "Activity", icon: "pulse", View: Activity },
  models: { title: "Models", icon: "layers", View: Models },
};

// The weakest key that opens all that the address shows. No weaker one is asked for first.
function levelOf(view, address) {
  if (view === "recommend") return address.user ? "api" : "public";
  return view === "placements" && address.name ? "admin" : "api";
}

function App() {
  const address = useAddress();
  const view = Object.hasOwn(VIEWS, address.view) ? address.view : "recommend";
  const level = levelOf(view, address);
  const serving = useServer("serving", { level });
  const names = serving.data?.models.map(({ name }) => name) ?? [];
  const model = [address.model, serving.data?.default, names[0]].find((name) => names.includes(name));
  const described = useServer(model && "catalogue", { level, query: { model }, renewOn: serving.data });
  const dataset = serving.data?.models.find(({ name }) => name === model)?.dataset;
  // No view may act on the one before.
  const catalogue = described.data?.dataset === dataset ? described.data : undefined;
  const error = serving.error ?? described.error;
  const isReady = serving.data && (!model || catalogue);

  // A server that has nothing to recommend yet opens on its first steps.
  useEffect(
    () => void (isReady && !address.view && amend({ view: catalogue?.items ? view : "activity" })),
    [isReady, address.view],
  );

  return html`
    <header>
      <p class="brand">
        <img src="static/icon.svg" alt="" width="26" height="26" />
        recsys-meta
      </p>
      <${Navigation} current=${view} />
      ${catalogue &&
      html`<${ModelChooser} models=${serving.data.models} catalogue=${catalogue} view=${view} />`}
    </header>
    <${Main} title=${VIEWS[view].title} place=${JSON.stringify([view, address.name, address.report])}>
      ${error && html`<div class="banner"><${Problem} error=${error} /></div>`}
      ${tabStorage.isBlocked &&
      html`<${Notice}><p>This browser blocks storage, so a key must be entered again after a reload.</p><//>`}
      ${isReady &&
      address.model &&
      address.model !== model &&
      html`
        <${Notice} tone="warn">
          <p>The model ${address.model} does not answer${model ? `, so this shows ${model}` : ""}.</p>
        <//>
      `}
      ${isReady &&
      html`
        <${Setting.Provider} value=${{ address, level, serving: serving.data, catalogue }}>
          <${Guarded}
            key=${JSON.stringify([view, catalogue?.dataset, catalogue?.scale])}
            ...${VIEWS[view]}
            hasModel=${Boolean(catalogue)}
          />
        <//>
      `}
    <//>
  `;
}

function Navigation({ current }) {
  const link = ([view, { title, icon }]) => html`
    <a href=${linkTo(view)} aria-current=${view === current ? "page" : null}>
      <${Icon} name=${icon} />
      ${title}
    </a>
  `;
  return html`
    <nav aria-label="Views">
      ${Object.entries(VIEWS).map(link)}
      <a href="docs" class="api">
        <${Icon} name="code" />
        API
      </a>
    </nav>
  `;
}

// What the address says of users, items and fields holds only within one dataset.
function ModelChooser({ models, catalogue, view }) {
  const isAlike = (model) => models.find(({ name }) => name === model).dataset === catalogue.dataset;
  const choose = (model) =>
    isAlike(model) ? amend({ model }) : go(linkTo(view, { model, fields: undefined }));
  return html`
    <div id="answering">
      ${models.length > 1
        ? html`
            <${Menu}
              label="Model"
              value=${catalogue.model}
              options=${models.map(({ name }) => [name, name])}
              onChange=${choose}
            />
          `
        : html`<b>${catalogue.model}</b>`}
      <small>version ${catalogue.version} · ${counted(catalogue.items, "item")}</small>
    </div>
  `;
}

// At a new `place`, reading starts at the top.
function Main({ title, place, children }) {
  const main = useRef();
  const isFirst = !main.current;
  useLayoutEffect(() => {
    document.title = `${title} · recsys-meta`;
    if (isFirst) return;
    focusOn(main.current);
    scrollTo(0, 0);
  }, [place]);
  return html`<main ref=${main}>${children}</main>`;
}

// Anyone can write an address, and it may hold what no view expects.
function Guarded({ View, title, needsModel, hasModel }) {
  const [fault, reset] = useErrorBoundary((fault) => console.error(fault));
  useEffect(() => void (fault && addEventListener("hashchange", reset, { once: true })), [fault]);
  const instead = (content) => html`
    <${Heading} title=${title} />
    <${Card}><${Empty}>${content}<//><//>
  `;
  if (fault)
    return instead(html`
      This address cannot be shown. <a href="#${title.toLowerCase()}">Open ${title} afresh</a>.
    `);
  if (needsModel && !hasModel)
    return instead(html`
      <b>No model answers yet.</b>
      <br />
      <a href="#activity">Activity</a> shows the next step.
    `);
  return html`<${View} />`;
}

const root = document.getElementById("app");
guardFocus(root);
render(
  html`<${App} />`,
  root,
);
