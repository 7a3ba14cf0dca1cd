// How a version did on its validation rows.

import { h } from "../dom.js";
import { figure, plural } from "../format.js";
import { caption, card, empty, table } from "../widgets.js";

const MOST_CLASSES_IN_A_MATRIX = 30;
const MOST_ROWS = 100;

function matrix({ classes, confusion, per_class }) {
  const cell = (truth, predicted) => {
    const weight = confusion[truth * classes.length + predicted];
    const share = weight && 10 + (35 * weight) / per_class[truth].support;
    return h(
      `td.${truth === predicted ? "busy" : "bad"}.${weight ? "" : "faint"}`,
      { style: { "--share": `${share}%` } },
      figure(weight),
    );
  };
  const title = (scope) => (name) => h("th", { scope, title: name }, name);
  const line = (name, truth) =>
    h(
      "tr",
      title("row")(name),
      classes.map((_, predicted) => cell(truth, predicted)),
    );
  const head = h("thead", h("tr", h("th", "true ↓"), classes.map(title("col"))));
  return h("div.scroll", h("table.confusion", head, h("tbody", classes.map(line))));
}

function commonestMistakes({ classes, confusion }) {
  const pair = (at) => [Math.floor(at / classes.length), at % classes.length];
  const wrong = [...confusion.keys()].filter((at) => confusion[at] && at % (classes.length + 1));
  const columns = [
    ["True class", (at) => classes[pair(at)[0]]],
    ["Taken for", (at) => classes[pair(at)[1]]],
    ["Rows", (at) => figure(confusion[at]), "number"],
  ];
  return table(columns, wrong.sort((a, b) => confusion[b] - confusion[a]).slice(0, MOST_ROWS));
}

function confusionCard(validation) {
  const rows = plural(validation.rows, "validation row");
  if (validation.classes.length > MOST_CLASSES_IN_A_MATRIX) {
    return card("Commonest mistakes", commonestMistakes(validation), caption(`On ${rows}.`));
  }
  return card(
    "Confusion matrix",
    matrix(validation),
    caption(`On ${rows}. A column is the predicted class.`),
  );
}

function classesCard({ classes, per_class }) {
  const all = per_class.map((scores, index) => ({ name: classes[index], ...scores }));
  const cut = all.length > MOST_ROWS;
  const score = (title, key) => [title, (each) => figure(each[key]), "number"];
  const columns = [
    ["Class", (each) => each.name],
    score("Precision", "precision"),
    score("Recall", "recall"),
    score("F1", "f1"),
    score("Rows", "support"),
  ];
  const shown = cut ? all.sort((a, b) => b.support - a.support).slice(0, MOST_ROWS) : all;
  return card(
    "Classes",
    table(columns, shown),
    cut && caption(`The ${MOST_ROWS} largest of ${classes.length}.`),
  );
}

export function evaluationCards({ classes, validation }) {
  if (!classes) return [];
  if (!validation) {
    return [
      card(
        "Confusion matrix",
        empty("No rows were held out. Train with ", h("code", "validation=0.2"), " to see one."),
      ),
    ];
  }
  return [validation.confusion.length > 0 && confusionCard(validation), classesCard(validation)];
}
