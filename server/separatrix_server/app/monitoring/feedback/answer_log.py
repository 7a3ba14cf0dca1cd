"""Keeps the answers to calls with ids. Nothing here can fail a call, or make it wait.

A call only appends its arrays to a list. In the background each version's are packed, sorted by
key and written as one segment, so the cost of SQL and of syncing is paid by the second, not the id.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from separatrix_server.app.metrics import ANSWERS_DROPPED
from separatrix_server.app.model_cache import Loaded
from separatrix_server.app.monitoring.feedback.answer_store import AnswerStore, Records
from separatrix_server.blocking import about_to_block
from separatrix_server.errors import DiskFull, Unavailable
from separatrix_server.logs import as_refusal
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Answer, Predictor
from separatrix_server.settings import Settings
from separatrix_server.storage import segments

WRITE_SECONDS = 1.0  # a round figure: it trades syncs against what a crash can lose
_MOST_WAITING_BYTES = 2**28  # a round figure: some seconds of the fastest calls
# So much is written at once, without waiting. An id cost a fifth more at half of it, in SQL and
# syncs, and a third more at four times it, in misses of the processor's cache.
_BATCH_BYTES = 2**22
_BYTES_FOR_EACH_CALL = 1000  # of the Python objects around its arrays


_Source: TypeAlias = tuple[str, int, bool]  # a name, a version, and whether it shadowed


class _Call(NamedTuple):
    time: float
    size: int
    keys: Array
    labels: Array
    ambiguous: Array
    scores: Array
    unsure: Array | None


class _Waiting(NamedTuple):
    predictor: Predictor
    calls: list[_Call]


def _size(rows: int, classes: int) -> int:
    """The memory of a call's answers. A row has a key, a label and two flags beside its scores."""
    return _BYTES_FOR_EACH_CALL + rows * (18 + 8 * classes)


def _flags(ambiguous: Sequence[Array], unsure: Sequence[Array | None]) -> Array:
    flags: Array = np.concatenate(ambiguous).astype(np.uint8) * np.uint8(segments.AMBIGUOUS)
    if any(each is not None for each in unsure):
        pairs = zip(ambiguous, unsure, strict=True)
        known = [np.zeros(len(rows), bool) if each is None else each for rows, each in pairs]
        flags |= np.concatenate(known) * np.uint8(segments.UNSURE) | segments.FLAGS_UNSURE
    return flags


def _pack(predictor: Predictor, calls: Sequence[_Call], shadow: bool) -> Array:
    times, _, keys, labels, ambiguous, scores, unsure = zip(*calls, strict=True)
    rows, classes = np.fromiter(map(len, keys), np.intp, len(keys)), len(predictor.classes)
    all_keys, all_times = np.concatenate(keys), np.repeat(times, rows)
    records = np.empty(len(all_keys), segments.record_type(classes, labelled=False))
    records["key"], records["time"], records["label"] = all_keys, all_times, np.concatenate(labels)
    records["flags"] = _flags(ambiguous, unsure) | segments.SHADOW * shadow
    if classes:
        merit = np.concatenate(scores)
        if predictor.has_probabilities:
            merit = predictor.probabilities_of(merit)
        segments.set_scores(records, merit)
    return segments.take(records, segments.latest_rows(all_keys, all_times))


class AnswerLog:
    def __init__(self, store: AnswerStore, settings: Settings) -> None:
        self._store, self.is_on = store, settings.answer_days > 0
        self._most_bytes = min(_MOST_WAITING_BYTES, settings.max_call_bytes)
        self._waiting: dict[_Source, _Waiting] = {}
        self._dropped = Counter[tuple[str, int]]()  # rows
        self._size = 0
        self._changing = threading.Lock()  # for those three. It is held for a few additions
        self._writing = threading.Lock()
        self.crowded = threading.Event()  # it is time to write

    def admits(self, model: Loaded, rows: int) -> bool:
        """Whether to collect a call's scores at all. Those too many to keep count as dropped."""
        if not self.is_on or _size(rows, len(model.predictor.classes)) <= self._most_bytes:
            return self.is_on
        about_to_block()  # or a call that is begun again on a thread would be counted twice
        with self._changing:
            self._dropped[model.record.name, model.record.version] += rows
        return False

    def keep(self, model: Loaded, keys: Array, answer: Answer, shadow: bool = False) -> None:
        """Queue an answer. It must have its scores, and nobody may change its arrays afterwards."""
        labels, ambiguous, scores = answer[:3]
        assert scores is not None
        size = _size(*scores.shape)
        call = _Call(time.time(), size, keys, labels, ambiguous, scores, answer.unsure)
        key = (record := model.record).name, record.version, shadow
        with self._changing:
            if self._size + size > self._most_bytes >> shadow:  # a shadow's go first
                self._dropped[key[:2]] += len(keys)
                return
            if (waiting := self._waiting.get(key)) is None:
                waiting = self._waiting[key] = _Waiting(model.predictor, [])
            waiting.calls.append(call)
            self._size += size
        if self._size > _BATCH_BYTES and not self.crowded.is_set():
            self.crowded.set()

    def write(self, name: str | None = None) -> None:
        """Store what waits, of one name or of all. While the database is down, it waits on."""
        with self._writing:
            with self._changing:
                due = Counter({k: len(w.calls) for k, w in self._waiting.items()})
            while counts := Counter(dict(self._next_counts(due, name))):
                self._write_some(counts)
                due -= counts
            with self._changing:
                dropped = self._dropped.copy()
            if dropped:
                with suppress(DiskFull):
                    self._store.count_dropped(dropped)
                ANSWERS_DROPPED.inc(dropped.total())
                with self._changing:
                    self._dropped -= dropped

    def _next_counts(
        self, due: dict[_Source, int], name: str | None
    ) -> Iterator[tuple[_Source, int]]:
        """How many of each version's first calls to write together, to bound the copies."""
        size = 0
        for key, most in due.items():
            count, calls = 0, self._waiting[key].calls
            while name in (None, key[0]) and count < most and size < 2 * _BATCH_BYTES:
                size, count = size + calls[count].size, count + 1
            if count:
                yield key, count

    def _packed(self, counts: dict[_Source, int]) -> Iterator[Records]:
        for key, count in counts.items():
            (name, version, shadow), (predictor, calls) = key, self._waiting[key]
            yield Records(name, version, _pack(predictor, calls[:count], shadow))

    def _write_some(self, counts: dict[_Source, int]) -> None:
        stored = True
        try:
            self._store.add(self._packed(counts))
        except Exception as error:
            if isinstance(as_refusal(error), Unavailable):
                raise
            stored = False  # trying again would hold up all that comes after
        with self._changing:
            for key, count in counts.items():
                calls = self._waiting[key].calls
                self._size -= sum([call.size for call in calls[:count]])
                if not stored:
                    self._dropped[key[:2]] += sum([len(call.keys) for call in calls[:count]])
                del calls[:count]
                if not calls:
                    del self._waiting[key]
