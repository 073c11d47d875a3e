// Hooks that keep a component up with the server, and that change something there.
import { KeyNeeded, request } from "./api.js";
import { createContext, useContext, useEffect, useRef, useState } from "./preact.js";

const BEAT = 2000; // milliseconds between background loads
const TYPING = 200; // a question that changes again within so long waits as long
const REST = 20; // after a slow reply, background loads pause for so many times as long
const LONGEST_REST = 30_000;

const loaders = new Set();

// What every view is given: the `level` of key that it needs, what is `serving`, and the chosen model's
// `catalogue`.
export const Setting = createContext({});
export const useSetting = () => useContext(Setting);

// Resolves once all that is shown has been loaded anew.
export const reloadAll = () => Promise.all([...loaders].map((loader) => loader.load()));

// What a route gives, as { data, error, busy }. Without a route it is empty. Beside those of `request`, the
// options are:
//   renewOn  it loads again when this changes, and no longer on every beat
//   missing  the data that stands for a 404
// While a new question is `busy`, `data` still answers the one before.
export function useServer(route, { renewOn, missing, ...options } = {}) {
  const setting = useSetting();
  const question = JSON.stringify([route, options]);
  const [state, setState] = useState({});
  const latest = useRef({ at: -Infinity });

  useEffect(() => {
    if (!route) return setState({});
    // Data that could not be renewed is only old. If it answers another question, it must go.
    const settle = (outcome) =>
      setState((old) => ({ data: old.question === question ? old.data : undefined, question, ...outcome }));
    const loader = new Loader(
      route,
      { level: setting.level, ...options },
      missing,
      renewOn === undefined,
      settle,
    );
    const silent = latest.current.question === question;
    const isTyping = performance.now() - latest.current.at < TYPING;
    latest.current = { question, at: performance.now() };
    const timer = setTimeout(() => loader.load({ silent }), isTyping ? TYPING : 0);
    loaders.add(loader);
    return () => {
      clearTimeout(timer);
      loader.abort();
      loaders.delete(loader);
    };
  }, [question, JSON.stringify(renewOn)]);

  if (!route) return {};
  const busy = state.question !== question;
  return { data: state.data, error: busy ? undefined : state.error, busy };
}

class Loader {
  #running = null;
  #restUntil = Infinity;

  constructor(route, options, missing, followsBeat, settle) {
    Object.assign(this, { route, options, missing, followsBeat, settle });
  }

  async load({ silent = false } = {}) {
    this.abort();
    const { signal } = (this.#running = new AbortController());
    const started = performance.now();
    const outcome = await request(this.route, { ...this.options, signal, silent }).then(
      (data) => ({ data }),
      (error) => (error.status === 404 && this.missing ? { data: this.missing } : { error }),
    );
    if (signal.aborted) return;
    const goesOn = outcome.error ? !(outcome.error instanceof KeyNeeded) : this.followsBeat;
    const rest = silent ? Math.min(REST * (performance.now() - started), LONGEST_REST) : 0;
    this.#restUntil = goesOn ? started + rest : Infinity;
    this.#running = null;
    this.settle(outcome);
  }

  beat() {
    if (!this.#running && performance.now() >= this.#restUntil) this.load({ silent: true });
  }

  abort() {
    this.#running?.abort();
  }
}

function beat() {
  const isAiming = document.querySelector("#list .rater:hover") && matchMedia("(hover: hover)").matches;
  if (!document.hidden && !isAiming) loaders.forEach((loader) => loader.beat()); // no trend moves a star away
}

setInterval(beat, BEAT);
addEventListener("visibilitychange", beat);

// For a change on the server. `run(work, then)` gives `work` a `request` with the admin key, reloads what is
// shown, and gives the result to `then`. It does nothing while an earlier one is `busy`.
export function useChange() {
  const [state, setState] = useState({});
  const isRunning = useRef(false);

  async function run(work, then) {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ busy: true });
    const outcome = await work((route, options) => request(route, { level: "admin", ...options })).then(
      (result) => ({ result }),
      (error) => ({ error }),
    );
    if (!(outcome.error instanceof KeyNeeded)) await reloadAll();
    if (!outcome.error) then?.(outcome.result);
    isRunning.current = false;
    setState({ error: outcome.error });
  }

  return { ...state, run, dismiss: () => setState({}) };
}
