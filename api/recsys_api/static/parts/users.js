// Choosing a known user, and showing what they did.
import { go, linkWith } from "../core/address.js";
import { request } from "../core/api.js";
import { number, spaced } from "../core/format.js";
import { html, useLayoutEffect, useState } from "../core/preact.js";
import { kindOf } from "../core/scales.js";
import { useSetting } from "../core/server.js";
import { Failure } from "./layout.js";

// Sets the address's `user`. `leaving` is the text of the button that clears it.
export function UserChooser({ leaving }) {
  const { address, catalogue } = useSetting();
  const [text, setText] = useState("");
  const [error, setError] = useState();
  useLayoutEffect(() => setText(address.user ?? ""), [address.user]);

  function choose(user) {
    setError(undefined);
    go(linkWith({ user, skip: undefined }));
  }

  function submit(event) {
    event.preventDefault();
    choose(text.trim());
  }

  async function draw() {
    const { user_ids } = await request("users", { query: { model: catalogue.model, k: 1 } });
    if (!user_ids.length) throw new Error("There is no user yet.");
    choose(user_ids[0]);
  }

  return html`
    <form class="inline user-chooser" onSubmit=${submit}>
      <input
        type="text"
        aria-label="A user's id"
        placeholder="A user's id"
        maxlength="256"
        autocomplete="off"
        autocapitalize="off"
        value=${text}
        onInput=${({ target }) => setText(target.value)}
      />
      <button>Look up</button>
      <button type="button" class="quiet" onClick=${() => draw().catch(setError)}>Random</button>
      ${address.user &&
      html`<button type="button" class="quiet" onClick=${() => choose(undefined)}>${leaving}</button>`}
    </form>
    <${Failure} of=${{ error }} />
  `;
}

// As in "purchase × 12", "3 returned" or "4 of 5".
export function eventInWords({ event, rating, amount, role }, scale) {
  const isReturn = amount < 0;
  const thumb = () => (rating >= scale.liked_from ? "thumbs up" : "thumbs down");
  const stars =
    scale &&
    rating !== null &&
    (kindOf(scale) === "thumbs" ? thumb() : `${rating} of ${scale.levels.at(-1)}`);
  const deed = [event && spaced(event), stars, isReturn && `${number(-amount)} returned`]
    .filter(Boolean)
    .join(", ");
  const count = amount !== null && !isReturn && `× ${number(amount)}`;
  return [deed || (role === "negative" && "turned down"), count].filter(Boolean).join(" ");
}
