// Bars that are laid out as text is, so that long names wrap.

import { h } from "./dom.js";
import { figure, signed } from "./format.js";
import { clamp } from "./numbers.js";
import { legend } from "./widgets.js";

const length = (share) => `${100 * clamp(share || 0, 0, 1)}%`;

export const bar = (share, classes = "") =>
  h("span.track", h(`span.bar.${classes}`, { style: { width: length(share) } }));

const line = (name, drawn, text) => h("li", h("span", name), drawn, h("span.amount", text));

/** [name, value] pairs. `full` is the value that fills the width. */
export function bars(pairs, spell = figure, full = Math.max(...pairs.map(([, value]) => value))) {
  return h(
    "ul.bars",
    pairs.map(([name, value]) => line(name, bar(value / full), spell(value))),
  );
}

/** [name, value] pairs to either side of zero, under what each side means. */
export function opposedBars(pairs, negative, positive) {
  const full = Math.max(...pairs.map(([, value]) => Math.abs(value)).filter(Number.isFinite));
  const sides = (value) => h("span.sides", bar(-value / full, "negative"), bar(value / full));
  return [
    legend([
      [negative, "square.negative"],
      [positive, "square.positive"],
    ]),
    h(
      "ul.bars",
      pairs.map(([name, value]) => line(name, sides(value), signed(value))),
    ),
  ];
}

/** A value as a dot, with its interval if it has one, on a scale from `low` to `high`. */
export function whisker(value, interval, [low, high], zero = false) {
  const share = (each) => (high > low ? (each - low) / (high - low) : 0.5);
  const span = interval && {
    left: length(share(interval.low)),
    width: length(share(interval.high) - share(interval.low)),
  };
  return h(
    "span.whisker",
    { "aria-hidden": "true" },
    zero && h("span.zero", { style: { left: length(share(0)) } }),
    span && h("span.span", { style: span }),
    h("span.dot", { style: { left: length(share(value)) } }),
  );
}
