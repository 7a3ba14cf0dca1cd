"""Applies the tests of drift to tallies, and combines their findings."""

from collections.abc import Mapping
from copy import copy

import numpy as np

from separatrix.v1.monitoring_pb2 import Drift
from separatrix_server.app.monitoring.drift.assessment import Assessment, assess, severity
from separatrix_server.app.monitoring.drift.importances import Importances
from separatrix_server.app.monitoring.traffic.tally import Tally
from separatrix_server.predictor.predictor import Predictor

# A change is said to have begun or ended lately if its effects in the window and in the latest rows
# differ by so much. It is a round figure.
_LEAST_EXCESS = 0.1
_MOST_VERSIONS_WITH_NOTES = 3


def assess_tally(predictor: Predictor, tally: Tally, importances: Importances | None) -> Assessment:
    if tally.histograms is None:
        return assess(predictor, np.zeros(1), 0, None)
    # Rounding must not take a sample of exactly 30 rows below a bound of 30.
    sampled = round(tally.effective_rows, 6)
    return assess(predictor, tally.histograms, sampled, importances)


def _with_columns(assessment: Assessment, columns: Mapping[str, Drift]) -> Assessment:
    ranked, count = list(columns.values()), len(columns)
    ranked.sort(key=lambda c: severity(c.drifted, c.effect, c.importance, count), reverse=True)
    return assessment._replace(columns=ranked, drifted=[c.column for c in ranked if c.drifted])


def _introduced(drift: Drift, words: str) -> Drift:
    if drift.drifted:
        drift = copy(drift)
        drift.change = f"{words}, {drift.change[:1].lower()}{drift.change[1:]}"
    return drift


def _is_sudden(latest: Drift | None, window: Drift | None) -> bool:
    if latest is None or window is None or not latest.drifted:
        return False
    return not window.drifted or latest.effect >= window.effect + _LEAST_EXCESS


def _with_ending(window: Drift, latest: Drift | None, rows: int) -> Drift:
    """A window's drift, with a remark if the latest rows have clearly less of it, and no drift."""
    is_over = latest and not latest.drifted and window.effect >= latest.effect + _LEAST_EXCESS
    if window.drifted and is_over:
        window = copy(window)
        window.change += f" The latest {rows:,} rows do not show it."
    return window


def with_latest(window: Assessment, latest: Assessment, rows: int) -> Assessment:
    """A window's findings, with any change in its latest `rows` that the earlier ones hide.

    So a report has all the drift that ListHealth and Prometheus show, which is of those rows.
    """
    words, lately = f"In the latest {rows:,} rows", {c.column: c for c in latest.columns}
    columns = {c.column: _with_ending(c, lately.get(c.column), rows) for c in window.columns}
    if answers := window.answer_drift:
        window = window._replace(answer_drift=_with_ending(answers, latest.answer_drift, rows))
    if latest.answer_drift and _is_sudden(latest.answer_drift, window.answer_drift):
        window = window._replace(answer_drift=_introduced(latest.answer_drift, words))
    sudden = [c for c in latest.columns if _is_sudden(c, columns.get(c.column))]
    if sudden and latest.estimated_accuracy is None:  # the window's would reassure about the past
        window = window._replace(estimated_accuracy=None, notes=latest.notes)
    columns |= {drift.column: _introduced(drift, words) for drift in sudden}
    return _with_columns(window, columns)


def combined(versions: Mapping[int, Assessment]) -> Assessment:
    """One assessment of several versions, of which the main ones come first.

    Each column is as it is in the version where it is worst.
    """
    if len(versions) == 1:
        return next(iter(versions.values()))
    worst: dict[str, Drift] = {}
    answers: list[Drift] = []
    for number, own in versions.items():
        for drift in own.columns:
            known = worst.get(drift.column)
            if known is None or drift.drifted * drift.effect > known.drifted * known.effect:
                worst[drift.column] = _introduced(drift, f"For version {number}")
        if own.answer_drift:
            answers.append(_introduced(own.answer_drift, f"For version {number}"))
    main = list(versions.items())[:_MOST_VERSIONS_WITH_NOTES]
    notes = dict.fromkeys(
        note if all(note in other.notes for _, other in main) else f"Version {number}: {note}"
        for number, own in main
        for note in own.notes
    )
    answer_drift = max(answers, key=lambda drift: drift.drifted * drift.effect, default=None)
    return _with_columns(Assessment([], [], answer_drift, None, list(notes)), worst)


def with_pooled(versions: Assessment, pooled: Assessment) -> Assessment:
    """The versions' findings, with the columns that have drifted in their rows taken together."""
    columns = {drift.column: drift for drift in pooled.columns}
    for own in versions.columns:
        if own.drifted or own.column not in columns:
            columns[own.column] = own
    return _with_columns(versions, columns)
