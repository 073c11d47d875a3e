// The browser's storage or, where that is blocked or full, memory that lasts until the page is reloaded.
function storage(kind) {
  const unsaved = new Map();
  return {
    get(name) {
      try {
        return unsaved.has(name) ? unsaved.get(name) : JSON.parse(window[kind].getItem(name));
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        window[kind].setItem(name, JSON.stringify(value));
        unsaved.delete(name);
      } catch {
        unsaved.set(name, value);
      }
    },
    get isBlocked() {
      this.set("probe", true);
      return unsaved.has("probe");
    },
  };
}

export const tabStorage = storage("sessionStorage");
export const lastingStorage = storage("localStorage");
