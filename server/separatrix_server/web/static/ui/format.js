// Numbers, times and the server's words, as a person reads them.

export const count = (value) => value.toLocaleString("en");

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

const ACRONYMS = /\b(pr auc|auc|f1|mae|rmse|r2|oob|mb)\b/g;

/** A field's or a metric's name, as words. */
export const words = (name) =>
  name
    .replaceAll("_", " ")
    .replace(ACRONYMS, (word) => word.toUpperCase().replace("2", "²"))
    .replace("brier", "Brier score");

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The server's messages start in lower case, and have no full stop. A name keeps its case. */
export const sentence = (text) =>
  (/^[a-z]+([ ,]|$)/.test(text) ? capital(text) : text).replace(/(?<![.?!])$/, ".");

/** "a, b and 3 more" */
export function listed(names, most = 3) {
  const shown =
    names.length > most ? [...names.slice(0, most), `${names.length - most} more`] : names;
  return new Intl.ListFormat("en-GB").format(shown);
}

/** Takes "Infinity" and "-Infinity" too, which is how they travel in JSON. */
export function figure(given, digits = 4) {
  const value = Number(given);
  const size = Math.abs(value);
  if (size === Infinity) return value > 0 ? "∞" : "-∞";
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 10 ** digits
    ? count(Math.round(value))
    : value.toLocaleString("en", { maximumSignificantDigits: digits });
}

export function signed(value, digits = 3) {
  const isLong = Math.abs(value) >= 1e7 && Number.isFinite(value);
  return `${value > 0 ? "+" : ""}${isLong ? value.toExponential(digits - 1) : figure(value, digits)}`;
}

/** An interval as "0.81 to 0.86". */
export const spanOf = ({ low, high }, spell = (end) => figure(end, 3)) =>
  `${spell(low)} to ${spell(high)}`;

/** Only none and all are shown as 0% and 100%. */
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share < 1 && share >= 0.9995 ? ">99.9%" : `${Number((100 * share).toFixed(1))}%`;
}

export function duration(seconds) {
  if (seconds < 0.01) return `${figure(Math.max(0, seconds) * 1000, 2)} ms`;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 90) return `${seconds.toFixed(1)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const bytes = (size) =>
  size < 1e6 ? `${figure(size / 1e3, 3)} kB` : `${figure(size / 1e6, 3)} MB`;

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const moment = (seconds) => MOMENT.format(seconds * 1000);

/** At most `most` characters, from both ends. */
export function elided(text, most) {
  const letters = [...text];
  if (letters.length <= most) return text;
  const end = Math.floor((most - 1) / 2);
  return `${letters.slice(0, most - 1 - end).join("")}…${letters.slice(letters.length - end).join("")}`;
}

/** Names cut to about `most` characters, so that they still differ. */
export function shortened(names, most) {
  if (names.every((name) => name.length <= most)) return names;
  let shared = 0;
  const goesOn = (name) => shared < name.length - 1 && name[shared] === names[0][shared];
  while (names.length > 1 && names.every(goesOn)) shared++;
  const start = names[0].slice(0, shared).search(/[\p{L}\p{N}]*$/u); // of the word that differs
  const cut = names.map((name) => elided(start ? `…${name.slice(start)}` : name, most));
  if (new Set(cut).size === new Set(names).size) return cut;
  return cut.map((name, at) => `${at + 1}. ${elided(name, most - 3)}`);
}
