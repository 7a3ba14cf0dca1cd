// The figure of a picture: its points, and over them planes and regions.

import { section } from "./geometry.js";
import { axis, colour, literal, themed } from "./plot.js";
import { cellsOf, regionsImage } from "./regions.js";

const SYMBOLS = ["circle", "square", "diamond"];

export const symbol = (label) => SYMBOLS[label % SYMBOLS.length];

/** A value as plotly.js takes it. */
const placed = ({ type }, value) => (type === "date" ? new Date(value * 1000).toISOString() : value);

/** The middle of each of an axis's cells. */
function centres(own, side) {
  const [low, high] = own.range;
  return Array.from({ length: side }, (_, at) => placed(own, low + ((at + 0.5) / side) * (high - low)));
}

export class Scene {
  #picture;
  #axes;
  #coordinates;
  #marker;
  #names;
  #image;

  constructor(picture) {
    const { axes, classes, labels, points, regions } = picture;
    this.#picture = picture;
    this.#axes = axes;
    this.#coordinates = axes.map((own, k) => points.map((point) => placed(own, point[k])));
    if (axes.length === 1) {
      // A lone feature is drawn against the class or the target.
      const range = classes.length ? [-0.5, classes.length - 0.5] : undefined;
      this.#axes = [...axes, { name: classes.length ? "" : "target", shift: 0, factor: 0, range }];
      this.#coordinates.push(labels);
    }
    this.#names = labels.map((label) => literal(classes[label] ?? String(label)));
    this.#marker = classes.length
      ? { color: labels.map(colour), symbol: labels.map(symbol) }
      : axes.length === 1 ? { color: colour(0) } : { color: labels, coloraxis: "coloraxis" };
    if (regions && classes.length) this.#image = regionsImage(regions, axes.length);
  }

  /** A view is { planes, row, finished }, and each of its planes has a colour. */
  figure(view) {
    const { data, layout } = this.#axes.length === 3 ? this.#solid(view) : this.#flat(view);
    const coloraxis = { colorscale: "Viridis", colorbar: { thickness: 10, outlinewidth: 0 } };
    return { data, layout: { ...layout, coloraxis } };
  }

  #axis(k) {
    const own = this.#axes[k];
    const range = own.range?.map((end) => placed(own, end));
    return axis(own.name, { type: own.type === "date" ? "date" : "linear", range, showgrid: !this.#image });
  }

  #points(scale) {
    const [x, y, z] = this.#coordinates;
    const size = scale * (x.length > 200 ? 6 : x.length > 40 ? 8 : 12);
    const marker = { ...this.#marker, size, line: { color: themed("card"), width: size / 10 } };
    const where = ["%{x}", "%{y}", "%{z}"].slice(0, this.#picture.axes.length).join(", ");
    return { x, y, z, mode: "markers", marker, text: this.#names, hovertemplate: `%{text}<br>${where}<extra></extra>` };
  }

  #flat({ planes, row, finished }) {
    const { axes, classes, regions } = this.#picture;
    const yaxis = this.#axis(1);
    if (axes.length === 1 && classes.length) {
      Object.assign(yaxis, { tickvals: [...classes.keys()], ticktext: classes.map(literal) });
    }
    const shapes = [...planes.flatMap((plane) => this.#line(plane)), ...this.#ring(row)];
    const images = finished && this.#image ? [this.#backdrop()] : [];
    const fitted = regions && !classes.length ? [this.#fittedValues()] : [];
    return { data: [...fitted, this.#points(1)], layout: { xaxis: this.#axis(0), yaxis, shapes, images } };
  }

  #line(plane) {
    const ends = section(plane, this.#axes).map((end) => end.map((value, k) => placed(this.#axes[k], value)));
    if (ends.length < 2) return [];
    const [[x0, y0], [x1, y1]] = ends;
    return [{ type: "line", x0, y0, x1, y1, line: { color: plane.colour, width: 2 } }];
  }

  /** Marks the row that caused an update. */
  #ring(row) {
    const at = this.#picture.rows.indexOf(row);
    if (at < 0) return [];
    const [xanchor, yanchor] = this.#coordinates.map((values) => values[at]);
    const box = { x0: -12, x1: 12, y0: -12, y1: 12, xsizemode: "pixel", ysizemode: "pixel" };
    return [{ type: "circle", xanchor, yanchor, ...box, line: { color: themed("ink"), width: 1.5 } }];
  }

  #backdrop() {
    const [across, up] = this.#axes;
    const size = ({ type, range: [low, high] }) => (high - low) * (type === "date" ? 1000 : 1);
    const corner = { x: placed(across, across.range[0]), y: placed(up, up.range[1]), xref: "x", yref: "y" };
    return { source: this.#image, ...corner, sizex: size(across), sizey: size(up), sizing: "stretch", layer: "below" };
  }

  /** What a regression predicts: a curve over one feature, shading over two. */
  #fittedValues() {
    const { axes, regions } = this.#picture;
    const [x, y] = axes.map((own) => centres(own, regions.side));
    const cells = cellsOf(regions);
    if (!y) return { x, y: cells, mode: "lines", line: { color: colour(1) }, hoverinfo: "x+y" };
    const z = y.map((_, row) => cells.slice(row * x.length, (row + 1) * x.length));
    return { type: "heatmap", x, y, z, coloraxis: "coloraxis", opacity: 0.5, zsmooth: "fast", hoverinfo: "z" };
  }

  #solid({ planes }) {
    const [xaxis, yaxis, zaxis] = [0, 1, 2].map((k) => ({ ...this.#axis(k), showspikes: false }));
    const scene = { xaxis, yaxis, zaxis, aspectmode: "cube", dragmode: "turntable", camera: { eye: { x: 1.5, y: -1.5, z: 0.8 } } };
    const data = [{ ...this.#points(0.6), type: "scatter3d" }, ...planes.flatMap((plane) => this.#sheet(plane))];
    return { data, layout: { scene, margin: { l: 0, r: 0, t: 0, b: 0 } } };
  }

  #sheet(plane) {
    const corners = section(plane, this.#axes);
    if (corners.length < 3) return [];
    const [x, y, z] = this.#axes.map((own, k) => corners.map((corner) => placed(own, corner[k])));
    const j = [...corners.keys()].slice(1, -1); // a fan of triangles from the first corner
    const triangles = { i: j.map(() => 0), j, k: j.map((corner) => corner + 1) };
    return [{ type: "mesh3d", x, y, z, ...triangles, color: plane.colour, opacity: 0.3, hoverinfo: "skip" }];
  }
}
