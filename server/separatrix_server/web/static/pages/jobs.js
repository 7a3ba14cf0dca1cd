import { poll } from "../api.js";
import { fill, h } from "../dom.js";
import { count, headline, moment, words } from "../format.js";
import { compareLink, jobLink, jobsLink, withQuery } from "../links.js";
import { timeTaken } from "../views/job-report.js";
import { welcome } from "../views/welcome.js";
import { empty, heading, pager, stateBadge, table } from "../widgets.js";
import { MOST_COMPARED } from "./compare.js";

const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

function result({ model, failure }) {
  if (model) return [words(model.stop_reason), headline(model)].filter(Boolean).join(" · ");
  return failure && words(failure.reason).toLowerCase();
}

/** The button that compares jobs, and a way to make the box that chooses one. */
function selection() {
  const chosen = new Set();
  const onclick = () => (location.hash = compareLink([...chosen]));
  const button = h(
    "button",
    { disabled: true, title: `Tick from 2 to ${MOST_COMPARED} jobs`, onclick },
    "Compare",
  );
  const box = ({ id, name }) => {
    const onchange = ({ target }) => {
      chosen[target.checked ? "add" : "delete"](id);
      button.disabled = chosen.size < 2 || chosen.size > MOST_COMPARED;
    };
    return h("input", {
      type: "checkbox",
      checked: chosen.has(id),
      "aria-label": `Compare ${name}, job ${id.slice(0, 8)}`,
      onchange,
    });
  };
  return { button, box };
}

function stateFilter({ name, state }) {
  const onchange = ({ target }) => (location.hash = jobsLink({ name, state: target.value }));
  const options = STATES.map((each) => h("option", { selected: each === state }, each));
  return h(
    "select",
    { "aria-label": "State", onchange },
    h("option", { value: "" }, "All states"),
    options,
  );
}

function jobsTable(jobs, box) {
  const columns = [
    [h("span.unseen", "Compare"), box],
    [
      "Model",
      (job) => h("a", { href: jobLink(job.id) }, job.name, job.model && `:${job.model.version}`),
    ],
    ["State", (job) => stateBadge(job.state)],
    ["Algorithm", (job) => (job.model ?? job).algorithm.name, "wide"],
    ["Result", (job) => h("span.faint", result(job)), "wide"],
    ["Rows", (job) => count(job.rows), "number.wide"],
    ["Time", timeTaken, "number.wide"],
    ["Submitted", (job) => h("span.faint", moment(job.create_time)), "number.wide"],
  ];
  return table(columns, jobs);
}

export function jobsPage({ main, signal, session, query: { name, state, page } }) {
  const { button, box } = selection();
  const list = h("section.card.list");
  const subtitle = name && [
    `Of ${name} alone. `,
    h("a", { href: jobsLink({ state }) }, "Show all"),
  ];
  const actions = [stateFilter({ name, state }), button];
  return poll(withQuery("jobs", { name, state, page }), signal, ({ jobs, next_page }) => {
    if (!jobs.length && !(name || state || page))
      return fill(main, heading("Jobs"), welcome(session));
    if (!list.isConnected) fill(main, heading("Jobs", { subtitle, actions }), list);
    const pages = pager(page, next_page, (token) => jobsLink({ name, state, page: token }));
    fill(list, jobs.length ? jobsTable(jobs, box) : empty("No job matches."), pages);
  });
}
