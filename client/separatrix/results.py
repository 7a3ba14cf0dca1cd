"""What calls return, as plain values."""

import math
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from separatrix.v1 import model_pb2, registry_pb2, training_pb2
from separatrix.values import EXACT_BELOW
from separatrix.wire.labels import decode_labels


def _plain(value: Any) -> Any:
    match value:
        case Result():
            return value.to_dict()
        case np.ndarray():
            return _plain(value.tolist())
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case datetime():
            return value.isoformat()
        case float() if not math.isfinite(value):
            return None
    return value


@dataclass(frozen=True, eq=False)
class Result:
    """The base of everything that a call returns."""

    def to_dict(self) -> dict[str, Any]:
        """Values that `json.dumps` accepts: times are ISO 8601, and a non-finite number is None."""
        public = (f.name for f in fields(self) if not f.name.startswith("_"))
        return {name: _plain(getattr(self, name)) for name in public}


def sorted_dict(mapping: Any) -> dict[str, Any]:
    """A protobuf map, whose own order differs from one process to the next."""
    return dict(sorted(mapping.items()))


def optional(message: Any, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None


def time_of(message: Any, name: str) -> datetime | None:
    return getattr(message, name).ToDatetime(UTC) if message.HasField(name) else None


def interval_of(message: Any) -> tuple[float, float] | None:
    bounds = optional(message, "interval")
    return bounds and (bounds.low, bounds.high)


def positive_of(message: Any) -> Any:
    return next(iter(decode_labels(message.positive).tolist()), None)


@dataclass(frozen=True)
class Dataset(Result):
    """Uploaded rows with their labels. Pass it as X to train, update or evaluate."""

    id: str
    rows: int = 0
    columns: int = 0
    size_bytes: int = 0
    classes: list[Any] | None = None  # their order, if y was an ordered categorical


@dataclass(frozen=True, eq=False)
class Classification(Result):
    """A version's answer. The columns of `scores` and `probabilities` follow `classes`."""

    name: str
    version: int
    versions: NDArray[np.int64]  # each row's. They differ only where a rollout has shared the rows
    labels: NDArray[Any]
    ambiguous: NDArray[np.bool_]
    classes: list[Any]
    scores: NDArray[np.float64] | None
    probabilities: NDArray[np.float64] | None
    filled: int
    unseen: int
    unreadable: int  # texts that were empty, or had no known term
    unsure: NDArray[np.bool_]  # such a row still has its best label
    top_labels: NDArray[Any] | None  # (rows, top), the best first
    top_probabilities: NDArray[np.float64] | None  # None too if the model has no probabilities


@dataclass(frozen=True, eq=False)
class Curve(Result):
    """At most 101 points. `thresholds` and `shares` are None where the curve has none."""

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    thresholds: NDArray[np.float64] | None
    shares: NDArray[np.float64] | None

    @classmethod
    def of(cls, evaluation: model_pb2.Evaluation, name: str) -> Self | None:
        if (curve := optional(evaluation, name)) is None:
            return None
        extras = (np.array(each[:]) if each else None for each in (curve.thresholds, curve.shares))
        return cls(np.array(curve.x[:]), np.array(curve.y[:]), *extras)


@dataclass(frozen=True, eq=False)
class Evaluation(Result):
    """Each of `metrics` is also an attribute: `accuracy`, `macro_f1`, `log_loss`, `rmse`...

    `score` is the headline figure, which `metric` names; `interval` (95%) and `baseline` are its.
    The arrays follow `classes`, so the positive class's F1 alone is `metrics["f1"]`.
    A row of `confusion` is a true class, a column a predicted one.
    """

    name: str
    version: int
    rows: int
    metric: str | None
    lower_is_better: bool
    score: float | None
    interval: tuple[float, float] | None
    baseline: float | None
    metrics: dict[str, float]
    notes: list[str]
    classes: list[Any]
    positive: Any
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]
    f1: NDArray[np.float64]
    support: NDArray[Any]
    confusion: NDArray[Any] | None
    roc: Curve | None = field(repr=False)
    precision_recall: Curve | None = field(repr=False)
    reliability: Curve | None = field(repr=False)
    filled: int = 0
    unseen: int = 0

    def __getattr__(self, name: str) -> float:
        metrics = vars(self).get("metrics", {})  # absent while a copy is being made
        if name not in metrics:
            raise AttributeError(f"this evaluation has no {name!r}, only {', '.join(metrics)}")
        return metrics[name]

    @classmethod
    def decode(cls, message: model_pb2.Evaluation, name: str, version: int, **counts: int) -> Self:
        classes = decode_labels(message.classes).tolist()
        scores = [(c.precision, c.recall, c.f1, c.support) for c in message.per_class]
        precision, recall, f1, support = np.array(scores).reshape(-1, 4).T
        confusion = _counts(np.array(message.confusion))
        return cls(
            name=name,
            version=version,
            rows=message.rows,
            metric=message.metric or None,
            lower_is_better=message.lower_is_better,
            score=message.metrics.get(message.metric),
            interval=interval_of(message),
            baseline=optional(message, "baseline"),
            metrics=sorted_dict(message.metrics),
            notes=message.notes[:],
            classes=classes,
            positive=positive_of(message),
            precision=precision,
            recall=recall,
            f1=f1,
            support=_counts(support),
            confusion=confusion.reshape(len(classes), -1) if confusion.size else None,
            roc=Curve.of(message, "roc"),
            precision_recall=Curve.of(message, "precision_recall"),
            reliability=Curve.of(message, "reliability"),
            **counts,
        )


def _counts(weights: NDArray[np.float64]) -> NDArray[Any]:
    """Summed weights, as integers where they are whole."""
    whole = np.all((weights % 1 == 0) & (weights < EXACT_BELOW))
    return weights.astype(np.int64) if whole else weights


@dataclass(frozen=True, eq=False)
class Iteration(Result):
    """One event of a fit. `weights`, `bias` and `row` are None where the event has none."""

    sequence: int
    iteration: int
    part: str
    metrics: dict[str, float]
    weights: NDArray[np.float64] | None
    bias: float | None
    row: int | None
    attempt: int
    seconds: float

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Iteration) and self.to_dict() == other.to_dict()

    @classmethod
    def decode(cls, message: training_pb2.Iteration) -> Self:
        return cls(
            sequence=message.sequence,
            iteration=message.iteration,
            part=message.part,
            metrics=sorted_dict(message.metrics),
            weights=np.array(message.weights) if message.weights else None,
            bias=optional(message, "bias"),
            row=optional(message, "row"),
            attempt=message.attempt,
            seconds=message.seconds,
        )


@dataclass(frozen=True)
class Comparison(Result):
    """A new and a live version on the same rows. `live` is None if it could not score them.

    `interval` (95%) is of `candidate - live`, and `confidence` how sure it is that the new one is
    the better. Both are None if the rows are too few.
    """

    metric: str
    candidate: float
    live: float | None
    live_version: int
    lower_is_better: bool
    better: bool
    interval: tuple[float, float] | None
    confidence: float | None
    rows: int

    @classmethod
    def of_job(cls, job: training_pb2.Job) -> Self | None:
        if (message := optional(job, "comparison")) is None:
            return None
        return cls(
            metric=message.metric,
            candidate=message.candidate,
            live=optional(message, "live"),
            live_version=message.live_version,
            lower_is_better=message.lower_is_better,
            better=message.better,
            interval=interval_of(message),
            confidence=optional(message, "confidence"),
            rows=message.rows,
        )


@dataclass(frozen=True)
class Failure(Result):
    """Why a job failed. `code` is the name of a gRPC status code."""

    code: str
    reason: str
    message: str


@dataclass(frozen=True)
class Move(Result):
    """One change of an alias. A version is None where the alias was new, or was removed.

    For a rollout, `alias` is "rollout" and the versions are its candidates.
    """

    name: str
    alias: str
    from_version: int | None
    to_version: int | None
    cause: str
    time: datetime | None
    share: float | None
    shadow: bool

    @classmethod
    def decode(cls, move: registry_pb2.Move) -> Self:
        versions = move.from_version or None, move.to_version or None
        time, share = time_of(move, "time"), move.share or None
        return cls(move.name, move.alias, *versions, move.cause, time, share, move.shadow)


@dataclass(frozen=True)
class Rollout(Result):
    """A candidate that answers a `share` of the live version's calls, or is their `shadow`."""

    candidate_version: int
    live_version: int
    share: float
    shadow: bool
    start_time: datetime | None

    @classmethod
    def decode(cls, state: model_pb2.RolloutState) -> Self:
        versions = state.candidate_version, state.live_version
        return cls(*versions, state.share, state.shadow, time_of(state, "start_time"))


@dataclass(frozen=True)
class Pruned(Result):
    """What `prune` deleted, or would delete. `versions` lists at most the first 10,000."""

    versions: list[str] = field(repr=False)
    version_count: int
    job_count: int
    size_bytes: int
