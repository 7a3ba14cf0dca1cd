"""A fitted version as the client sees it."""

import asyncio
from collections.abc import AsyncIterator, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from separatrix.errors import FailedPrecondition, InvalidArgument
from separatrix.reasons import Importances, decode_importances
from separatrix.results import (
    Comparison,
    Evaluation,
    Result,
    Rollout,
    optional,
    positive_of,
    sorted_dict,
    time_of,
)
from separatrix.session import Session
from separatrix.settings import Settings
from separatrix.transport import BlockingTransport, run_sync
from separatrix.v1 import data_pb2, model_pb2, prediction_pb2, registry_pb2, training_pb2
from separatrix.wire.decisions import read_rule
from separatrix.wire.enums import enum_word
from separatrix.wire.labels import decode_labels
from separatrix.wire.packed import dtype_of
from separatrix.wire.params import decode_algorithm

_Contents: TypeAlias = tuple[dict[str, NDArray[Any]], list[str]]


async def _join_arrays(pieces: AsyncIterator[registry_pb2.GetArraysResponse]) -> _Contents:
    buffers: dict[str, tuple[bytearray, np.dtype[Any], list[int]]] = {}
    feature_names: list[str] = []
    async for piece in pieces:
        feature_names.extend(piece.feature_names)
        if piece.name:
            first = bytearray(), dtype_of(piece.type), piece.shape[:]
            buffers.setdefault(piece.name, first)[0].extend(piece.values)
    arrays = {
        name: np.frombuffer(buffer, dtype).reshape(shape)
        for name, (buffer, dtype, shape) in buffers.items()
    }
    return arrays, feature_names


@contextmanager
def _own_session(settings: Settings) -> Iterator[Session]:
    """A blocking connection for one fetch, which works even once the client is closed."""
    transport = BlockingTransport(settings)
    try:
        yield Session(transport)
    finally:
        run_sync(transport.close())


class Arrays(Mapping[str, NDArray[Any]]):
    """A version's arrays, fetched on first use; in a coroutine, `await` this first."""

    def __init__(self, settings: Settings, model: str) -> None:
        self._settings, self._model = settings, model

    @cached_property
    def _contents(self) -> _Contents:
        request = registry_pb2.GetArraysRequest(model=self._model)
        with _own_session(self._settings) as session:
            return run_sync(session.gather("GetArrays", request, _join_arrays))

    @property
    def feature_names(self) -> list[str]:
        return self._contents[1]

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._contents[0][name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents[0])

    def __len__(self) -> int:
        return len(self._contents[0])

    def __await__(self) -> Generator[Any, None, Self]:
        yield from asyncio.to_thread(len, self).__await__()
        return self

    def __repr__(self) -> str:
        return f"<arrays of {self._model}>"


@dataclass(frozen=True)
class ColumnInfo(Result):
    """A column that a version was trained on, and how many features it becomes."""

    name: str
    type: str
    features: int
    length: int = 0  # how many numbers each value of a vector column has

    @classmethod
    def decode(cls, column: model_pb2.ColumnInfo) -> Self:
        kind = enum_word(data_pb2.ColumnType.DESCRIPTOR, column.type)
        return cls(column.name, kind, column.features, column.length)


def _scale(number: int) -> str:
    return enum_word(data_pb2.Scale.DESCRIPTOR, number) or "none"


@dataclass(frozen=True)
class Candidate(Result):
    """One entry of the leaderboard of a search or of `auto`. `dropped` says why, if it was."""

    name: str
    algorithm: str
    params: dict[str, Any]
    scale: str
    score: float
    fold_scores: list[float]
    seconds: float
    dropped: str
    weight: float  # in the blend of `auto`; otherwise 0

    @classmethod
    def decode(cls, entry: model_pb2.Candidate) -> Self:
        algorithm, params = decode_algorithm(entry.algorithm)
        figures = entry.score, entry.fold_scores[:], entry.seconds, entry.dropped, entry.weight
        return cls(entry.name, algorithm, params, _scale(entry.scale), *figures)


@dataclass(frozen=True)
class Decisions(Result):
    """A version's calibration and rules: what was asked, what was chosen and what to expect."""

    calibrated: bool
    decide: dict[str, Any] | None
    abstain: dict[str, Any] | None
    threshold: float | None  # the probability from which the positive class is answered
    below: float | None  # the probability of its label below which a row is unsure
    expected: dict[str, float]
    held_rows: int  # the answers to held-out rows that it keeps, for `revise`
    held_from: str

    @classmethod
    def decode(cls, message: model_pb2.Decisions, classes: list[Any]) -> Self:
        return cls(
            calibrated=message.calibrated,
            decide=read_rule(message.decide, classes),
            abstain=read_rule(message.abstain, classes),
            threshold=optional(message, "threshold"),
            below=optional(message, "below"),
            expected=sorted_dict(message.expected),
            held_rows=message.held_rows,
            held_from=message.held_from,
        )


@dataclass(frozen=True, repr=False)
class Model(Result):
    """One immutable version. It can stand wherever a call takes a model's name."""

    name: str
    version: int
    algorithm: str
    params: dict[str, Any]
    classes: list[Any]
    positive: Any  # the positive class of two, or None
    metric: str  # that of the leaderboard's scores, and of its evaluations' headline
    lower_is_better: bool
    converged: bool
    stop_reason: str
    metrics: dict[str, float]
    validation: Evaluation | None = field(compare=False)
    notes: list[str]
    leaderboard: list[Candidate]
    columns: list[ColumnInfo]
    missing: list[str]  # the spellings of a gap that it was given
    encoders: list[str]  # the names of the pretrained text encoders that it uses
    inputs: int
    features: int
    rows: int
    scale: str
    seed: int
    time_column: str | None
    group_column: str | None
    has_probabilities: bool
    decisions: Decisions
    size_bytes: int
    create_time: datetime | None
    job_id: str | None
    parent_version: int | None
    tags: dict[str, str]
    aliases: list[str] = field(compare=False)  # at the time of the reply
    comparison: Comparison | None = field(compare=False)  # from a fit with promote="if_better"
    _settings: Settings = field(compare=False)

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.version}"

    @property
    def live(self) -> bool:
        return "live" in self.aliases

    @cached_property
    def arrays(self) -> Arrays:
        return Arrays(self._settings, self.ref)

    @property
    def feature_names(self) -> list[str]:
        """The names of the encoded features; x0, x1... for a model with no named columns."""
        return self.arrays.feature_names or [f"x{i}" for i in range(self.features)]

    @cached_property
    def importances(self) -> Importances:
        """{column: share}, the greatest first. It is fetched on first use, which blocks.

        In a coroutine, use `await client.importances(model)`.
        """
        request = prediction_pb2.GetImportancesRequest(model=self.ref)
        with _own_session(self._settings) as session:
            return decode_importances(run_sync(session.call("GetImportances", request)))

    def feature_weights(self) -> dict[str, Any]:
        """Each feature's weight in a linear model: a number, or a list with one for each plane."""
        weights = self.arrays.get("weights")
        if weights is None or weights.shape[1:] != (self.features,):
            raise FailedPrecondition(
                f"{self.ref} is a {self.algorithm} model with no weight for each feature",
                "NOT_POSSIBLE",
            )
        by_feature = weights[0] if len(weights) == 1 else weights.T
        return dict(zip(self.feature_names, by_feature.tolist(), strict=True))

    def __repr__(self) -> str:
        return f"<Model {self.ref} {self.algorithm}, {self.stop_reason}>"

    @classmethod
    def decode(
        cls, model: model_pb2.ModelVersion, settings: Settings, comparison: Comparison | None = None
    ) -> Self:
        algorithm, params = decode_algorithm(model.algorithm)
        classes, validation = decode_labels(model.classes).tolist(), None
        if model.HasField("validation"):
            validation = Evaluation.decode(model.validation, model.name, model.version)
        return cls(
            name=model.name,
            version=model.version,
            algorithm=algorithm,
            params=params,
            classes=classes,
            positive=positive_of(model),
            metric=model.metric or ("accuracy" if model.HasField("classes") else "r2"),
            lower_is_better=model.lower_is_better,
            converged=model.stop_reason == model_pb2.STOP_REASON_CONVERGED,
            stop_reason=enum_word(model_pb2.StopReason.DESCRIPTOR, model.stop_reason),
            metrics=sorted_dict(model.metrics),
            validation=validation,
            notes=model.notes[:],
            leaderboard=[Candidate.decode(entry) for entry in model.leaderboard],
            columns=[ColumnInfo.decode(column) for column in model.columns],
            missing=model.missing[:],
            encoders=sorted(model.encoders),
            inputs=model.inputs,
            features=model.features,
            rows=model.rows,
            scale=_scale(model.scale),
            seed=model.seed,
            time_column=model.time_column or None,
            group_column=model.group_column or None,
            has_probabilities=model.has_probabilities,
            decisions=Decisions.decode(model.decisions, classes),
            size_bytes=model.size_bytes,
            create_time=time_of(model, "create_time"),
            job_id=model.job_id or None,
            parent_version=model.parent_version or None,
            tags=sorted_dict(model.tags),
            aliases=model.aliases[:],
            comparison=comparison,
            _settings=settings,
        )

    @classmethod
    def of_job(cls, job: training_pb2.Job, settings: Settings) -> Self | None:
        if not job.HasField("model"):
            return None
        return cls.decode(job.model, settings, Comparison.of_job(job))


@dataclass(frozen=True)
class ModelSummary(Result):
    """A name. `current` is its live version, or its latest if none is live."""

    name: str
    live_version: int | None
    latest_version: int
    version_count: int
    aliases: dict[str, int]
    current: Model
    rollout: Rollout | None

    @classmethod
    def decode(cls, summary: registry_pb2.ModelSummary, settings: Settings) -> Self:
        aliases = sorted_dict(summary.aliases)
        versions = aliases.get("live"), summary.latest_version, summary.version_count
        rollout = Rollout.decode(summary.rollout) if summary.HasField("rollout") else None
        current = Model.decode(summary.current, settings)
        return cls(summary.name, *versions, aliases, current, rollout)


ModelRef: TypeAlias = str | Model


def reference(model: ModelRef) -> str:
    if isinstance(model, str):
        return model
    if not isinstance(model, Model):
        found = type(model).__name__
        raise InvalidArgument(f'a model is "name", "name:3", "name@alias" or a Model, not {found}')
    return model.ref
