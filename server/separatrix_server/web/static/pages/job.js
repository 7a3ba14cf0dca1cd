import { JobLog } from "../log/job-log.js";
import { getJob, readLog } from "../log/read.js";
import { call } from "../server/calls.js";
import { refresh } from "../server/follow.js";
import { unlessMissing } from "../server/http.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { jobsLink, versionLink } from "../ui/links.js";
import { showToast } from "../ui/toast.js";
import { button, deadEnd, link, notice } from "../ui/widgets.js";
import { JobReport, isUnfinished, jobHeading, promotion } from "../views/job-report.js";

const ENDINGS = {
  keep: {
    title: "Stop this fit and keep its model?",
    effect:
      "The model so far is stored as a new version. By default it goes live only if no version is live.",
    action: "Stop and keep the model",
  },
  cancel: {
    title: "Cancel this fit?",
    effect: "Its work so far is lost, and no version is stored. What is live does not change.",
    action: "Cancel the fit",
    danger: true,
  },
};

function alreadyEnded(job) {
  if (job.state === "succeeded") return `The fit had already finished. ${promotion(job)}`;
  return job.state === "failed"
    ? "The fit had already failed."
    : "The fit was cancelled, and no model was kept.";
}

/** `latest()` is the job as the page last saw it. */
function askToEnd(latest, keep) {
  const { effect, ...words } = ENDINGS[keep ? "keep" : "cancel"];
  ask({
    ...words,
    effect: () => h("p", effect),
    outdated: () => !isUnfinished(latest()) && alreadyEnded(latest()),
    async run() {
      const { job } = await call("CancelJob", { job_id: latest().id, keep });
      await refresh();
      const asAsked = keep ? job.model?.stop_reason === "stopped" : job.state === "cancelled";
      if (!asAsked) showToast("warn", alreadyEnded(job));
    },
  });
}

async function isDeleted({ name, model }, signal) {
  if (!model) return false;
  return !(await call("GetModel", { model: `${name}:${model.version}` }, signal).catch(
    unlessMissing,
  ));
}

export function jobPage(id) {
  const [log, report] = [new JobLog(), new JobReport()];
  let [job, picture, stage] = [null, null, ""];

  async function load(signal, show) {
    const found = await getJob(id, signal);
    const deleted = await isDeleted(found, signal);
    const reached = `${found.state} ${found.attempt} ${deleted}`;
    if (reached !== stage || !picture)
      picture = JSON.parse((await call("GetPicture", { job_id: id }, signal)).json);
    [job, stage] = [found, reached];
    await readLog(job, log, signal, () => show({ deleted }));
    return { deleted };
  }

  function actions(deleted) {
    const version = job.model?.version;
    return [
      job.state === "running" && button("Stop and keep", () => askToEnd(() => job, true)),
      isUnfinished(job) &&
        button("Cancel", () => askToEnd(() => job, false), { classes: "danger" }),
      version && !deleted && link(versionLink(job.name, version), `Open version ${version} →`),
    ];
  }

  const deletion = () =>
    notice(
      "warn",
      `Version ${job.model.version} of ${job.name} has since been deleted. `,
      link(jobsLink({ name: job.name }), "See the name's other jobs"),
      ".",
    );

  return {
    load,
    everySeconds: () => (job?.state === "running" ? 0 : Infinity),
    title: () => job.name,
    view: ({ deleted }) => [
      jobHeading(job, actions(deleted)),
      deleted && deletion(),
      report.view(job, log, picture),
    ],
    errorView: ({ status }) =>
      status === 404 &&
      deadEnd(
        "There is no such job",
        "It may have been pruned, or deleted with its model.",
        link(jobsLink(), "All jobs"),
      ),
  };
}
