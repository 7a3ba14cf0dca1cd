"""Prometheus series by model and version.

They are read from the store, so every process and replica shows the same. A scrape loads no model:
drift was judged when the counts were written.
"""

import math
import time
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import TypeAlias

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from separatrix_server.app.monitoring.traffic.latest import Verdict
from separatrix_server.app.monitoring.traffic.tally import (
    BUCKET_OF_A_SECOND,
    BUCKETS_IN_A_DECADE,
    Tally,
    bucket_start,
)
from separatrix_server.app.monitoring.traffic.window import DAY
from separatrix_server.app.service import Service
from separatrix_server.storage.sql import traffic

_Version: TypeAlias = tuple[str, int]
_Observed: TypeAlias = Mapping[_Version, tuple[int, float | None]]  # rows, and their accuracy

_PREFIX, _LABELS = "separatrix_model_", ("model", "version")
_SHARE_FOR_FEEDBACK = 0.01  # of the time, at most, goes on reading it for scrapes
# Round bounds on a scrape, which has about 25 series for each version. Alerts watch the versions
# that have an alias or are candidates, and a stream of updates leaves many others.
_MOST_IN_SERVICE, _MOST_OTHERS, _MOST_COLUMNS = 1000, 100, 5
# Two to a decade, from 0.1 ms to 1 s.
_LATENCY_BOUNDS = [BUCKET_OF_A_SECOND + half * BUCKETS_IN_A_DECADE // 2 for half in range(-8, 1)]

_COUNTERS = {
    "calls": "Calls, with those that failed.",
    "rows": "Rows answered.",
    "unsure_rows": "Rows answered as unsure.",
}
_GAUGES = {
    "drifted_columns": "How many columns have drifted, in the latest rows.",
    "answers_drifted": "1 if the answers to the latest rows have drifted.",
    "confidence": "The mean probability of the answers to the latest rows.",
    "estimated_accuracy": "The accuracy that the probabilities imply, on the latest rows.",
    "expected_accuracy": "The accuracy that training led to expect.",
    "observed_accuracy": "The accuracy of the last day's answers that have had feedback.",
    "observed_rows": "How many of the last day's answers have had feedback.",
}


def _labels(version: _Version) -> list[str]:
    return [version[0], str(version[1])]


def _latency_buckets(tally: Tally) -> tuple[list[tuple[str, int]], float]:
    """The calls below each bound, and their summed seconds, which is right to within 5%."""
    counts = tally.latency.items()
    below = [
        (f"{bucket_start(bound):.3g}", sum([n for bucket, n in counts if bucket < bound]))
        for bound in _LATENCY_BOUNDS
    ]
    seconds = math.fsum(bucket_start(bucket + 0.5) * n for bucket, n in counts)
    return [*below, ("+Inf", sum(tally.latency.values()))], seconds


def _gauges(verdict: Verdict, rows: int | None, accuracy: float | None) -> dict[str, float | None]:
    judged = verdict.drifted is not None
    return {
        "drifted_columns": len(verdict.drifted or ()) if judged else None,
        "answers_drifted": verdict.answers_drifted if judged else None,
        "confidence": verdict.confidence,
        "estimated_accuracy": verdict.estimated_accuracy,
        "expected_accuracy": verdict.expected_accuracy,
        "observed_accuracy": accuracy,
        "observed_rows": rows,
    }


def _traffic(versions: Mapping[_Version, Tally]) -> Iterator[Metric]:
    for name, meaning in _COUNTERS.items():
        counter = CounterMetricFamily(_PREFIX + name, meaning, labels=_LABELS)
        for version, tally in versions.items():
            counter.add_metric(_labels(version), getattr(tally, name.removesuffix("_rows")))
        yield counter
    errors = CounterMetricFamily(f"{_PREFIX}errors", "Failed calls.", labels=[*_LABELS, "reason"])
    latency = HistogramMetricFamily(
        f"{_PREFIX}latency_seconds", "Time from a decoded request to its answer.", labels=_LABELS
    )
    for version, tally in versions.items():
        for reason, count in tally.errors.items():
            errors.add_metric([*_labels(version), reason], count)
        latency.add_metric(_labels(version), *_latency_buckets(tally))
    yield from (errors, latency)


def _quality(verdicts: Mapping[_Version, Verdict], observed: _Observed) -> Iterator[Metric]:
    gauges = {k: GaugeMetricFamily(_PREFIX + k, v, labels=_LABELS) for k, v in _GAUGES.items()}
    effects = GaugeMetricFamily(
        f"{_PREFIX}column_drift", "A drifted column's effect, to 1.", labels=[*_LABELS, "column"]
    )
    for version, verdict in verdicts.items():
        for column, effect in islice((verdict.drifted or {}).items(), _MOST_COLUMNS):
            effects.add_metric([*_labels(version), column], effect)
        for name, value in _gauges(verdict, *observed.get(version, (None, None))).items():
            if value is not None:
                gauges[name].add_metric(_labels(version), value)
    yield from (effects, *gauges.values())


class ModelSeries:
    def __init__(self, service: Service) -> None:
        self._database, self._feedback = service.store.database, service.feedback_reports
        self._observed: _Observed = {}
        self._asked: set[_Version] = set()
        self._stale_from = 0.0

    def _observe(self, versions: Collection[_Version]) -> _Observed:
        """The versions' observed accuracy. The longer that takes to read, the longer it is kept.

        A version that is new to the scrape is read at once.
        """
        if (started := time.monotonic()) >= self._stale_from:
            self._observed = self._feedback.accuracies(versions)
            self._stale_from = started + (time.monotonic() - started) / _SHARE_FOR_FEEDBACK
        elif new := set(versions) - self._asked:
            self._observed = {**self._observed, **self._feedback.accuracies(new)}
        self._asked = set(versions)
        return self._observed

    def collect(self) -> list[Metric]:
        """The series of the versions that were called in the last day."""
        since = int(time.time()) - DAY
        with self._database.read() as sql:
            rows = traffic.last_called(sql, since, True, _MOST_IN_SERVICE)
            rows += traffic.last_called(sql, since, False, _MOST_OTHERS)
        tallies = {(name, number): Tally.unpack(packed) for name, number, packed, _ in rows}
        verdicts = {(name, number): Verdict.parse(text) for name, number, _, text in rows}
        return [*_traffic(tallies), *_quality(verdicts, self._observe(verdicts))]
