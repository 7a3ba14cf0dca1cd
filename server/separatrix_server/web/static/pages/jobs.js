import { call } from "../server/calls.js";
import { h } from "../ui/dom.js";
import { count, moment, words } from "../ui/format.js";
import { compareLink, currentQuery, jobLink } from "../ui/links.js";
import { List } from "../ui/list.js";
import { redraw } from "../ui/screen.js";
import { button, heading, link, select, stateBadge, tagsOf } from "../ui/widgets.js";
import { timeTaken } from "../views/job-report.js";
import { headline } from "../views/scores.js";
import { Welcome } from "../views/welcome.js";
import { MOST_COMPARED } from "./compare.js";

const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

const list = new List("jobs", 25);
/** The jobs to compare. They stay ticked through searches, pages and visits to other pages. */
const ticked = new Set();

function tickBox({ id, name }) {
  const onchange = ({ target }) => {
    ticked[target.checked ? "add" : "delete"](id);
    redraw();
  };
  return h("input", {
    type: "checkbox",
    checked: ticked.has(id),
    disabled: ticked.size >= MOST_COMPARED && !ticked.has(id),
    "aria-label": `Compare ${name}, job ${id.slice(0, 8)}`,
    onchange,
  });
}

function result({ model, failure }) {
  if (failure) return words(failure.reason).toLowerCase();
  return model && (headline(model) || words(model.stop_reason));
}

const title = ({ id, name, model }) => [
  link(jobLink(id), name, model && `:${model.version}`),
  tagsOf(model),
];

const COLUMNS = [
  { title: "Compare", cell: tickBox, classes: "untitled.tick" },
  { title: "Model", cell: title, classes: "main", order: "name", ascending: true },
  {
    title: "State",
    cell: (job) => stateBadge(job.state),
    classes: "bare",
    order: "state",
    ascending: true,
  },
  {
    title: "Algorithm",
    cell: (job) => job.algorithm.name,
    classes: "bare",
    order: "algorithm",
    ascending: true,
  },
  { title: "Result", cell: result, classes: "bare" },
  { title: "Rows", cell: (job) => count(job.rows), classes: "number", order: "rows" },
  { title: "Time", cell: timeTaken, classes: "number", order: "duration" },
  {
    title: "Submitted",
    cell: (job) => moment(job.create_time),
    classes: "number.faint.bare",
    order: "",
  },
];

function comparing() {
  const clear = () => {
    ticked.clear();
    redraw();
  };
  const open = () => (location.hash = compareLink([...ticked]));
  return [
    ticked.size > 0
      ? button(`Clear ${ticked.size} ticked`, clear, { classes: "plain" })
      : h("span.faint.small", `Tick up to ${MOST_COMPARED} jobs`),
    button("Compare", open, { disabled: ticked.size < 2 }),
  ];
}

function toolbar() {
  const { name, state = "" } = currentQuery();
  const states = [["", "All states"], ...STATES.map((each) => [each, each])];
  return h(
    "div.toolbar",
    list.searchBox("Name, algorithm, tag or date"),
    select("State", states, state, (chosen) => list.choose({ state: chosen })),
    name &&
      button(`Only ${name} ×`, () => list.choose({ name: "" }), {
        title: "Show every model's jobs",
      }),
    h("div.row.end", comparing()),
  );
}

export function jobsPage() {
  const welcome = new Welcome();
  return {
    async load(signal) {
      const { name, state, search } = currentQuery();
      const filter = { name, state: state && `JOB_STATE_${state.toUpperCase()}` };
      const page = await call("ListJobs", { ...filter, ...list.request }, signal);
      return { ...page, isEmpty: !(page.total_size || name || state || search) };
    },
    title: () => "Jobs",
    view: ({ jobs, total_size, isEmpty }) => [
      heading("Jobs"),
      isEmpty
        ? welcome.view()
        : h(
            "section.card",
            toolbar(),
            list.view(COLUMNS, jobs, total_size, { key: (job) => job.id }),
          ),
    ],
  };
}
