// How a version did on its validation rows.

import { h } from "../ui/dom.js";
import { capital, figure, percent, plural, spanOf, words } from "../ui/format.js";
import { scrolling, table } from "../ui/table.js";
import { caption, card, tiles } from "../ui/widgets.js";

const MOST_CLASSES_IN_A_MATRIX = 30;
const MOST_CLASSES_WITH_COUNTS = 8;
const MOST_NAMED_COLUMNS = 3;
const MOST_ROWS = 100;

/** The cells off the diagonal that have rows, as { truth, answer, rows }, the most first. */
function mistakes({ classes: { length }, confusion }) {
  const wrong = [...confusion.keys()].filter((at) => confusion[at] && at % (length + 1));
  const worst = wrong.sort((a, b) => confusion[b] - confusion[a]).slice(0, MOST_ROWS);
  return worst.map((at) => ({
    truth: Math.floor(at / length),
    answer: at % length,
    rows: confusion[at],
  }));
}

/** It always fits its card. With more classes, columns have only numbers, and then cells only shades. */
function matrix({ classes, confusion, per_class }, worst) {
  const isDense = classes.length > MOST_CLASSES_WITH_COUNTS;
  const isNumbered = classes.length > MOST_NAMED_COLUMNS;
  const cell = (truth, answer) => {
    const rows = confusion[truth * classes.length + answer];
    const share =
      rows &&
      0.12 +
        (isDense ? 0.75 : 0.35) *
          (rows / (truth === answer ? per_class[truth].support : worst.rows));
    const isWorst = worst?.truth === truth && worst.answer === answer;
    return h(
      `td.${truth === answer ? "busy" : "bad"}.${isWorst ? "worst" : ""}.${rows ? "" : "faint"}`,
      {
        style: { "--share": `${100 * share}%` },
        title: `${classes[truth]}, answered as ${classes[answer]}: ${figure(rows)}`,
      },
      h(isDense ? "span.unseen" : "span", figure(rows)),
    );
  };
  const line = (name, truth) =>
    h(
      "tr",
      h("th", { scope: "row" }, isNumbered && h("span.index", truth + 1), name),
      classes.map((_, answer) => cell(truth, answer)),
    );
  const column = (name, at) =>
    h(
      "th",
      { scope: "col", title: name, "aria-label": name },
      h("span", isNumbered ? at + 1 : name),
    );
  const head = h("thead", h("tr", h("th", "True class"), classes.map(column)));
  return h(
    isDense ? "table.confusion.dense" : "table.confusion",
    head,
    h("tbody", classes.map(line)),
  );
}

function mistakesCard({ classes, per_class }, wrong) {
  const columns = [
    { title: "True class", cell: ({ truth }) => classes[truth] },
    { title: "Taken for", cell: ({ answer }) => classes[answer] },
    { title: "Rows", cell: ({ rows }) => figure(rows), classes: "number" },
    {
      title: "Share",
      cell: ({ truth, rows }) => percent(rows / per_class[truth].support),
      classes: "number",
    },
  ];
  return card(
    "Commonest mistakes",
    scrolling("Commonest mistakes", table(columns, wrong, { classes: "" })),
  );
}

function classesCard({ classes, per_class }) {
  const all = per_class.map((scores, index) => ({ name: classes[index], ...scores }));
  const cut = all.length > MOST_ROWS;
  const score = (title, key) => ({
    title,
    cell: (each) => figure(each[key], 3),
    classes: "number",
  });
  const columns = [
    { title: "Class", cell: (each) => each.name, classes: "main" },
    score("Precision", "precision"),
    score("Recall", "recall"),
    score("F1", "f1"),
    { title: "Rows", cell: (each) => figure(each.support), classes: "number" },
  ];
  const shown = cut ? all.sort((a, b) => b.support - a.support).slice(0, MOST_ROWS) : all;
  return card(
    "Classes",
    scrolling("Classes", table(columns, shown)),
    cut && caption(`The ${MOST_ROWS} largest of ${classes.length}.`),
  );
}

export function evaluationCards(validation) {
  if (!validation?.per_class.length) return [];
  const [wrong, { length }] = [mistakes(validation), validation.classes];
  const about = `On ${plural(validation.rows, "validation row")}. A column is the answered class.`;
  return [
    length <= MOST_CLASSES_IN_A_MATRIX &&
      card(
        "Confusion matrix",
        matrix(validation, wrong[0]),
        caption(about, wrong.length > 0 && " The commonest mistake is outlined."),
      ),
    h(
      "div.stack",
      length > 2 && wrong.length > 0 && mistakesCard(validation, wrong),
      classesCard(validation),
    ),
  ];
}

export function evaluationTiles({ metric, metrics, interval, baseline, rows }) {
  const range = interval && `${spanOf(interval)}, with 95% confidence`;
  const { accuracy, majority_accuracy, answered_share, answered_accuracy } = metrics;
  return tiles(
    metric in metrics && [capital(words(metric)), figure(metrics[metric], 3), range],
    baseline !== null && [
      "With no model",
      figure(baseline, 3),
      `the ${words(metric)} of one answer for all`,
    ],
    accuracy !== undefined &&
      metric !== "accuracy" && [
        "Accuracy",
        percent(accuracy),
        `${percent(majority_accuracy)} with no model`,
      ],
    answered_accuracy !== undefined && [
      "Answered",
      percent(answered_share),
      `${percent(answered_accuracy)} of them rightly`,
    ],
    ["Validation rows", figure(rows), "held out from the fit"],
  );
}
