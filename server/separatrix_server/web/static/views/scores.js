// Figures that can be compared between versions: those from rows that a fit did not learn from.

import { whisker } from "../ui/bars.js";
import { h } from "../ui/dom.js";
import { capital, figure, spanOf, words } from "../ui/format.js";
import { currentQuery } from "../ui/links.js";
import { caption, select, trainWith } from "../ui/widgets.js";

const LOWER_IS_BETTER = ["log_loss", "mae", "rmse"];
const METRICS = [
  "auc",
  "pr_auc",
  "accuracy",
  "balanced_accuracy",
  "f1",
  "macro_f1",
  "log_loss",
  "r2",
  "rmse",
  "mae",
];

export const lowerIsBetter = (metric) => LOWER_IS_BETTER.includes(metric);

/** A metric's name, and which way is better. */
export const metricName = (metric) =>
  `${words(metric)} (${lowerIsBetter(metric) ? "lower" : "higher"} is better)`;

/** { value, interval, source }, or null. The order of sources is that of storage/sql/selection.py. */
function scoreOf(version, metric) {
  const { metrics, validation, leaderboard } = version;
  if (`validation_${metric}` in metrics) {
    const interval = validation?.intervals[metric];
    return { value: metrics[`validation_${metric}`], interval, source: "validation" };
  }
  const searched = version.metric === metric ? leaderboard[0]?.score : undefined;
  const value = metrics[`out_of_fold_${metric}`] ?? searched;
  return value === undefined ? null : { value, interval: null, source: "folds" };
}

/** The metrics that any of the versions has a score in: the most shared first, then their own. */
function metricsOf(versions) {
  const own = versions.map(({ validation, metric }) => validation?.metric || metric);
  const having = (metric) => versions.filter((version) => scoreOf(version, metric)).length;
  return [...new Set([...own, ...METRICS])].filter(having).sort((a, b) => having(b) - having(a));
}

/** The one figure that says most about a version. A training loss says little, and is not one. */
export function headline(version) {
  const [metric] = metricsOf([version]);
  if (!metric) return "";
  const { value, source } = scoreOf(version, metric);
  return `${words(metric)} ${figure(value, 3)}${source === "folds" ? " on folds" : ""}`;
}

/** For a table: a version's score, as a number and on one scale with those of `versions`. */
function scoreCell(versions, metric) {
  const scores = versions.map((version) => scoreOf(version, metric)).filter(Boolean);
  const ends = scores.flatMap(({ value, interval }) => [
    value,
    interval?.low ?? value,
    interval?.high ?? value,
  ]);
  const range = [Math.min(...ends), Math.max(...ends)];
  return (version) => {
    const score = version && scoreOf(version, metric);
    if (!score) return h("span.faint", "not measured");
    const { value, interval, source } = score;
    const detail = interval ? spanOf(interval) : source === "folds" && "on folds";
    return h(
      "div.score",
      h("span", h("strong", figure(value, 3)), " ", h("span.faint.small", detail)),
      whisker(value, interval, range),
    );
  };
}

/**
 * Compares versions on the metric that the address names, or else on the first of `metricsOf`.
 * Gives { metric, chooser, explanation, column(versions) }, where `column` is a table's.
 */
export function scoreboard(versions, choose) {
  const metrics = metricsOf(versions);
  const metric = metrics.find((each) => each === currentQuery().metric) ?? metrics[0];
  const choices = metrics.map((each) => [each, capital(words(each))]);
  return {
    metric,
    chooser: metrics.length > 1 && select("Metric", choices, metric, choose),
    explanation: caption(
      metric
        ? `The ${metricName(metric)} on each version's own held-out rows, with its 95% interval on validation rows. Where intervals overlap, a rollout can tell versions apart.`
        : [
            "No version held rows out, so there is no fair figure.",
            trainWith("validation=0.2", "get one"),
          ],
    ),
    column: (shown) => ({
      title: capital(words(metric)),
      cell: scoreCell(shown, metric),
      classes: "full",
    }),
  };
}
