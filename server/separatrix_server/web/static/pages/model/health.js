// Is this model healthy?

import { call } from "../../server/calls.js";
import { h } from "../../ui/dom.js";
import {
  capital,
  count,
  duration,
  figure,
  percent,
  plural,
  sentence,
  words,
} from "../../ui/format.js";
import { currentQuery, modelLink, setQuery } from "../../ui/links.js";
import { caption, card, empty, link, notice, segments, select, tiles } from "../../ui/widgets.js";
import {
  warningsOf,
  driftWarnings,
  driftedVersions,
  expectedAccuracy,
} from "../../views/warnings.js";
import { DriftCard } from "./drift.js";
import { trendCards } from "./trends.js";

const REPORT_SECONDS = 5;
const WINDOWS = [
  [1, "1 hour"],
  [24, "24 hours"],
  [168, "7 days"],
  [720, "30 days"],
];

const chosenWindow = () =>
  WINDOWS.find(([hours]) => hours === Number(currentQuery().hours)) ?? WINDOWS[1];

export const failedCalls = ({ errors }) => Object.values(errors).reduce((a, b) => a + b, 0);

/** The list of models judges only the latest rows. What it warns of is said here too. */
function withLatest(found, latest) {
  if (!latest) return found;
  const isNew = ({ title }) => !found.some((each) => each.title === title);
  const where = `, in the latest rows${driftedVersions(latest, " of")}`;
  return [...found, ...driftWarnings(latest, where).filter(isNew)];
}

/** `own` is the report of `version`, whose accuracy in training is the one to keep up. */
function verdict(report, own, version, latest) {
  const inWindow = warningsOf(
    {
      ...report,
      errors: failedCalls(report),
      answers_drifted: report.answer_drift?.drifted,
      observed_accuracy: own?.observed?.metrics.accuracy,
      observed_rows: own?.observed?.rows,
    },
    version,
  );
  const found = withLatest(inWindow, latest);
  if (!found.length)
    return notice("good", h("strong", "No warnings."), " Nothing in these calls looks wrong.");
  return notice(
    found[0].tone,
    found.map(({ title, detail }) => h("span.line", h("strong", `${title}: `), `${detail}.`)),
  );
}

function observedTile({ metrics, metric, rows }) {
  const [name, value] =
    "accuracy" in metrics
      ? ["accuracy", percent(metrics.accuracy)]
      : [words(metric), figure(metrics[metric], 3)];
  return [`Observed ${name}`, value, `on ${plural(rows, "row")} with feedback`];
}

function summary(report) {
  const { calls, rows, latency, errors, estimated_accuracy, observed, unsure_rows } = report;
  const reasons = Object.entries(errors)
    .sort((a, b) => b[1] - a[1])
    .map(([reason]) => words(reason.toLowerCase()));
  return tiles(
    ["Rows answered", count(rows), `in ${plural(calls, "call")}`],
    observed && observedTile(observed),
    estimated_accuracy !== null && [
      "Estimated accuracy",
      percent(estimated_accuracy),
      "with no labels",
    ],
    unsure_rows > 0 && ["Unsure", percent(unsure_rows / rows), plural(unsure_rows, "row")],
    latency && ["Latency", duration(latency.median), `95% within ${duration(latency.p95)}`],
    ["Failed calls", count(failedCalls(report)), capital(reasons.slice(0, 3).join(", "))],
  );
}

function controls(model, versions) {
  const chosen = currentQuery().of ?? "";
  const numbers = new Set(
    [...versions.map(({ version }) => version), Number(chosen)].filter(Boolean),
  );
  const options = [
    ["", "All versions"],
    ...[...numbers].map((number) => [number, model.titleOf(number)]),
  ];
  return h(
    "div.row",
    (numbers.size > 1 || chosen) && select("Versions", options, chosen, (of) => setQuery({ of })),
    segments("Window", WINDOWS, chosenWindow()[0], (hours) => setQuery({ hours })),
  );
}

const noCalls = (model) =>
  card(
    `No calls in the last ${chosenWindow()[1].replace("1 ", "")}`,
    empty(
      "Traffic, drift and accuracy appear here once programs call it. Meanwhile you can ",
      link(modelLink(model.name, "record"), "try a record"),
      ".",
    ),
  );

export function healthTab(model) {
  const drift = new DriftCard();

  async function load(signal, listing) {
    const [hours] = chosenWindow();
    const of = parseInt(currentQuery().of);
    const monitor = (reference) => call("Monitor", { model: reference, hours }, signal);
    const all = await monitor(model.name);
    const number = of > 0 ? of : listing.aliases.live;
    const own = all.versions.find(({ version }) => version === number);
    const version = own && (await model.summary(number, listing, signal));
    const [health] = (await call("ListHealth", { names: [model.name] }, signal)).health;
    if (!(of > 0)) return { ...all, own, version, latest: health };
    // A Health does not say which column drifted in which version.
    const latest = String(health.drifted_versions) === String(of) && health;
    // Of many versions, only some come with their periods.
    const lacksPeriods = own && !own.periods.length;
    const report = lacksPeriods ? (await monitor(model.reference(of))).report : own;
    return { ...all, own, version, latest, report };
  }

  const body = ({ report, own, version, latest, period_seconds }) => [
    verdict(report, own, version, latest),
    summary(report),
    report.drifted.length > 0 && drift.view(report),
    h(
      "div.columns",
      { key: period_seconds },
      trendCards(report, period_seconds, expectedAccuracy(version)),
    ),
    report.drifted.length === 0 && drift.view(report),
    report.notes.map((note) => caption(sentence(note))),
  ];

  const view = (data) => [
    h("div.heading", h("h2", "Is this model healthy?"), controls(model, data.versions)),
    data.report?.calls ? body(data) : noCalls(model),
  ];

  return { load, view, everySeconds: () => REPORT_SECONDS };
}
