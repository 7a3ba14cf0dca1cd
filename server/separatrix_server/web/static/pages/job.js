import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { modelLink } from "../links.js";
import { followJob } from "../log/follow.js";
import { JobReport, isUnfinished, jobHeading } from "../views/job-report.js";
import { attempt } from "../widgets.js";

function actionsFor(job, outlet) {
  if (job.model)
    return h(
      "a",
      { href: modelLink(job.name, job.model.version) },
      `Open version ${job.model.version} →`,
    );
  const ending = (keep) => ({
    onclick: attempt(outlet, async () => void (await post(`jobs/${job.id}/cancel`, { keep }))),
  });
  return [
    job.state === "running" && h("button", ending(true), "Stop and keep"),
    isUnfinished(job) && h("button.danger", ending(false), "Cancel"),
  ];
}

export function jobPage({ main, signal, subject: id }) {
  const [top, outlet, report] = [h("div"), h("div.stack"), new JobReport()];
  let [stage, picture] = ["", null];
  return followJob(id, signal, async (job, log) => {
    const moved = stage !== `${job.state} ${job.attempt}`;
    if (moved || !picture) picture = await get(`jobs/${id}/picture`, { signal });
    if (!top.isConnected) fill(main, top, outlet, report.element);
    if (moved) fill(top, jobHeading(job, actionsFor(job, outlet)));
    stage = `${job.state} ${job.attempt}`;
    report.show(job, log, picture);
  });
}
