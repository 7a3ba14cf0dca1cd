"""True labels, for rows that were predicted with ids."""

import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.calls.datasets import DatasetCalls
from separatrix.errors import InvalidArgument, as_invalid_argument
from separatrix.results import Result
from separatrix.v1.monitoring_pb2 import FeedbackRequest
from separatrix.wire.chunks import MESSAGE_BYTES, label_bytes, split
from separatrix.wire.ids import IdList, id_bytes, to_ids, write_ids
from separatrix.wire.labels import CodedLabels, code_labels, label_array, write_labels


@dataclass(frozen=True)
class Feedback(Result):
    """`matched` labels were joined to an answer. The ids of the others have none that is kept."""

    matched: int
    unknown_ids: list[Any]  # integers if all that were given are

    def __repr__(self) -> str:
        return f"Feedback(matched={self.matched}, unknown_ids={reprlib.repr(self.unknown_ids)})"


def _prepare(given: Any, labels: Any) -> tuple[IdList, CodedLabels, list[slice]]:
    """The ids count as strings, so that each part's reply fits a message too."""
    ids = to_ids(given)
    is_lone = isinstance(labels, str | int | float | np.generic)
    coded = code_labels(label_array([labels] if is_lone else labels, "the labels"))
    if (count := len(ids)) != coded.rows:
        raise InvalidArgument(f"there are {count:,} ids for {coded.rows:,} labels", "INVALID_IDS")
    sizes = id_bytes(ids, as_strings=True) + label_bytes(coded)
    return ids, coded, split(count, sizes, MESSAGE_BYTES) if count else [slice(0)]


class FeedbackCalls(DatasetCalls):
    async def feedback(
        self, name: str, ids: Any, labels: Any, *, timeout: float | None = None
    ) -> Feedback:
        """Give the true labels of rows that were predicted with these ids.

        It is safe to repeat, and an id's last label replaces its earlier ones.
        """
        ids, coded, parts = await self._convert(_prepare, ids, labels)
        matched, unknown = 0, list[Any]()
        for part in parts:
            request = FeedbackRequest(name=name)
            with as_invalid_argument:
                write_ids(request.packed_ids, ids[part])
                write_labels(request.labels, coded.part(part))
            reply = await self._session.call("Feedback", request, timeout)
            matched += reply.matched
            unknown += map(int if isinstance(ids, np.ndarray) else str, reply.unknown_ids)
        return Feedback(matched, unknown)
