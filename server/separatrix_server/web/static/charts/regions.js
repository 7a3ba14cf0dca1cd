// Decision regions, from the server's runs of equal cells.

import { h } from "../dom.js";
import { colour } from "./plot.js";

export const AMBIGUOUS = -1;
export const HATCH_COLOUR = "#8791a3";
const LEAST_PIXELS = 900;

export const cellsOf = ({ values, lengths }) => values.flatMap((value, run) => Array(lengths[run]).fill(value));

function hatching(context) {
  const tile = h("canvas", { width: 16, height: 16 });
  const pen = Object.assign(tile.getContext("2d"), { strokeStyle: HATCH_COLOUR, lineWidth: 2 });
  pen.stroke(new Path2D("M-8 8 8-8M0 16 16 0M8 24 24 8"));
  return context.createPattern(tile, "repeat");
}

/** A translucent image, which suits both themes: each class tinted, and ambiguous cells hatched. */
export function regionsImage({ side, values, lengths }, dimensions) {
  const cell = Math.ceil(LEAST_PIXELS / side);
  const size = side * cell;
  const height = dimensions === 1 ? size : cell;
  const canvas = h("canvas", { width: size, height: size });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const hatch = hatching(context);
  let at = 0;
  values.forEach((value, run) => {
    context.fillStyle = value === AMBIGUOUS ? hatch : colour(value);
    context.globalAlpha = value === AMBIGUOUS ? 0.5 : 0.2;
    for (const end = at + lengths[run]; at < end; ) {
      const [row, column] = [Math.floor(at / side), at % side];
      const width = Math.min(end - at, side - column);
      context.fillRect(column * cell, size - (row + 1) * height, width * cell, height);
      at += width;
    }
  });
  return canvas.toDataURL();
}
