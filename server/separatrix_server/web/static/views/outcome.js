// What is said of a fit on both its job's page and its version's.

import { h } from "../ui/dom.js";
import { figure, percent, words } from "../ui/format.js";
import { card, facts, notice } from "../ui/widgets.js";

const STOP_REASONS = {
  converged: ["good", "Converged.", "The fit reached its solution."],
  not_separable: [
    "warn",
    "Not separable.",
    "No plane separates the classes, so the best weights seen were kept.",
  ],
  no_progress: ["warn", "No progress.", "The fit had stopped improving."],
  iteration_limit: [
    "warn",
    "Iteration limit.",
    "The fit used up its iterations before it converged.",
  ],
  stopped: ["", "Stopped.", "The fit was stopped on request, and the model so far was kept."],
  separated: [
    "warn",
    "Separated.",
    "The classes are separated, so the loss has no optimum without a penalty.",
  ],
  early_stopping: [
    "good",
    "Stopped early.",
    "The held-out rows had stopped improving, and the best model was kept.",
  ],
  time_limit: ["warn", "Time limit.", "The fit used up its time before it converged."],
};

/** Why the fit stopped, with the server's notes. */
export function stopNotice({ stop_reason, notes }, more = "") {
  const [tone, title, meaning] = STOP_REASONS[stop_reason] ?? ["", "", ""];
  const lines = notes.map((note) => h("span.note", note));
  return (
    Boolean(title || more || notes.length) &&
    notice(tone, h("strong", title), ` ${meaning} ${more}`, lines)
  );
}

/** How a version was asked for, as names and texts. Until there is a version, only the algorithm. */
export function settingsOf({ name, params }, version) {
  const { scale, seed, metric, time_column, group_column } = version ?? {};
  const all = { algorithm: name, ...params, scale, seed, metric, time_column, group_column };
  const given = Object.entries(all).filter(([, value]) => value !== undefined && value !== "");
  return Object.fromEntries(given.map(([key, value]) => [key, String(value)]));
}

export const parametersCard = (algorithm, version) =>
  card("Parameters", facts(settingsOf(algorithm, version)));

export function comparisonSentence({ metric, candidate, live, live_version, confidence }) {
  if (live === null) return `Version ${live_version} could not score its validation rows.`;
  const scores = `Its ${words(metric)} was ${figure(candidate)}, and that of version ${live_version} was ${figure(live)}.`;
  return confidence === null
    ? scores
    : `${scores} The confidence that it is better is ${percent(confidence)}.`;
}

/** Why a job's version did not go live, if it was meant to: a clause that follows "because". */
export function whyHeldBack({ held_back, comparison, failure }) {
  if (held_back) return held_back;
  if (failure?.reason === "BREAKS_CALLERS") return "it did not suit the live version's callers";
  return comparison && !comparison.better
    ? `it did not beat version ${comparison.live_version}`
    : "";
}
