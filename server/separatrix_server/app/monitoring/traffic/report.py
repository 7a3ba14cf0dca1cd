"""Reports on a name's calls, from the counts of every process."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from separatrix.v1.monitoring_pb2 import Health, MonitorResponse, Report
from separatrix.wire.labels import decode_labels
from separatrix_server.app.model_cache import ModelCache
from separatrix_server.app.monitoring.drift.assessment import Assessment
from separatrix_server.app.monitoring.drift.combining import (
    assess_tally,
    combined,
    with_latest,
    with_pooled,
)
from separatrix_server.app.monitoring.drift.estimate import estimated_accuracy
from separatrix_server.app.monitoring.drift.importances import (
    importance_deadline,
    known_importances,
)
from separatrix_server.app.monitoring.traffic.health import health_of
from separatrix_server.app.monitoring.traffic.history import History
from separatrix_server.app.monitoring.traffic.latest import Latest
from separatrix_server.app.monitoring.traffic.tally import Tally
from separatrix_server.app.monitoring.traffic.timeline import Timeline
from separatrix_server.app.monitoring.traffic.window import Window
from separatrix_server.errors import DiskFull, Refusal, Unavailable
from separatrix_server.storage.references import parse_reference
from separatrix_server.storage.sql import rollouts, traffic, versions
from separatrix_server.storage.sql.database import Database

# A stream of updates can make thousands of versions in a day. Those that are compared with training
# have to be loaded, and the reply must stay under the 4 MiB that a stock client accepts.
_MOST_COMPARED, _MOST_LISTED, _LISTED_BYTES = 10, 100, 2**21


@dataclass
class _Called:
    """A version's calls in a window."""

    version: int
    classes: list[Any]
    latest: Latest | None = None  # None if it is not to be compared with training
    periods: dict[int, Tally] = field(default_factory=lambda: defaultdict(Tally))
    # Of the first version alone: its rows with those of the others that have its bins. An update
    # keeps its parent's, so a stream of them is judged even if no version has many rows.
    pooled: Tally = field(default_factory=Tally)


class _Judged(NamedTuple):
    assessment: Assessment
    estimates: dict[int, float | None]  # of accuracy, by period
    pooled: Assessment | None = None


def _unjudged(note: str) -> _Judged:
    return _Judged(Assessment([], [], None, None, [note]), {})


def _write_findings(report: Report, assessment: Assessment) -> None:
    report.columns.extend(assessment.columns)
    report.drifted.extend(assessment.drifted)
    report.notes.extend(assessment.notes)
    if assessment.answer_drift:
        report.answer_drift.CopyFrom(assessment.answer_drift)


def _version_report(called: _Called, judged: _Judged, window: Window) -> Report:
    report, timeline = Report(version=called.version), Timeline()
    timeline.add(called.periods, called.classes, judged.estimates)
    timeline.write(report, window if called.latest else None)
    _write_findings(report, judged.assessment)
    return report


def _listed(versions: Sequence[tuple[_Called, _Judged]], window: Window) -> Iterator[Report]:
    size = 0
    for called, judged in versions[:_MOST_LISTED]:
        if size < _LISTED_BYTES:
            report = _version_report(called, judged, window)
            size += report.ByteSize()
            yield report


def _write_whole(
    report: Report, versions: Sequence[tuple[_Called, _Judged]], window: Window
) -> None:
    timeline = Timeline()
    for called, judged in versions:
        timeline.add(called.periods, called.classes, judged.estimates)
    timeline.write(report, window)
    found = combined({own.version: judged.assessment for own, judged in versions if own.latest})
    if pooled := versions and versions[0][1].pooled:
        found = with_pooled(found, pooled)
    _write_findings(report, found)


class Reports:
    def __init__(self, database: Database, history: History, cache: ModelCache) -> None:
        self._database, self._history, self._cache = database, history, cache

    def _catch_up(self, names: Sequence[str]) -> list[str]:
        """Write what this process has counted. Returns a note if it could not."""
        try:
            self._history.write(frozenset(names))
        except DiskFull:
            return ["The server's disk is full, so the latest calls are not in this report."]
        return []

    def _read(self, name: str, version: int | None, shadow: bool, window: Window) -> list[_Called]:
        """The called versions: first those with an alias and any candidate, then the most used."""
        with self._database.read() as sql:
            called = {
                record.version: _Called(record.version, decode_labels(record.classes).tolist())
                for record in traffic.called_versions(sql, name, version, shadow, window.start)
            }
            named = set(versions.aliases_of(sql, name).values())
            if rollout := rollouts.find(sql, name):
                named.add(rollout.candidate)
            ordered = sorted(called.values(), key=lambda each: each.version not in named)
            for each in ordered[:_MOST_COMPARED]:
                each.latest = Latest.none() if shadow else Latest.read(sql, name, each.version)
            layout = ordered and ordered[0].latest and ordered[0].latest.tally.layout
            for number, start, packed in traffic.periods(sql, name, version, shadow, window.start):
                each, tally = called[number], Tally.unpack(packed)
                if layout and tally.layout == layout:
                    ordered[0].pooled.add(tally)
                if each.latest is None:
                    tally.histograms = None
                each.periods[window.period_of(start)].add(tally)
        return ordered

    def _judge(self, name: str, called: _Called, deadline: float) -> _Judged:
        model = f"{name}:{called.version}"
        if called.latest is None:
            return _unjudged(f"For drift and accuracy, ask about {model} alone.")
        try:
            predictor = self._cache.get(model).predictor
        except Unavailable:
            raise
        except Refusal as error:  # it has been damaged, or deleted a moment ago
            return _unjudged(f"Drift and accuracy cannot be judged: {error}.")
        total, latest = Tally.sum(called.periods.values()), called.latest.tally
        importances = known_importances(predictor, deadline) if predictor.profile else None
        judged = partial(assess_tally, predictor, importances=importances)
        assessment = judged(total)
        if 0 < latest.rows < total.rows:
            assessment = with_latest(assessment, judged(latest), latest.rows)
        pooled = judged(called.pooled) if called.pooled.rows > total.rows else None
        if assessment.estimated_accuracy is None or not (profile := predictor.profile):
            return _Judged(assessment, {}, pooled)
        estimates = {
            place: estimated_accuracy(profile, tally.histograms)
            for place, tally in called.periods.items()
            if tally.histograms is not None
        }
        return _Judged(assessment, estimates, pooled)

    def of_version(self, name: str, version: int, since: float, shadow: bool = False) -> Report:
        """One version's calls since a moment: those that it answered, or those that it shadowed."""
        self._catch_up([name])
        window = Window.between(since, time.time())
        for called in self._read(name, version, shadow, window):
            return _version_report(called, self._judge(name, called, importance_deadline()), window)
        return Report(version=version)

    def health(self, names: Sequence[str]) -> list[Health]:
        self._catch_up(names)
        return health_of(self._database, names)

    def _resolve(self, model: str) -> tuple[str, int | None]:
        """The name, and the version if one is meant."""
        reference = parse_reference(model)
        with self._database.read() as sql:
            if model != reference.name:
                return reference.name, versions.find(sql, reference).record.version
            versions.latest_of(sql, model)  # which refuses an unknown name
        return model, None

    def monitor(self, model: str, hours: float) -> MonitorResponse:
        name, version = self._resolve(model)
        notes = self._catch_up([name])
        window = Window.of_last(hours, time.time())
        reply = MonitorResponse(name=name, period_seconds=window.period_seconds)
        reply.start_time.seconds, reply.report.version = window.start, version or 0
        reply.end_time.FromNanoseconds(int(window.end * 1e9))
        called, deadline = self._read(name, version, False, window), importance_deadline()
        every = [(each, self._judge(name, each, deadline)) for each in called]
        _write_whole(reply.report, every, window)
        reply.versions.extend(sorted(_listed(every, window), key=lambda own: -own.version))
        if len(every) > min(_MOST_COMPARED, len(reply.versions)):
            notes.append(
                f"{len(every):,} versions were called. The counts are of all, and "
                f"{len(reply.versions)} are listed, of which up to {_MOST_COMPARED} are judged."
            )
        reply.report.notes.extend(notes)
        return reply
