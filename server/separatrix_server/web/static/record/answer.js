// One row's answer, and the reasons for it.

import { bars, opposedBars } from "../ui/bars.js";
import { h } from "../ui/dom.js";
import { elided, figure, percent, plural } from "../ui/format.js";
import { badge, caption } from "../ui/widgets.js";

const MOST_REASONS = 8;
const LONGEST_VALUE = 32;

function bestClasses({ top_labels, top_probabilities, classes, scores }) {
  if (!top_labels) return null;
  if (top_probabilities.length)
    return bars(
      top_labels.map((label, at) => [label, top_probabilities[at]]),
      percent,
      1,
    );
  const scored = (label) =>
    h(
      "li",
      h("span", label),
      h("span"),
      h("span.amount", `score ${figure(scores[classes.indexOf(label)])}`),
    );
  return h("ul.bars", top_labels.map(scored));
}

export function answerView(reply, version) {
  const { labels, unsure_rows, ambiguous_rows, filled, unseen, unreadable } = reply;
  const [isUnsure, isAmbiguous] = [unsure_rows.length > 0, ambiguous_rows.length > 0];
  const below = version.decisions?.below;
  const isOverruled =
    reply.top_labels && reply.top_labels[0] !== labels[0] && version.decisions?.decide;
  return [
    h(
      "div.row",
      h("strong.answer", version.classes?.length ? labels[0] : figure(labels[0], 6)),
      isUnsure && badge("unsure", "warn"),
      isAmbiguous && badge("ambiguous", "warn"),
    ),
    bestClasses(reply),
    isOverruled &&
      caption("It is not the likeliest class: the version's rule for deciding chose it."),
    isUnsure &&
      below != null &&
      caption(`The version is unsure of answers whose probability is below ${percent(below)}.`),
    isAmbiguous && caption("The model's planes or votes disagree on this record."),
    filled > 0 && caption(`The model filled in ${plural(filled, "missing value")}.`),
    unreadable > 0 && caption(`The record has ${plural(unreadable, "text")} with no known term.`),
    unseen > 0 &&
      caption(
        `The record has ${plural(unseen, "category value")} that training never saw, counting missing ones.`,
      ),
  ];
}

function nameOf(position, { columns }, { records, rows }) {
  const name = columns[position] ?? `column ${position}`;
  const value = records ? records[0][name] : rows[0][position];
  if (value === undefined) return name;
  return `${name} = ${value === null ? "(missing)" : elided(typeof value === "object" ? JSON.stringify(value) : String(value), LONGEST_VALUE)}`;
}

/** `features` is what was sent. */
export function reasonsView(reply, version, features) {
  const { labels, contributions, positions, counts, words, base, scores, exact } = reply;
  const all = contributions
    .map((value, at) => [counts.length ? positions[at] : at, value])
    .filter(([, value]) => value);
  all.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const pairs = all
    .slice(0, MOST_REASONS)
    .map(([position, value]) => [nameOf(position, reply, features), value]);
  const rest = all.slice(MOST_REASONS);
  if (rest.length)
    pairs.push([
      plural(rest.length, "other column"),
      rest.reduce((sum, [, value]) => sum + value, 0),
    ]);
  const sides = version.classes?.length
    ? [`Against “${labels[0]}”`, `For “${labels[0]}”`]
    : ["Lowers it", "Raises it"];
  const terms =
    words[0]?.words.slice(0, MOST_REASONS).map((word, at) => [word, words[0].contributions[at]]) ??
    [];
  return [
    h("h4", "Reasons"),
    pairs.length > 0 && opposedBars(pairs, ...sides),
    caption(
      `A typical row scores ${figure(base[0], 3)}, and these bring this one to ${figure(scores[0], 3)}.`,
      !exact && " They are estimated by sampling.",
    ),
    terms.length > 0 && [h("h4", "Words"), opposedBars(terms, ...sides)],
  ];
}
