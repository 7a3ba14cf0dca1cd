"""Getting labelled rows to the server: inside the request if they fit, otherwise ahead of it."""

import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from separatrix.errors import (
    DeadlineExceeded,
    InvalidArgument,
    SeparatrixError,
    Unavailable,
    as_invalid_argument,
)
from separatrix.results import Dataset
from separatrix.retries import Retry
from separatrix.session import Messages, Session
from separatrix.v1.training_pb2 import DeleteDatasetRequest, UploadDatasetRequest
from separatrix.wire.chunks import CHUNK_BYTES
from separatrix.wire.errors import WireError
from separatrix.wire.examples import LabelledRows, to_examples
from separatrix.wire.frames import named_columns
from separatrix.wire.validation import alike, naming_validation_row

T = TypeVar("T")
_FEW_ROWS, _FEW_VALUES = 256, 1 << 16


class Attached(NamedTuple):
    chunks: int
    classes: list[Any] | None


def _is_small(X: Any) -> bool:
    if type(X) is dict:
        return not any(hasattr(v, "__len__") and type(v) is not str for v in X.values())
    if type(X) is np.ndarray:
        return X.size <= _FEW_VALUES
    return type(X) is Dataset or (type(X) is list and len(X) <= _FEW_ROWS)


class _Source(NamedTuple):
    """Rows to send, and the part of them that each message takes. Stored rows take one."""

    rows: LabelledRows | Dataset
    parts: list[slice]

    @classmethod
    def of(cls, rows: LabelledRows | Dataset) -> Self:
        return cls(rows, [slice(None)] if isinstance(rows, Dataset) else rows.parts())

    @property
    def size(self) -> int:
        return self.rows.rows if isinstance(self.rows, Dataset) else self.rows.labels.rows

    @property
    def chunks(self) -> int:
        rows = self.rows
        return 1 + rows.size_bytes // CHUNK_BYTES if isinstance(rows, Dataset) else len(self.parts)


def _labelled(X: Any, y: Any, sample_weight: Any) -> LabelledRows | Dataset:
    if not isinstance(X, Dataset):
        return to_examples(X, y, sample_weight)
    if y is not None or sample_weight is not None:
        raise WireError("an uploaded data set already has its y and sample_weight")
    return X


def _prepare(X: Any, y: Any, sample_weight: Any) -> _Source:
    return _Source.of(_labelled(X, y, sample_weight))


def _prepare_pair(train: tuple[Any, Any, Any], held: tuple[Any, Any, Any]) -> list[_Source]:
    first, (X, y, weights) = _labelled(*train), held
    if weights is None and isinstance(name := train[2], str):  # the same column, if they have it
        weights = name if any(str(n) == name for n, _ in named_columns(X) or ()) else None
    try:
        second = _labelled(X, y, weights)
    except WireError as error:
        raise WireError(f"in the validation rows: {error}") from None
    if isinstance(first, LabelledRows) and isinstance(second, LabelledRows):
        first, second = alike(first, second)
    elif isinstance(second, Dataset) and not second.rows:
        raise WireError("a Dataset of validation rows must have its number of `rows`")
    return [_Source.of(first), _Source.of(second)]


class DatasetCalls:
    _session: Session

    async def _convert(self, convert: Callable[..., T], X: Any, *rest: Any) -> T:
        """Only a large X is worth the trip to another thread."""
        with as_invalid_argument:
            if _is_small(X):
                return convert(X, *rest)
            return await self._session.transport.offload(convert, X, *rest)

    async def _upload(
        self, sources: Sequence[_Source], single_use: bool, timeout: float | None
    ) -> Dataset:
        """Store the rows of each source, one after another, as one data set."""
        counts = [source.size for source in sources]

        def chunks() -> Iterator[UploadDatasetRequest]:
            total_rows = sum(counts) if all(counts) else 0
            request = UploadDatasetRequest(single_use=single_use, total_rows=total_rows)
            for rows, parts in sources:
                for part in parts:
                    if isinstance(rows, Dataset):
                        request.copy_of = rows.id
                    else:
                        rows.write(request.chunk, part)
                    yield request
                    request = UploadDatasetRequest()

        timeout = self._session.allow(timeout, sum(source.chunks for source in sources))
        reply = await self._session.call("UploadDataset", Messages(chunks), timeout)
        shape = reply.rows, reply.columns
        return Dataset(reply.dataset_id, *shape, reply.size_bytes, sources[0].rows.classes)

    async def _upload_with_validation(
        self, train: tuple[Any, Any, Any], held: tuple[Any, Any, Any], timeout: float | None
    ) -> tuple[Dataset, int]:
        """One data set that ends with the validation rows, and how many those are."""
        with as_invalid_argument:
            sources = await self._session.transport.offload(_prepare_pair, train, held)
        try:
            return await self._upload(sources, True, timeout), sources[1].size
        except InvalidArgument as error:
            first = sources[0].size or sys.maxsize
            raise InvalidArgument(
                naming_validation_row(error.message, first), error.reason
            ) from None

    @asynccontextmanager
    async def _attach(
        self,
        request: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        timeout: float | None,
        held: tuple[Any, Any, Any] | None = None,
    ) -> AsyncIterator[Attached]:
        """Set the request's `data` or `dataset_id`. If it is refused, no upload is left behind.

        `held` is the X, y and weights of the caller's own validation rows.
        """
        if held:
            train = X, y, sample_weight
            joined, request.validation_rows = await self._upload_with_validation(
                train, held, timeout
            )
            request.dataset_id = joined.id
            attached = Attached(_Source.of(joined).chunks, joined.classes)
        else:
            source = await self._convert(_prepare, X, y, sample_weight)
            attached = Attached(source.chunks, source.rows.classes)
            if isinstance(source.rows, Dataset):
                request.dataset_id = source.rows.id
                yield attached
                return
            if len(source.parts) == 1:
                with as_invalid_argument:
                    source.rows.write(request.data, source.parts[0])
            else:
                request.dataset_id = (await self._upload([source], True, timeout)).id
        try:
            yield attached
        except SeparatrixError as error:
            if request.dataset_id and not isinstance(error, Unavailable | DeadlineExceeded):
                with suppress(SeparatrixError):
                    await self.delete_dataset(request.dataset_id)
            raise

    async def upload(
        self, X: Any, y: Any, *, sample_weight: Any = None, timeout: float | None = None
    ) -> Dataset:
        """Store labelled rows once, to pass as X to several fits and evaluations."""
        source = await self._convert(_prepare, X, y, sample_weight)
        return await self._upload([source], False, timeout)

    async def delete_dataset(self, dataset: Dataset | str) -> None:
        """Delete uploaded rows. Jobs that already use them still finish."""
        request = DeleteDatasetRequest(
            dataset_id=dataset if isinstance(dataset, str) else dataset.id
        )
        await self._session.call("DeleteDataset", request, retry=Retry.UNSENT)
