// A picture with three axes, drawn by plotly.js.

import { fill, h } from "../dom.js";
import { empty } from "../widgets.js";
import { section } from "./geometry.js";
import { NEUTRAL, symbol } from "./marks.js";

const CONFIG = { displayModeBar: false, showTips: false, scrollZoom: false, responsive: true };
const CAMERA = { eye: { x: 1.3, y: -1.5, z: 0.4 }, center: { x: 0, y: 0, z: -0.15 } };

/** plotly.js reads tags in every string that it shows. */
const literal = (text) =>
  String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const placed = ({ type }, value) => (type === "date" ? new Date(value * 1000).toJSON() : value);

function loadPlotly() {
  if (window.Plotly) return Promise.resolve();
  return new Promise((onload, onerror) =>
    document.head.append(h("script", { src: "static/plotly.min.js", onload, onerror })),
  );
}

function coordinates(axes, points) {
  const [x, y, z] = axes.map((axis, k) => points.map((point) => placed(axis, point[k])));
  return { x, y, z };
}

function sheet(plane, axes) {
  const corners = section(plane, axes);
  if (corners.length < 3) return [];
  const j = [...corners.keys()].slice(1, -1); // a fan of triangles from the first corner
  const triangles = { i: j.map(() => 0), j, k: j.map((corner) => corner + 1) };
  return [
    {
      type: "mesh3d",
      ...coordinates(axes, corners),
      ...triangles,
      color: plane.colour,
      opacity: 0.3,
      hoverinfo: "skip",
    },
  ];
}

/** Its colours suit both themes. */
function layoutOf(axes) {
  const [xaxis, yaxis, zaxis] = axes.map((axis) => ({
    title: { text: literal(axis.name) },
    type: axis.type === "date" ? "date" : "linear",
    range: axis.range.map((end) => placed(axis, end)),
    gridcolor: NEUTRAL,
    zeroline: false,
    showspikes: false,
  }));
  return {
    scene: { xaxis, yaxis, zaxis, aspectmode: "cube", camera: structuredClone(CAMERA) },
    paper_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: NEUTRAL },
    margin: { l: 0, r: 0, t: 0, b: 0 },
    showlegend: false,
    uirevision: "kept",
  };
}

/** It is used as FlatScene is. */
export class SolidScene {
  #axes;
  #points;
  #layout;
  #loaded = loadPlotly();

  constructor({ axes, classes, labels, points }, colourOf, label) {
    this.element = h("div.chart.picture", { role: "img", "aria-label": label });
    this.#axes = axes;
    this.#layout = layoutOf(axes);
    this.#points = {
      type: "scatter3d",
      mode: "markers",
      ...coordinates(axes, points),
      marker: {
        size: points.length > 200 ? 3 : 5,
        color: labels.map(colourOf),
        symbol: classes.length ? labels.map(symbol) : "circle",
      },
      text: labels.map((each) => literal(classes[each] ?? each)),
      hovertemplate: "%{text}<br>%{x} · %{y} · %{z}<extra></extra>",
    };
    // A browser has only a few WebGL contexts, so this one is given back when it leaves the page.
    new ResizeObserver(
      () => this.element.isConnected || window.Plotly?.purge(this.element),
    ).observe(this.element);
  }

  show({ planes }) {
    const data = [this.#points, ...planes.flatMap((plane) => sheet(plane, this.#axes))];
    this.#loaded.then(
      () => this.element.isConnected && Plotly.react(this.element, data, this.#layout, CONFIG),
      () =>
        fill(
          this.element,
          empty("The library that draws in three dimensions did not load. Reload the page."),
        ),
    );
  }
}
