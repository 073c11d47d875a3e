// Cards, tables, dialogs, and the way that anything from the server waits or fails.
import { KeyNeeded, NoAnswer } from "../core/api.js";
import { html, useLayoutEffect, useRef, useState } from "../core/preact.js";
import { reloadAll, useChange } from "../core/server.js";

const ICONS = {
  star: "m12 3 2.8 5.9 6.4.8-4.7 4.5 1.2 6.3L12 17.4l-5.7 3.1 1.2-6.3-4.7-4.5 6.4-.8z",
  thumb:
    "M3 11h3v9H3zM9 20v-9l3.5-7.5c2 0 2.8 1.5 2.3 3.3L14.2 10h5.3c1.2 0 1.8.9 1.6 2l-1.4 6.4c-.2 1-.9 1.6-1.9 1.6z",
  rows: "M4 5h16v5H4zM4 14h7v5H4zM14 14h6v5h-6z",
  chart: "M4 4v16h16M8 15l4-5 3 3 5-6",
  flask: "M9 4h6M10 4v6l-5 8.5c-.4.7 0 1.5 1 1.5h12c1 0 1.4-.8 1-1.5L14 10V4M7.5 15h9",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  layers: "m12 4 9 4.5-9 4.5-9-4.5zM3 12.5 12 17l9-4.5M3 16.5 12 21l9-4.5",
  code: "m9 7-5 5 5 5M15 7l5 5-5 5",
  close: "m7 7 10 10M17 7 7 17",
};

export const Icon = ({ name }) => html`
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>
`;
export const Badge = ({ tone = "", children }) => html`<span class="badge ${tone}">${children}</span>`;
export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;
export const Notice = ({ tone = "", children, role }) => html`
  <div class="notice ${tone}" role=${role}>${children}</div>
`;

export function Remove({ name, onClick }) {
  return html`
    <button type="button" class="remove" aria-label="Remove ${name}" onClick=${onClick}>
      <${Icon} name="close" />
    </button>
  `;
}

// The top of a view. Its children are the view's own controls.
export function Heading({ title, about, back, children }) {
  return html`
    <div class="view-heading">
      <div>
        ${back && html`<a class="back" href=${back.link}>← ${back.text}</a>`}
        <h1>${title}</h1>
        ${about && html`<p class="muted">${about}</p>`}
      </div>
      <div class="actions">${children}</div>
    </div>
  `;
}

export function Card({ id, title, tools, children }) {
  return html`
    <section class="card" id=${id}>
      ${title &&
      html`
        <div class="heading">
          <h2>${title}</h2>
          ${tools && html`<div class="tools">${tools}</div>`}
        </div>
      `} ${children}
    </section>
  `;
}

// Each of `tiles` is [name, value, note].
export function Tiles({ tiles }) {
  const tile = ([name, value, note]) => html`
    <div class="card">
      <dt>${name}</dt>
      <dd>
        <b>${value}</b>
        <small>${note}</small>
      </dd>
    </div>
  `;
  return html`<dl class="tiles">${tiles.map(tile)}</dl>`;
}

// Each of `columns` is [name, cell of a row, class]. On a phone a row becomes a block, in which each cell
// shows its name.
export function Table({ columns, rows, keyOf, isChosen }) {
  const cells = (row) =>
    columns.map(
      ([name, cell, kind]) => html`<td class=${kind} data-name=${name}>${cell(row)}</td>`,
    );
  return html`
    <table>
      <thead>
        <tr>
          ${columns.map(
            ([name, , kind]) => html`<th scope="col" class=${kind}>${name}</th>`,
          )}
        </tr>
      </thead>
      <tbody>
        ${rows.map(
          (row) => html`<tr key=${keyOf(row)} class=${isChosen?.(row) ? "chosen" : ""}>${cells(row)}</tr>`,
        )}
      </tbody>
    </table>
  `;
}

// Shows what `useServer` gave, through the function that is its child. What is waiting or old is dimmed.
export function Loaded({ from: { data, error, busy }, reword, children }) {
  const isOnlyOld = data && error instanceof NoAnswer; // which the page says once, for all
  return html`
    ${error &&
    !isOnlyOld &&
    html`<${Problem} error=${error} reword=${reword} />`}
    <div class="loaded ${error ? "old" : ""}" aria-busy=${busy ? "true" : null}>
      ${data !== undefined && children(data)}
    </div>
  `;
}

export function Problem({ error, reword = String }) {
  const mayPass = error instanceof NoAnswer || error.status === 429 || error.status >= 500;
  const remedy = error instanceof KeyNeeded ? "Enter a key" : mayPass && "Try again";
  return html`
    <${Notice} tone="bad" role="alert">
      <p>${reword(error.message)}</p>
      ${remedy && html`<button type="button" onClick=${reloadAll}>${remedy}</button>`}
    <//>
  `;
}

// Why a change was not made.
export function Failure({ of: { error }, reword = String }) {
  return error ? html`<${Notice} tone="bad" role="alert"><p>${reword(error.message)}</p><//>` : null;
}

// A form that makes a change: `work` and `then` are as for `useChange`.
export function Dialog({ title, action, tone = "primary", work, then, reword, onClose, children }) {
  const [dialog, change] = [useRef(), useChange()];
  useLayoutEffect(() => dialog.current.showModal(), []);

  function submit(event) {
    event.preventDefault();
    change.run(work, (result) => {
      dialog.current?.close();
      then?.(result);
    });
  }

  return html`
    <dialog ref=${dialog} aria-label=${title} onclose=${onClose}>
      <form class="stack" onSubmit=${submit} aria-busy=${change.busy ? "true" : null}>
        <h2>${title}</h2>
        ${children}
        <${Failure} of=${change} reword=${reword} />
        <div class="actions">
          <button type="button" onClick=${() => dialog.current.close()}>Cancel</button>
          <button class=${tone}>${action}</button>
        </div>
      </form>
    </dialog>
  `;
}

// A button that opens a dialog. Its child is given the function that closes it.
export function Opener({ text, tone, children }) {
  const [isOpen, setOpen] = useState(false);
  return html`
    <button type="button" class=${tone} onClick=${() => setOpen(true)}>${text}</button>
    ${isOpen && children(() => setOpen(false))}
  `;
}

// A button whose change is made only once the user has read what it does.
// It is the change as it stood when they were asked, whatever has been loaded since.
export function Confirm({ text, label, children, ...dialog }) {
  const [asked, setAsked] = useState(null);
  return html`
    <button type="button" aria-label=${label} onClick=${() => setAsked(dialog)}>${text}</button>
    ${asked &&
    html`<${Dialog} action=${text} ...${asked} onClose=${() => setAsked(null)}><p>${children}</p><//>`}
  `;
}
