// A job's picture, with its legend and its replay.

import { h, memo } from "../ui/dom.js";
import { count, figure, plural } from "../ui/format.js";
import { caption, legend } from "../ui/widgets.js";
import { Scene2D } from "./scene-2d.js";
import { NEUTRAL, PALETTE, colour, shade, symbol } from "./marks.js";
import { AMBIGUOUS } from "./regions.js";
import { Replay } from "./replay.js";
import { Scene3D } from "./scene-3d.js";

const MOST_PLANES = 45;

/** Gives each part one colour in every chart. A class's own plane has the class's. */
export function partColours(picture, log) {
  const classes = picture?.classes ?? [];
  const named = [...(picture?.planes ?? []), ...log.tracks].map(({ part }) => part).filter(Boolean);
  const own = new Map(classes.map((name, index) => [`${name} vs rest`, index]));
  const others = [...new Set(named)].filter((part) => !own.has(part)).sort();
  // A few planes between classes take colours that no class has.
  const first = classes.length + others.length <= PALETTE.length ? classes.length : 0;
  others.forEach((part, index) => own.set(part, first + index));
  const whole = log.tracks.some(({ part }) => part) ? NEUTRAL : colour(0);
  return (part) => (own.has(part) ? colour(own.get(part)) : whole);
}

function explanation({ training_rows, features, projected_from, classes, points, regions }) {
  const rows =
    points.length < training_rows
      ? `A sample of ${count(points.length)} of the ${plural(training_rows, "training row")}`
      : `All ${plural(training_rows, "training row")}`;
  if (projected_from) {
    const from =
      projected_from < features
        ? `${projected_from} of their ${count(features)}`
        : `their ${features}`;
    const few = points.length < 10 * projected_from;
    return [
      `${rows}, in an LDA projection of ${from} features. It shows the data, not this model.`,
      few && " With so few rows for each feature, classes look further apart than they are.",
    ];
  }
  const hatched =
    classes.length > 0 &&
    regions?.values.includes(AMBIGUOUS) &&
    " Where it is hatched, the model's planes or votes disagree: a row there gets the best label, flagged as ambiguous.";
  return [`${rows}.`, hatched];
}

function outliers({ axes, points }) {
  const isBeyond = (value, k) => value < axes[k].range[0] || value > axes[k].range[1];
  const far = points.filter((point) => point.some(isBeyond)).length;
  return far > 0 && ` The axes leave out ${plural(far, "row")} far from the rest.`;
}

/** How labels are coloured, and the legend's entries that say so. */
function colouring({ axes, classes, labels, regions }) {
  if (classes.length) {
    const entries = classes.map((name, index) => [name, symbol(index), colour(index)]);
    return [
      colour,
      regions?.values.includes(AMBIGUOUS)
        ? [["ambiguous", "hatched", NEUTRAL], ...entries]
        : entries,
    ];
  }
  if (axes.length === 1) return [() => colour(0), []];
  const [low, high] = [Math.min(...labels), Math.max(...labels)];
  const entries = [0, 0.5, 1].map((share) => [
    `target ${figure(low + share * (high - low))}`,
    "circle",
    shade(share),
  ]);
  return [(value) => shade((value - low) / (high - low)), entries];
}

const short = (value) => Number(value.toPrecision(6));

function equation({ part, weights, bias }, { axes }) {
  const scaled = axes.some(({ shift, factor }) => shift || factor !== 1) ? ", once scaled" : "";
  return `${part && `${part}: `}w = (${weights.map(short).join(", ")}), b = ${short(bias)}${scaled}`;
}

function readout(frame, picture) {
  const { line, planes, axes } = picture;
  if (frame) return `Iteration ${count(frame.iteration)} · ${equation(frame, picture)}`;
  if (planes.length === 1) return `Fitted · ${equation(planes[0], picture)}`;
  if (!line) return "";
  const slope = (value, k) =>
    `slope${axes.length > 1 ? ` of ${axes[k].name}` : ""} ${short(value)}`;
  return `Fitted · ${line.slopes.map(slope).join(", ")}, intercept ${short(line.intercept)}`;
}

/** Events number the caller's rows. */
function pointOf(row, picture, job) {
  return (picture.numbers ?? (picture.training_rows === job.rows ? picture.rows : [])).indexOf(row);
}

export class Picture {
  #replay = new Replay();

  #setting = memo((picture) => {
    const [colourOf, entries] = colouring(picture);
    const Scene = picture.axes.length === 3 ? Scene3D : Scene2D;
    const label = "The training rows, and what the model makes of them";
    return { scene: new Scene(picture, colourOf, label), entries };
  });

  #scene = memo((job, log, picture, position, frame) => {
    const colourOf = partColours(picture, log);
    const planes = (frame ? log.planesAt(position) : picture.planes).slice(0, MOST_PLANES);
    return this.#setting(picture).scene.view({
      planes: planes.map((plane) => ({ ...plane, colour: colourOf(plane.part) })),
      ringed: pointOf(frame?.row, picture, job),
      finished: !frame,
    });
  });

  view(job, log, picture) {
    // The fitted model follows the last event: it can be the best plane seen, and not the latest.
    this.#replay.last = Math.max(0, log.frames.length - (job.model ? 0 : 1));
    const { position } = this.#replay;
    const frame = log.frames[position];
    return h(
      "div.stack",
      legend(this.#setting(picture).entries),
      this.#scene(job, log, picture, position, frame),
      this.#replay.view(readout(frame, picture) || (this.#replay.last ? "The fitted model" : "")),
      caption(explanation(picture), outliers(picture)),
    );
  }
}
