"""What `monitor` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

from separatrix.results import Evaluation, Result, Rollout, interval_of, optional, sorted_dict
from separatrix.v1 import monitoring_pb2 as pb
from separatrix.wire.labels import decode_labels

_ANSWERS_SHOWN, _COLUMNS_SHOWN = 5, 10


@dataclass(frozen=True)
class Latency(Result):
    """Seconds from a decoded request to its answer."""

    median: float
    p95: float
    p99: float

    @classmethod
    def of(cls, message: pb.Report | pb.Period) -> Self | None:
        latency = optional(message, "latency")
        return latency and cls(latency.median, latency.p95, latency.p99)


@dataclass(frozen=True)
class Drift(Result):
    """A column, or the answers, against training. `effect` is from 0 to 1.

    `training` and `window` are the shares of the rows in each of `bins`.
    """

    column: str
    drifted: bool
    effect: float
    importance: float
    change: str
    bins: list[str] = field(repr=False)
    training: list[float] = field(repr=False)
    window: list[float] = field(repr=False)

    @classmethod
    def decode(cls, drift: pb.Drift) -> Self:
        figures = drift.column, drift.drifted, drift.effect, drift.importance, drift.change
        return cls(*figures, drift.bins[:], drift.training[:], drift.window[:])


@dataclass(frozen=True)
class Period(Result):
    """A part of a report's window. `observed` has the metrics of its rows with feedback."""

    start_time: datetime
    calls: int
    rows: int
    errors: int
    latency: Latency | None
    answers: dict[Any, int]
    unsure_rows: int
    confidence: float | None
    estimated_accuracy: float | None
    observed_rows: int
    observed: dict[str, float]

    @classmethod
    def decode(cls, period: pb.Period, classes: list[Any]) -> Self:
        return cls(
            start_time=period.start_time.ToDatetime(UTC),
            calls=period.calls,
            rows=period.rows,
            errors=period.errors,
            latency=Latency.of(period),
            answers=dict(zip(classes, period.answers, strict=False)),
            unsure_rows=period.unsure_rows,
            confidence=optional(period, "confidence"),
            estimated_accuracy=optional(period, "estimated_accuracy"),
            observed_rows=period.observed_rows,
            observed=sorted_dict(period.observed),
        )


@dataclass(frozen=True, eq=False)
class RolloutComparison(Result):
    """A candidate beside the live version, since its rollout began.

    `agreement` is the share of `compared_rows` to which both gave one label. `difference` is the
    candidate's `metric` less the live version's, and `interval` (95%) is of that. `verdict` is
    "better", "worse", "no_clear_difference" or "too_early", and `summary` gives its reason.
    """

    state: Rollout
    live: "Report" = field(repr=False)
    candidate: "Report" = field(repr=False)
    compared_rows: int
    agreement: float | None
    dropped_rows: int
    metric: str | None
    lower_is_better: bool
    difference: float | None
    interval: tuple[float, float] | None
    verdict: str
    summary: str

    @classmethod
    def decode(cls, reply: pb.MonitorResponse) -> Self:
        message, state = reply.rollout, Rollout.decode(reply.rollout.state)
        live, candidate = (
            replace(
                Report.of_part(side, reply), start_time=message.state.start_time.ToDatetime(UTC)
            )
            for side in (message.live, message.candidate)
        )
        return cls(
            state=state,
            live=live,
            candidate=candidate,
            compared_rows=message.compared_rows,
            agreement=optional(message, "agreement"),
            dropped_rows=message.dropped_rows,
            metric=message.metric or None,
            lower_is_better=message.lower_is_better,
            difference=optional(message, "difference"),
            interval=interval_of(message),
            verdict=message.verdict,
            summary=message.summary,
        )

    def __str__(self) -> str:
        state = self.state
        role = "shadows" if state.shadow else f"takes {100 * state.share:g}% of the calls to"
        lines = [f"Version {state.candidate_version} {role} version {state.live_version}."]
        for side in (self.live, self.candidate):
            latency = f", median {_ms(side.latency.median)}" if side.latency else ""
            failed = _some(sum(side.errors.values()), "failed call")
            drift = f", drift in {', '.join(side.drifted)}" if side.drifted else ""
            rows = _some(side.rows, "row")
            lines.append(f"Version {side.version}: {rows}, {failed}{latency}{drift}.")
        if self.agreement is not None:
            lines.append(
                f"They agree on {self.agreement:.1%} of {_some(self.compared_rows, 'row')}."
            )
        if self.dropped_rows:
            lines.append(f"The server was too busy to compare {_some(self.dropped_rows, 'row')}.")
        return "\n".join([*lines, self.summary])


@dataclass(frozen=True, eq=False)
class Report(Result):
    """What a model was asked and answered in a window of time. Print it for a summary.

    `calls` includes those that failed, which `errors` counts by reason. `drifted` and `columns`
    have the worst first. Where a figure is None, one of `notes` says why. `versions` has the same
    report for each version that was called.
    """

    name: str
    version: int | None  # None for all the versions together
    start_time: datetime
    end_time: datetime
    calls: int
    rows: int
    errors: dict[str, int]
    latency: Latency | None
    answers: dict[Any, int]
    unsure_rows: int
    confidence: float | None
    drifted: list[str]
    columns: dict[str, Drift] = field(repr=False)
    answer_drift: Drift | None = field(repr=False)
    estimated_accuracy: float | None
    observed: Evaluation | None = field(repr=False)
    periods: list[Period] = field(repr=False)
    notes: list[str]
    versions: dict[int, "Report"] = field(default_factory=dict, repr=False)
    rollout: RolloutComparison | None = None

    @classmethod
    def of_part(cls, report: pb.Report, reply: pb.MonitorResponse) -> Self:
        classes = decode_labels(report.classes).tolist()
        observed, answer_drift = optional(report, "observed"), optional(report, "answer_drift")
        return cls(
            name=reply.name,
            version=report.version or None,
            start_time=reply.start_time.ToDatetime(UTC),
            end_time=reply.end_time.ToDatetime(UTC),
            calls=report.calls,
            rows=report.rows,
            errors=sorted_dict(report.errors),
            latency=Latency.of(report),
            answers=dict(zip(classes, report.answers, strict=True)),
            unsure_rows=report.unsure_rows,
            confidence=optional(report, "confidence"),
            drifted=report.drifted[:],
            columns={drift.column: Drift.decode(drift) for drift in report.columns},
            answer_drift=answer_drift and Drift.decode(answer_drift),
            estimated_accuracy=optional(report, "estimated_accuracy"),
            observed=observed and Evaluation.decode(observed, reply.name, report.version),
            periods=[Period.decode(period, classes) for period in report.periods],
            notes=report.notes[:],
        )

    @classmethod
    def decode(cls, reply: pb.MonitorResponse) -> Self:
        versions = {report.version: Report.of_part(report, reply) for report in reply.versions}
        rollout = RolloutComparison.decode(reply) if reply.HasField("rollout") else None
        return replace(cls.of_part(reply.report, reply), versions=versions, rollout=rollout)

    def __str__(self) -> str:
        model = f"{self.name}:{self.version}" if self.version else self.name
        since = f"{self.start_time.astimezone():%Y-%m-%d %H:%M}"
        lines = [
            f"{model}: {_some(self.calls, 'call')} and {_some(self.rows, 'row')} since {since}"
        ]
        lines += [f"  {title:<11} {text}" for title, text in self._facts()]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    def _facts(self) -> Iterator[tuple[str, str]]:
        if len(self.versions) > 1:
            rows = {number: report.rows for number, report in self.versions.items()}
            yield "versions", _shares(rows, self.rows)
        if self.errors:
            yield "errors", ", ".join(f"{reason} {n:,}" for reason, n in self.errors.items())
        if latency := self.latency:
            yield "latency", f"median {_ms(latency.median)}, 99% within {_ms(latency.p99)}"
        if self.answers:
            yield "answers", _shares(self.answers, self.rows)
        if self.unsure_rows:
            yield "unsure", f"{self.unsure_rows / self.rows:.1%}"
        if self.confidence is not None:
            yield "confidence", f"{self.confidence:.1%}"
        if self.estimated_accuracy is not None:
            yield "estimated", f"accuracy {self.estimated_accuracy:.3f}"
        if (observed := self.observed) and observed.score is not None:
            shown = dict.fromkeys(("accuracy", observed.metric))  # accuracy is what is estimated
            score = ", ".join(
                f"{n} {observed.metrics[n]:.3f}" for n in shown if n in observed.metrics
            )
            yield "observed", f"{score}, on {_some(observed.rows, 'row')} with feedback"
        yield from (("" if place else "drift", text) for place, text in enumerate(self._changes()))
        lines = str(self.rollout or "").splitlines()
        yield from (("" if place else "rollout", text) for place, text in enumerate(lines))

    def _changes(self) -> list[str]:
        drifts = [self.columns[name] for name in self.drifted[:_COLUMNS_SHOWN]]
        changes = [f"{drift.column}: {drift.change}".removesuffix(": ") for drift in drifts]
        if (more := len(self.drifted) - _COLUMNS_SHOWN) > 0:
            changes.append(f"and {_some(more, 'more column')}")
        if self.answer_drift and self.answer_drift.drifted:
            changes.append(f"the answers: {self.answer_drift.change}".removesuffix(": "))
        return changes or ["none found"] * bool(self.columns)


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 0}f} ms"


def _shares(counts: dict[Any, int], total: int) -> str:
    """The largest first."""
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    shown = [f"{key}: {counts[key] / max(1, total):.1%}" for key in ranked[:_ANSWERS_SHOWN]]
    more = len(ranked) - len(shown)
    return ", ".join([*shown, f"and {more:,} more"] if more else shown)
