"""What has changed in one series, in words, and whether the model can still be trusted with it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from separatrix_server.app.monitoring.drift.effects import (
    RANGES,
    Change,
    Sizes,
    largest_change,
    mix_changes,
    share_change,
)
from separatrix_server.app.monitoring.drift.words import (
    amount,
    bin_names,
    factor_in_words,
    percent,
    range_in_words,
    shift_in_words,
)
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.profile.histograms import BINS, GAPS
from separatrix_server.predictor.profile.measures import NO_KEYWORD, OTHER, UNSEEN, Role

# The least effect that is drift. For an important column it is about a third of a standard
# deviation, or 13 points in a share of a half, where the population stability index is near 0.1.
# A column that the model hardly uses needs about twice that, unless the change is a fault.
LEAST_EFFECT, LEAST_UNIMPORTANT_EFFECT = 0.07, 0.14
# Values of the same shape that are so many times larger or smaller are said to be so. From the
# second factor they may be in another unit, and from the third they are taken to be.
_LEAST_FACTOR, _POSSIBLE_UNIT, _CERTAIN_UNIT = 1.5, 1.9, 8.0
_ANY_SHAPE_FACTOR = 30.0  # so large a factor is named even if rounding has changed the shape
_FEWEST_BINS_OF_A_MEASUREMENT = 6  # with fewer, one value in every row may be a part of the rows
# Texts' lengths change this much if they are cut short or padded. The shorter half alone gives 0.5.
_EFFECT_OF_CUT_TEXTS = 0.6

_BINS = np.arange(BINS)
_OUTSIDE = np.isin(_BINS, (0, BINS - 1))[None] * 1.0
_WHAT = {
    "number": "values",
    "norm": "lengths",
    "nonzeros": "counts of values that are not 0",
    "length": "texts' lengths in characters",
}


class Finding(NamedTuple):
    effect: float
    sentence: str = ""  # empty unless it is drift
    # The share of the rows of which training says nothing: the model has to guess at them.
    outside: float = 0.0  # with values that it never saw, which can sway any column's weight
    lacking: float = 0.0  # with nothing that it can read in this column
    may_be_population: bool = False  # such a change can also come of choosing other rows


class SeriesCounts(NamedTuple):
    """One series in training and in the window."""

    role: Role
    training: Array  # (SLOTS,)
    window: Array  # (SLOTS,) of as many rows as were really counted
    edges: Array
    median: float
    names: Sequence[str]  # as in Measure
    needed: float  # see `evidence_needed`

    def change_in(self, sets: Array) -> Change:
        """The largest change in the share of these sets of bins, among rows with a value."""
        return largest_change(self.training[:GAPS], self.window[:GAPS], sets, self.needed)

    @property
    def sizes(self) -> tuple[Sizes, Sizes]:
        return Sizes.of(self.training), Sizes.of(self.window)

    @property
    def bin_names(self) -> list[str]:
        return bin_names(self.role, self.edges, self.names)


def gaps(series: SeriesCounts) -> Finding:
    training, window = series.training, series.window
    if not (training[GAPS] or window[GAPS]):
        return Finding(0.0)
    m, n = training[: GAPS + 1].sum(), window[: GAPS + 1].sum()
    change = share_change(training[GAPS], m, window[GAPS], n, series.needed)
    is_empty = not window[:GAPS].any()
    if not change.reaches(0 if is_empty else LEAST_EFFECT):
        return Finding(change.effect)
    now = "every row" if is_empty else f"{percent(change.now)} of rows"
    sentence = f"It is now empty in {now}, against {percent(change.before)} in training."
    return Finding(change.effect, sentence, lacking=max(0.0, change.now - change.before))


def _growth(series: SeriesCounts, bins: Array, what: str, is_lacking: bool = False) -> Finding:
    """A rise in the share of rows that are unlike any in training."""
    if not series.window[:GAPS] @ bins[0]:
        return Finding(0.0)
    change = series.change_in(bins)
    if not (change.reaches(LEAST_EFFECT) and (gain := change.now - change.before) > 0):
        return Finding(0.0)
    usual = f", where {percent(change.before)} would be usual" if change.before >= 0.005 else ""
    sentence = f"{percent(change.now).capitalize()} of {what}{usual}."
    if is_lacking:
        return Finding(change.effect, sentence, lacking=gain)
    return Finding(change.effect, sentence, outside=gain)


def _unit(series: SeriesCounts) -> Finding:
    before, now = series.sizes
    change, octaves = before.shift_to(now, series.needed), now.octaves - before.octaves
    if not change.reaches(LEAST_EFFECT) or abs(octaves) < math.log2(_LEAST_FACTOR):
        return Finding(0.0)
    if not (now.has_shape_of(before) or abs(octaves) >= math.log2(_ANY_SHAPE_FACTOR)):
        return Finding(0.0)
    words, factor = factor_in_words(octaves, before.spread * before.noise(now))
    was, typical = series.median, "the median"
    if abs(was) < (size := 2.0 ** min(before.octaves, 1000)) / 4:  # many are 0, or they straddle it
        was, typical = size, "the typical size, apart from zeros,"
    sentence = (
        f"{_WHAT[series.role].capitalize()} are about {words} than in training: {typical} was "
        f"{amount(was)} and is now about {amount(was * factor, 2)}."
    )
    is_unit = series.role in ("number", "norm") and abs(octaves) >= math.log2(_POSSIBLE_UNIT)
    may_be_population = abs(octaves) < math.log2(_CERTAIN_UNIT)
    return Finding(
        change.effect, sentence, is_unit * now.nonzero / now.rows, 0.0, may_be_population
    )


def _constant(series: SeriesCounts, change: Change) -> Finding:
    _, now = series.sizes
    is_same = now.nonzero == 0 or (now.nonzero >= 0.999 * now.rows and now.spread < 0.01)
    if not (
        is_same and change.reaches(LEAST_EFFECT) and np.count_nonzero(series.window[:GAPS]) == 1
    ):
        return Finding(0.0)
    value = (
        f"about {amount(2.0 ** min(now.octaves, 1000) * (-1 if now.negative else 1), 2)}"
        if now.nonzero
        else "0"
    )
    is_measured = np.count_nonzero(series.training[:GAPS]) >= _FEWEST_BINS_OF_A_MEASUREMENT
    sentence = f"It is now {value} in every row, and had other values in training."
    return Finding(change.effect, sentence, lacking=is_measured * abs(change.now - change.before))


def _range(series: SeriesCounts, change: Change, least: float) -> Finding:
    if not change.reaches(least):
        return Finding(change.effect)
    shift = shift_in_words(series.training[:GAPS], series.window[:GAPS])
    which = range_in_words(change.bins, series.edges)
    sentence = (
        f"{_WHAT[series.role].capitalize()} {shift}: {percent(change.now)} are "
        f"{which}, against {percent(change.before)} in training."
    )
    is_cut = series.role == "length" and change.effect >= _EFFECT_OF_CUT_TEXTS
    return Finding(change.effect, sentence, lacking=is_cut * abs(change.now - change.before))


def _numbers(series: SeriesCounts, least: float) -> Iterator[Finding]:
    change, edges = series.change_in(RANGES), series.edges
    yield _unit(series)
    if series.role == "number":
        yield _constant(series, change)
    if series.role in ("number", "norm"):
        span = f"{amount(edges.item(0))} to {amount(edges.item(-1))}"
        yield _growth(
            series, _OUTSIDE, f"{_WHAT[series.role]} are outside training's range, {span}"
        )
    yield _range(series, change, least)


def mix(
    training: Array, window: Array, names: Sequence[str], needed: float, least: float
) -> Finding:
    """The change in a mix of categories or labels. It names the largest gain and loss."""
    changes = mix_changes(training, window, needed)
    effect = max(change.effect for change in changes)
    if not any(change.reaches(least) for change in changes):
        return Finding(effect)
    before, now = training / training.sum(), window / window.sum()
    moves = np.sqrt(now) - np.sqrt(before)
    shown = sorted({int(moves.argmax()), int(moves.argmin())}, key=lambda at: -abs(moves[at]))
    parts = [
        f"{names[at]} went from {percent(before[at])} to {percent(now[at])}"
        for at in shown[: 1 if np.count_nonzero(training + window) <= 2 else 2]
    ]
    return Finding(effect, f"The mix has changed since training: {', and '.join(parts)}.")


def _mix(series: SeriesCounts, least: float) -> Finding:
    names = series.bin_names
    if series.role == "category":
        names = [*map(repr, names[:OTHER]), "the rarer values", "values that training never saw"]
    return mix(series.training[:GAPS], series.window[:GAPS], names, series.needed, least)


def _keywords(series: SeriesCounts, least: float) -> Finding:
    if not (found := _mix(series, least) if series.names else Finding(0.0)).sentence:
        return found
    before, now = (own[:GAPS] / own[:GAPS].sum() for own in (series.training, series.window))
    moves = (np.sqrt(now) - np.sqrt(before))[:NO_KEYWORD][: len(series.names)]
    at = int(np.abs(moves).argmax())
    sentence = (
        "The wording has changed, perhaps with the topic: texts with the word "
        f"{series.names[at]!r} went from about {percent(before[at])} to {percent(now[at])}."
    )
    return Finding(found.effect, sentence)


def _finding(change: Change, least: float, sentence: str) -> Finding:
    return Finding(change.effect, sentence if change.reaches(least) else "")


def values(series: SeriesCounts, least: float) -> Iterator[Finding]:
    """The changes among the rows that have a value, the most telling kind first."""
    match series.role:
        case "boolean":
            yield _mix(series, least)
        case "date":  # a later date is what time does
            what = "dates are over 10 years before training's, or 100 after"
            yield _growth(series, _OUTSIDE, what, is_lacking=True)
        case "category":
            what = "rows have a category that training never saw"
            yield _growth(series, np.eye(1, BINS, UNSEEN), what, is_lacking=True)
            yield _mix(series, least)
        case "hash":  # it tells more only if some values have no bin of their own
            found = _mix(series, least) if len(series.names) == OTHER else Finding(0.0)
            yield found._replace(
                sentence=found.sentence and "The mix of its rarer values has changed."
            )
        case "unknown":
            what = "texts are mostly of unfamiliar words, as in another language or topic"
            yield _growth(series, (_BINS[None] >= 5) * 1.0, what, is_lacking=True)
            more = "The texts have another share of unfamiliar words than in training."
            yield _finding(series.change_in(RANGES), least, more)
        case "keyword":
            yield _keywords(series, least)
        case "direction":
            what = "vectors point where none did in training, as if another model had made them"
            yield _growth(series, _OUTSIDE, what)
            other = "The vectors point in other directions than in training."
            yield _finding(series.change_in(RANGES), least, other)
        case _:
            yield from _numbers(series, least)


def has_become(series: SeriesCounts, other: SeriesCounts) -> bool:
    """Whether the window of a series is like another's training rows, and clearly not its own."""
    if series.role != other.role:
        return False
    if series.role == "hash":
        own, others = (
            mix_changes(each.training[:GAPS], series.window[:GAPS], series.needed)
            for each in (series, other)
        )
        return any(c.reaches(LEAST_EFFECT) for c in own) and not any(
            c.reaches(LEAST_EFFECT) for c in others
        )
    (before, now), theirs = series.sizes, other.sizes[0]
    return now.look_like(theirs) and (
        not now.look_like(before)
        or now.evidence_against(before) - now.evidence_against(theirs) > series.needed
    )
