// A flat chart in SVG: axes, a readout under the pointer, and zoom by dragging. plotly.js would
// do the same, but takes a second to start, so it only draws what has three dimensions.

import { fill, h, svg } from "../dom.js";
import { scale, spelled, ticks } from "./axes.js";

const LETTER_WIDTH = 7;
const NEAR_PIXELS = 30;
const LEAST_DRAG_PIXELS = 8;

const longest = (labelled) =>
  LETTER_WIDTH * Math.max(0, ...labelled.map(([, text]) => text.length));

export class Chart {
  #figure;
  #zoom = null;
  #scales;
  #dragStart = null;
  #canvas = svg("svg");
  #selection = svg("rect.selection");
  #tip = h("div.tip", { hidden: true });

  constructor(label, classes = "") {
    const pointer = {
      onpointerdown: (event) => this.#press(event),
      onpointermove: (event) => this.#move(event),
      onpointerup: (event) => this.#release(event),
      onpointerleave: () => (this.#tip.hidden = true),
      ondblclick: () => this.#zoomTo(null),
    };
    this.element = h(
      `div.chart.${classes}`,
      { role: "img", "aria-label": label, ...pointer },
      this.#canvas,
      this.#tip,
    );
    new ResizeObserver(() => this.#render()).observe(this.element);
  }

  /**
   * A figure is { x, y, paint, series }: two axes, paint(toX, toY) for the elements between them,
   * and the { x, y, name(index) } that the pointer can read.
   */
  show(figure) {
    this.#figure = figure;
    this.#render();
  }

  #render() {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!this.#figure || !width) return;
    const [x, y] = ["x", "y"].map((key) => ({ ...this.#figure[key], ...this.#zoom?.[key] }));
    const [top, bottom, right] = [6, height - 40, width - 10];
    const up = ticks(y, (bottom - top) / 32);
    const left = longest(up) + (y.title ? 30 : 10);
    const across = ticks(x, (right - left) / (longest(ticks(x, 8)) + 24));
    const [toX, toY] = (this.#scales = [scale(x, left, right), scale(y, bottom, top)]);
    const box = { x: left, y: top, width: right - left, height: bottom - top };
    const grid = [
      ...across.map(([value]) => `M${toX(value)} ${top}V${bottom}`),
      ...up.map(([value]) => `M${left} ${toY(value)}H${right}`),
    ];
    fill(
      this.#canvas,
      svg("path.grid", { d: grid.join("") }),
      across.map(([value, text]) => svg("text", { x: toX(value), y: bottom + 12 }, text)),
      up.map(([value, text]) => svg("text.end", { x: left - 6, y: toY(value) }, text)),
      svg("text.title", { x: (left + right) / 2, y: height - 8 }, x.title),
      svg("text.title", { transform: `translate(8 ${(top + bottom) / 2}) rotate(-90)` }, y.title),
      // An inner <svg> clips what it holds.
      svg(
        "svg",
        { ...box, viewBox: Object.values(box).join(" ") },
        this.#figure.paint(toX, toY),
        this.#selection,
      ),
    );
  }

  #pixel({ clientX, clientY }) {
    const { left, top } = this.element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #press(event) {
    if (event.pointerType !== "mouse") return this.#read(this.#pixel(event)); // a finger has to scroll
    if (event.button) return;
    this.#dragStart = this.#pixel(event);
    this.element.setPointerCapture(event.pointerId);
  }

  /** The dragged box as [low, high] pixels along each axis. */
  #dragged(event) {
    return this.#pixel(event).map((end, k) => [end, this.#dragStart[k]].sort((a, b) => a - b));
  }

  #select([left, right], [top, bottom]) {
    const box = { x: left, y: top, width: right - left, height: bottom - top };
    for (const [name, value] of Object.entries(box)) this.#selection.setAttribute(name, value);
  }

  #move(event) {
    if (this.#dragStart) this.#select(...this.#dragged(event));
    else this.#read(this.#pixel(event));
  }

  #release(event) {
    if (!this.#dragStart) return;
    const [across, down] = this.#dragged(event);
    const [toX, toY] = this.#scales;
    this.#dragStart = null;
    this.#select([0, 0], [0, 0]);
    if ([across, down].some(([low, high]) => high - low < LEAST_DRAG_PIXELS)) return;
    this.#zoomTo({
      x: { range: across.map(toX.back) },
      y: { range: down.map(toY.back).reverse() },
    });
  }

  #zoomTo(zoom) {
    this.#zoom = zoom;
    this.#tip.hidden = true;
    this.#render();
  }

  #read([pointerX, pointerY]) {
    const [toX, toY] = this.#scales;
    let [least, nearest] = [NEAR_PIXELS, null];
    for (const { x, y, name } of this.#figure.series) {
      x.forEach((_, at) => {
        const distance = Math.hypot(toX(x[at]) - pointerX, toY(y[at]) - pointerY);
        if (distance < least) [least, nearest] = [distance, [x[at], y[at], name(at)]];
      });
    }
    this.#tip.hidden = !nearest;
    if (!nearest) return;
    const [x, y, name] = nearest;
    fill(
      this.#tip,
      h("strong", name),
      h("div", `${spelled(this.#figure.x, x)} · ${spelled(this.#figure.y, y)}`),
    );
    const shift = `${(-100 * toX(x)) / this.element.clientWidth}% -120%`;
    Object.assign(this.#tip.style, { left: `${toX(x)}px`, top: `${toY(y)}px`, translate: shift });
  }
}
