// All that touches plotly.js: loading it, the theme, and keeping users' text as text.

import { h } from "../dom.js";

const PALETTE = ["#4c82e6", "#e8833a", "#22a884", "#d65a9c", "#9170e0", "#b89a14", "#2aa9c9", "#dd5555", "#7aa332", "#a2775a"];
const MOST_LEGEND_ENTRIES = 24;
const figures = new Map();
let loading;

export const colour = (index) => PALETTE[index] ?? `hsl(${Math.round(index * 137.5) % 360}, 55%, 55%)`;

export const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** plotly.js reads tags in every string that it shows. */
export const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** It is large, so only the pages with charts ask for it. */
export function loadPlotly() {
  if (window.Plotly) return Promise.resolve();
  return (loading ??= new Promise((onload, reject) => {
    const onerror = () => {
      loading = null;
      reject(Object.assign(new Error("The charts' library did not load."), { passing: true }));
    };
    document.head.append(h("script", { src: "static/plotly.min.js", onload, onerror }));
  }));
}

export function axis(title, options) {
  return {
    title: { text: literal(title), standoff: 8 },
    gridcolor: themed("line"),
    zeroline: false,
    automargin: true,
    ...options,
  };
}

function render(element) {
  const { data, layout } = figures.get(element)();
  const frame = {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(element).fontFamily, size: 11, color: themed("faint") },
    hoverlabel: { bgcolor: themed("card"), bordercolor: themed("line"), font: { color: themed("ink") } },
    margin: { l: 48, r: 10, t: 6, b: 38 },
    showlegend: false,
    width: element.clientWidth,
    height: element.clientHeight,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger has to scroll
    uirevision: "kept",
  };
  return Plotly.react(element, data, { ...frame, ...layout }, { displayModeBar: false, showTips: false, scrollZoom: false });
}

// It also reports an element that has left the page, as one that has no size.
const sizes = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    if (!target.isConnected) {
      sizes.unobserve(target);
      figures.delete(target);
      Plotly.purge(target);
    } else if (target.clientWidth && target.layout?.width !== target.clientWidth) render(target);
  }
});

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => [...figures.keys()].forEach(render));

/** `figure` gives { data, layout }. It is called again when the size or the theme changes. */
export function draw(element, figure) {
  if (!figures.has(element)) sizes.observe(element);
  figures.set(element, figure);
  return render(element);
}

/** An entry is [text, colour, the swatch's shape]. */
export function legend(entries) {
  const item = ([text, own, shape]) => h("li", h(`span.swatch.${shape}`, { style: { "--colour": own } }), text);
  const more = entries.length - MOST_LEGEND_ENTRIES;
  return h("ul.legend", entries.slice(0, MOST_LEGEND_ENTRIES).map(item), more > 0 && h("li.faint", `and ${more} more`));
}
