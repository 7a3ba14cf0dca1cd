// The small elements that pages are made of.

import { h } from "./dom.js";
import { capital, figure, sentence, words } from "./format.js";

const MOST_LEGEND_ENTRIES = 24;

export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);

export const empty = (...text) => h("p.empty", text);

export const notice = (tone, ...text) =>
  h(`p.notice.${tone}`, { role: tone === "bad" && "alert" }, text);

/** A failure, for as long as it is true. */
export const failure = (error) =>
  error && !error.resolved && notice("bad", sentence(error.message));

export const caption = (...text) => h("p.faint.small", text);

/** A sentence of advice, which follows another. */
export const trainWith = (option, purpose) => [
  " Train with ",
  h("code", option),
  ` to ${purpose}.`,
];

export const link = (href, ...text) => h("a", { href }, text);

export const card = (title, ...content) => h("section.card", h("h3", title), content);

/** A card with controls beside its title. */
export const controlledCard = (title, controls, ...content) =>
  h("section.card", h("div.heading", h("h3", title), h("div.row", controls)), content);

export const field = (label, control, key) => h("label.field", { key }, h("span", label), control);

/** The second click of a double click is no new wish, and may have landed on another button. */
export function button(text, action, { classes = "", ...attributes } = {}) {
  const onclick = (event) => event.detail < 2 && action(event);
  return h(`button.${classes}`, { type: "button", onclick, ...attributes }, text);
}

/** `options` are [value, text] pairs. */
export function select(label, options, value, choose) {
  return h(
    "select",
    { "aria-label": label, value: String(value), onchange: ({ target }) => choose(target.value) },
    options.map(([own, text]) => h("option", { key: own, value: String(own) }, text)),
  );
}

/** A few options side by side, as for `select`. */
export function segments(label, options, value, choose) {
  const segment = ([own, text]) =>
    h(
      "button",
      { type: "button", "aria-pressed": String(own === value), onclick: () => choose(own) },
      text,
    );
  return h("div.segments", { role: "group", "aria-label": label }, options.map(segment));
}

export function heading(title, { marks, subtitle, actions } = {}) {
  return h(
    "header.heading",
    h("div", h("div.row", h("h1", title), marks), subtitle && h("p.faint", subtitle)),
    h("div.row", actions),
  );
}

/** A page that cannot be shown: why, and where to go. */
export const deadEnd = (title, text, ...links) =>
  h(
    "section.card.alone",
    { role: "alert" },
    h("h1", title),
    h("p", text),
    h("div.row.wide", links),
  );

const STATE_TONES = { running: "busy", succeeded: "good", failed: "bad" };

export const stateBadge = (state) => badge(state, STATE_TONES[state]);

export const aliasBadge = (alias, text = alias) => badge(text, alias === "live" ? "good" : "");

/** [name, value] pairs, as a search finds them. */
export const tagList = (pairs) =>
  pairs.length > 0 &&
  h(
    "ul.tags",
    pairs.map((pair) => h("li", pair.join("="))),
  );

export const tagsOf = (version) => tagList(Object.entries(version?.tags ?? {}));

/** `shape` is its classes. Without a colour, one of them gives it. */
export const swatch = (shape, colour) =>
  h(`span.swatch.${shape}`, { style: { "--colour": colour } });

/** An entry is [text, shape, colour]. */
export function legend(entries) {
  const item = ([text, shape, colour]) => h("li", swatch(shape, colour), h("span", text));
  const more = entries.length - MOST_LEGEND_ENTRIES;
  const items = entries.slice(0, MOST_LEGEND_ENTRIES).map(item);
  return h("ul.legend", items, more > 0 && h("li.faint", `and ${more} more`));
}

/** Named values. Those that are null or false are left out. */
export function facts(named) {
  const shown = Object.entries(named).filter(([, value]) => value != null && value !== false);
  const pair = ([name, value]) =>
    h(
      "div",
      h("dt", capital(words(name))),
      h("dd", typeof value === "number" ? figure(value) : value),
    );
  return h("dl.facts", shown.map(pair));
}

/** A few large figures. Each is [name, value, what it means]; one that is false is left out. */
export function tiles(...all) {
  const tile = ([name, value, meaning]) =>
    h("div", { key: name }, h("dt", name), h("dd", value), meaning && h("dd.small.faint", meaning));
  return h("dl.tiles", all.filter(Boolean).map(tile));
}

/** What a `remote` has brought, through `view`; or that it is on its way, or has failed. */
export const awaited = ({ value, error }, view) =>
  value === undefined ? failure(error) || empty("Loading…") : view(value);
