// Where should the threshold be? The figures are the server's own, from a dry run of Revise, so they
// are those that the stored version will have.

import { call, may } from "../../server/calls.js";
import { refresh } from "../../server/follow.js";
import { h } from "../../ui/dom.js";
import { percent, plural } from "../../ui/format.js";
import { setQuery } from "../../ui/links.js";
import { Action, remote } from "../../ui/remote.js";
import { redraw } from "../../ui/screen.js";
import { showToast } from "../../ui/toast.js";
import { button, caption, card, empty, failure, tiles, trainWith } from "../../ui/widgets.js";
import { ruleSentences } from "../../views/decisions.js";
import { curveCards, operatingPoint } from "../../views/ranking-curves.js";

const LIKELIER = 0.5;

/** The shares that a version's rules give, and the rows that they are from. Null if it has none. */
function figuresOf({ validation, decisions }) {
  if (validation) {
    const { accuracy, answered_share = 1, answered_accuracy } = validation.metrics;
    const rows = plural(validation.rows, "validation row");
    return { accuracy, answered_share, answered_accuracy, ...operatingPoint(validation), rows };
  }
  if (!("accuracy" in (decisions?.expected ?? {}))) return null;
  return {
    answered_share: 1,
    ...decisions.expected,
    rows: plural(decisions.held_rows, "held-out row"),
  };
}

function figureTiles(now, stored, label) {
  const tile = (title, name, meaning) => {
    const before = stored?.[name] !== undefined && now[name] !== undefined && percent(stored[name]);
    const value = now[name] === undefined ? "–" : percent(now[name]);
    return [
      title,
      value,
      [meaning, h("span.below", before && before !== value && `${before} as stored`)],
    ];
  };
  return tiles(
    "recall" in now && tile("Recall", "recall", `of true “${label}” rows are found`),
    "recall" in now && tile("Precision", "precision", `of “${label}” answers are right`),
    "recall" in now && tile("Flagged", "positive_share", `of rows get “${label}”`),
    tile("Answered", "answered_share", "of rows are not unsure"),
    now.answered_share < 1
      ? tile("Accuracy", "answered_accuracy", "of those are right")
      : tile("Accuracy", "accuracy", "of rows are right"),
  );
}

/** A slider, and a box for a finer value. `text` is as it was typed. */
function slider(label, text, set) {
  const shared = { min: 0, max: 1, value: text, oninput: ({ target }) => set(target.value) };
  return h(
    "div.slider",
    h("span", label),
    h("input", { type: "range", step: 0.01, "aria-label": label, ...shared }),
    h("input", { type: "number", step: "any", "aria-label": `${label}, exactly`, ...shared }),
  );
}

const isProbability = (text) => text !== "" && Number(text) >= 0 && Number(text) <= 1;

/** The fields of a ReviseRequest. A rule that is set but empty is removed. */
function changes({ threshold, below }) {
  return {
    ...(threshold !== undefined && { decide: { threshold: Number(threshold) } }),
    ...(below !== undefined && { abstain: Number(below) ? { below: Number(below) } : {} }),
  };
}

function obstacle({ classes, has_probabilities, decisions, validation }) {
  if (!classes?.length) return "This version answers with numbers, not classes.";
  if (has_probabilities || decisions?.held_rows || validation) return null;
  return ["This version has no probabilities.", trainWith("calibrate=True", "give it some")];
}

export function thresholdTab(model) {
  const preview = remote(
    async (request) => (await call("Revise", { ...request, dry_run: true })).model,
  );
  const storing = new Action();
  /** What has been moved, as text, and for which version. */
  let [moved, movedFor] = [{}, 0];

  function move(values) {
    [moved, storing.error] = [values, null];
    redraw();
  }

  async function store(request) {
    const { version } = (await call("Revise", { ...request, promote: "PROMOTION_NEVER" })).model;
    setQuery({ version });
    await refresh();
    const next = may("Promote")
      ? "Promote it or roll it out when you are ready."
      : "An admin can promote it.";
    showToast(
      "good",
      `It is stored as version ${version}, and is not live. ${next}`,
      () => model.live !== version,
    );
  }

  function sliders({ decisions, classes, positive }) {
    const shown = (value) => String(Number(value.toPrecision(4)));
    const one = (label, name, stored) =>
      slider(label, moved[name] ?? shown(stored), (text) => move({ ...moved, [name]: text }));
    return [
      classes.length === 2 &&
        positive &&
        one(
          `Answer “${positive[0]}” from a probability of`,
          "threshold",
          decisions?.threshold ?? LIKELIER,
        ),
      one("Be unsure below a probability of", "below", decisions?.below ?? 0),
    ];
  }

  function actions(request, isReady) {
    const keep = () => isReady && storing.run(() => store(request));
    return h(
      "div.row",
      button("Store as a new version", keep, {
        classes: "primary",
        "aria-disabled": String(!isReady || storing.busy),
      }),
      Object.keys(moved).length > 0 && button("Reset", () => move({})),
      caption("It will not be live until you promote it."),
    );
  }

  function view(_, version) {
    if (obstacle(version)) return card("There is no threshold to set", empty(obstacle(version)));
    if (movedFor !== version.version) [moved, movedFor] = [{}, version.version];
    const texts = Object.values(moved);
    const request = { model: model.reference(version.version), ...changes(moved) };
    const isValid = texts.every(isProbability);
    const { value, earlier, error } = texts.length && isValid ? preview(request) : {};
    const shown = value ?? (earlier?.parent_version === version.version ? earlier : version);
    const figures = figuresOf(shown);
    return [
      h(
        "section.card",
        { "aria-busy": String(texts.length > 0 && isValid && !value && !error) },
        h("p", ruleSentences(version)),
        may("Revise") && sliders(version),
        isValid
          ? failure(error ?? storing.error)
          : failure({ message: "a probability is from 0 to 1" }),
        figures && figureTiles(figures, figuresOf(version), version.positive?.[0]),
        figures ? caption(`On ${figures.rows}.`) : noFigures(version),
        may("Revise") && actions(request, Boolean(value)),
      ),
      shown.validation && h("div.columns.narrow", curveCards(shown.validation)),
    ];
  }

  return { view };
}

function noFigures({ decisions }) {
  if (decisions?.held_rows)
    return may("Revise") && caption("Move a slider to see what it would do.");
  return caption(
    "This version keeps no answers to held-out rows, so the effect cannot be shown.",
    trainWith("validation=0.2", "see it"),
  );
}
