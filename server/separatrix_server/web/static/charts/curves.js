// A chart for each metric, with a line for each plane or job.

import { fill, h, svg } from "../dom.js";
import { words } from "../format.js";
import { caption, empty } from "../widgets.js";
import { rangeOf } from "./axes.js";
import { Chart } from "./chart.js";
import { legend, markers } from "./marks.js";

const MOST_LINES = 48;
const MOST_POINTS = 2000;
const MOST_MARKED_POINTS = 30;
const FIRST = ["score", "mistakes", "loss", "validation_accuracy"];
// These only count the work done, and are drawn if there is nothing else.
const COUNTERS = ["epoch", "epochs", "updates", "steps", "trees", "rounds"];

/** Keeps the lowest and the highest point of each stretch, so that no spike is lost. */
function thinned({ x, y }) {
  if (x.length <= MOST_POINTS) return { x, y };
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
  const moving = lines.flatMap(({ curves }) =>
    [...curves].filter(([, curve]) => curve.x.length > 1),
  );
  const names = [...new Set(moving.map(([name]) => name))].sort();
  const telling = names.filter((name) => !COUNTERS.includes(name));
  const ordered = new Set([...FIRST.filter((name) => names.includes(name)), ...telling]);
  return ordered.size ? [...ordered] : names;
}

function stroke({ x, y, colour, earlier }, toX, toY) {
  const pixels = x.map((_, at) => [toX(x[at]), toY(y[at])]);
  const line = svg(earlier ? "polyline.curve.earlier" : "polyline.curve", {
    points: pixels.join(" "),
    stroke: colour,
  });
  return [line, pixels.length <= MOST_MARKED_POINTS && markers(pixels, colour, 3)];
}

function figure(lines, metric) {
  const having = lines.filter(({ curves }) => curves.has(metric));
  const series = having.map((line) => ({
    ...line,
    ...thinned(line.curves.get(metric)),
    name: () => line.label,
  }));
  const [steps, values] = [series.flatMap(({ x }) => x), series.flatMap(({ y }) => y)];
  const least = values.reduce((a, b) => Math.min(a, b));
  const across = steps.some((step) => step > 500) ? "log" : "count";
  const up =
    least > 0 && values.some((value) => value > 1000 * least)
      ? "log"
      : values.every(Number.isInteger)
        ? "count"
        : "";
  return {
    x: {
      title: metric === "score" ? "fold" : "iteration",
      type: across,
      range: rangeOf(steps, across),
    },
    y: { type: up, range: rangeOf(values, up) },
    series,
    paint: (toX, toY) => series.map((each) => stroke(each, toX, toY)),
  };
}

export class Curves {
  #grid = h("div.curves");
  #footer = h("div.stack");
  #charts = new Map();
  element = h("div.stack", this.#grid, this.#footer);

  get isEmpty() {
    return !this.#charts.size;
  }

  /** A line is { label, colour, earlier, curves }. `absence` is said if there is nothing to draw. */
  show(allLines, absence) {
    const lines = allLines.toSorted((a, b) => a.earlier - b.earlier).slice(0, MOST_LINES);
    const metrics = chartedMetrics(lines);
    if (String(metrics) !== String([...this.#charts.keys()])) this.#lay(metrics);
    const drawn = lines.filter(({ curves }) => metrics.some((metric) => curves.has(metric)));
    const entries = new Map(drawn.map(({ key, colour }) => [key, [key, colour, "line"]]));
    const notes = [
      entries.size > 1 && legend([...entries.values()]),
      lines.some(({ earlier }) => earlier) &&
        caption("Dotted lines are from an attempt that was interrupted."),
      allLines.length > MOST_LINES &&
        caption(`The first ${MOST_LINES} of ${allLines.length} lines are drawn.`),
    ];
    fill(this.#footer, metrics.length ? notes : empty(absence));
    for (const [metric, chart] of this.#charts) chart.show(figure(lines, metric));
  }

  #lay(metrics) {
    const chart = (metric) =>
      this.#charts.get(metric) ?? new Chart(`The curve of ${words(metric)}`);
    this.#charts = new Map(metrics.map((metric) => [metric, chart(metric)]));
    this.#grid.classList.toggle("few", metrics.length < 3);
    fill(
      this.#grid,
      [...this.#charts].map(([metric, { element }]) => h("div", h("h3", words(metric)), element)),
    );
  }
}
