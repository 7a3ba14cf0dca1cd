// A candidate beside the live version: how they compare, and starting, changing and ending that.

import { may } from "../../server/calls.js";
import { whisker } from "../../ui/bars.js";
import { ask } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import {
  capital,
  count,
  duration,
  figure,
  moment,
  percent,
  plural,
  sentence,
  signed,
  spanOf,
  words,
} from "../../ui/format.js";
import { redraw } from "../../ui/screen.js";
import { table } from "../../ui/table.js";
import { showToast } from "../../ui/toast.js";
import {
  badge,
  button,
  caption,
  controlledCard,
  failure,
  field,
  notice,
  select,
  tiles,
} from "../../ui/widgets.js";
import { failedCalls } from "./health.js";
import { callAndRefresh, promoteButton, watchVersions } from "./moves.js";

const SHADOW = "shadow";
const SHARES = [0.01, 0.05, 0.1, 0.25, 0.5, 1];
const VERDICTS = {
  better: ["good", "better"],
  worse: ["bad", "worse"],
  no_clear_difference: ["", "no clear difference"],
  too_early: ["", "too early to tell"],
};

export function rolloutSentence(rollout) {
  if (!rollout) return "";
  const part = rollout.shadow ? "shadows it" : `answers ${percent(rollout.share)} of its calls`;
  return `Version ${rollout.candidate_version} ${part}.`;
}

function effect(model, version, choice) {
  const { name, live, candidate } = model;
  return [
    choice === SHADOW
      ? `Version ${version} will answer the same rows as version ${live}, and no caller will see its answers.`
      : `Version ${version} will answer ${percent(Number(choice))} of the calls to ${name} at once. Version ${live} stays live.`,
    candidate > 0 && candidate !== version && ` This ends the rollout of version ${candidate}.`,
  ];
}

/** What the page has seen. The server refuses a call with these fields once either has changed. */
const expectations = (model) => ({
  expected_version: model.live,
  expected_candidate: model.candidate,
});

function askToRollOut(model, version) {
  const { live, candidate } = model;
  const now = candidate === version ? model.listing.rollout : null;
  const shares = [...new Set([...SHARES, now?.share])].filter(Boolean).sort((a, b) => a - b);
  const options = [
    [SHADOW, "None: only shadow the live version"],
    ...shares.map((each) => [each, percent(each)]),
  ];
  const expected = expectations(model);
  let choice = now?.share || SHADOW;
  const choose = (chosen) => {
    choice = chosen;
    redraw();
  };
  ask({
    title: now
      ? `Change the rollout of version ${version}?`
      : `Try version ${version} on real calls?`,
    effect: () => [
      field("Share of calls", select("Share of calls", options, choice, choose)),
      h("p", effect(model, version, choice)),
    ],
    action: now ? "Change the rollout" : "Start the rollout",
    regardless: "Roll it out regardless",
    outdated: watchVersions(model),
    async run(force) {
      const part = choice === SHADOW ? { shadow: true } : { share: Number(choice) };
      const request = { model: model.reference(version), ...part, ...expected, force };
      const said = rolloutSentence((await callAndRefresh("Rollout", request)).rollout);
      showToast(
        "good",
        `Version ${live} stays live. ${said}`,
        () => rolloutSentence(model.listing.rollout) === said,
      );
    },
  });
}

export function rolloutButton(model, version) {
  const possible =
    may("Rollout") && model.live > 0 && version !== model.live && version !== model.candidate;
  return (
    possible &&
    button("Roll out", () => askToRollOut(model, version), {
      "aria-label": `Roll out version ${version}`,
    })
  );
}

function askToEnd(model) {
  const { name, live, candidate } = model;
  const expected = expectations(model);
  ask({
    title: `End the rollout of version ${candidate}?`,
    effect: () =>
      h(
        "p",
        `Version ${live} will answer every call to ${name}. Version ${candidate} stays stored.`,
      ),
    action: "End the rollout",
    outdated: watchVersions(model),
    async run() {
      await callAndRefresh("EndRollout", { name, ...expected });
      showToast(
        "good",
        `The rollout has ended, and version ${live} answers every call.`,
        () => !model.candidate && model.live === live,
      );
    },
  });
}

function sideBySide({ state, live, candidate, metric }) {
  const measures = [
    ["Rows answered", ({ rows }) => count(rows)],
    ["Failed calls", (report) => count(failedCalls(report))],
    [
      "Latency, 95th percentile",
      ({ latency, calls }) => calls > 0 && latency && duration(latency.p95),
    ],
    ["Estimated accuracy", ({ estimated_accuracy: value }) => value !== null && percent(value)],
    ["Rows with feedback", ({ observed }) => observed && count(observed.rows)],
    [
      `Observed ${words(metric)}`,
      ({ observed }) =>
        observed && metric in observed.metrics && figure(observed.metrics[metric], 3),
    ],
  ];
  const side = (title, report) => ({
    title,
    cell: ([, read]) => (report && read(report)) || "–",
    classes: "number",
  });
  const columns = [
    { title: "Measure", cell: ([name]) => name, classes: "untitled.faint" },
    side(`Live (${state.live_version})`, live),
    side(`Candidate (${state.candidate_version})`, candidate),
  ];
  const known = measures.filter(([, read]) =>
    [live, candidate].some((report) => report && read(report)),
  );
  return table(columns, known, { classes: "" });
}

function differences({
  agreement,
  compared_rows,
  dropped_rows,
  metric,
  lower_is_better,
  difference,
  interval,
}) {
  const reach =
    1.1 *
    Math.max(...[difference, interval?.low, interval?.high].map((each) => Math.abs(each ?? 0)));
  const range = interval && `${spanOf(interval, (end) => signed(end, 2))}, with 95% confidence`;
  const sides = ["worse", "no difference", "better"];
  return h(
    "div.stack",
    tiles(
      agreement !== null && [
        "Same answer",
        percent(agreement),
        `on ${plural(compared_rows, "row")}`,
      ],
      difference !== null && [
        `${capital(words(metric))}, candidate less live`,
        signed(difference, 2),
        range,
      ],
    ),
    difference !== null &&
      h(
        "div",
        whisker(difference, interval, [-reach, reach], true),
        h(
          "div.ends",
          (lower_is_better ? sides.reverse() : sides).map((side) => h("span", side)),
        ),
      ),
    dropped_rows > 0 &&
      caption(`${plural(dropped_rows, "row")} went unshadowed, because the server was busy.`),
  );
}

export function rolloutCard(model, comparison) {
  const { candidate_version: version, start_time } = comparison.state;
  const [tone, verdict] = VERDICTS[comparison.verdict] ?? VERDICTS.too_early;
  const controls = [
    may("Rollout") && button("Change the share", () => askToRollOut(model, version)),
    may("EndRollout") &&
      button("End the rollout", () => askToEnd(model), {
        classes: tone === "bad" ? "primary" : "",
      }),
    promoteButton(model, version, tone === "good" ? "primary" : ""),
  ];
  if (comparison.error)
    return controlledCard(`Rollout of version ${version}`, controls, failure(comparison.error));
  return controlledCard(
    [`Rollout of version ${version} `, badge(verdict, tone)],
    controls,
    notice(tone, sentence(comparison.summary)),
    h("div.columns.apart", sideBySide(comparison), differences(comparison)),
    caption(`Since ${moment(start_time)}.`),
  );
}
