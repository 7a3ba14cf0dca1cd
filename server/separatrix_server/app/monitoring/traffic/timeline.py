"""Tallies as the counts and figures of a `Report`, for one version or for several."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from separatrix.v1.monitoring_pb2 import Period, Report
from separatrix.wire.labels import encode_labels
from separatrix_server.app.monitoring.traffic.tally import Tally
from separatrix_server.app.monitoring.traffic.window import Window

_MOST_CLASSES_BY_PERIOD = 200  # more would make the reply large, and no chart can show them
# Of the rows, for an estimate of accuracy to be given. A round figure, which lets a version that
# has had only a few calls go without one.
_LEAST_ESTIMATED = 0.95


@dataclass
class _Sum:
    """A sum of tallies. Their versions may have other classes, and may lack probabilities."""

    tally: Tally = field(default_factory=Tally)
    # By the label's type and value, since 1 and True are equal.
    answers: Counter[tuple[str, Any]] = field(default_factory=Counter)
    confident_weight: float = 0.0
    estimated_rows: int = 0
    estimated_right: float = 0.0

    def add(self, tally: Tally, classes: Sequence[Any], estimate: float | None) -> None:
        self.tally.add(tally)
        self.tally.histograms = None  # each version has bins of its own
        for index, count in tally.answers.items():
            self.answers[type(classes[index]).__name__, classes[index]] += count
        if tally.confidence:
            self.confident_weight += tally.weight
        if estimate is not None:
            self.estimated_rows += tally.rows
            self.estimated_right += estimate * tally.rows

    def write(self, message: Report | Period, labels: Sequence[tuple[str, Any]]) -> None:
        tally = self.tally
        message.calls, message.rows, message.unsure_rows = tally.calls, tally.rows, tally.unsure
        message.answers.extend([self.answers[label] for label in labels])
        if seconds := tally.latency_quantiles(0.5, 0.95, 0.99):
            message.latency.median, message.latency.p95, message.latency.p99 = seconds
        if self.confident_weight:
            message.confidence = min(1.0, tally.confidence / self.confident_weight)
        if self.estimated_rows and self.estimated_rows >= _LEAST_ESTIMATED * tally.rows:
            message.estimated_accuracy = self.estimated_right / self.estimated_rows


@dataclass
class Timeline:
    """The sums of a window, and of each of its periods that had calls."""

    whole: _Sum = field(default_factory=_Sum)
    periods: dict[int, _Sum] = field(default_factory=lambda: defaultdict(_Sum))

    def add(
        self,
        periods: Mapping[int, Tally],
        classes: Sequence[Any],
        estimates: Mapping[int, float | None],
    ) -> None:
        """Add a version. Its tallies and estimates of accuracy go by their places in the window."""
        for place, tally in periods.items():
            for summed in (self.whole, self.periods[place]):
                summed.add(tally, classes, estimates.get(place))

    def write(self, report: Report, window: Window | None) -> None:
        """Fill in a report's counts. Without a window, it gets no periods."""
        labels = sorted(self.whole.answers)
        self.whole.write(report, labels)
        report.errors.update(self.whole.tally.errors)
        if len({kind for kind, _ in labels}) > 1:
            report.classes.strings.extend([str(label) for _, label in labels])
        elif labels:
            report.classes.CopyFrom(encode_labels([label for _, label in labels]))
        charted = labels if len(labels) <= _MOST_CLASSES_BY_PERIOD else []
        for place, start in enumerate(window.period_starts if window else ()):
            summed, period = self.periods[place], report.periods.add()
            summed.write(period, charted)
            period.start_time.seconds, period.errors = start, summed.tally.failed
