// The page that `separatrix plot` writes.

import { fill } from "./dom.js";
import { JobLog } from "./log/job-log.js";
import { JobReport, jobHeading } from "./views/job-report.js";

const { job, log: encoded, picture } = JSON.parse(document.querySelector("#job").textContent);
const binary = atob(encoded);
const log = new JobLog();
log.append(new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at)).buffer);

const report = new JobReport();
fill(document.querySelector("main"), jobHeading(job), report.element);
report.show(job, log, picture);
