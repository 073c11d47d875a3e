// The key of this tab, and the dialog that asks for one.
import { html, render } from "./preact.js";
import { tabStorage } from "./storage.js";

const WANTED = {
  public: "Enter the server's RECSYS_PUBLIC_KEY, RECSYS_API_KEY or RECSYS_ADMIN_KEY.",
  api: "Enter the server's RECSYS_API_KEY or RECSYS_ADMIN_KEY. The public key does not open this.",
  admin: "Enter the server's RECSYS_ADMIN_KEY. No other key opens this.",
};

export const storedKey = () => tabStorage.get("key");
export const storeKey = (key) => tabStorage.set("key", key);

// Resolves to what the user has entered, or to null if they cancel.
export function askForKey(level, wasRefused) {
  const dialog = Object.assign(document.createElement("dialog"), { ariaLabel: "This server needs a key" });
  render(
    html`
      <form method="dialog" class="stack">
        <h2>This server needs a key</h2>
        <p>
          ${wasRefused &&
          html`<b class="bad">That key was not accepted. </b>`}${WANTED[level]}
        </p>
        <input type="password" aria-label="Key" autocomplete="off" pattern="[ -~]+" required />
        <p class="muted">It is kept only while this tab is open.</p>
        <div class="actions">
          <button type="button" onClick=${() => dialog.close()}>Cancel</button>
          <button value="use" class="primary">Continue</button>
        </div>
      </form>
    `,
    dialog,
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "use" ? dialog.querySelector("input").value.trim() : null);
    };
  });
}
