// Colours and symbols.

import { h } from "../ui/dom.js";
import { clamp } from "../ui/numbers.js";

export const NEUTRAL = "#8791a3";
export const PALETTE = [
  "#4c82e6",
  "#e8833a",
  "#22a884",
  "#d65a9c",
  "#9170e0",
  "#b89a14",
  "#2aa9c9",
  "#dd5555",
  "#7aa332",
  "#a2775a",
];
const SHADES = 48;

// Each draws itself around a point that the pen has moved to.
const OUTLINES = {
  circle: (r) => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0z`,
  square: (r) => `m${-0.9 * r} ${-0.9 * r}h${1.8 * r}v${1.8 * r}h${-1.8 * r}z`,
  diamond: (r) =>
    `m${-1.25 * r} 0l${1.25 * r} ${-1.25 * r} ${1.25 * r} ${1.25 * r} ${-1.25 * r} ${1.25 * r}z`,
};
const SYMBOLS = Object.keys(OUTLINES);

export const colour = (index) =>
  PALETTE[index] ?? `hsl(${Math.round(index * 137.5) % 360}, 55%, 55%)`;

export const symbol = (index) => SYMBOLS[index % SYMBOLS.length];

/** From dark violet for 0 to bright yellow for 1. */
export function shade(share) {
  const step = Math.round(SHADES * clamp(share || 0, 0, 1)) / SHADES;
  return `hsl(${Math.round(265 - 215 * step)}, 62%, ${Math.round(42 + 12 * step)}%)`;
}

/** One element for any number of [x, y] pixels. */
export function markers(pixels, fill, radius, shape = "circle", classes = "markers") {
  const outline = OUTLINES[shape](radius);
  return h(`path.${classes}`, { fill, d: pixels.map(([x, y]) => `M${x} ${y}${outline}`).join("") });
}
