import { curves } from "../charts/curves.js";
import { colour } from "../charts/marks.js";
import { JobLog } from "../log/job-log.js";
import { getJob, readLog } from "../log/read.js";
import { unlessMissing } from "../server/http.js";
import { h, memo } from "../ui/dom.js";
import { count, listed, words } from "../ui/format.js";
import { jobLink, jobsLink, setQuery } from "../ui/links.js";
import { table } from "../ui/table.js";
import {
  card,
  controlledCard,
  empty,
  heading,
  link,
  notice,
  stateBadge,
  swatch,
  tagList,
} from "../ui/widgets.js";
import { ruleSettings } from "../views/decisions.js";
import { linesOf, timeTaken } from "../views/job-report.js";
import { settingsOf } from "../views/outcome.js";
import { scoreboard } from "../views/scores.js";

export const MOST_COMPARED = 8;

/** A name that all the jobs share is left out. */
function titleOf({ id, name, model }, jobs) {
  if (jobs.every((job) => job.name === name))
    return model ? `Version ${model.version}` : `Job ${id.slice(0, 6)}`;
  return model ? `${name}:${model.version}` : `${name} (${id.slice(0, 6)})`;
}

function described({ algorithm, model, rows }) {
  const tags = Object.entries(model?.tags ?? {}).map(([key, value]) => [`tag ${key}`, value]);
  const results = model && {
    features: count(model.features),
    validation_rows: count(model.validation?.rows ?? 0),
    candidates: String(model.leaderboard.length),
    ...ruleSettings(model),
  };
  return {
    ...settingsOf(model?.algorithm ?? algorithm, model),
    rows: count(rows),
    ...results,
    ...Object.fromEntries(tags),
  };
}

/** A parameter is only compared among the jobs of its algorithm. */
function differences(job, jobs) {
  const [own, all] = [described(job), jobs.map(described)];
  const { params } = job.model?.algorithm ?? job.algorithm;
  const rivals = (key) =>
    all.filter((other) => !(key in params) || other.algorithm === own.algorithm);
  const differing = Object.keys(own).filter((key) =>
    rivals(key).some((other) => other[key] !== own[key]),
  );
  if (!differing.length) return h("span.faint", "nothing that is recorded");
  return tagList(differing.map((key) => [words(key), own[key]]));
}

function summary(jobs) {
  const versions = jobs.map(({ model }) => model).filter(Boolean);
  const scores = scoreboard(versions, (metric) => setQuery({ metric }));
  const score = scores.metric && scores.column(versions);
  const name = (job, index) =>
    h("div.named", swatch("line", colour(index)), link(jobLink(job.id), titleOf(job, jobs)));
  const columns = [
    { title: "Job", cell: name, classes: "main" },
    { title: "State", cell: (job) => stateBadge(job.state), classes: "bare" },
    { title: "What differs", cell: (job) => differences(job, jobs), classes: "full" },
    score && { ...score, cell: (job) => score.cell(job.model) },
    { title: "Time", cell: timeTaken, classes: "number" },
  ];
  return controlledCard(
    "Results",
    scores.chooser,
    table(columns, jobs, { key: (job) => job.id }),
    scores.explanation,
  );
}

/**
 * Of a search, only the winner is drawn, and of `auto` only the blend. The jobs take turns, so that
 * none crowds out the others.
 */
function curvesOf(jobs, logs) {
  const all = jobs.flatMap((job, index) => {
    const key = titleOf(job, jobs);
    const candidates = job.algorithm.name === "auto" ? 0 : 1;
    const lines = linesOf(job, logs.get(job.id), () => "").filter(({ rank }) => rank < candidates);
    return lines.map((line, turn) => ({
      ...line,
      turn,
      key,
      label: `${key}, ${line.label}`,
      colour: colour(index),
    }));
  });
  return curves(
    all.sort((a, b) => a.turn - b.turn),
    true,
  );
}

export function comparePage(subject) {
  const ids = [...new Set(subject.split(",").filter(Boolean))].slice(0, MOST_COMPARED);
  const logs = new Map(ids.map((id) => [id, new JobLog()]));
  const drawn = memo((jobs) => curvesOf(jobs, logs));

  async function load(signal, show) {
    const found = await Promise.all(ids.map((id) => getJob(id, signal).catch(unlessMissing)));
    const data = () => ({
      jobs: found.filter(Boolean),
      unknown: ids.filter((_, at) => !found[at]),
    });
    for (const job of data().jobs) await readLog(job, logs.get(job.id), signal, () => show(data()));
    return data();
  }

  const view = ({ jobs, unknown }) => [
    heading("Compare jobs", {
      subtitle: listed([...new Set(jobs.map((job) => job.name))]),
      actions: link(jobsLink(), "All jobs"),
    }),
    unknown.length > 0 &&
      notice("warn", `There is no job ${listed(unknown, MOST_COMPARED)}. It may have been pruned.`),
    jobs.length > 0 && [
      summary(jobs),
      card("Curves", drawn(jobs) ?? empty("None of these jobs has a curve.")),
    ],
  ];

  const everySeconds = (data) =>
    data?.jobs.some(({ state }) => state === "running") ? 0 : Infinity;
  return { load, view, everySeconds, title: () => "Compare jobs" };
}
