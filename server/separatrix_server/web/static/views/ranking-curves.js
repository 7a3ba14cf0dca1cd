// An evaluation's curves, each with the point at which a threshold puts the version.

import { chart } from "../charts/chart.js";
import { guide, linePlot } from "../charts/lines.js";
import { colour } from "../charts/marks.js";
import { figure } from "../ui/format.js";
import { caption, card } from "../ui/widgets.js";

const axis = (title) => ({ title, type: "share", range: [-0.02, 1.02] });

/** Of two classes: { recall, precision, false_positive_rate, positive_share, prevalence }. */
export function operatingPoint({ classes, positive, confusion, per_class }) {
  const own = classes?.indexOf(positive?.[0]);
  if (classes?.length !== 2 || own < 0) return null;
  const [other, total] = [1 - own, per_class[0].support + per_class[1].support];
  const [hits, falseAlarms] = [confusion[3 * own], confusion[2 * other + own]];
  return {
    recall: per_class[own].recall,
    precision: hits + falseAlarms ? per_class[own].precision : undefined,
    false_positive_rate: falseAlarms / per_class[other].support,
    positive_share: (hits + falseAlarms) / total,
    prevalence: per_class[own].support / total,
  };
}

function curveCard(title, curve, [across, up], { here, chance, about }) {
  if (!curve?.x.length) return null;
  const name = (at) =>
    at in curve.thresholds ? `From ${figure(curve.thresholds[at], 3)} up` : title;
  const lines = [
    here?.every(Number.isFinite) && {
      label: "This threshold",
      x: [here[0]],
      y: [here[1]],
      colour: colour(1),
      classes: "chosen",
    },
    { ...curve, name, colour: colour(0) },
    chance && guide(...chance),
  ];
  return card(
    title,
    chart(title, linePlot(axis(across), axis(up), lines.filter(Boolean))),
    caption(about),
  );
}

export function curveCards(evaluation) {
  const { roc, precision_recall, reliability } = evaluation;
  const point = operatingPoint(evaluation);
  const diagonal = [
    [0, 0],
    [1, 1],
  ];
  const about = point
    ? "The dot is this threshold. The dashed line is guessing."
    : "The mean over the classes.";
  return [
    curveCard("Precision and recall", precision_recall, ["Recall", "Precision"], {
      here: point && [point.recall, point.precision],
      chance: point && [0, 1].map((end) => [end, point.prevalence]),
      about,
    }),
    curveCard("ROC curve", roc, ["False positive rate", "Recall"], {
      here: point && [point.false_positive_rate, point.recall],
      chance: diagonal,
      about,
    }),
    curveCard("Calibration", reliability, ["Probability given", "Came true"], {
      chance: diagonal,
      about: "On the dashed line, probabilities mean what they say.",
    }),
  ];
}
