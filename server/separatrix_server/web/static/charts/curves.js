// A fit's curves: a chart for each metric, with a line for each plane, candidate or job.

import { h } from "../ui/dom.js";
import { capital, words } from "../ui/format.js";
import { caption, legend } from "../ui/widgets.js";
import { rangeOf } from "./axes.js";
import { chart } from "./chart.js";
import { linePlot } from "./lines.js";

const MOST_LINES = 48;
const MOST_POINTS = 2000;
const MOST_MARKED_STEPS = 30;
// These only count the work done, and are drawn if there is nothing else.
const COUNTERS = ["epoch", "epochs", "updates", "steps", "trees", "rounds"];
const BY_FOLD = / by fold$/;
// The charts' order: what is measured on held-out rows comes before what is not.
const FIRST = [BY_FOLD, /^(validation|out_of_fold)_/, /^(mistakes|loss)$/, /^/];
const HELD_OUT_KINDS = 2;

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

function chartedMetrics(lines, preferHeldOut) {
  const moving = lines.flatMap(({ curves }) =>
    [...curves].filter(([, curve]) => curve.x.length > 1),
  );
  const rank = (name) => FIRST.findIndex((pattern) => pattern.test(name));
  const names = [...new Set(moving.map(([name]) => name))].sort().sort((a, b) => rank(a) - rank(b));
  const heldOut = preferHeldOut ? names.filter((name) => rank(name) < HELD_OUT_KINDS) : [];
  const telling = names.filter((name) => !COUNTERS.includes(name));
  return [heldOut, telling].find((some) => some.length) ?? names;
}

function plot(having, metric) {
  const lines = having.map((line) => ({ ...line, ...thinned(line.curves.get(metric)) }));
  const [steps, values] = [lines.flatMap(({ x }) => x), lines.flatMap(({ y }) => y)];
  const marked = steps.every((step) => step <= MOST_MARKED_STEPS);
  const least = values.reduce((a, b) => Math.min(a, b));
  const across = steps.some((step) => step > 500) ? "log" : "count";
  const isSteep = least > 0 && values.some((value) => value > 1000 * least);
  const up = isSteep ? "log" : values.every(Number.isInteger) ? "count" : "";
  return linePlot(
    {
      title: BY_FOLD.test(metric) ? "fold" : "iteration",
      type: across,
      range: rangeOf(steps, across),
    },
    { type: up, range: rangeOf(values, up) },
    lines.map((line) => ({ marked: marked || line.x.length === 1, ...line })),
  );
}

/**
 * A line is { key, label, colour, classes, curves }, the most important first. `key` is its entry
 * in the legend. Gives null if there is nothing to draw. Training losses of different jobs do not
 * compare, so `preferHeldOut` leaves them out if there is anything better.
 */
export function curves(lines, preferHeldOut = false) {
  const metrics = chartedMetrics(lines, preferHeldOut);
  if (!metrics.length) return null;
  const having = metrics.map((metric) => lines.filter((line) => line.curves.has(metric)));
  const drawn = having.map((all) => all.slice(0, MOST_LINES));
  const shown = lines.filter((line) => drawn.some((some) => some.includes(line)));
  const entries = new Map(shown.map(({ key, colour }) => [key, [key, "line", colour]]));
  const most = Math.max(...having.map((all) => all.length));
  const one = (metric, at) =>
    h(
      "div",
      { key: metric },
      h("h4", capital(words(metric))),
      chart(`The curve of ${words(metric)}`, plot(drawn[at], metric)),
    );
  return h(
    "div.stack",
    h(metrics.length < 3 ? "div.curves.few" : "div.curves", metrics.map(one)),
    entries.size > 1 && legend([...entries.values()]),
    lines.some(({ classes }) => classes === "earlier") &&
      caption("Dotted lines are from an attempt that was interrupted."),
    most > MOST_LINES && caption(`A chart has the first ${MOST_LINES} of up to ${most} lines.`),
  );
}
