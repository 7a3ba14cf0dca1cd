"""Getting labelled rows to the server: inside the request if they fit, otherwise ahead of it."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from separatrix.errors import (
    DeadlineExceeded,
    InvalidArgument,
    SeparatrixError,
    Unavailable,
    encoding,
)
from separatrix.results import Dataset
from separatrix.retries import Retry
from separatrix.session import Messages, Session
from separatrix.v1.training_pb2 import DeleteDatasetRequest, UploadDatasetRequest
from separatrix.wire.chunks import CHUNK_BYTES
from separatrix.wire.examples import LabelledRows, to_examples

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
    return type(X) is list and len(X) <= _FEW_ROWS


def _prepare(X: Any, y: Any, sample_weight: Any) -> tuple[LabelledRows, list[slice]]:
    examples = to_examples(X, y, sample_weight)
    return examples, examples.parts()


class DatasetCalls:
    _session: Session

    async def _convert(self, convert: Callable[..., T], X: Any, *rest: Any) -> T:
        """Only a large X is worth the trip to another thread."""
        with encoding:
            if _is_small(X):
                return convert(X, *rest)
            return await self._session.transport.offload(convert, X, *rest)

    async def _upload(
        self, examples: LabelledRows, parts: list[slice], single_use: bool, timeout: float | None
    ) -> Dataset:
        def chunks() -> Iterator[UploadDatasetRequest]:
            request = UploadDatasetRequest(single_use=single_use, total_rows=examples.labels.rows)
            for part in parts:
                examples.write(request.chunk, part)
                yield request
                request = UploadDatasetRequest()

        timeout = self._session.allow(timeout, len(parts))
        reply = await self._session.call("UploadDataset", Messages(chunks), timeout)
        shape = reply.rows, reply.columns
        return Dataset(reply.dataset_id, *shape, reply.size_bytes, examples.classes)

    @asynccontextmanager
    async def _attach(
        self, request: Any, X: Any, y: Any, sample_weight: Any, timeout: float | None
    ) -> AsyncIterator[Attached]:
        """Set the request's `data` or `dataset_id`. If it is refused, no upload is left behind."""
        if isinstance(X, Dataset):
            if y is not None or sample_weight is not None:
                raise InvalidArgument("an uploaded data set already has its y and sample_weight")
            request.dataset_id = X.id
            yield Attached(1 + X.size_bytes // CHUNK_BYTES, X.classes)
            return
        examples, parts = await self._convert(_prepare, X, y, sample_weight)
        if len(parts) == 1:
            with encoding:
                examples.write(request.data, parts[0])
        else:
            request.dataset_id = (await self._upload(examples, parts, True, timeout)).id
        try:
            yield Attached(len(parts), examples.classes)
        except SeparatrixError as error:
            if request.dataset_id and not isinstance(error, Unavailable | DeadlineExceeded):
                with suppress(SeparatrixError):
                    await self.delete_dataset(request.dataset_id)
            raise

    async def upload(
        self, X: Any, y: Any, *, sample_weight: Any = None, timeout: float | None = None
    ) -> Dataset:
        """Store labelled rows once, to pass as X to several fits and evaluations."""
        examples, parts = await self._convert(_prepare, X, y, sample_weight)
        return await self._upload(examples, parts, False, timeout)

    async def delete_dataset(self, dataset: Dataset | str) -> None:
        """Delete uploaded rows. Jobs that already use them still finish."""
        request = DeleteDatasetRequest(
            dataset_id=dataset if isinstance(dataset, str) else dataset.id
        )
        await self._session.call("DeleteDataset", request, retry=Retry.UNSENT)
