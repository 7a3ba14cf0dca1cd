// What is in this version: how good it is, what it goes by, and what `auto` or a search built.

import { call, may } from "../../server/calls.js";
import { bars } from "../../ui/bars.js";
import { h } from "../../ui/dom.js";
import { bytes, count, percent } from "../../ui/format.js";
import { jobLink, versionLink } from "../../ui/links.js";
import { remote } from "../../ui/remote.js";
import {
  awaited,
  caption,
  card,
  controlledCard,
  empty,
  facts,
  link,
  notice,
  tagsOf,
  trainWith,
} from "../../ui/widgets.js";
import { ruleSentences } from "../../views/decisions.js";
import { evaluationCards, evaluationTiles } from "../../views/evaluation.js";
import { HeaviestCard } from "../../views/heaviest.js";
import { leaderboardCard } from "../../views/leaderboard.js";
import { parametersCard, stopNotice } from "../../views/outcome.js";

const MOST_COLUMNS = 12;

function importanceBars({ columns, positions, shares }) {
  const pairs = shares
    .slice(0, MOST_COLUMNS)
    .map((share, at) => [columns[at] ?? `column ${positions[at]}`, share]);
  if (!shares[0]) return empty("No column moves its answers.");
  const cut =
    shares.length > MOST_COLUMNS &&
    ` These are the first ${MOST_COLUMNS} of ${count(shares.length)}.`;
  return [bars(pairs, percent), caption("Each column's share of what moves the answers.", cut)];
}

function aboutCard(version) {
  const { name, rows, inputs, features, classes, size_bytes, parent_version, job_id, positive } =
    version;
  const parent =
    parent_version > 0 && link(versionLink(name, parent_version), `version ${parent_version}`);
  return controlledCard(
    "About",
    job_id && may("GetJob") && link(jobLink(job_id), "See how it learned →"),
    facts({
      rows,
      columns: inputs,
      features,
      classes: classes?.length || null,
      positive_class: positive?.[0],
      size: bytes(size_bytes),
      [job_id ? "updated_from" : "revised_from"]: parent,
    }),
    version.decisions && classes?.length > 0 && h("p", ruleSentences(version)),
    tagsOf(version),
  );
}

const unmeasured = () =>
  notice(
    "",
    "No rows were held out, so there is no fair figure or confusion matrix.",
    trainWith("validation=0.2", "get them"),
  );

export function detailsTab(model) {
  const importances = remote((reference) => call("GetImportances", { model: reference }));
  const heaviest = new HeaviestCard();

  function view(_, version) {
    const { validation, leaderboard, algorithm, metrics } = version;
    const reference = model.reference(version.version);
    return [
      validation ? evaluationTiles(validation) : unmeasured(),
      stopNotice(version),
      leaderboardCard(leaderboard, algorithm, version),
      h(
        "div.columns",
        card("What it goes by", awaited(importances(reference), importanceBars)),
        may("GetArrays") && heaviest.view(reference),
      ),
      h("div.columns", evaluationCards(validation)),
      h("div.columns", aboutCard(version), parametersCard(algorithm, version)),
      Object.keys(metrics).length > 0 &&
        h("details.card", h("summary", "All figures"), facts(metrics)),
    ];
  }

  return { view };
}
