"""Data sets: their upload, their limits and their end."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from scipy.sparse import csr_array

from separatrix.v1 import data_pb2
from separatrix.wire import examples as wire_examples
from separatrix.wire.features import Csr
from separatrix_server.app.budget import Caller
from separatrix_server.errors import (
    Damaged,
    InvalidInput,
    OverLimit,
    Overloaded,
    Refusal,
    Unavailable,
    byte_count,
)
from separatrix_server.settings import Settings
from separatrix_server.storage.dataset_files import DatasetWriter, StoredDataset
from separatrix_server.storage.directory import new_id, remove
from separatrix_server.storage.examples import LabelledRows
from separatrix_server.storage.sql import datasets
from separatrix_server.storage.store import Store
from separatrix_server.training.targets import check_class_count

_COPIES_OF_A_TABLE = 2  # its chunks, and their join
# Labels are in every description of a version, and those have to fit in a reply.
_LABEL_BYTES, _ALL_LABELS_BYTES = 2**10, 2**20


class Uploaded(NamedTuple):
    dataset_id: str
    rows: int
    columns: int
    size_bytes: int


def check_shape(settings: Settings, rows: int, columns: int, size: int) -> None:
    for what, count, setting in (
        ("rows", rows, "max_rows"),
        ("columns", columns, "max_columns"),
        ("bytes", size, "max_dataset_bytes"),
    ):
        if count > (most := getattr(settings, setting)):
            raise OverLimit(
                f"the data has {count:,} {what} or more, and the most is {most:,} "
                f"(SEPARATRIX_{setting.upper()})",
                "DATA_TOO_LARGE",
            )


def check_labels(labels: Iterable[object]) -> None:
    texts = {label for label in labels if isinstance(label, str)}
    sizes = [len(text.encode(errors="replace")) for text in texts]
    if max(sizes, default=0) > _LABEL_BYTES or sum(sizes) > _ALL_LABELS_BYTES:
        raise OverLimit(
            f"a label may have {_LABEL_BYTES:,} bytes, and all the different labels "
            f"{_ALL_LABELS_BYTES:,}. Here the longest has {max(sizes):,}, and all {sum(sizes):,}",
            "LABELS_TOO_LONG",
        )


def check_room(settings: Settings, stored: int) -> None:
    if stored > settings.max_stored_bytes:
        raise OverLimit(
            f"models and data sets would pass the store's {byte_count(settings.max_stored_bytes)} "
            "(SEPARATRIX_MAX_STORED_BYTES). Delete some, or run `separatrix prune`",
            "STORE_FULL",
        )


class Uploads:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._database, self._folder = store.database, store.directory.datasets
        self._settings = settings

    def upload(
        self, chunks: Iterable[data_pb2.Examples], single_use: bool, total_rows: int = 0
    ) -> Uploaded:
        settings, dataset_id = self._settings, new_id()
        check_shape(settings, total_rows, 0, 0)
        with self._database.read() as sql:
            stored = datasets.stored_bytes(sql)
        try:
            writer = DatasetWriter(self._folder / dataset_id)
            for chunk in chunks:
                check_labels(chunk.labels.strings)
                writer.append(chunk)
                check_shape(settings, writer.rows, writer.columns, writer.size)
                check_class_count(writer.distinct_strings, settings.max_classes)
                check_room(settings, stored + writer.size)
            if not writer.rows or total_rows not in (0, writer.rows):
                announced = f"the {total_rows:,} announced" if total_rows else "at least one"
                raise InvalidInput(f"the upload had {writer.rows:,} rows, not {announced}")
            writer.finish()
            with self._database.write() as sql:
                check_room(settings, datasets.stored_bytes(sql) + writer.size)
                datasets.add(sql, dataset_id, writer.size, single_use)
        except BaseException:
            remove(self._folder / dataset_id)
            raise
        return Uploaded(dataset_id, writer.rows, writer.columns, writer.size)

    @contextmanager
    def use(self, dataset_id: str, caller_has_id: bool = True) -> Iterator[StoredDataset]:
        """Open a data set. One for a single use then goes, unless a job or a retry will need it."""
        self._touch(dataset_id)
        will_retry = False
        try:
            yield StoredDataset(self._folder / dataset_id)
        except Damaged:
            self._touch(dataset_id)  # deleted meanwhile is not damaged
            raise
        except Refusal as refusal:
            will_retry = (
                isinstance(refusal, Unavailable | Overloaded) or refusal.reason == "QUEUE_FULL"
            )
            raise
        finally:
            if not (will_retry and caller_has_id):
                self._release(dataset_id)

    def read(self, stored: StoredDataset, caller: Caller) -> LabelledRows:
        """Load a data set. A matrix is mapped from its file, but a table is joined in memory."""
        needed = _COPIES_OF_A_TABLE * stored.size if stored.form == "table" else 0
        if needed > (most := self._settings.max_fit_bytes):
            raise OverLimit(
                f"reading this table takes about {byte_count(needed)} of memory, and the most is "
                f"{byte_count(most)} (SEPARATRIX_MAX_FIT_BYTES)",
                "DATA_TOO_LARGE",
            )
        caller.take_turn(needed)
        return stored.examples()

    def chunks_of(self, dataset_id: str, caller: Caller) -> Iterator[data_pb2.Examples]:
        """A stored data set as the chunks of an upload, to be copied into another."""
        with self.use(dataset_id) as stored:
            rows, labels, weights = self.read(stored, caller)
            if isinstance(rows, csr_array):
                rows = Csr(rows.data, rows.indices, rows.indptr, rows.shape)
            examples = wire_examples.LabelledRows(rows, labels, weights, None)
            for part in examples.parts():
                chunk = data_pb2.Examples()
                examples.write(chunk, part)
                yield chunk

    def _touch(self, dataset_id: str) -> None:
        with self._database.write() as sql:
            datasets.touch(sql, dataset_id)

    def _release(self, dataset_id: str) -> None:
        """Let go of a data set, and remove a spent one now, since `Store.erase` may be busy."""
        with self._database.write(urgent=True) as sql:
            spent = datasets.release(sql, dataset_id)
        if spent:
            remove(self._folder / dataset_id)

    def delete(self, dataset_id: str) -> None:
        with self._database.write(urgent=True) as sql:
            datasets.mark_deleted(sql, dataset_id)
        self._release(dataset_id)
