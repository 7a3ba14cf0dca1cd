"""Reads the answers that have had feedback: all those of a window, or a sample of very many."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.wire.labels import decode_labels
from separatrix_server.app.monitoring.feedback.answer_store import AnswerStore
from separatrix_server.numerics.arrays import Array
from separatrix_server.storage import segments
from separatrix_server.storage.references import Reference
from separatrix_server.storage.segments import Segment
from separatrix_server.storage.sql import answers, versions
from separatrix_server.training.evaluation import evaluation_bytes

# Past either, a report takes a sample. Round figures: a million rows take about a second, and
# leave an accuracy uncertain by at most 0.001.
_MOST_ROWS, _MOST_SCORES = 1_000_000, 2**23
_ROWS_FOR_ACCURACY = 2**17  # a list of names gives only that, to three digits
_COPIES = 4  # of a record: read, joined with other versions', and cut into periods
_KEYS = 2**64


class Labelled(NamedTuple):
    """One version's answers with their true labels, sorted by key."""

    record: ModelVersion
    classes: Array  # its own, and then its other labels
    records: Array

    def where(self, chosen: Array) -> "Labelled":
        if chosen.all():
            return self
        return self._replace(records=segments.take(self.records, np.flatnonzero(chosen)))

    def served(self) -> "Labelled":
        """The answers without a shadow's, which no caller saw."""
        return self.where(self.records["flags"] & segments.SHADOW == 0)


class Observed(NamedTuple):
    versions: dict[int, Labelled]
    share: float  # of the ids. It is below 1 for a sample, which has the same ids of each version


def _scan(
    store: AnswerStore,
    stored: Sequence[Segment],
    since: float,
    most_rows: int,
    take_turn: Callable[[], None] = lambda: None,
) -> tuple[dict[int, Array], float]:
    """Each version's records, and their share of all that there are.

    Ranges of keys are read until there are about enough rows. Keys are hashes, so that is a sample.
    """
    room = max(1, min(_MOST_ROWS, _MOST_SCORES // max(1, *(each.classes for each in stored))))
    most_rows, keys_for_a_row = min(most_rows, room), -(-_KEYS // sum(each.rows for each in stored))
    found, rows, low = defaultdict(list), 0, 0
    while low < _KEYS and rows <= most_rows / 2:
        take_turn()
        width = min(max(low, most_rows * keys_for_a_row), room * keys_for_a_row, _KEYS - low)
        parts = defaultdict(list)
        for segment in stored:
            read = segments.read_range(store.folder, segment, low, low + width - 1)
            parts[segment.version].append(read)
        for version, each in parts.items():
            records = (
                each[0] if len(each) == 1 else segments.latest(segments.join(each, each[0].dtype))
            )
            if not (recent := records["time"] >= since).all():
                records = segments.take(records, np.flatnonzero(recent))
            found[version].append(records)
            rows += len(records)
        low += width
    joined = {version: segments.join(each, each[0].dtype) for version, each in found.items()}
    return {version: records for version, records in joined.items() if len(records)}, low / _KEYS


def observe(
    store: AnswerStore,
    name: str,
    since: float,
    reserve: Callable[[int], None],
    numbers: Collection[int] | None = None,
) -> Observed:
    """The labelled answers of these versions, or of all. `reserve` waits for a turn and memory."""
    since = max(since, store.oldest_kept(labelled=True))
    with store.database.read() as sql:
        stored = [
            segment
            for segment in answers.segments_of(sql, name)
            if segment.labelled and segment.newest >= since
            if numbers is None or segment.version in numbers
        ]
        known = {
            n: (versions.find(sql, Reference(name, n)).record, answers.other_labels(sql, name, n))
            for n in {segment.version for segment in stored}
        }
    if not stored:
        return Observed({}, 1.0)
    found, share = _scan(store, stored, since, _MOST_ROWS, partial(reserve, 0))
    labelled = {}
    for number, records in found.items():
        record, others = known[number]
        own = decode_labels(record.classes)
        reserve(evaluation_bytes(len(records), len(own)) + _COPIES * records.nbytes)
        labelled[number] = Labelled(
            record, np.concatenate([own, others.astype(own.dtype)]), records
        )
    return Observed(labelled, share)


def accuracies(
    store: AnswerStore, wanted: Collection[tuple[str, int]], since: float
) -> dict[tuple[str, int], tuple[int, float | None]]:
    """For each name and version, the labelled rows that callers got, and their accuracy."""
    since, stored, found = max(since, store.oldest_kept(labelled=True)), defaultdict(list), {}
    with store.database.read() as sql:
        for segment in answers.labelled_since(sql, since):
            stored[segment.name, segment.version].append(segment)
    for key in stored.keys() & wanted:
        scanned, share = _scan(store, stored[key], since, _ROWS_FOR_ACCURACY)
        for records in scanned.values():
            right = (records["truth"] == records["label"])[records["flags"] & segments.SHADOW == 0]
            if len(right):
                accuracy = float(right.mean()) if stored[key][0].classes else None
                found[key] = round(len(right) / share), accuracy
    return found
