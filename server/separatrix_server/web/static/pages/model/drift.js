// Each column of recent rows against the same column in training.

import { bar } from "../../ui/bars.js";
import { h } from "../../ui/dom.js";
import { percent, plural, sentence } from "../../ui/format.js";
import { redraw } from "../../ui/screen.js";
import { badge, button, caption, controlledCard, legend } from "../../ui/widgets.js";

const COLUMNS_AT_ONCE = 12;
const LEGEND = [
  ["In training", "square.before"],
  ["Now", "square.positive"],
];

function histogram({ bins, training, window }) {
  const full = Math.max(...training, ...window);
  const line = (name, at) =>
    (training[at] > 0 || window[at] > 0) &&
    h(
      "li",
      h("span", name),
      h("span.pair", bar(training[at] / full, "before"), bar(window[at] / full)),
      h("span.amount", h("span.faint", `${percent(training[at])} → `), percent(window[at])),
    );
  return h("ul.bars.histogram", bins.map(line));
}

function panel(drift, title = drift.column) {
  const weight =
    drift.importance > 0 && h("span.small.faint", `${percent(drift.importance)} of importance`);
  return h(
    "div.panel",
    { key: title },
    h("div.row", h("h4", title), drift.drifted && badge("drifted", "warn"), weight),
    drift.change && h("p", sentence(drift.change)),
    histogram(drift),
  );
}

export class DriftCard {
  /** How many more columns a person has asked to see. */
  #more = 0;

  view({ columns, answer_drift, drifted }) {
    if (!columns.length) return null;
    const hasHistograms = columns.some(({ bins }) => bins.length);
    const shown = columns.slice(0, Math.min(drifted.length, COLUMNS_AT_ONCE) + this.#more);
    const showMore = () => {
      this.#more += COLUMNS_AT_ONCE;
      redraw();
    };
    const panels = [
      shown.map((each) => panel(each)),
      answer_drift?.drifted && panel(answer_drift, "The answers"),
    ];
    return controlledCard(
      drifted.length
        ? `${drifted.length} of ${plural(columns.length, "column")} drifted`
        : "No column has drifted",
      hasHistograms && panels.flat().some(Boolean) && legend(LEGEND),
      h("div.columns.apart", panels),
      hasHistograms
        ? shown.length < columns.length &&
            h("div", button(shown.length ? "Show more columns" : "Show the columns", showMore))
        : caption(
            "Histograms show values of the training rows, so they need a token with the explain scope.",
          ),
    );
  }
}
