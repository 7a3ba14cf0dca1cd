"""Judges a window's counts against the version's training profile."""

from dataclasses import dataclass
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from separatrix.v1.monitoring_pb2 import Drift
from separatrix_server.app.monitoring.drift import changes
from separatrix_server.app.monitoring.drift.changes import (
    LEAST_EFFECT,
    LEAST_UNIMPORTANT_EFFECT,
    Finding,
    SeriesCounts,
)
from separatrix_server.app.monitoring.drift.effects import evidence_needed, share_change
from separatrix_server.app.monitoring.drift.estimate import judged_estimate
from separatrix_server.app.monitoring.drift.importances import Importances
from separatrix_server.app.monitoring.drift.words import percent
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.profile.answers import CONFIDENCE, LABELS, AnswerProfile
from separatrix_server.predictor.profile.histograms import GAPS
from separatrix_server.predictor.profile.inputs import WHOLE_ROW, InputProfile

# Fewer rows are mostly someone trying the model out, perhaps with one record again and again.
_FEWEST_ROWS = 30
# The least effect in the answers. Held answers are those of a slightly different model, and a rough
# mix of labels is that of rows which the model has learned. Both are round figures.
_LEAST_ANSWER_EFFECT, _LEAST_ROUGH_EFFECT = 0.1, 0.22
# The estimate is withheld if a column may put this share of the answers in doubt. One that is only
# unreadable does so in proportion to its importance, and wholly from the second figure up.
_MOST_DOUBT, _VITAL_IMPORTANCE = 0.02, 0.25
_MOST_SWAP_CANDIDATES = 32  # of the worst columns. A round bound on the pairs that are compared
_MOST_LABEL_BINS = 200
_NO_PROFILE = (
    "This version was stored without a training profile, so drift and accuracy cannot be judged "
    "without feedback. Train it again to get one."
)


class Assessment(NamedTuple):
    columns: list[Drift]  # the worst first
    drifted: list[str]
    answer_drift: Drift | None
    estimated_accuracy: float | None
    notes: list[str]


@dataclass
class _Column:
    name: str
    importance: float
    series: list[SeriesCounts]
    findings: list[Finding]  # of its gaps, and then of its values

    @property
    def drift(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.sentence]

    @property
    def effect(self) -> float:
        return max(finding.effect for finding in self.findings)

    def doubt(self, finding: Finding) -> float:
        return finding.outside + finding.lacking * min(1.0, self.importance / _VITAL_IMPORTANCE)


def _name(predictor: Predictor, position: int) -> str:
    if position == WHOLE_ROW:
        return "whole rows"
    return predictor.columns[position].name if predictor.columns else f"column {position}"


def _shares(inputs: InputProfile, importances: Importances | None) -> dict[int, float]:
    """Each watched column's importance. Whole rows stand for the columns that are not watched."""
    if importances is None:
        return dict.fromkeys(inputs.series_of, 1 / len(inputs.series_of))
    known = dict(zip(*(own.tolist() for own in importances), strict=True))
    shares = {position: known.pop(position, 0.0) for position in inputs.series_of}
    return shares | {WHOLE_ROW: sum(known.values())}


def _columns(
    predictor: Predictor,
    inputs: InputProfile,
    window: Array,
    importances: Importances | None,
    is_judged: bool,
) -> list[_Column]:
    shares, needed = _shares(inputs, importances), evidence_needed(len(inputs.layout))
    training, columns = inputs.training.astype(np.float64), []
    for position, indices in inputs.series_of.items():
        names = inputs.measures[position].names if position in inputs.measures else ()
        series = [
            SeriesCounts(
                inputs.layout[at].role,
                training[at],
                window[at],
                inputs.edges[at],
                inputs.medians.item(at),
                names,
                needed,
            )
            for at in indices
        ]
        # A column of average importance, or more, is held to the lower bar.
        weight = min(1.0, shares[position] * len(inputs.series_of))
        least = LEAST_UNIMPORTANT_EFFECT + weight * (LEAST_EFFECT - LEAST_UNIMPORTANT_EFFECT)
        findings = [Finding(0.0)]
        if is_judged:
            findings = [changes.gaps(series[0])]
            findings += [found for own in series for found in changes.values(own, least)]
        columns.append(_Column(_name(predictor, position), shares[position], series, findings))
    return columns


def _has_become(column: _Column, other: _Column) -> bool:
    """Compare two columns: categories by their hashes, and any others by their first series."""
    at = int(column.series[0].role == other.series[0].role == "category")
    return changes.has_become(column.series[at], other.series[at])


def _mark_swaps(columns: list[_Column]) -> None:
    """Mark pairs of columns of which each is now like the other's training rows, and not its own.

    A swap is a fault, so it names a column whose change alone would be excused as unimportant.
    """
    changed = (column for column in columns if column.drift or column.effect >= LEAST_EFFECT)
    paired: set[str] = set()
    for one, two in combinations(islice(changed, _MOST_SWAP_CANDIDATES), 2):
        if not paired & {one.name, two.name} and _has_become(one, two) and _has_become(two, one):
            for column, other in ((one, two), (two, one)):
                sentence = f"It looks like {other.name!r} did in training: the two may be swapped."
                column.findings = [Finding(column.effect, sentence, outside=column.effect)]
                paired.add(column.name)


def severity(drifted: bool, effect: float, importance: float, columns: int) -> tuple[bool, float]:
    """What columns are ranked by. Size still ranks those that the model never uses."""
    return drifted, effect * (importance + 0.1 / columns)


def _ranked(columns: list[_Column]) -> list[_Column]:
    def key(column: _Column) -> tuple[bool, float, float]:
        own = bool(column.drift), column.effect, column.importance
        return *severity(*own, len(columns)), column.importance

    return sorted(columns, key=key, reverse=True)


def _sentences(findings: list[Finding]) -> str:
    """The sentence on the gaps, and one on the values: the widest fault, or else a shift."""
    gaps, *others = findings
    said = sorted((f for f in others if f.sentence), key=lambda f: -f.outside - f.lacking)
    return " ".join(finding.sentence for finding in (gaps, *said[:1]) if finding.sentence)


def _with_histogram(message: Drift, names: list[str], training: Array, window: Array) -> Drift:
    shown = np.flatnonzero(training + window)
    message.bins.extend([names[at] for at in shown.tolist()])
    for field, counts in ((message.training, training), (message.window, window)):
        field.extend((counts[shown] / (counts.sum() or 1)).tolist())
    return message


def _message(column: _Column, importance: float) -> Drift:
    change, first = _sentences(column.findings), column.series[0]
    message = Drift(column=column.name, drifted=bool(change), change=change)
    message.effect, message.importance = column.effect, importance
    counts = first.training[: GAPS + 1], first.window[: GAPS + 1]
    return _with_histogram(message, [*first.bin_names, "(empty)"], *counts)


def _confidence(reference: AnswerProfile, window: Array, rows: float, needed: float) -> Finding:
    """The change in mean confidence. A mean of numbers from 0 to 1 is no noisier than a share."""
    change = share_change(
        reference.training[CONFIDENCE], reference.rows, window[CONFIDENCE], rows, needed
    )
    if not change.reaches(_LEAST_ANSWER_EFFECT):
        return Finding(change.effect)
    sentence = f"The mean confidence went from {percent(change.before)} to {percent(change.now)}."
    return Finding(change.effect, sentence)


def _answer_drift(
    predictor: Predictor, reference: AnswerProfile, window: Array, rows: float
) -> Drift:
    needed, training = evidence_needed(2), reference.training
    if len(predictor.classes):
        names = [str(label) for label in predictor.classes.tolist()]
        least = _LEAST_ROUGH_EFFECT if reference.basis == "rough" else _LEAST_ANSWER_EFFECT
        counts = training[LABELS:], window[LABELS:]
        labels = changes.mix(*counts, [*map(repr, names)], needed, least)
        findings = [_confidence(reference, window, rows, needed), labels]
    else:
        series = SeriesCounts(
            "number", training, window, reference.edges, reference.median, (), needed
        )
        names, counts = series.bin_names, (training[:GAPS], window[:GAPS])
        findings = [Finding(0.0), *changes.values(series, _LEAST_ANSWER_EFFECT)]
    findings = findings if rows >= _FEWEST_ROWS else [Finding(0.0)]
    change, effect = _sentences(findings), max(finding.effect for finding in findings)
    message = Drift(column="answers", drifted=bool(change), effect=effect, change=change)
    return _with_histogram(message, names, *counts) if len(names) <= _MOST_LABEL_BINS else message


def _broken(drifted: list[_Column]) -> list[str]:
    """The columns that put the estimate in doubt.

    A changed unit moves one column. If others have merely shifted too, a modest factor is more
    likely to be another mix of rows.
    """
    is_population = any(not any(f.outside or f.lacking for f in c.drift) for c in drifted)
    return [
        column.name
        for column in drifted
        if any(
            column.doubt(finding) >= _MOST_DOUBT
            and not (finding.may_be_population and is_population)
            for finding in column.drift
        )
    ]


def _unwatched_notes(predictor: Predictor, inputs: InputProfile) -> list[str]:
    used = sum(column.type != "ignore" for column in predictor.columns) or predictor.inputs
    if len(inputs.columns) == used:
        return []
    rest = "" if predictor.columns else ", and the others only as part of whole rows"
    return [f"{len(inputs.columns):,} of the {used:,} columns are watched one by one{rest}."]


def assess(
    predictor: Predictor, counts: Array, sampled: float, importances: Importances | None
) -> Assessment:
    """Find the drift in a window's counts, and estimate its accuracy.

    `counts` may be scaled, and `sampled` is how many rows they are worth. Without `importances`,
    the columns count alike.
    """
    if not (profile := predictor.profile):
        return Assessment([], [], None, None, [_NO_PROFILE])
    if not (sampled > 0 and counts[0] > 0):
        return Assessment([], [], None, None, [])
    _, answers, window = profile.split(counts * (sampled / counts[0]))
    is_judged, notes = sampled >= _FEWEST_ROWS, _unwatched_notes(predictor, profile.inputs)
    columns = _columns(predictor, profile.inputs, window, importances, is_judged)
    _mark_swaps(_ranked(columns))
    columns = _ranked(columns)
    drifted = [column for column in columns if column.drift]
    messages = [_message(c, c.importance if importances else 0.0) for c in columns]
    has_answers, estimate = profile.answers.rows > 0, None
    answer_drift = (
        _answer_drift(predictor, profile.answers, answers, sampled) if has_answers else None
    )
    if not is_judged:
        notes.append(f"Drift and accuracy are judged from {_FEWEST_ROWS} rows up.")
    elif len(predictor.classes):
        estimate, note = judged_estimate(profile, counts, _broken(drifted))
        notes.append(note)
    return Assessment(messages, [column.name for column in drifted], answer_drift, estimate, notes)
