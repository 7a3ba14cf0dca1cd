// Which version should be live?

import { getJob } from "../../log/read.js";
import { call, may } from "../../server/calls.js";
import { asResult, unlessMissing } from "../../server/http.js";
import { h } from "../../ui/dom.js";
import { count, moment, percent, words } from "../../ui/format.js";
import { versionLink } from "../../ui/links.js";
import { List } from "../../ui/list.js";
import { aliasBadge, controlledCard, link, tagsOf } from "../../ui/widgets.js";
import { whyHeldBack } from "../../views/outcome.js";
import { lowerIsBetter, scoreboard } from "../../views/scores.js";
import { pinnedIn } from "./model.js";
import { promoteButton } from "./moves.js";
import { rolloutButton, rolloutCard } from "./rollout.js";

const MOST_PINNED = 8;
const ROLLOUT_SECONDS = 5;
const CAUSES = {
  train: "Training",
  update: "An update",
  revise: "A revision",
  import: "An import",
  promote: "Promotion",
  rollback: "Rollback",
  alias: "Setting an alias",
  rollout: "Rollout",
  end_rollout: "End of rollout",
};

const versionList = new List("versions", 10);
const moveList = new List("changes", 10, "history-");

function change({ alias, from_version, to_version, share, shadow }) {
  if (alias === "rollout" && !to_version) return `The rollout of version ${from_version} ended`;
  if (alias === "rollout")
    return `Version ${to_version} ${shadow ? "began to shadow" : `was given ${percent(share)} of calls`}`;
  if (!to_version) return `${alias} was removed from version ${from_version}`;
  return [
    `Version ${to_version} became ${alias}`,
    from_version > 0 && h("span.faint", `, after version ${from_version}`),
  ];
}

const MOVE_COLUMNS = [
  { title: "Change", cell: change, classes: "main", order: "version" },
  {
    title: "Cause",
    cell: ({ cause }) => CAUSES[cause] ?? words(cause),
    order: "cause",
    ascending: true,
  },
  { title: "When", cell: ({ time }) => moment(time), classes: "number.faint", order: "" },
];

function identity(model, version, heldBack) {
  const { version: number, parent_version, job_id } = version;
  const roles = model.rolesOf(number);
  return [
    h(
      "div.row",
      link(versionLink(model.name, number), `Version\u00a0${number}`),
      roles.map((role) => aliasBadge(role)),
    ),
    parent_version > 0 &&
      h("div.small.faint", `${job_id ? "Updates" : "Revises"} version ${parent_version}`),
    heldBack &&
      !roles.includes("live") &&
      h("div.small.held", `Held back when it was trained, because ${heldBack}.`),
    tagsOf(version),
  ];
}

function versionsCard(model, { page, pinned, heldBack }) {
  const rows = [
    ...pinned,
    ...page.versions.filter(({ version }) => !pinned.some((each) => each.version === version)),
  ];
  const choose = (metric) => versionList.choose({ metric, order: "", ascending: "" });
  const { metric, chooser, explanation, column } = scoreboard(
    [...pinned, ...model.listing.versions],
    choose,
  );
  const actions = ({ version }) =>
    h("div.row.end.tight", rolloutButton(model, version), promoteButton(model, version));
  const columns = [
    {
      title: "Version",
      cell: (each) => identity(model, each, heldBack.get(each.job_id)),
      classes: "main",
      order: "",
    },
    {
      title: "Algorithm",
      cell: (each) => each.algorithm.name,
      classes: "bare",
      order: "algorithm",
      ascending: true,
    },
    { title: "Rows", cell: (each) => count(each.rows), classes: "number", order: "rows" },
    { title: "Stored", cell: (each) => moment(each.create_time), classes: "number.faint" },
    metric && { ...column(rows), order: `metric:${metric}`, ascending: lowerIsBetter(metric) },
    may("Promote") && { title: "Actions", cell: actions, classes: "untitled.full" },
  ];
  return controlledCard(
    "Versions",
    [versionList.searchBox("Algorithm, tag or date"), chooser],
    explanation,
    versionList.view(columns, rows, page.total_size, {
      key: (each) => each.version,
      mark: (each) => pinned.includes(each) && "marked",
    }),
  );
}

const historyCard = ({ moves, total_size }) =>
  controlledCard(
    "History",
    moveList.searchBox("Alias, cause or date"),
    moveList.view(MOVE_COLUMNS, moves, total_size, {
      key: (move) => `${move.revision} ${move.alias}`,
    }),
  );

export function versionsTab(model) {
  const { name } = model;
  /** Why each job's version was held back. An ended job does not change, so it is read once. */
  const heldBack = new Map();

  async function readJob(id, signal) {
    const job = await getJob(id, signal).catch(unlessMissing);
    heldBack.set(id, job && whyHeldBack(job));
  }

  /** A rollout that cannot be reported on can still be ended. */
  async function compare(state, signal) {
    const { value, error } = await asResult(call("Monitor", { model: name, hours: 1 }, signal));
    return error ? { state, error } : value.rollout;
  }

  async function load(signal, listing) {
    const one = (number) => model.summary(number, listing, signal);
    const [page, history, rollout, ...found] = await Promise.all([
      call("ListVersions", { name, ...versionList.request }, signal),
      call("ListMoves", { name, ...moveList.request }, signal),
      listing.rollout && compare(listing.rollout, signal),
      ...pinnedIn(listing).slice(0, MOST_PINNED).map(one),
    ]);
    const pinned = found.filter(Boolean);
    const unread = new Set(
      [...pinned, ...page.versions]
        .map(({ job_id }) => job_id)
        .filter((id) => id && !heldBack.has(id)),
    );
    if (may("GetJob")) await Promise.all([...unread].map((id) => readJob(id, signal)));
    return { page, pinned, history, heldBack, rollout };
  }

  const view = (data) => [
    h("h2", "Which version should be live?"),
    data.rollout && rolloutCard(model, data.rollout),
    versionsCard(model, data),
    historyCard(data.history),
  ];

  return { load, view, everySeconds: (data) => (data?.rollout ? ROLLOUT_SECONDS : Infinity) };
}
