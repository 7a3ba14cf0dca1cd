// A picture with three axes, drawn by plotly.js.

import { h, patch } from "../ui/dom.js";
import { shortened } from "../ui/format.js";
import { clamp } from "../ui/numbers.js";
import { empty } from "../ui/widgets.js";
import { section } from "./geometry.js";
import { NEUTRAL, symbol } from "./marks.js";

const CONFIG = { displayModeBar: false, showTips: false, scrollZoom: false, responsive: true };
const EYE = { x: 1.4, y: -1.4, z: 0.4 };
// The view's height is fixed, so a box that is less than so much wider needs the camera further off.
const ROOMY_WIDTH = 1.6;
const LONGEST_TITLE = 18;
// How far each arrow key moves the camera, in radians: around the upright axis, and upward.
const TURNS = { ArrowLeft: [0.2, 0], ArrowRight: [-0.2, 0], ArrowUp: [0, -0.2], ArrowDown: [0, 0.2] };
// Straight above or below, the camera would have no upright.
const STEEPEST = 1.4;

/** plotly.js reads tags in every string that it shows. */
const literal = (text) =>
  String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const placed = ({ type }, value) => (type === "date" ? new Date(value * 1000).toJSON() : value);

function loadPlotly() {
  if (window.Plotly) return Promise.resolve();
  return new Promise((onload, onerror) =>
    document.head.append(
      Object.assign(document.createElement("script"), {
        src: "static/plotly.min.js",
        onload,
        onerror,
      }),
    ),
  );
}

function coordinates(axes, points) {
  const [x, y, z] = axes.map((axis, k) => points.map((point) => placed(axis, point[k])));
  return { x, y, z };
}

function planeMesh(plane, axes) {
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
function layoutOf(axes, aspect) {
  const titles = shortened(
    axes.map(({ name }) => name),
    LONGEST_TITLE,
  );
  const distance = Math.max(1, ROOMY_WIDTH / aspect);
  const eye = Object.fromEntries(Object.entries(EYE).map(([k, value]) => [k, value * distance]));
  const [xaxis, yaxis, zaxis] = axes.map((axis, k) => ({
    title: { text: literal(titles[k]) },
    type: axis.type === "date" ? "date" : "linear",
    range: axis.range.map((end) => placed(axis, end)),
    gridcolor: NEUTRAL,
    nticks: aspect < 1.2 ? 4 : 8,
    zeroline: false,
    showspikes: false,
  }));
  return {
    scene: {
      xaxis,
      yaxis,
      zaxis,
      aspectmode: "cube",
      camera: { eye, center: { x: 0, y: 0, z: -0.15 } },
    },
    paper_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: NEUTRAL },
    margin: { l: 0, r: 0, t: 0, b: 0 },
    showlegend: false,
    uirevision: "kept",
  };
}

/** The camera's place after a turn on its sphere. */
function turned({ x, y, z }, [around, upward]) {
  const distance = Math.hypot(x, y, z);
  const azimuth = Math.atan2(y, x) + around;
  const elevation = clamp(Math.asin(z / distance) + upward, -STEEPEST, STEEPEST);
  const level = distance * Math.cos(elevation);
  return {
    x: level * Math.cos(azimuth),
    y: level * Math.sin(azimuth),
    z: distance * Math.sin(elevation),
  };
}

/** Its plot is { axes, data }. */
class PlotlyChart extends HTMLElement {
  #plot;
  #layout;
  #loaded;

  constructor() {
    super();
    this.onkeydown = (event) => this.#turn(event);
  }

  get plot() {
    return this.#plot;
  }

  set plot(plot) {
    this.#plot = plot;
    (this.#loaded ??= loadPlotly()).then(
      () => this.isConnected && this.#draw(),
      () =>
        patch(
          this,
          empty("The library that draws in three dimensions did not load. Reload the page."),
        ),
    );
  }

  #draw() {
    const { axes, data } = this.#plot;
    this.#layout ??= layoutOf(axes, this.clientWidth / this.clientHeight);
    Plotly.react(this, data, this.#layout, CONFIG);
  }

  #turn(event) {
    if (!this.#layout || !(event.key in TURNS) || event.altKey) return;
    event.preventDefault();
    const eye = turned(this.layout.scene.camera.eye, TURNS[event.key]);
    Plotly.relayout(this, { "scene.camera.eye": eye });
  }

  /** A browser has only a few WebGL contexts, so this one is given back. */
  disconnectedCallback() {
    window.Plotly?.purge(this);
  }
}

customElements.define("plotly-chart", PlotlyChart);

/** It is used as Scene2D is. */
export class Scene3D {
  #axes;
  #points;
  #label;

  constructor({ axes, classes, labels, points }, colourOf, label) {
    [this.#axes, this.#label] = [axes, label];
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
  }

  view({ planes }) {
    const data = [this.#points, ...planes.flatMap((plane) => planeMesh(plane, this.#axes))];
    const plot = { axes: this.#axes, data };
    const attributes = { plot, role: "img", "aria-label": this.#label, tabindex: 0 };
    return h("plotly-chart.chart.picture", attributes);
  }
}
