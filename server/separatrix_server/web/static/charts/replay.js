// The slider under a picture. At its right end it follows the fit.

import { h } from "../dom.js";

const TICK_MS = 50;
const LONGEST_PLAY_MS = 10_000;
const LONGEST_FRAME_MS = 700;

export class Replay {
  #slider = h("input", {
    type: "range",
    min: 0,
    max: 0,
    value: 0,
    "aria-label": "Replay the fit",
    oninput: () => this.#dragged(),
  });
  #button = h("button", { onclick: () => (this.#timer ? this.#stop() : this.#play()) }, "Replay");
  #readout = h("p.faint.small");
  #timer = null;
  #moved;
  element = h("div.replay", { hidden: true }, this.#button, this.#slider, this.#readout);

  constructor(moved) {
    this.#moved = moved;
  }

  get position() {
    return this.#slider.valueAsNumber;
  }

  get #last() {
    return Number(this.#slider.max);
  }

  resize(positions) {
    const following = this.position === this.#last;
    this.#slider.max = Math.max(0, positions - 1);
    if (following) this.#slider.value = this.#last;
    this.element.hidden = positions < 2;
  }

  describe(text) {
    this.#readout.textContent = this.#slider.ariaValueText = text;
  }

  #dragged() {
    this.#stop();
    this.#moved();
  }

  #play() {
    const from = this.position === this.#last ? 0 : this.position;
    const frameMs = Math.min(LONGEST_FRAME_MS, LONGEST_PLAY_MS / this.#last);
    const started = performance.now();
    this.#button.textContent = "Pause";
    this.#timer = setInterval(() => {
      const before = this.position;
      this.#slider.value = from + Math.floor((performance.now() - started) / frameMs);
      if (this.position === this.#last || !this.element.isConnected) this.#stop();
      if (this.position !== before && this.element.isConnected) this.#moved();
    }, TICK_MS);
  }

  #stop() {
    clearInterval(this.#timer);
    this.#timer = null;
    this.#button.textContent = "Replay";
  }
}
