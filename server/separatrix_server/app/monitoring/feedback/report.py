"""Adds what feedback and a rollout have shown to a report on a name's calls."""

import time
from collections.abc import Collection, Sequence

from separatrix.v1.monitoring_pb2 import Health, MonitorResponse, Report, RolloutComparison
from separatrix_server.app.budget import Caller
from separatrix_server.app.chores import run_safely
from separatrix_server.app.monitoring.feedback.answer_store import AnswerStore
from separatrix_server.app.monitoring.feedback.comparison import compare
from separatrix_server.app.monitoring.feedback.labelled import (
    Labelled,
    Observed,
    accuracies,
    observe,
)
from separatrix_server.app.monitoring.feedback.scoring import Scored, as_served
from separatrix_server.app.monitoring.feedback.shadow import Shadows
from separatrix_server.app.monitoring.traffic.report import Reports
from separatrix_server.app.monitoring.traffic.window import DAY
from separatrix_server.storage.sql import answers, rollouts

_REPLY_BYTES = 2**22 - 2**16  # what a stock client accepts


def _fill(report: Report, parts: Sequence[Labelled], share: float) -> None:
    if not parts:
        return
    scored = Scored(parts)
    report.observed.CopyFrom(scored.evaluation())
    if share < 1:
        report.observed.notes.append(
            f"These rows, and those of the periods, are a random {share:.1%} of about "
            f"{round(report.observed.rows / share, -3):,.0f} that have had feedback."
        )
    if starts := [period.start_time.seconds for period in report.periods]:
        for period, (rows, metrics) in zip(report.periods, scored.periods(starts), strict=True):
            period.observed_rows = rows
            period.observed.update(metrics)


def _copy(source: Report, report: Report) -> None:
    report.observed.CopyFrom(source.observed)
    for period, same in zip(report.periods, source.periods, strict=False):
        period.observed_rows = same.observed_rows
        period.observed.update(same.observed)


def _fit_in_a_reply(reply: MonitorResponse) -> None:
    """Drop the per-class tables of single versions, the oldest first, until the reply fits."""
    sides = [reply.rollout.live, reply.rollout.candidate] if reply.HasField("rollout") else []
    excess = reply.ByteSize() - _REPLY_BYTES
    for field in ("confusion", "per_class", "classes"):
        for report in (*sides, *reversed(reply.versions)):
            if excess > 0 and report.HasField("observed"):
                excess -= report.observed.ByteSize()
                report.observed.ClearField(field)
                excess += report.observed.ByteSize()


class FeedbackReports:
    def __init__(self, store: AnswerStore, shadows: Shadows, reports: Reports) -> None:
        self._store, self._shadows, self._reports = store, shadows, reports

    def _add_observed(self, reply: MonitorResponse, observed: Observed, caller: Caller) -> None:
        whole, notes = as_served(observed.versions.values()), reply.report.notes
        _fill(reply.report, whole, observed.share)
        for report in reply.versions:
            caller.take_turn()
            own = observed.versions.get(report.version)
            served = as_served([own] if own else [])
            if len(whole) == 1 and served and served[0].records is whole[0].records:
                _copy(reply.report, report)
            else:
                _fill(report, served, observed.share)
        with self._store.database.read() as sql:
            dropped = answers.dropped_since(sql, reply.name, reply.start_time.seconds)
        notes.extend(
            f"In all, {rows:,} answers of version {version} could not be kept for feedback, "
            "because they came faster than they could be written or the disk was full."
            for version, rows in sorted(dropped.items())
            if reply.report.version in (0, version)
        )

    def _comparison(self, name: str, caller: Caller) -> RolloutComparison | None:
        self._shadows.catch_up(name)
        run_safely(self._shadows.write)
        with self._store.database.read() as sql:
            rollout, agreement = rollouts.find(sql, name), rollouts.agreement(sql, name)
        if rollout is None:
            return None
        numbers, since = (rollout.live, rollout.candidate), rollout.started
        reports = [
            self._reports.of_version(name, number, since, shadow)
            for number, shadow in zip(numbers, (False, not rollout.share), strict=True)
        ]
        observed = observe(self._store, name, since, caller.take_turn, numbers)
        for report, number in zip(reports, numbers, strict=True):
            if own := observed.versions.get(number):
                _fill(report, as_served([own]) if rollout.share else [own], observed.share)
        comparison = compare(rollout, agreement, observed)
        comparison.live.CopyFrom(reports[0])
        comparison.candidate.CopyFrom(reports[1])
        return comparison

    def complete(self, reply: MonitorResponse, caller: Caller) -> None:
        if comparison := self._comparison(reply.name, caller):
            reply.rollout.CopyFrom(comparison)
        caller.release()
        numbers = [reply.report.version] if reply.report.version else None
        since = reply.start_time.seconds
        observed = observe(self._store, reply.name, since, caller.take_turn, numbers)
        self._add_observed(reply, observed, caller)
        _fit_in_a_reply(reply)

    def accuracies(
        self, versions: Collection[tuple[str, int]]
    ) -> dict[tuple[str, int], tuple[int, float | None]]:
        """How many of the last day's answers have had feedback, and the share that was right."""
        return accuracies(self._store, versions, time.time() - DAY)

    def complete_health(self, health: Sequence[Health]) -> None:
        found = self.accuracies({(each.name, each.version) for each in health})
        for each in health:
            each.observed_rows, accuracy = found.get((each.name, each.version), (0, None))
            if accuracy is not None:
                each.observed_accuracy = accuracy
