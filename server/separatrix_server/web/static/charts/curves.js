// A chart for each metric, with a line for each plane or job.

import { fill, h } from "../dom.js";
import { words } from "../format.js";
import { caption, empty } from "../widgets.js";
import { axis, draw, legend, literal } from "./plot.js";

const MOST_LINES = 48;
const MOST_POINTS = 2000;
const FIRST = ["mistakes", "loss", "validation_accuracy"];
// These only count the work done, and are drawn if there is nothing else.
const COUNTERS = ["epoch", "epochs", "updates", "steps", "trees", "rounds"];

/** Keeps the lowest and the highest point of each stretch, so that no spike is lost. */
function thinned({ x, y }) {
  if (x.length <= MOST_POINTS) return { x: [...x], y: [...y] };
  const kept = new Set([0]);
  const growth = x.length ** (4 / MOST_POINTS); // the axis is logarithmic by now
  for (let start = 1, end; start < x.length; start = end) {
    end = Math.min(x.length, Math.ceil(start * growth));
    let [low, high] = [start, start];
    for (let at = start; at < end; at++) {
      if (y[at] < y[low]) low = at;
      if (y[at] > y[high]) high = at;
    }
    kept.add(Math.min(low, high)).add(Math.max(low, high));
  }
  const order = [...kept.add(x.length - 1)];
  return { x: order.map((at) => x[at]), y: order.map((at) => y[at]) };
}

function chartedMetrics(lines) {
  const moving = lines.flatMap(({ curves }) => [...curves].filter(([, curve]) => curve.x.length > 1));
  const names = [...new Set(moving.map(([name]) => name))].sort();
  const telling = names.filter((name) => !COUNTERS.includes(name));
  const ordered = new Set([...FIRST.filter((name) => names.includes(name)), ...telling]);
  return ordered.size ? [...ordered] : names;
}

function trace({ label, colour, earlier, curves }, metric) {
  const points = thinned(curves.get(metric));
  return {
    ...points,
    name: literal(label),
    mode: points.x.length < 30 ? "lines+markers" : "lines",
    line: { color: colour, width: 1.6, dash: earlier ? "dot" : "solid" },
    marker: { size: 5 },
    opacity: earlier ? 0.5 : 1,
    hovertemplate: "%{fullData.name}<br>%{y:.6~g} at %{x:,}<extra></extra>",
  };
}

function figure(lines, metric) {
  const data = lines.filter(({ curves }) => curves.has(metric)).map((line) => trace(line, metric));
  const last = Math.max(...data.map(({ x }) => x.at(-1)));
  const values = data.flatMap(({ y }) => y);
  const least = values.reduce((a, b) => Math.min(a, b));
  const steep = least > 0 && values.some((value) => value > 1000 * least);
  const steps = last > 500 ? { type: "log", dtick: 1 } : { type: "linear", dtick: last < 8 ? 1 : undefined };
  const heights = steep ? { type: "log", exponentformat: "power", nticks: 5 } : { type: "linear" };
  return { data, layout: { xaxis: axis("iteration", steps), yaxis: axis("", heights) } };
}

export class Curves {
  #grid = h("div.curves");
  #footer = h("div.stack");
  #charts = new Map();
  element = h("div.stack", this.#grid, this.#footer);

  /** A line is { label, colour, earlier, curves }. `absence` is said if there is nothing to draw. */
  async show(allLines, absence) {
    const lines = allLines.toSorted((a, b) => a.earlier - b.earlier).slice(0, MOST_LINES);
    const metrics = chartedMetrics(lines);
    if (String(metrics) !== String([...this.#charts.keys()])) this.#lay(metrics);
    const entries = new Map(lines.filter(({ earlier }) => !earlier).map(({ key, colour }) => [key, [key, colour, "line"]]));
    const notes = [
      entries.size > 1 && legend([...entries.values()]),
      lines.some(({ earlier }) => earlier) && caption("Dotted lines are from an attempt that was interrupted."),
      allLines.length > MOST_LINES && caption(`The first ${MOST_LINES} of ${allLines.length} lines are drawn.`),
    ];
    fill(this.#footer, metrics.length ? notes : empty(absence));
    await Promise.all([...this.#charts].map(([metric, chart]) => draw(chart, () => figure(lines, metric))));
  }

  #lay(metrics) {
    const chart = (metric) => h("div.chart", { role: "img", "aria-label": `${words(metric)} by iteration` });
    this.#charts = new Map(metrics.map((metric) => [metric, chart(metric)]));
    this.#grid.classList.toggle("few", metrics.length < 3);
    fill(this.#grid, [...this.#charts].map(([metric, element]) => h("div", h("h3", words(metric)), element)));
  }
}
