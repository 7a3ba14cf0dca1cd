// A picture with one or two axes: regions, then lines, then points.

import { h } from "../ui/dom.js";
import { rangeOf } from "./axes.js";
import { chart } from "./chart.js";
import { section } from "./geometry.js";
import { colour, markers, symbol } from "./marks.js";
import { cellsOf, regionsImage } from "./regions.js";

const LEAST_CROWD = 100;
const RARE_SHARE = 0.03;

/**
 * The order in which rows are painted. Classes take turns, so that none is buried under another,
 * but a rare one comes last.
 */
function paintingOrder({ classes, labels }) {
  if (!classes.length) return [...labels.keys()];
  const turns = [...Map.groupBy(labels.keys(), (row) => labels[row]).values()].flatMap((rows) => {
    const lateness = rows.length < RARE_SHARE * labels.length ? 1 : 0;
    return rows.map((row, at) => [row, lateness + (at + 0.5) / rows.length]);
  });
  return turns.sort((a, b) => a[1] - b[1]).map(([row]) => row);
}

/** A lone feature is drawn against the class or the target. */
function secondAxis({ classes, labels, regions }) {
  const level = { shift: 0, factor: 0 };
  if (!classes.length)
    return { ...level, name: "target", range: rangeOf([...labels, ...(regions?.values ?? [])]) };
  return { ...level, name: "", type: "names", names: classes, range: [-0.5, classes.length - 0.5] };
}

export class Scene2D {
  #label;
  #picture;
  #axes;
  #points;
  #colourOf;
  #image;

  /** `colourOf` takes a class's index or a target. */
  constructor(picture, colourOf, label) {
    const { axes, classes, labels, points, regions } = picture;
    const lone = axes.length === 1;
    this.#label = label;
    this.#picture = picture;
    this.#colourOf = colourOf;
    this.#axes = lone ? [...axes, secondAxis(picture)] : axes;
    this.#points = lone ? points.map(([x], at) => [x, labels[at]]) : points;
    this.#image = regions && (classes.length || !lone) && regionsImage(picture, colourOf);
  }

  /** Each plane has a colour. The point `ringed` caused the latest update. */
  view({ planes, ringed, finished }) {
    const { classes, labels } = this.#picture;
    const [x, y] = this.#axes.map((axis) => ({ ...axis, title: axis.name }));
    const along = (k) => this.#points.map((point) => point[k]);
    const series = [{ x: along(0), y: along(1), name: (at) => classes[labels[at]] ?? labels[at] }];
    const paint = (toX, toY) => {
      const place = ([across, up]) => [toX(across), toY(up)];
      const lines = planes.map((plane) =>
        h("polyline.plane", {
          points: section(plane, this.#axes).map(place).join(" "),
          stroke: plane.colour,
        }),
      );
      return [
        finished && this.#backdrop(place),
        lines,
        this.#markers(place),
        this.#ring(ringed, place),
      ];
    };
    return chart(this.#label, { x, y, series, paint }, "picture");
  }

  #backdrop(place) {
    const { regions } = this.#picture;
    const [[left, right], [bottom, top]] = this.#axes.map(({ range }) => range);
    if (this.#image) {
      const [[x, y], [farX, farY]] = [place([left, top]), place([right, bottom])];
      return h("image", {
        href: this.#image,
        x,
        y,
        width: farX - x,
        height: farY - y,
        preserveAspectRatio: "none",
      });
    }
    if (!regions) return null;
    const fitted = cellsOf(regions).map((value, at) =>
      place([left + ((at + 0.5) / regions.side) * (right - left), value]),
    );
    return h("polyline.plane", { points: fitted.join(" "), stroke: colour(1) });
  }

  /** In a crowd they are translucent and have no outline, so that colour builds up with density. */
  #markers(place) {
    const { classes, labels } = this.#picture;
    const crowded = labels.length > LEAST_CROWD;
    const radius = crowded ? 3.2 : labels.length > 40 ? 4.5 : 6.5;
    return paintingOrder(this.#picture).map((row) =>
      markers(
        [place(this.#points[row])],
        this.#colourOf(labels[row]),
        radius,
        symbol(classes.length ? labels[row] : 0),
        crowded ? "crowd" : "markers",
      ),
    );
  }

  #ring(ringed, place) {
    const point = this.#points[ringed];
    if (!point) return null;
    const [cx, cy] = place(point);
    return h("circle.ring", { cx, cy, r: 12 });
  }
}
