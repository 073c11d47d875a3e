// The key of this tab, and the dialog that asks for one.
import { byId } from "./dom.js";

const WANTED = {
  public: "Enter the server's RECSYS_PUBLIC_KEY, RECSYS_API_KEY or RECSYS_ADMIN_KEY.",
  api: "Enter the server's RECSYS_API_KEY or RECSYS_ADMIN_KEY. The public key does not open this.",
};

let asking = null; // requests that are refused together share one question

export const storedKey = () => sessionStorage.getItem("key");

// Resolves to whether the user gave a key that `works`. Only such a key replaces the stored one.
export function askForKey(level, works) {
  asking ??= ask(WANTED[level], works).finally(() => (asking = null));
  return asking;
}

async function ask(wanted, works) {
  for (let key = await prompt(wanted); key !== null; key = await prompt(`That key was not accepted. ${wanted}`)) {
    if (await works(key)) {
      sessionStorage.setItem("key", key);
      return true;
    }
  }
  return false;
}

function prompt(reason) {
  const dialog = byId("key-dialog");
  byId("key-reason").textContent = reason;
  byId("key").value = dialog.returnValue = "";
  byId("cancel-key").onclick = () => dialog.close();
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "use" ? byId("key").value.trim() : null);
  });
}
