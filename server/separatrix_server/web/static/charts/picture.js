// A job's picture, with its legend and its replay.

import { fill, h } from "../dom.js";
import { count, figure, plural } from "../format.js";
import { caption, empty } from "../widgets.js";
import { FlatScene } from "./flat-scene.js";
import { NEUTRAL, PALETTE, colour, legend, shade, symbol } from "./marks.js";
import { AMBIGUOUS } from "./regions.js";
import { Replay } from "./replay.js";
import { SolidScene } from "./solid-scene.js";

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

/** How labels are coloured, and the legend's entries that say so. */
function colouring({ axes, classes, labels, regions }) {
  if (classes.length) {
    const entries = classes.map((name, index) => [name, colour(index), symbol(index)]);
    return [
      colour,
      regions?.values.includes(AMBIGUOUS)
        ? [["ambiguous", NEUTRAL, "hatched"], ...entries]
        : entries,
    ];
  }
  if (axes.length === 1) return [() => colour(0), []];
  const [low, high] = [Math.min(...labels), Math.max(...labels)];
  const entries = [0, 0.5, 1].map((share) => [
    `target ${figure(low + share * (high - low))}`,
    shade(share),
    "circle",
  ]);
  return [(value) => shade((value - low) / (high - low)), entries];
}

function equation({ part, weights, bias }) {
  const short = (value) => Number(value.toPrecision(6));
  return `${part && `${part}: `}w = (${weights.map(short).join(", ")}), b = ${short(bias)}`;
}

export class Picture {
  #replay = new Replay(() => this.#draw());
  #job;
  #log;
  #picture;
  #scene;
  element = h("div.stack");

  show(job, log, picture, absence) {
    if (!picture) return fill(this.element, empty(absence));
    if (picture !== this.#picture) {
      const [colourOf, entries] = colouring(picture);
      const Scene = picture.axes.length === 3 ? SolidScene : FlatScene;
      this.#scene = new Scene(
        picture,
        colourOf,
        "The training rows, and what the model makes of them",
      );
      fill(
        this.element,
        legend(entries),
        this.#scene.element,
        this.#replay.element,
        caption(explanation(picture)),
      );
    }
    [this.#job, this.#log, this.#picture] = [job, log, picture];
    // The fitted model follows the last event: it can be the best plane seen, and not the latest.
    this.#replay.resize(log.frames.length + (job.model ? 1 : 0));
    this.#draw();
  }

  #draw() {
    const [log, picture, { position }] = [this.#log, this.#picture, this.#replay];
    const frame = log.frames[position];
    const planes = frame ? log.planesAt(position) : picture.planes;
    const fitted = planes.length === 1 ? `Fitted · ${equation(planes[0])}` : "The fitted model";
    const scaled =
      (frame || planes.length === 1) &&
      picture.axes.some(({ shift, factor }) => shift || factor !== 1);
    const text = frame ? `Iteration ${count(frame.iteration)} · ${equation(frame)}` : fitted;
    this.#replay.describe(scaled ? `${text}, once scaled` : text);
    const colourOf = partColours(picture, log);
    this.#scene.show({
      planes: planes
        .slice(0, MOST_PLANES)
        .map((plane) => ({ ...plane, colour: colourOf(plane.part) })),
      // Events number the caller's rows. Those are the sample's numbers only if none was held out.
      row: picture.training_rows === this.#job.rows ? frame?.row : null,
      finished: !frame,
    });
  }
}
