// A picture with one or two axes: regions, then lines, then points.

import { svg } from "../dom.js";
import { rangeOf } from "./axes.js";
import { Chart } from "./chart.js";
import { section } from "./geometry.js";
import { colour, markers, symbol } from "./marks.js";
import { cellsOf, regionsImage } from "./regions.js";

/** A lone feature is drawn against the class or the target. */
function secondAxis({ classes, labels, regions }) {
  const level = { shift: 0, factor: 0 };
  if (!classes.length)
    return { ...level, name: "target", range: rangeOf([...labels, ...(regions?.values ?? [])]) };
  return { ...level, name: "", type: "names", names: classes, range: [-0.5, classes.length - 0.5] };
}

export class FlatScene {
  #chart;
  #picture;
  #axes;
  #points;
  #colourOf;
  #image;

  /** `colourOf` takes a class's index or a target. */
  constructor(picture, colourOf, label) {
    const { axes, classes, labels, points, regions } = picture;
    const lone = axes.length === 1;
    this.#chart = new Chart(label, "picture");
    this.element = this.#chart.element;
    this.#picture = picture;
    this.#colourOf = colourOf;
    this.#axes = lone ? [...axes, secondAxis(picture)] : axes;
    this.#points = lone ? points.map(([x], at) => [x, labels[at]]) : points;
    this.#image = regions && (classes.length || !lone) && regionsImage(picture, colourOf);
  }

  /** Each plane has a colour. `row` caused the latest update. Regions are the finished model's. */
  show({ planes, row, finished }) {
    const { classes, labels } = this.#picture;
    const [x, y] = this.#axes.map((axis) => ({ ...axis, title: axis.name }));
    const along = (k) => this.#points.map((point) => point[k]);
    const series = [{ x: along(0), y: along(1), name: (at) => classes[labels[at]] ?? labels[at] }];
    const paint = (toX, toY) => {
      const place = ([across, up]) => [toX(across), toY(up)];
      const lines = planes.map((plane) =>
        svg("polyline.plane", {
          points: section(plane, this.#axes).map(place).join(" "),
          stroke: plane.colour,
        }),
      );
      return [
        finished && this.#backdrop(place),
        lines,
        this.#markers(place),
        this.#ring(row, place),
      ];
    };
    this.#chart.show({ x, y, series, paint });
  }

  #backdrop(place) {
    const { regions } = this.#picture;
    const [[left, right], [bottom, top]] = this.#axes.map(({ range }) => range);
    if (this.#image) {
      const [[x, y], [farX, farY]] = [place([left, top]), place([right, bottom])];
      return svg("image", {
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
    return svg("polyline.plane", { points: fitted.join(" "), stroke: colour(1) });
  }

  #markers(place) {
    const { classes, labels } = this.#picture;
    const radius = labels.length > 200 ? 3.2 : labels.length > 40 ? 4.5 : 6.5;
    const alike = Map.groupBy(labels.keys(), (at) => this.#colourOf(labels[at]));
    return [...alike].map(([own, rows]) =>
      markers(
        rows.map((at) => place(this.#points[at])),
        own,
        radius,
        symbol(classes.length ? labels[rows[0]] : 0),
      ),
    );
  }

  #ring(row, place) {
    const point = this.#points[this.#picture.rows.indexOf(row)];
    if (!point) return null;
    const [cx, cy] = place(point);
    return svg("circle.ring", { cx, cy, r: 12 });
  }
}
