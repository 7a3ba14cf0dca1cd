"""Answers from fitted models. However many messages a call takes, one version answers it.

The exception is a rollout, which shares out rows that have ids.
"""

from collections.abc import AsyncIterator, Iterator, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from separatrix.calls.datasets import DatasetCalls
from separatrix.errors import InternalError, InvalidArgument, as_invalid_argument
from separatrix.model import ModelRef, reference
from separatrix.options import assign
from separatrix.reasons import Importances, Reasons, decode_importances
from separatrix.results import Classification, Dataset, Evaluation
from separatrix.session import Messages
from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.prediction_pb2 import (
    EvaluateRequest,
    ExplainRequest,
    GetImportancesRequest,
    PredictRequest,
    PredictResponse,
    TransformRequest,
)
from separatrix.v1.registry_pb2 import GetModelRequest
from separatrix.wire.chunks import MESSAGE_BYTES, part_of, row_bytes, split, to_rows
from separatrix.wire.errors import NoRows
from separatrix.wire.features import Rows, write_features
from separatrix.wire.ids import IdList, id_bytes, to_ids, write_ids
from separatrix.wire.labels import decode_labels
from separatrix.wire.packed import FLOAT64, decode_matrix

# A reply's size depends on the model, which the client does not know, so it assumes a large one.
_LABEL_BYTES = 256
_MANY_CLASSES = 1000
# Reasons may be sampled, at some hundredths of a second for a row. So many rows are allowed the
# time of one message.
_EXPLAINED_IN_A_TIMEOUT = 200


def _prepare(X: Any) -> tuple[Rows, int | NDArray[Any]]:
    if isinstance(X, Dataset):
        raise InvalidArgument("an uploaded data set serves train, update and evaluate only")
    try:
        rows = to_rows(X)
    except NoRows:
        return np.empty((0, 0)), 0
    return rows, row_bytes(rows)


def _prepare_with_ids(X: Any, given: Any) -> tuple[Rows, int | NDArray[Any], IdList | None]:
    rows, sizes = _prepare(X)
    if given is None:
        return rows, sizes, None
    if len(ids := to_ids(given)) != rows.shape[0]:
        raise InvalidArgument(
            f"there are {len(ids):,} ids for {rows.shape[0]:,} rows; give one for each",
            "INVALID_IDS",
        )
    return rows, sizes + id_bytes(ids), ids


async def _collect(stream: AsyncIterator[Any]) -> list[Any]:
    return [reply async for reply in stream]


def _join(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _no_answers(record: ModelVersion, top: int) -> PredictResponse:
    top = min(top, len(decode_labels(record.classes)))
    return PredictResponse(
        name=record.name, version=record.version, classes=record.classes, top=top
    )


def _labels(replies: Sequence[PredictResponse]) -> NDArray[Any]:
    labels = _join([decode_labels(reply.labels) for reply in replies])
    if len(labels):
        return labels
    classes = decode_labels(replies[0].classes)  # an empty list has no type of its own
    return classes[:0] if len(classes) else np.empty(0)


def _class_columns(replies: Sequence[PredictResponse], field: str) -> NDArray[np.float64]:
    classes = len(decode_labels(replies[0].classes)) or 1
    return _join([np.array(getattr(r, field), FLOAT64) for r in replies]).reshape(-1, classes)


def _flags(replies: Sequence[PredictResponse], labels: Sequence[Sized], field: str) -> NDArray[Any]:
    parts = [np.zeros(len(part), bool) for part in labels]
    for flags, reply in zip(parts, replies, strict=True):
        if rows := getattr(reply, field):
            flags[rows[:]] = True
    return _join(parts)


def _top(replies: Sequence[PredictResponse]) -> tuple[NDArray[Any] | None, NDArray[Any] | None]:
    if not (top := replies[0].top):
        return None, None
    labels = _join([decode_labels(reply.top_labels) for reply in replies]).reshape(-1, top)
    probabilities = _join([np.array(reply.top_probabilities, FLOAT64) for reply in replies])
    return labels, probabilities.reshape(-1, top) if probabilities.size == labels.size else None


def _versions(replies: Sequence[PredictResponse], labels: Sequence[Sized]) -> NDArray[np.int64]:
    parts = [np.empty(len(part), np.int64) for part in labels]
    for versions, reply in zip(parts, replies, strict=True):
        versions[:] = reply.row_versions[:] or reply.version
    return _join(parts)


def _classification(
    replies: Sequence[PredictResponse], scores: bool, probabilities: bool
) -> Classification:
    labels = [decode_labels(reply.labels) for reply in replies]
    top_labels, top_probabilities = _top(replies)
    first, empty = replies[0], not len(labels[0])
    return Classification(
        name=first.name,
        version=next((reply for reply in replies if reply.row_versions), first).version,
        versions=_versions(replies, labels),
        labels=_labels(replies) if empty else _join(labels),
        ambiguous=_flags(replies, labels, "ambiguous_rows"),
        unsure=_flags(replies, labels, "unsure_rows"),
        top_labels=top_labels,
        top_probabilities=top_probabilities,
        classes=decode_labels(first.classes).tolist(),
        scores=_class_columns(replies, "scores") if first.scores or (empty and scores) else None,
        probabilities=_class_columns(replies, "probabilities") if probabilities else None,
        filled=sum(reply.filled for reply in replies),
        unseen=sum(reply.unseen for reply in replies),
        unreadable=sum(reply.unreadable for reply in replies),
    )


class PredictionCalls(DatasetCalls):
    async def _ask(
        self,
        model: ModelRef,
        X: Any,
        ids: Any,
        timeout: float | None,
        scores: bool = False,
        probabilities: bool = False,
        top: int | None = None,
        monitored: bool = True,
    ) -> list[PredictResponse]:
        session, model = self._session, reference(model)
        rows, sizes, ids = await self._convert(_prepare_with_ids, X, ids)
        request = PredictRequest(
            model=model,
            scores=scores,
            probabilities=probabilities,
            unmonitored=not monitored,
            min_revision=session.revision(model),
        )
        if top is not None:
            with as_invalid_argument:
                assign(request, top=top)
            if request.top < 1:
                raise InvalidArgument(f"top must be 1 or more, not {top}")
        if not (count := rows.shape[0]):
            return [_no_answers(await self._record(model, timeout), request.top)]
        parts = split(count, sizes)
        answer_bytes = (1 + request.top) * _LABEL_BYTES
        answer_bytes += (scores + probabilities) * _MANY_CLASSES * FLOAT64.itemsize
        if len(parts) > 1 or count * answer_bytes > MESSAGE_BYTES:
            return await self._ask_in_parts(request, rows, ids, parts, timeout)
        with as_invalid_argument:
            write_features(request.features, rows)
            if ids is not None:
                write_ids(request.packed_ids, ids)
        return [await session.call("Predict", request, timeout)]

    async def _record(self, model: str, timeout: float | None) -> ModelVersion:
        """What a call with no rows asks for instead, so that it still tells the version."""
        return (await self._session.call("GetModel", GetModelRequest(model=model), timeout)).model

    async def _ask_in_parts(
        self,
        opening: PredictRequest,
        rows: Rows,
        ids: IdList | None,
        parts: list[slice],
        timeout: float | None,
    ) -> list[PredictResponse]:
        def requests() -> Iterator[PredictRequest]:
            for part in parts:
                request = PredictRequest(
                    scores=opening.scores,
                    probabilities=opening.probabilities,
                    top=opening.top,
                    unmonitored=opening.unmonitored,
                )
                if part.start == 0:  # the others name no model, which keeps them on its version
                    request.MergeFrom(opening)
                write_features(request.features, part_of(rows, part))
                if ids is not None:
                    write_ids(request.packed_ids, ids[part])
                yield request

        timeout = self._session.allow(timeout, len(parts))
        replies = await self._session.gather("PredictStream", Messages(requests), _collect, timeout)
        if (answered := sum(not reply.more for reply in replies)) != len(parts):
            raise InternalError(f"the server answered {answered} of {len(parts)} chunks")
        return replies

    async def predict(
        self, model: ModelRef, X: Any, *, ids: Any = None, timeout: float | None = None
    ) -> NDArray[Any]:
        """A label for each row. `model` is "name", "name:3" or "name@alias".

        With `ids`, a string or an integer for each row, the answers are kept for `feedback`.
        """
        return _labels(await self._ask(model, X, ids, timeout))

    async def predict_proba(
        self, model: ModelRef, X: Any, *, ids: Any = None, timeout: float | None = None
    ) -> NDArray[np.float64]:
        """(rows, classes), in the order of the model's `classes`."""
        replies = await self._ask(model, X, ids, timeout, probabilities=True)
        return _class_columns(replies, "probabilities")

    async def classify(
        self,
        model: ModelRef,
        X: Any,
        *,
        scores: bool | None = None,
        probabilities: bool = False,
        top: int | None = None,
        ids: Any = None,
        monitored: bool = True,
        timeout: float | None = None,
    ) -> Classification:
        """Labels with their scores, their flags and the version that gave them.

        `top` asks for each row's best few classes, and then scores come only if asked for.
        Rows that are not `monitored`, such as those of a test, are left out of the traffic.
        """
        scores = top is None if scores is None else scores
        replies = await self._ask(model, X, ids, timeout, scores, probabilities, top, monitored)
        return _classification(replies, scores, probabilities)

    async def explain(self, model: ModelRef, X: Any, *, timeout: float | None = None) -> Reasons:
        """Each row's label, and each column's contribution to that label's score."""
        session, model = self._session, reference(model)
        rows, sizes = await self._convert(_prepare, X)
        if not (count := rows.shape[0]):
            return Reasons.of_no_rows(await self._record(model, timeout))
        parts = split(count, sizes)

        def requests() -> Iterator[ExplainRequest]:
            for part in parts:
                request = ExplainRequest()
                if part.start == 0:  # the others name no model, which keeps them on its version
                    request.model, request.min_revision = model, session.revision(model)
                write_features(request.features, part_of(rows, part))
                yield request

        if count == 1:
            with as_invalid_argument:
                request = next(requests())
            return Reasons.decode([await session.call("Explain", request, timeout)])
        timeout = session.allow(timeout, len(parts) + count // _EXPLAINED_IN_A_TIMEOUT)
        replies = await session.gather("ExplainStream", Messages(requests), _collect, timeout)
        if (answered := sum(len(reply.base) for reply in replies)) != count:
            raise InternalError(f"the server explained {answered} of {count} rows")
        return Reasons.decode(replies)

    async def importances(self, model: ModelRef, *, timeout: float | None = None) -> Importances:
        """Each column's share of what moves a version's scores, the greatest first."""
        model = reference(model)
        request = GetImportancesRequest(model=model, min_revision=self._session.revision(model))
        return decode_importances(await self._session.call("GetImportances", request, timeout))

    async def evaluate(
        self,
        model: ModelRef,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        timeout: float | None = None,
    ) -> Evaluation:
        """Score a version on labelled rows. X and y are as for `train`."""
        session, model = self._session, reference(model)
        request = EvaluateRequest(model=model, min_revision=session.revision(model))
        async with self._attach(request, X, y, sample_weight, timeout) as rows:
            reply = await session.call("Evaluate", request, session.allow(timeout, rows.chunks))
        return Evaluation.decode(
            reply.evaluation, reply.name, reply.version, filled=reply.filled, unseen=reply.unseen
        )

    async def transform(
        self, model: ModelRef, X: Any, *, timeout: float | None = None
    ) -> NDArray[np.float64]:
        """(rows, components): the projection of an LDA model."""
        model = reference(model)
        rows, sizes = await self._convert(_prepare, X)
        count, width = rows.shape
        if not count:
            request = TransformRequest(model=model, min_revision=self._session.revision(model))
            request.features.SetInParent()
            reply = await self._session.call("Transform", request, timeout)
            return np.empty((0, reply.projection.columns))
        components = min(width, _MANY_CLASSES) if isinstance(rows, np.ndarray) else _MANY_CLASSES
        projections = []
        for part in split(count, sizes + components * FLOAT64.itemsize):
            request = TransformRequest(model=model, min_revision=self._session.revision(model))
            with as_invalid_argument:
                write_features(request.features, part_of(rows, part))
            reply = await self._session.call("Transform", request, timeout)
            model = f"{reply.name}:{reply.version}"
            projections.append(decode_matrix(reply.projection))
        return np.concatenate(projections)
