// The candidates of a search, and the members of what `auto` built.

import { bar } from "../ui/bars.js";
import { h } from "../ui/dom.js";
import { capital, duration, figure, plural, sentence, words } from "../ui/format.js";
import { scrolling, table } from "../ui/table.js";
import { badge, caption, card } from "../ui/widgets.js";
import { metricName } from "./scores.js";

const MOST_FOLDS = 10;

/** `more` is a column that comes after the name. */
function board(title, candidates, metric, { winner, more }) {
  const name = (each) => [
    h("div.row", each.name, each === winner && badge("winner", "good")),
    each.dropped && h("div.small.faint", sentence(each.dropped)),
  ];
  const folds = ({ fold_scores }) =>
    fold_scores.slice(0, MOST_FOLDS).map((each) => figure(each, 3));
  const columns = [
    { title, cell: name, classes: "main" },
    more,
    {
      title: `Mean ${words(metric)}`,
      cell: (each) => each.fold_scores.length > 0 && figure(each.score),
      classes: "number",
    },
    { title: "By fold", cell: (each) => h("span.faint.small", folds(each).join(" · ")) },
    candidates.some((each) => each.seconds) && {
      title: "Time",
      cell: (each) => duration(each.seconds),
      classes: "number",
    },
  ];
  const options = { key: (each) => each.name, mark: (each) => each === winner && "marked" };
  return table(columns, candidates, options);
}

function blendCard(members, metric, version) {
  const kept = members.filter(({ weight }) => weight);
  const own = version?.metrics[`out_of_fold_${metric}`];
  const weight = ({ weight }) =>
    weight
      ? h("div.weight", bar(weight / members[0].weight), figure(weight, 2))
      : h("span.faint", "left out");
  const summary = version
    ? `It tried ${plural(members.length, "model")}, and ${kept.length > 1 ? `blends ${kept.length} of them` : "kept one"}.`
    : `It has tried ${plural(members.length, "model")} so far.`;
  return card(
    "What did auto build?",
    h(
      "p",
      summary,
      own !== undefined && ` On the folds, the result's ${metricName(metric)} is ${figure(own)}.`,
    ),
    board("Model", members, metric, { more: { title: "Weight", cell: weight } }),
    kept.length > 1 &&
      caption("The blend adds its members' log probabilities, each times its weight."),
  );
}

/** `version` is the result, once there is one. */
export function leaderboardCard(candidates, algorithm, version) {
  if (!candidates.length) return null;
  const metric = version?.metric || candidates[0].metric || "score";
  if (algorithm.name === "auto") return blendCard(candidates, metric, version);
  return card(
    "Leaderboard",
    scrolling(
      "The candidates",
      board("Candidate", candidates, metric, { winner: version && candidates[0] }),
    ),
    caption(
      `${capital(plural(candidates.length, "candidate"))} by ${metricName(metric)}, the best first.`,
    ),
  );
}
