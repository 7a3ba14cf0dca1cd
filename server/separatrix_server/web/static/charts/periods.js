// Plots of a report's periods.

import { h } from "../ui/dom.js";
import { rangeOf } from "./axes.js";
import { guide, linePlot } from "./lines.js";

const BAR_SHARE = 0.8; // of a period's width

const timeAxis = (periods, seconds) => ({
  type: "time",
  range: [periods[0].start_time, periods.at(-1).start_time + seconds],
});

/** A bar for each period, in which the layers are stacked. A layer is { label, colour, read(period) }. */
export function stackedPlot(periods, seconds, layers, type) {
  const x = periods.map(({ start_time }) => start_time + seconds / 2);
  let tops = periods.map(() => 0);
  const stacked = layers.map((layer) => {
    const [bottoms, values] = [tops, periods.map(layer.read)];
    tops = bottoms.map((bottom, at) => bottom + values[at]);
    return {
      ...layer,
      values,
      bottoms,
      tops,
      shown: [...values.keys()].filter((at) => values[at] > 0),
    };
  });
  const half = (BAR_SHARE * seconds) / 2;
  const paint = (toX, toY) =>
    stacked.map(({ colour, bottoms, tops, shown }) => {
      const box = (at) =>
        `M${toX(x[at] - half)} ${toY(bottoms[at])}V${toY(tops[at])}H${toX(x[at] + half)}V${toY(bottoms[at])}z`;
      return h("path.layer", { fill: colour, d: shown.map(box).join("") });
    });
  const series = stacked.map(({ label, values, tops, shown }) => ({
    x: shown.map((at) => x[at]),
    y: shown.map((at) => tops[at]),
    values: shown.map((at) => values[at]),
    name: () => label,
  }));
  const y = { type, range: [0, type === "share" ? 1 : 1.05 * Math.max(1, ...tops)] };
  return { x: timeAxis(periods, seconds), y, series, paint };
}

/** A line is { label, colour, read(period) }, which gives null for a gap. `level` is a guide. */
export function trendPlot(periods, seconds, given, type, level) {
  const x = timeAxis(periods, seconds);
  const lines = given.map((line) => {
    const known = periods.filter((period) => line.read(period) != null);
    return {
      ...line,
      x: known.map(({ start_time }) => start_time + seconds / 2),
      y: known.map(line.read),
    };
  });
  const values = lines.flatMap(({ y }) => y);
  const range = rangeOf(type === "seconds" ? [0, ...values] : [...values, level ?? values[0]]);
  const guides = level == null ? [] : [guide(...x.range.map((end) => [end, level]))];
  return linePlot(x, { type, range }, [...lines, ...guides]);
}
