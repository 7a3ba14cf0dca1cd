// A chart in SVG: axes, a readout under the pointer or the arrow keys, and zoom by dragging.
// plotly.js would do the same, but takes a second to start, so it only draws three dimensions.

import { h, patch } from "../ui/dom.js";
import { elided } from "../ui/format.js";
import { clamp } from "../ui/numbers.js";
import { scale, spelled, ticks } from "./axes.js";

const LETTER_WIDTH = 7;
const NEAR_PIXELS = 30;
const LEAST_DRAG_PIXELS = 8;
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

const pointAt = ({ x, y, name, values = y }, at) => [x[at], y[at], name(at), values[at]];

const longest = (labelled) =>
  LETTER_WIDTH * Math.max(0, ...labelled.map(([, text]) => text.length));

/**
 * A plot is { x, y, paint, series }: two axes, paint(toX, toY) for the elements between them,
 * and the { x, y, name(index) } that can be read out. A series may have `values` to say for `y`.
 */
export const chart = (label, plot, classes = "") =>
  h(`svg-chart.chart.${classes}`, { plot, role: "img", "aria-label": label, tabindex: 0 });

class SvgChart extends HTMLElement {
  #plot;
  #zoom = null;
  #scales;
  #drawing;
  /** The corners of the box that is being dragged, in pixels. */
  #drag = null;
  /** The point that is read out, as `pointAt` gives it. */
  #read = null;
  #cursor = -1;

  constructor() {
    super();
    this.onpointerdown = (event) => this.#press(event);
    this.onpointermove = (event) => this.#move(event);
    this.onpointerup = () => this.#release();
    this.onpointerleave = ({ pointerType }) => pointerType === "mouse" && this.#readOut(null);
    this.onblur = () => this.#readOut(null);
    this.ondblclick = () => this.#zoomTo(null);
    this.onkeydown = (event) => this.#step(event);
    new ResizeObserver(() => this.#lay()).observe(this);
  }

  get plot() {
    return this.#plot;
  }

  set plot(plot) {
    this.#plot = plot;
    if (this.#drawing) this.#lay(); // the first time, it waits to be given its size
  }

  #lay() {
    const { clientWidth: width, clientHeight: height } = this;
    if (!width) return;
    const [x, y] = ["x", "y"].map((key) => ({ ...this.#plot[key], ...this.#zoom?.[key] }));
    const [top, bottom, right] = [8, height - (x.title ? 40 : 22), width - 16];
    const up = ticks(y, (bottom - top) / 32);
    const left = longest(up) + (y.title ? 30 : 10);
    const across = ticks(x, (right - left) / (longest(ticks(x, 8)) + 24));
    const [toX, toY] = (this.#scales = [scale(x, left, right), scale(y, bottom, top)]);
    const box = { x: left, y: top, width: right - left, height: bottom - top };
    const grid = [
      ...across.map(([value]) => `M${toX(value)} ${top}V${bottom}`),
      ...up.map(([value]) => `M${left} ${toY(value)}H${right}`),
    ];
    const title = ({ title = "" }, pixels) => elided(title, Math.floor(pixels / LETTER_WIDTH));
    this.#drawing = h(
      "g",
      h("path.grid", { d: grid.join("") }),
      across.map(([value, text]) => h("text", { x: toX(value), y: bottom + 12 }, text)),
      up.map(([value, text]) => h("text.end", { x: left - 6, y: toY(value) }, text)),
      h("text.title", { x: (left + right) / 2, y: height - 8 }, title(x, box.width)),
      h(
        "text.title",
        { transform: `translate(8 ${(top + bottom) / 2}) rotate(-90)` },
        title(y, box.height),
      ),
      // An inner <svg> clips what it holds.
      h("svg", { ...box, viewBox: Object.values(box).join(" ") }, this.#plot.paint(toX, toY)),
    );
    this.#draw();
  }

  #draw() {
    const [[left, right], [top, bottom]] = this.#drag ? this.#dragged() : [[], []];
    const box = { x: left, y: top, width: right - left, height: bottom - top };
    patch(
      this,
      h("svg", this.#drawing, this.#drag && h("rect.selection", box)),
      this.#read && this.#tip(),
    );
  }

  #tip() {
    const [[x, y, name, value], [toX, toY]] = [this.#read, this.#scales];
    const translate = `${(-100 * toX(x)) / this.clientWidth}% -120%`;
    const exact = (value) => (Number.isInteger(value) ? value : Number(value.toPrecision(6)));
    return h(
      "div.tip",
      { style: { left: `${toX(x)}px`, top: `${toY(y)}px`, translate } },
      h("strong", name),
      h("div", `${spelled(this.#plot.x, x)} · ${spelled(this.#plot.y, exact(value))}`),
    );
  }

  #pixel({ clientX, clientY }) {
    const { left, top } = this.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #press(event) {
    if (event.pointerType !== "mouse") return this.#move(event); // a finger has to scroll
    if (event.button) return;
    this.#drag = [this.#pixel(event), this.#pixel(event)];
    this.setPointerCapture(event.pointerId);
  }

  /** The dragged box as [low, high] pixels along each axis. */
  #dragged() {
    return [0, 1].map((k) => this.#drag.map((corner) => corner[k]).sort((a, b) => a - b));
  }

  #move(event) {
    if (this.#drag) this.#drag[1] = this.#pixel(event);
    if (this.#drawing) this.#readOut(this.#drag ? null : this.#nearest(this.#pixel(event)));
  }

  #release() {
    if (!this.#drag) return;
    const [[across, down], [toX, toY]] = [this.#dragged(), this.#scales];
    this.#drag = null;
    if ([across, down].some(([low, high]) => high - low < LEAST_DRAG_PIXELS)) return this.#draw();
    this.#zoomTo({
      x: { range: across.map(toX.back) },
      y: { range: down.map(toY.back).reverse() },
    });
  }

  #zoomTo(zoom) {
    [this.#zoom, this.#read] = [zoom, null];
    this.#lay();
  }

  #readOut(point) {
    this.#read = point;
    this.#draw();
  }

  #nearest([pointerX, pointerY]) {
    const [toX, toY] = this.#scales;
    let [least, nearest] = [NEAR_PIXELS, null];
    for (const series of this.#plot.series) {
      const { x, y } = series;
      x.forEach((_, at) => {
        const distance = Math.hypot(toX(x[at]) - pointerX, toY(y[at]) - pointerY);
        if (distance < least) [least, nearest] = [distance, pointAt(series, at)];
      });
    }
    return nearest;
  }

  /** The arrow keys go through the points from left to right, and Escape zooms out. */
  #step(event) {
    if (!this.#drawing) return;
    if (event.key === "Escape") return this.#zoomTo(null);
    if (!(event.key in STEPS) || event.altKey) return;
    event.preventDefault();
    const points = this.#plot.series
      .flatMap((series) => series.x.map((_, at) => pointAt(series, at)))
      .sort((a, b) => a[0] - b[0]);
    this.#cursor = clamp(this.#cursor + STEPS[event.key], 0, points.length - 1);
    this.#readOut(points[this.#cursor]);
  }
}

customElements.define("svg-chart", SvgChart);
