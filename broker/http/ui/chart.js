// A live line chart of the last two minutes.

import { h, show, svg } from "./dom.js";
import { count, short } from "./format.js";
import { card } from "./widgets.js";

const WINDOW_MS = 120_000;
const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [600, 170, 42, 8, 20];
// By chart, so that leaving a page does not lose its history.
const histories = new Map();

function ceiling(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 4, 6, 8, 10].find((step) => step * magnitude >= value);
}

function draw(points, names) {
  const [now, floor] = [points.at(-1).at, HEIGHT - BOTTOM];
  const reach = [30_000, 60_000, WINDOW_MS].find((ms) => now - points[0].at <= ms) ?? WINDOW_MS;
  const top = ceiling(Math.max(2, ...points.flatMap(({ values }) => values)));
  const x = (at) => WIDTH - ((now - at) / reach) * (WIDTH - LEFT);
  const y = (value) => floor - (value / top) * (floor - TOP);
  const grid = [0, top / 2, top].map((value) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, short(value)),
  ]);
  const lines = names.map((_, series) => {
    const line = points.map(({ at, values }) => `${x(at)},${y(values[series])}`).join(" ");
    const area = svg("polygon", { class: "area", points: `${x(points[0].at)},${floor} ${line} ${WIDTH},${floor}` });
    return svg(
      "g",
      { class: `series-${series}` },
      series === 0 && area,
      svg("polyline", { class: "stroke", points: line }),
    );
  });
  const since = svg("text", { x: LEFT, y: HEIGHT - 3 }, `${reach / 1000} s ago`);
  return [grid, lines.reverse(), since, svg("text", { x: WIDTH, y: HEIGHT - 3, "text-anchor": "end" }, "now")];
}

export function chart(title, names) {
  const key = `${location.hash} ${title}`;
  const legend = h("div");
  const plot = svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title });
  function add(...values) {
    const at = performance.now();
    const points = [...(histories.get(key) ?? []).filter((point) => at - point.at < WINDOW_MS), { at, values }];
    histories.set(key, points);
    show(plot, draw(points, names));
    show(
      legend,
      names.map((name, n) => h("span", { class: `legend series-${n}` }, `${name} ${count(values[n])}`)),
    );
  }
  return { element: card(title, legend, plot), add };
}
