// What may be wrong with a model, for the list of models and for a model's own page alike.

import { listed, percent } from "../ui/format.js";

// These are round figures, for a glance. Alerts have their own, in deploy/.
const FAILING_SHARE = 0.01;
const LEAST_FALL = 0.03;
const STANDARD_ERRORS = 3;

export const expectedAccuracy = (version) =>
  version && (version.metrics.validation_accuracy ?? version.metrics.out_of_fold_accuracy);

/** By more than the noise of both figures. */
function hasFallen(observed, rows, version) {
  const expected = expectedAccuracy(version);
  if (observed == null || expected == null) return false;
  const held = version.validation?.rows || version.rows;
  const pooled = (observed * rows + expected * held) / (rows + held);
  const error = Math.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / held));
  return expected - observed > Math.max(LEAST_FALL, STANDARD_ERRORS * error);
}

/** `where` follows each detail. The other fields are a Health's. */
export function driftWarnings({ drifted, answers_drifted }, where = "") {
  return [
    drifted.length > 0 && {
      tone: "warn",
      title: "Inputs have drifted",
      detail: listed(drifted) + where,
    },
    answers_drifted && {
      tone: "warn",
      title: "Answers have shifted",
      detail: `their mix has changed${where}`,
    },
  ].filter(Boolean);
}

/** Names the versions that have drifted, after `lead`. Empty if only the live one has. */
export function driftedVersions({ version, drifted_versions: numbers = [] }, lead) {
  if (numbers.every((number) => number === version)) return "";
  const noun = numbers.length > 1 ? "versions" : "version";
  return `${lead} ${noun} ${listed(numbers.toSorted((a, b) => a - b).map(String))}`;
}

/** `health` has the fields of a Health. Gives { tone, title, detail }, the gravest first. */
export function warningsOf(health, version) {
  const { calls, errors, observed_accuracy, observed_rows } = health;
  return [
    hasFallen(observed_accuracy, observed_rows, version) && {
      tone: "bad",
      title: "Accuracy has fallen",
      detail: `${percent(observed_accuracy)}, from ${percent(expectedAccuracy(version))} in training`,
    },
    errors > FAILING_SHARE * calls && {
      tone: "bad",
      title: "Calls fail",
      detail: `${percent(errors / calls)} of them`,
    },
    ...driftWarnings(health, driftedVersions(health, ", in")),
  ].filter(Boolean);
}
