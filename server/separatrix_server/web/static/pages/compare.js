import { Curves } from "../charts/curves.js";
import { colour } from "../charts/marks.js";
import { fill, h } from "../dom.js";
import { headline } from "../format.js";
import { jobLink } from "../links.js";
import { followJob } from "../log/follow.js";
import { linesOf, timeTaken } from "../views/job-report.js";
import { card, heading, stateBadge, table } from "../widgets.js";

export const MOST_COMPARED = 8;

const title = ({ id, name, model }) =>
  model ? `${name}:${model.version}` : `${name} (${id.slice(0, 6)})`;

/** A job's parameters, less those that all the jobs of its algorithm agree on. */
function differences({ algorithm: { name, params } }, jobs) {
  const alike = jobs.filter((other) => other.algorithm.name === name);
  const differs = ([key, value]) =>
    alike.some((other) => String(other.algorithm.params[key]) !== String(value));
  return Object.entries(params)
    .filter(differs)
    .map(([key, value]) => `${key}=${value}`)
    .join(", ");
}

function summary(jobs) {
  const columns = [
    ["Job", (job) => h("a", { href: jobLink(job.id) }, title(job))],
    ["State", (job) => stateBadge(job.state)],
    [
      "Algorithm",
      (job) => [job.algorithm.name, " ", h("span.faint", differences(job, jobs))],
      "wide",
    ],
    ["Result", (job) => job.model && headline(job.model), "wide"],
    ["Time", timeTaken, "number.wide"],
  ];
  return table(columns, jobs);
}

function linesOfJob({ job, log }, index) {
  const lines = linesOf(
    log,
    (part) => `${title(job)} ${part}`,
    () => colour(index),
  );
  return lines.map((line) => ({ ...line, key: title(job) }));
}

export function comparePage({ main, signal, subject }) {
  const ids = [...new Set(subject.split(",").filter(Boolean))].slice(0, MOST_COMPARED);
  const [list, curves, followed] = [h("section.card.list"), new Curves(), new Map()];
  const show = (job, log) => {
    followed.set(job.id, { job, log });
    if (followed.size < ids.length) return;
    const all = ids.map((id) => followed.get(id));
    if (!list.isConnected)
      fill(main, heading("Compare jobs"), list, card("Curves", curves.element));
    fill(list, summary(all.map((each) => each.job)));
    // Dealt out in turn, so that a job with many planes cannot crowd out the others.
    const dealt = all
      .flatMap((each, index) => [...linesOfJob(each, index).entries()])
      .sort(([a], [b]) => a - b);
    curves.show(
      dealt.map(([, line]) => line),
      "None of these jobs has a curve.",
    );
  };
  return Promise.all(ids.map((id) => followJob(id, signal, show)));
}
