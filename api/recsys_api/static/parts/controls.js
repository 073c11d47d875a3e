// Form controls. Each reports a change at once, and none waits for Enter.
import { html, useEffect, useLayoutEffect, useRef, useState } from "../core/preact.js";
import { Remove } from "./layout.js";

const NUMBER = /^\s*-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i;

let pickers = 0;

export const Field = ({ label, children }) => html`
  <label class="field">
    <span>${label}</span>
    ${children}
  </label>
`;

// Each of `options` is [value, text].
export function Menu({ value, options, onChange, label }) {
  return html`
    <select aria-label=${label} value=${value} onChange=${({ target }) => onChange(target.value)}>
      ${options.map(
        ([value, text]) => html`<option key=${value} value=${value}>${text}</option>`,
      )}
    </select>
  `;
}

export function Check({ checked, onChange, children }) {
  return html`
    <label class="check">
      <input type="checkbox" checked=${checked} onChange=${({ target }) => onChange(target.checked)} />
      ${children}
    </label>
  `;
}

export function Variety({ value, onChange }) {
  return html`
    <input
      type="range"
      min="0"
      max="1"
      step="0.1"
      value=${value}
      onInput=${({ target }) => onChange(target.valueAsNumber)}
    />
  `;
}

// The name of a placement, an experiment or a dataset.
export function NameInput({ value, onChange, taken = [] }) {
  const input = useRef();
  useLayoutEffect(() => input.current.setCustomValidity(taken.includes(value) ? "This name is taken." : ""));
  return html`
    <input
      ref=${input}
      type="text"
      value=${value}
      onInput=${({ target }) => onChange(target.value)}
      required
      autocomplete="off"
      autocapitalize="off"
      maxlength="100"
      pattern="[A-Za-z0-9][A-Za-z0-9._\\-]*"
      title="Letters and digits, and after the first also . _ and -"
    />
  `;
}

// Its value is undefined while it is empty, or holds something else than a number. Then it says so.
export function NumberInput({ value, onChange, label, placeholder, required }) {
  const read = (text) => (NUMBER.test(text) ? Number(text) : undefined);
  const [text, setText] = useState(`${value ?? ""}`);
  const input = useRef();
  const isBad = text.trim() !== "" && read(text) === undefined;
  useLayoutEffect(() => void (read(text) !== (value ?? undefined) && setText(`${value ?? ""}`)), [value]);
  useLayoutEffect(() => input.current.setCustomValidity(isBad ? "Enter a number." : ""));

  function type({ target }) {
    setText(target.value);
    onChange(read(target.value));
  }

  return html`
    <span class="number-input">
      <input
        ref=${input}
        type="text"
        inputmode="decimal"
        autocomplete="off"
        aria-label=${label}
        aria-invalid=${isBad ? "true" : null}
        value=${text}
        placeholder=${placeholder}
        required=${required}
        onInput=${type}
        style=${{ width: `${Math.max(text.length, placeholder?.length ?? 0, 3) + 3}ch` }}
      />
      ${isBad && html`<small class="bad" role="alert">Not a number</small>`}
    </span>
  `;
}

export const Chip = ({ name, onRemove, children }) => html`
  <span class="chip">
    <span>${children ?? name}</span>
    <${Remove} name=${name} onClick=${onRemove} />
  </span>
`;

// A search box with suggestions. `find` is given the text, and resolves to a list of { value, text, note }.
export function Picker({ label, placeholder = label, find, onPick }) {
  const [id] = useState(() => `picker-${pickers++}`);
  const [text, setText] = useState(null); // null while it is closed
  const [found, setFound] = useState(null);
  const [active, setActive] = useState(0);
  const latest = useRef(); // Enter waits for the server, and must not undo what was edited meanwhile
  latest.current = onPick;
  // The page reports a server that is down.
  const search = (text) => Promise.resolve(find(text.trim())).catch(() => []);

  useEffect(() => {
    let isWanted = true;
    if (text === null) setFound(null);
    else search(text).then((options) => isWanted && setFound(options));
    return () => (isWanted = false);
  }, [text]);
  useLayoutEffect(
    () => void document.getElementById(`${id}-${active}`)?.scrollIntoView({ block: "nearest" }),
    [active],
  );

  function type(text) {
    setText(text);
    setActive(0);
  }

  function pick(option) {
    type(null);
    if (option) latest.current(option.value);
  }

  async function press(event) {
    if (!["ArrowDown", "ArrowUp", "Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") type(null);
    else if (text === null) type("");
    else if (event.key === "Enter")
      pick((await search(text))[active]); // what is shown may be for an earlier text
    else if (found?.length)
      setActive((active + (event.key === "ArrowUp" ? found.length - 1 : 1)) % found.length);
  }

  const isOpen = text !== null && found !== null;
  const option = (each, at) => html`
    <div id="${id}-${at}" role="option" aria-selected="${at === active}" onClick=${() => pick(each)}>
      <span>${each.text}</span>
      ${each.note && html` <small>${each.note}</small>`}
    </div>
  `;
  return html`
    <div class="picker">
      <input
        type="text"
        role="combobox"
        aria-label=${label}
        placeholder=${placeholder}
        value=${text ?? ""}
        autocomplete="off"
        maxlength="200"
        aria-autocomplete="list"
        aria-expanded="${isOpen}"
        aria-controls=${id}
        aria-activedescendant=${isOpen && found[active] ? `${id}-${active}` : null}
        onInput=${({ target }) => type(target.value)}
        onClick=${() => type(text ?? "")}
        onBlur=${() => type(null)}
        onKeyDown=${press}
      />
      ${isOpen &&
      html`
        <div
          id=${id}
          role="listbox"
          aria-label=${label}
          tabindex="-1"
          onMouseDown=${(event) => event.preventDefault()}
        >
          ${found.length
            ? found.map(option)
            : html`<div role="option" aria-disabled="true" class="muted">Nothing matches</div>`}
        </div>
      `}
    </div>
  `;
}
