import { fill, h } from "./dom.js";
import { figure, words } from "./format.js";

export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);

export const empty = (...text) => h("p.empty", text);

export const notice = (tone, ...text) =>
  h(`p.notice.${tone}`, { role: tone === "bad" && "alert" }, text);

export const caption = (...text) => h("p.faint.small", text);

export const card = (title, ...content) => h("section.card", h("h2", title), content);

export const field = (label, control) => h("label.field", h("span", label), control);

export function heading(title, { marks, subtitle, actions } = {}) {
  document.title = `${title} · Separatrix`;
  return h(
    "header.heading",
    h("div", h("div.row", h("h1", title), marks), subtitle && h("p.faint", subtitle)),
    h("div.row", actions),
  );
}

const STATE_TONES = { running: "busy", succeeded: "good", failed: "bad" };

export const stateBadge = (state) => badge(state, STATE_TONES[state]);

export const aliasBadge = (alias, text = alias) => badge(text, alias === "live" ? "good" : "");

/** A column is [title, cell(row), classes]. The classes are "number" and "wide", joined by dots. */
export function table(columns, rows) {
  const titles = columns.map(([title, , classes = ""]) =>
    h(`th.${classes}`, { scope: "col" }, title),
  );
  const line = (row) =>
    h(
      "tr",
      columns.map(([, cell, classes = ""]) => h(`td.${classes}`, cell(row))),
    );
  return h("div.scroll", h("table", h("thead", h("tr", titles)), h("tbody", rows.map(line))));
}

/** Named values. Those that are null or false are left out. */
export function facts(named) {
  const shown = Object.entries(named).filter(([, value]) => value !== null && value !== false);
  const pair = ([name, value]) =>
    h("div", h("dt", words(name)), h("dd", typeof value === "number" ? figure(value) : value));
  return h("dl.facts", shown.map(pair));
}

/** [name, value] pairs as bars. `full` is the size that fills the width. */
export function bars(pairs, full = Math.max(...pairs.map(([, value]) => Math.abs(value)))) {
  const line = ([name, value]) => {
    const style = { width: `${(100 * Math.abs(value)) / full}%` };
    return [
      h("span", { title: name }, name),
      h(value < 0 ? "span.bar.negative" : "span.bar", { style }),
      h("span.faint", figure(value)),
    ];
  };
  return h("div.bars", pairs.map(line));
}

/** An event handler that does one thing at a time, and shows its failure in `outlet`. */
export function attempt(outlet, action) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    try {
      fill(outlet, await action());
    } catch (error) {
      fill(outlet, notice("bad", error.message));
    }
    busy = false;
  };
}

/** Links to the first and the next page of a list. `link(token)` gives a page's address. */
export function pager(current, next, link) {
  if (!current && !next) return null;
  return h(
    "div.heading",
    h("span", current && h("a", { href: link("") }, "← First page")),
    next && h("a", { href: link(next) }, "Next page →"),
  );
}
