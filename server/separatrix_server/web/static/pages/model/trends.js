// A report's traffic, answers, accuracy and latency over time.

import { chart } from "../../charts/chart.js";
import { NEUTRAL, colour } from "../../charts/marks.js";
import { stackedPlot, trendPlot } from "../../charts/periods.js";
import { h } from "../../ui/dom.js";
import { capital, duration, words } from "../../ui/format.js";
import { caption, card, empty, legend } from "../../ui/widgets.js";

const MOST_CLASSES = 7;

const entries = (lines, shape) => lines.map(({ label, colour }) => [label, shape, colour]);

const sum = (values) => values.reduce((a, b) => a + b, 0);

function trafficCard({ periods }, seconds) {
  const layers = [{ label: "Rows answered", colour: colour(0), read: ({ rows }) => rows }];
  const plot = stackedPlot(periods, seconds, layers, "count");
  return card(
    "Traffic",
    chart("Rows over time", plot, "short"),
    caption(`Rows answered in each ${duration(seconds).replace(".0", "")}.`),
  );
}

function failuresCard({ periods }, seconds) {
  const layers = [{ label: "Failed calls", colour: "var(--bad)", read: ({ errors }) => errors }];
  const plot = stackedPlot(periods, seconds, layers, "count");
  return (
    periods.some(({ errors }) => errors) &&
    card("Failed calls", chart("Failed calls over time", plot, "short"))
  );
}

function answersCard({ classes, answers, periods }, seconds) {
  if (!periods.some((period) => period.answers.length)) return null;
  const commonest = [...answers.keys()].sort((a, b) => answers[b] - answers[a]);
  const layer = (label, own, indices) => ({
    label,
    colour: own,
    read: (period) =>
      sum(indices.map((index) => period.answers[index] ?? 0)) / (sum(period.answers) || 1),
  });
  const named = commonest.slice(0, MOST_CLASSES).sort((a, b) => a - b);
  const others = commonest.slice(MOST_CLASSES);
  const layers = named.map((index, at) => layer(classes[index], colour(at), [index]));
  if (others.length) layers.push(layer(`${others.length} others`, NEUTRAL, others));
  return card(
    "Answers",
    chart("Answers over time", stackedPlot(periods, seconds, layers, "share"), "short"),
    legend(entries(layers, "square")),
  );
}

function qualityCard({ periods, observed, classes }, seconds, expected) {
  const metric = classes?.length ? "accuracy" : observed?.metric || "rmse";
  const lines = [
    {
      label: "Observed, from feedback",
      colour: colour(2),
      read: (period) => period.observed[metric],
    },
    {
      label: "Estimated, with no labels",
      colour: colour(4),
      read: (period) => period.estimated_accuracy,
    },
  ].filter(({ read }) => periods.some((period) => read(period) != null));
  const title = capital(words(metric));
  if (!lines.length)
    return card(
      title,
      empty(
        "It has no figure yet. To measure it, predict with ",
        h("code", "ids"),
        " and send ",
        h("code", "feedback"),
        ".",
      ),
    );
  const plot = trendPlot(periods, seconds, lines, metric === "accuracy" ? "share" : "", expected);
  const level = expected == null ? [] : [["On held-out rows, in training", "dashed"]];
  return card(
    title,
    chart(`${title} over time`, plot, "short"),
    legend([...entries(lines, "line"), ...level]),
  );
}

function latencyCard({ periods }, seconds) {
  const line = (label, name, index) => ({
    label,
    colour: colour(index),
    read: ({ calls, latency }) => (calls && latency ? latency[name] : null),
  });
  const lines = [line("Median", "median", 0), line("95th percentile", "p95", 1)];
  if (!periods.some((period) => lines[0].read(period) !== null)) return null;
  return card(
    "Latency",
    chart("Latency over time", trendPlot(periods, seconds, lines, "seconds"), "short"),
    legend(entries(lines, "line")),
  );
}

export const trendCards = (report, seconds, expectedAccuracy) =>
  report.periods.length > 0 &&
  [trafficCard, qualityCard, answersCard, latencyCard, failuresCard].map((make) =>
    make(report, seconds, expectedAccuracy),
  );
