// Is anything wrong? Names are few, so the page has them all, and searches and sorts them itself.

import { call, callForAll, may } from "../server/calls.js";
import { h } from "../ui/dom.js";
import { count, moment, percent, plural } from "../ui/format.js";
import { modelLink } from "../ui/links.js";
import { List } from "../ui/list.js";
import { badge, heading, link, tagsOf } from "../ui/widgets.js";
import { warningsOf } from "../views/warnings.js";
import { headline } from "../views/scores.js";
import { Welcome } from "../views/welcome.js";

const NAMES_IN_A_CALL = 1000;
const HEALTH_SECONDS = 10;
const SEVERITY = { bad: 10, warn: 1 };

const list = new List("models", 25);

const ORDERS = {
  "": (model) =>
    model.warnings.reduce((sum, { tone }) => sum + SEVERITY[tone], model.health.calls ? 0.5 : 0),
  name: (model) => model.name.toLowerCase(),
  rows: (model) => model.health.rows,
  accuracy: ({ health }) => health.observed_accuracy ?? health.estimated_accuracy,
  versions: (model) => model.version_count,
  trained: (model) => model.current.create_time,
};

function matches({ name, aliases, current, warnings }, search) {
  const tags = Object.entries(current.tags).map((pair) => pair.join("="));
  const found = warnings.map(({ title, detail }) => `${title} ${detail}`);
  const text = [name, current.algorithm.name, ...Object.keys(aliases), ...tags, ...found]
    .join(" ")
    .toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/** Those that have no value to sort by come last. */
function selected(models, { search, order_by, ascending }) {
  const key = Object.hasOwn(ORDERS, order_by) ? ORDERS[order_by] : ORDERS[""];
  const compare = (a, b) =>
    (a === null) - (b === null) || ((a > b) - (a < b)) * (ascending ? 1 : -1);
  return models.filter((model) => matches(model, search)).sort((a, b) => compare(key(a), key(b)));
}

function status({ aliases, health, warnings }) {
  if (warnings.length)
    return warnings.map(({ tone, title, detail }) =>
      h("div.warning", badge(title, tone), h("span.small.faint", detail)),
    );
  if (health.calls) return badge("No warnings", "good");
  return h("span.faint", aliases.live ? "No calls" : "Not live");
}

function traffic({ health: { rows, hourly_rows } }) {
  const most = Math.max(...hourly_rows);
  const hour = (each) => h("span", { style: { height: `${(100 * each) / most}%` } });
  return (
    rows > 0 &&
    h("div.traffic", h("span.spark", { "aria-hidden": "true" }, hourly_rows.map(hour)), count(rows))
  );
}

function accuracy({ health: { observed_accuracy, estimated_accuracy } }) {
  const [value, source] =
    observed_accuracy === null
      ? [estimated_accuracy, "estimated"]
      : [observed_accuracy, "observed"];
  return value !== null && [percent(value), " ", h("span.below.small.faint", source)];
}

function liveVersion({ aliases, rollout, version_count }) {
  const trial =
    rollout && (rollout.shadow ? "shadow rollout" : `${percent(rollout.share)} rollout`);
  return [
    `${aliases.live ?? "none"} `,
    h("span.faint", `of ${count(version_count)} `),
    trial && h("span.below", badge(trial, "busy")),
  ];
}

const identity = ({ name, current }) => [
  link(modelLink(name), name),
  h("div.small.faint", [current.algorithm.name, headline(current)].filter(Boolean).join(" · ")),
  tagsOf(current),
];

const COLUMNS = [
  { title: "Model", cell: identity, classes: "main", order: "name", ascending: true },
  { title: "Status", cell: status, classes: "bare.full", order: "" },
  { title: "Rows in 24 h", cell: traffic, classes: "number", order: "rows" },
  { title: "Accuracy", cell: accuracy, classes: "number", order: "accuracy", ascending: true },
  { title: "Live version", cell: liveVersion, classes: "number", order: "versions" },
  {
    title: "Trained",
    cell: ({ current }) => moment(current.create_time),
    classes: "number.faint",
    order: "trained",
  },
];

function verdict(models) {
  const troubled = models.filter((model) => model.warnings.length).length;
  if (troubled)
    return `${count(troubled)} of ${plural(models.length, "model")} ${troubled === 1 ? "needs" : "need"} a look.`;
  const called = models.some(({ health }) => health.calls);
  return called
    ? "Nothing looks wrong in the last 24 hours."
    : "No model has been called in the last 24 hours.";
}

async function loadModels(signal) {
  const models = await callForAll("ListModels", { abridged: true }, "models", signal);
  const health = [];
  for (let at = 0; at < models.length; at += NAMES_IN_A_CALL) {
    const names = models.slice(at, at + NAMES_IN_A_CALL).map(({ name }) => name);
    health.push(...(await call("ListHealth", { names }, signal)).health);
  }
  return models.map((model, at) => ({
    ...model,
    health: health[at],
    warnings: warningsOf(health[at], model.current),
  }));
}

export function modelsPage() {
  const welcome = new Welcome();

  function view(models) {
    if (!models.length && may("Train")) return [heading("Models"), welcome.view()];
    const [found, { skip }] = [selected(models, list.selection), list.selection];
    return [
      heading("Models", { subtitle: models.length > 0 && verdict(models) }),
      h(
        "section.card",
        h("div.toolbar", list.searchBox("Name, algorithm, tag or warning")),
        list.view(COLUMNS, found.slice(skip, skip + list.size), found.length, {
          key: ({ name }) => name,
        }),
      ),
    ];
  }

  return {
    load: loadModels,
    view,
    title: () => "Models",
    everySeconds: () => HEALTH_SECONDS,
    ignoresQuery: true,
  };
}
