// Plots of lines.

import { h } from "../ui/dom.js";
import { markers } from "./marks.js";

const MOST_MARKED_POINTS = 30;

function stroke({ x, y, colour, classes = "", marked = x.length <= MOST_MARKED_POINTS }, toX, toY) {
  const pixels = x.map((_, at) => [toX(x[at]), toY(y[at])]);
  const line = h(`polyline.curve.${classes}`, { points: pixels.join(" "), stroke: colour });
  return [line, marked && markers(pixels, colour, classes === "chosen" ? 6 : 3)];
}

/**
 * A line is { label, x, y, colour, classes, marked }, and the first is drawn on top. One with the
 * class "guide" is only for comparison, and is not read out.
 */
export function linePlot(x, y, lines) {
  const read = lines.filter(({ classes }) => classes !== "guide");
  return {
    x,
    y,
    series: read.map((line) => ({ name: () => line.label, ...line })),
    paint: (toX, toY) => lines.toReversed().map((line) => stroke(line, toX, toY)),
  };
}

/** A dashed line through these [x, y] points. */
export function guide(...points) {
  const [x, y] = [0, 1].map((k) => points.map((point) => point[k]));
  return { x, y, colour: "currentColor", classes: "guide", marked: false };
}
