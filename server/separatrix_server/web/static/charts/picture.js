// A job's picture, with its legend and its replay.

import { fill, h } from "../dom.js";
import { count, figure, plural } from "../format.js";
import { caption, empty } from "../widgets.js";
import { colour, draw, legend } from "./plot.js";
import { AMBIGUOUS, HATCH_COLOUR } from "./regions.js";
import { Replay } from "./replay.js";
import { Scene, symbol } from "./scene.js";

const MOST_PLANES = 45;

/** Gives each part one colour in every chart. A class's own plane has the class's. */
export function partColours(picture, log) {
  const classes = picture?.classes ?? [];
  const named = [...(picture?.planes ?? []), ...log.tracks].map(({ part }) => part).filter(Boolean);
  const own = new Map(classes.map((name, index) => [`${name} vs rest`, index]));
  const others = [...new Set(named)].filter((part) => !own.has(part)).sort();
  others.forEach((part, index) => own.set(part, classes.length + index));
  return (part) => colour(own.get(part) ?? classes.length + others.length);
}

function explanation({ training_rows, features, projected_from, points, regions }) {
  const rows = points.length < training_rows ? `A sample of ${count(points.length)} of the ${plural(training_rows, "training row")}` : `All ${plural(training_rows, "training row")}`;
  if (projected_from) {
    const from = projected_from < features ? `${projected_from} of their ${count(features)}` : `their ${features}`;
    return `${rows}, in an LDA projection of ${from} features. It shows the data, not this model.`;
  }
  const hatched = regions?.values.includes(AMBIGUOUS) && " Where it is hatched, the model's planes or votes disagree: a row there gets the best label, flagged as ambiguous.";
  return [`${rows}.`, hatched];
}

function legendOf({ classes, regions }) {
  const ambiguous = classes.length && regions?.values.includes(AMBIGUOUS) ? [["ambiguous", HATCH_COLOUR, "hatched"]] : [];
  return legend([...classes.map((name, index) => [name, colour(index), symbol(index)]), ...ambiguous]);
}

function equation({ part, weights, bias }) {
  return `${part && `${part}: `}w = (${weights.map(figure).join("; ")}), b = ${figure(bias)}`;
}

export class Picture {
  #chart = h("div.chart.picture", { role: "img", "aria-label": "The training rows, and how the model divides them" });
  #replay = new Replay(() => this.#draw());
  #job;
  #log;
  #picture;
  #scene;
  element = h("div.stack");

  async show(job, log, picture, absence) {
    if (!picture) return fill(this.element, empty(absence));
    if (picture !== this.#picture) {
      this.#scene = new Scene(picture);
      const parts = [legendOf(picture), this.#chart, this.#replay.element, caption(explanation(picture))];
      fill(this.element, parts);
    }
    [this.#job, this.#log, this.#picture] = [job, log, picture];
    // The fitted model follows the last event: it can be the best plane seen, and not the latest.
    this.#replay.resize(log.frames.length + (job.model ? 1 : 0));
    await this.#draw();
  }

  #draw() {
    const [log, picture, { position }] = [this.#log, this.#picture, this.#replay];
    const frame = log.frames[position];
    const planes = frame ? log.planesAt(position) : picture.planes;
    const fitted = planes.length === 1 ? `Fitted · ${equation(planes[0])}` : "The fitted model";
    this.#replay.describe(frame ? `Iteration ${count(frame.iteration)} · ${equation(frame)}` : fitted);
    const colourOf = partColours(picture, log);
    const view = {
      planes: planes.slice(0, MOST_PLANES).map((plane) => ({ ...plane, colour: colourOf(plane.part) })),
      // Events number the caller's rows. Those are the sample's numbers only if none was held out.
      row: picture.training_rows === this.#job.rows ? frame?.row : null,
      finished: !frame,
    };
    return draw(this.#chart, () => this.#scene.figure(view));
  }
}
