import { get, poll } from "../api.js";
import { JobLog } from "./job-log.js";

/** Calls show(job, log) whenever either has changed. The log is read from where it had got to. */
export function followJob(id, signal, show) {
  const log = new JobLog();
  return poll(`jobs/${id}`, signal, async (job) => {
    while (log.sequence < job.last_sequence) {
      log.append(await get(`jobs/${id}/log?after=${log.sequence}`, { signal }));
    }
    await show(job, log);
  });
}
