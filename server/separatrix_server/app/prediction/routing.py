"""Shares a call's rows between the two sides of a rollout, and makes one answer of theirs."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from separatrix.table import Table
from separatrix.v1.data_pb2 import Labels
from separatrix.v1.model_pb2 import ModelVersion
from separatrix.wire.labels import CodedLabels, decode_labels, encode_labels
from separatrix_server.app.model_cache import Loaded
from separatrix_server.features.column_reader import BadCell
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array, as_matrix
from separatrix_server.numerics.columns import widen
from separatrix_server.numerics.hashing import mark_share
from separatrix_server.predictor.predictor import Answer
from separatrix_server.storage.sql.rollouts import Rollout
from separatrix_server.training.targets import index_labels


class Side(NamedTuple):
    model: Loaded
    columns: Array | None = None  # each of its classes among the reply's, unless they are the same


class Portion(NamedTuple):
    """The rows of a call that go to one side."""

    side: Side
    positions: Array | None = None  # rising; None for all the rows

    def within(self, part: slice) -> tuple[slice, "Portion"]:
        """Which of its rows are in a part of the call, and the portion of that part."""
        if self.positions is None:
            return part, self
        own = slice(*self.positions.searchsorted((part.start, part.stop)).tolist())
        return own, Portion(self.side, self.positions[own] - part.start)

    def renumbered(self, error: BadCell) -> BadCell:
        """The refusal of one of its rows, with the caller's number for that row."""
        if self.positions is None:
            return error
        return error.after(self.positions.item(error.row) - error.row)


@dataclass(slots=True, kw_only=True)
class Routed(Loaded):
    """The live version during a rollout, as an adapter is to describe it in a reply.

    Its record is that of the side which answers rows without ids, and its classes are both sides'.
    """

    rollout: Rollout
    live: Side
    candidate: Side | None  # None if it only shadows
    drawn: Side

    def portions(self, ids: Array | None) -> list[Portion]:
        """Divide a call's rows by their ids. A side that gets none is left out."""
        if ids is None or self.candidate is None:
            return [Portion(self.drawn)]
        name, _, candidate, share, _ = self.rollout
        # Without the salt, the same ids would be the first to meet every candidate.
        salt, chosen = crc32(f"{name}:{candidate}".encode()), np.empty(len(ids), bool)
        if (count := mark_share(ids, salt, share, chosen)) in (0, len(ids)):
            return [Portion(self.candidate if count else self.live)]
        return [
            Portion(self.live, np.flatnonzero(~chosen)),
            Portion(self.candidate, np.flatnonzero(chosen)),
        ]


@lru_cache(maxsize=64)
def _union(live: bytes, candidate: bytes) -> tuple[Array, Labels, Array, Array]:
    """Both lists of classes as one, also as a message, and where each one's are in it."""
    first, second = (decode_labels(Labels.FromString(each)) for each in (live, candidate))
    classes, index = index_labels(CodedLabels(second), first)
    return classes, encode_labels(classes), np.arange(len(first)), index


def routed(live: Loaded, candidate: Loaded | None, rollout: Rollout, uniform: float) -> Routed:
    """Both sides as one version. `uniform`, in [0, 1), picks the side if there are no ids."""
    drawn = candidate if candidate and uniform < rollout.share else live
    record, predictor = drawn.record, drawn.predictor
    own, other = Side(live), Side(candidate) if candidate else None
    if candidate and candidate.record.classes != live.record.classes:
        lists = (each.record.classes.SerializeToString() for each in (live, candidate))
        classes, message, live_index, candidate_index = _union(*lists)
        own, other = Side(live, live_index), Side(candidate, candidate_index)
        record, predictor = ModelVersion(), copy(predictor)  # which only names classes
        record.CopyFrom(drawn.record)
        record.classes.CopyFrom(message)
        predictor.classes = classes
        predictor.longest_label = max(each.predictor.longest_label for each in (live, candidate))
    return Routed(
        record,
        predictor,
        live.size,
        live.last_use,
        drawn.plain_replies if record is drawn.record else {},
        rollout=rollout,
        live=own,
        candidate=other,
        drawn=other if other and drawn is candidate else own,
    )


def answerers(model: Loaded, answer: Answer) -> tuple[int, Array | None]:
    """The version that a reply is to name, and each row's if the rows have more than one."""
    if (versions := answer.versions) is None or not isinstance(model, Routed):
        return model.record.version, None
    if versions.min() == versions.max():
        return int(versions[0]), None
    return model.rollout.live, versions


def rows_at(rows: Rows, positions: Array) -> Rows:
    return rows[positions] if isinstance(rows, Table) else as_matrix(rows[positions])


def _in_all_classes(answer: Answer, index: Array | None, classes: int) -> Answer:
    """An answer in the classes of both sides. A class that its version lacks has probability 0."""
    if index is None:
        return answer

    def widened(columns: Array | None, fill: float) -> Array | None:
        return None if columns is None else widen(columns, index, classes, fill)

    return answer._replace(
        labels=index[answer.labels],
        scores=widened(answer.scores, -np.inf),
        probabilities=widened(answer.probabilities, 0.0),
        top_labels=None if answer.top_labels is None else index[answer.top_labels],
    )


def _interleaved(answers: list[Answer], positions: list[Array]) -> Answer:
    """The sides' answers with each row back in its place. Flags that one lacks are false."""
    count = sum(map(len, positions))

    def field(values: tuple[Any, ...]) -> Any:
        arrays = [value for value in values if isinstance(value, np.ndarray)]
        if not arrays:
            return None if values[0] is None else sum(values)
        whole = np.zeros((count, *arrays[0].shape[1:]), np.result_type(*arrays))
        for value, rows in zip(values, positions, strict=True):
            if value is not None:
                whole[rows] = value
        return whole

    return Answer(*map(field, zip(*answers, strict=True)))


def merged(model: Routed, portions: Sequence[Portion], answers: list[Answer]) -> Answer:
    """The sides' answers as one, whose form is the same whichever sides had rows."""
    if model.candidate is None:
        return answers[0]
    predictors = model.live.model.predictor, model.candidate.model.predictor
    aligned = []
    for (side, positions), own in zip(portions, answers, strict=True):
        answer = _in_all_classes(own, side.columns, len(model.predictor.classes))
        if answer.top_labels is not None:
            top, best = min(len(each.learned) for each in predictors), answer.top_probabilities
            best = best if all(each.has_probabilities for each in predictors) else None
            answer = answer._replace(
                top_labels=answer.top_labels[:, :top],
                top_probabilities=None if best is None else best[:, :top],
            )
        if positions is not None or side is not model.drawn:
            answer = answer._replace(versions=np.full(len(own.labels), side.model.record.version))
        aligned.append(answer)
    places = [positions for _, positions in portions if positions is not None]
    return _interleaved(aligned, places) if places else aligned[0]
