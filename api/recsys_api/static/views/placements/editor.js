// One placement. Edits make a `draft` in the address, beside the `base` revision from which it started.
// Every write names that revision, so it is refused if somebody else has written since.
import { amend, go, linkTo, linkWith } from "../../core/address.js";
import { path } from "../../core/api.js";
import { when } from "../../core/format.js";
import { html, useLayoutEffect, useRef } from "../../core/preact.js";
import { useChange, useServer, useSetting } from "../../core/server.js";
import { Badge, Card, Confirm, Failure, Heading, Loaded, Notice, Opener } from "../../parts/layout.js";
import { TryDraft } from "../experiments/start.js";
import { Backtest } from "./backtest.js";
import { RecipeForm } from "./form.js";
import { Preview } from "./preview.js";
import { combined, Differences, finished, inFormsWords, isSame, recipeOf, unconfigured } from "./recipe.js";
import { isComplete } from "./rules.js";

const NO_DRAFT = { draft: undefined, base: undefined, test: undefined };
const ACTIONS = { put: "Saved", apply: "Applied from a file", delete: "Deleted", undo: "Undone" };

export function Editor({ name }) {
  const { dataset } = useSetting().catalogue;
  const history = useServer(path`placements/${name}/history`, {
    query: { dataset },
    missing: { changes: [] },
  });
  return html`
    <${Loaded} from=${history}>
      ${({ changes }) => html`<${Editing} name=${name} changes=${changes} />`}
    <//>
  `;
}

function Editing({ name, changes }) {
  const { address, catalogue } = useSetting();
  const [query, route] = [{ dataset: catalogue.dataset }, path`placements/${name}`];
  const [form, saving] = [useRef(), useChange()];

  const recipeAt = (revision) => {
    const stored = changes.find((change) => change.revision === revision)?.placement;
    return stored ? recipeOf(stored) : unconfigured(name);
  };
  const revision = changes[0]?.revision ?? 0;
  const isStored = Boolean(changes[0]?.placement);
  const live = recipeAt(revision);
  const hasDraft = Boolean(address.draft);
  const draft = hasDraft ? { ...recipeOf(address.draft), k: address.draft.k } : (live ?? recipeOf({}));
  const base = address.base === undefined ? revision : Number(address.base);
  const isOutdated = hasDraft && base !== revision && (base > 0 || isStored);
  const unfinished = draft.rules.findIndex((rule) => !isComplete(rule));
  const obstacle =
    unfinished >= 0
      ? `Fill in rule ${unfinished + 1}, or remove it.`
      : isOutdated && !saving.busy && "Somebody else has changed it: see the top.";
  const isUnsaved = hasDraft || !live;

  // A draft that came without its base, as from an experiment's link, starts from what is live now.
  useLayoutEffect(() => void (hasDraft && address.base === undefined && amend({ base })));

  function edit(changed) {
    saving.dismiss();
    if (isSame(changed, live)) amend(NO_DRAFT);
    else if (hasDraft) amend({ draft: changed, test: undefined });
    else go(linkWith({ draft: changed, base: revision, test: undefined }));
  }

  function save() {
    if (!form.current.reportValidity()) return;
    const put = (request) =>
      request(route, { method: "PUT", query, body: finished(draft), revision: hasDraft ? base : revision });
    saving.run(put, () => amend(NO_DRAFT));
  }

  const tryDraft = (close) => html`
    <${TryDraft} placement=${name} recipe=${finished(draft)} onClose=${close} />
  `;
  const state = isUnsaved ? html`<${Badge} tone="warn">not saved<//>` : html`<${Badge} tone="good">live<//>`;
  const unstored = live ? "Built in, and not configured" : "Pages can ask for it once it is saved";
  const about = isStored ? `Revision ${revision}, saved ${when(changes[0].changed_at)}` : unstored;
  return html`
    <div class="stack">
      <${Heading}
        title=${html`${name} ${state}`}
        about=${about}
        back=${{ text: "All placements", link: linkTo("placements") }}
      >
        ${!hasDraft && html`<${LiveActions} name=${name} revision=${revision} isStored=${isStored} />`}
      <//>
      ${isOutdated &&
      !saving.busy &&
      html`<${Conflict} base=${recipeAt(base)} mine=${draft} theirs=${live} revision=${revision} />`}
      <${Warnings} name=${name} />
      <div class="split editor">
        <div class="stack">
          <form ref=${form} class="stack" onSubmit=${(event) => event.preventDefault()}>
            <${RecipeForm} recipe=${draft} onChange=${edit} />
          </form>
          ${hasDraft &&
          live &&
          html`
            <${Card} id="unsaved" title="What saving would change">
              <${Differences} before=${live} after=${finished(draft)} />
            <//>
          `}
          ${isUnsaved &&
          html`<${Backtest} name=${name} recipe=${finished(draft)} isReady=${unfinished < 0} />`}
          ${changes.length > 0 && html`<${History} changes=${changes} recipeAt=${recipeAt} />`}
        </div>
        <${Preview} draft=${draft} live=${hasDraft ? live : undefined} />
      </div>
      ${isUnsaved &&
      html`
        <div class="saving card">
          ${saving.error?.status !== 412 && html`<${Failure} of=${saving} reword=${inFormsWords} />`}
          <div class="actions">
            <span class=${obstacle ? "warn" : "muted"}>
              ${obstacle || "No user gets this draft until you save it."}
            </span>
            ${hasDraft &&
            html`
              <button key="discard" type="button" class="quiet" onClick=${() => go(linkWith(NO_DRAFT))}>
                Discard
              </button>
            `}
            ${!obstacle &&
            live &&
            html`<${Opener} key="try" text="Try in an experiment">${tryDraft}<//>`}
            ${!obstacle &&
            html`
              <button key="save" type="button" class="primary" onClick=${save}>
                ${saving.busy ? "Saving…" : "Save"}
              </button>
            `}
          </div>
        </div>
      `}
    </div>
  `;
}

function LiveActions({ name, revision, isStored }) {
  const [route, query] = [path`placements/${name}`, { dataset: useSetting().catalogue.dataset }];
  const undo = (request) => request(`${route}/undo`, { method: "POST", query, revision });
  const remove = (request) => request(route, { method: "DELETE", query, revision });
  return html`
    ${(revision > 0 || unconfigured(name)) &&
    html`<a class="button" href=${linkTo("results", { placement: name })}>Results</a>`}
    ${revision > 0 &&
    html`
      <${Confirm}
        key="undo"
        text="Undo"
        title="Undo the last change to ${name}?"
        work=${undo}
        reword=${inFormsWords}
      >
        Pages get what they did before it, at once. The change stays in the history.
      <//>
    `}
    ${isStored &&
    html`
      <${Confirm} key="delete" text="Delete" tone="danger" title="Delete ${name}?" work=${remove}>
        ${unconfigured(name)
          ? "Pages then get its source, unconfigured."
          : "Pages that ask for it will be refused."} Undo brings it back.
      <//>
    `}
  `;
}

// None of the ways out writes anything: the user then sees the result, and saves it or not.
function Conflict({ base = recipeOf({}), mine, theirs, revision }) {
  const goOnWith = (draft) => go(linkWith({ draft, base: revision, test: undefined }));
  return html`
    <${Notice} tone="warn" role="alert">
      <div class="stack">
        <p>
          <b>Somebody else has changed this placement since you began.</b>${" "}
          Nothing of yours is saved, and nothing is lost. Their change:
        </p>
        <${Differences} before=${base} after=${theirs} />
        <div class="inline">
          ${theirs &&
          html`
            <button type="button" class="primary" onClick=${() => goOnWith(combined(base, mine, theirs))}>
              Combine both
            </button>
          `}
          <button type="button" onClick=${() => goOnWith(mine)}>Keep only mine</button>
          <button type="button" onClick=${() => go(linkWith(NO_DRAFT))}>Take theirs</button>
        </div>
      </div>
    <//>
  `;
}

function Warnings({ name }) {
  const { catalogue, serving } = useSetting();
  const { dataset } = catalogue;
  const placements = useServer("placements", { query: { dataset }, renewOn: serving }).data?.placements;
  const experiments = useServer("experiments", { renewOn: serving }).data?.experiments ?? [];
  const uses = (each) =>
    each.running &&
    each.dataset === dataset &&
    [each, ...each.arms].some(({ placement }) => placement === name);
  return html`
    ${placements
      ?.find((each) => each.name === name)
      ?.warnings.map(
        (warning) => html`<${Notice} tone="bad"><p>${inFormsWords(warning)}.</p><//>`,
      )}
    ${experiments.filter(uses).map(
      (each) => html`
        <${Notice}>
          <p>
            The experiment <a href=${linkTo("experiments")}>${each.name}</a>${" "}
            uses this placement. A change would alter its arm at once.
          </p>
        <//>
      `,
    )}
  `;
}

function History({ changes, recipeAt }) {
  const row = ({ revision, action, changed_at, placement }, at) => html`
    <li key=${revision}>
      <div class="about">
        <small>Revision ${revision} · ${ACTIONS[action]} · ${when(changed_at)}</small>
        ${(at < changes.length - 1 || revision === 1) &&
        html`<${Differences} before=${recipeAt(revision - 1)} after=${recipeAt(revision)} />`}
      </div>
      ${at > 0 &&
      placement &&
      html`
        <a
          aria-label="Open revision ${revision} as a draft"
          href=${linkWith({ draft: recipeOf(placement), base: changes[0].revision, test: undefined })}
        >
          Open as a draft
        </a>
      `}
    </li>
  `;
  return html`
    <${Card} id="revisions" title="History">
      <ol class="rows" tabindex="0" aria-label="Revisions">
        ${changes.map(row)}
      </ol>
    <//>
  `;
}
