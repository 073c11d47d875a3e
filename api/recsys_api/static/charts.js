// Small charts, made of plain elements so that they follow the page's width and colours.
import { element, styled } from "./dom.js";
import { counted, number, when } from "./format.js";

const share = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;

// A column for each of the `counts`, which are `step` seconds apart. One that is null was not counted.
export function columns({ start, step, counts }) {
  const half = Math.max(...counts, 2) / 2;
  const unit = 10 ** Math.floor(Math.log10(half));
  const top = 2 * unit * Math.ceil(half / unit); // so that both lines are round numbers
  const time = (at) => Date.parse(start) + 1000 * step * at;
  const bars = counts.map((count, at) => {
    const title = `${when(time(at))}: ${count === null ? "not counted" : counted(count, "event")}`;
    const bar = count ? styled(element("i"), { height: share(count, top) }) : null;
    return element("span", { title, className: count === null ? "unknown" : "" }, bar);
  });
  const style = step * counts.length > 86400 ? { month: "short", day: "numeric" } : { timeStyle: "short" };
  const ticks = [0, counts.length / 2].map((at) => new Date(time(at)).toLocaleString([], style));
  const axis = (className, labels) => element("div", { className }, ...labels.map((label) => element("small", {}, label)));
  return element(
    "div",
    { className: "chart", role: "img", ariaLabel: `Events over time, with up to ${number(Math.max(...counts))} in a column` },
    axis("y-axis", [top, top / 2, 0].map(number)),
    element("div", { className: "columns" }, ...bars),
    axis("x-axis", [...ticks, "now"]),
  );
}

export function bar(value, most, className = "") {
  return element("span", { className: `meter ${className}` }, styled(element("i"), { width: share(value, most) }));
}

// An estimate and its interval, on a line from 0 to `most`.
export function interval({ mean, low, high }, most) {
  const band = styled(element("i", { className: "band" }), { left: share(low, most), width: share(high - low, most) });
  return element("span", { className: "track" }, band, styled(element("i", { className: "dot" }), { left: share(mean, most) }));
}
