"""Counts calls in memory. Nothing here can fail a call, or make it wait for the database.

A call adds to its version's exact counts, and now and then leaves some of its rows for the sample.
`flush`, in the background, turns those rows into sums and lets go of them.
"""

import logging
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from math import log10
from random import random
from typing import NamedTuple, TypeVar

import numpy as np

from separatrix_server.app.chores import run_safely
from separatrix_server.app.model_cache import Loaded
from separatrix_server.app.monitoring.traffic import sampling
from separatrix_server.app.monitoring.traffic.sampling import Draw, Drawn
from separatrix_server.app.monitoring.traffic.tally import (
    BUCKET_OF_A_SECOND,
    BUCKETS_IN_A_DECADE,
    Tally,
)
from separatrix_server.app.monitoring.traffic.window import MINUTE
from separatrix_server.features.encoder import Rows
from separatrix_server.logs import log, log_unexpected, reason_of
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Answer, Predictor
from separatrix_server.storage.sql.traffic import PeriodKey

T = TypeVar("T")

_NANOSECOND = 1e-9
_SINGLES_AT_ONCE = 2048  # are added up by the call that finds so many, which takes about 0.1 ms
# Round figures that bound a process's memory. At half of the first, the sample is flushed early.
_MOST_SAMPLE_BYTES = 2**26
_MOST_UNWRITTEN_BYTES = 2**25
_BYTES_FOR_EACH_TALLY, _BYTES_FOR_EACH_ENTRY = 1000, 100


class Unwritten(NamedTuple):
    """A minute's counts, as far as this process has yet to write them."""

    tally: Tally
    predictor: Callable[[], Predictor | None]  # a weak reference: it is not to outstay the cache

    @property
    def size(self) -> int:
        tally = self.tally
        entries = len(tally.latency) + len(tally.answers)
        histograms = 0 if tally.histograms is None else tally.histograms.nbytes
        return _BYTES_FOR_EACH_TALLY + entries * _BYTES_FOR_EACH_ENTRY + histograms


def _taken(items: list[T]) -> list[T]:
    """Empty a list, but for what another thread appends meanwhile."""
    taken = items[:]
    del items[: len(taken)]
    return taken


class Singles:
    """Calls of one row that are not in the sample: the commonest, so they only append to lists."""

    __slots__ = ("chance", "labels", "late", "seconds", "unsure")

    def __init__(self) -> None:
        self.chance = 1.0  # that the next is drawn. It is brought down whenever one is
        self.seconds: list[float] = []
        self.labels: list[float] = []
        self.unsure: list[None] = []
        self.late: Callable[[Singles], None] | None = None  # set once they have been flushed

    def add(self, answer: Answer, seconds: float) -> None:
        self.seconds.append(seconds)
        self.labels.append(answer.labels.item())
        if answer.unsure is not None and answer.unsure.item():
            self.unsure.append(None)
        if self.late:
            self.late(self)


class _Recent:
    """A version's calls since the last flush."""

    __slots__ = ("by_class", "drawn", "drawn_bytes", "model", "quota", "singles", "tally")

    def __init__(self, model: Loaded) -> None:
        self.model, self.tally, self.singles = model, Tally(), Singles()
        self.by_class = np.zeros(len(model.predictor.classes), np.int64)  # the answers
        self.drawn: list[Drawn] = []
        self.drawn_bytes = self.quota = 0

    def absorb(self, singles: Singles) -> None:
        tally, seconds, labels = self.tally, _taken(singles.seconds), _taken(singles.labels)
        tally.calls += len(seconds)
        tally.rows += len(labels)
        tally.unsure += len(_taken(singles.unsure))
        if seconds:
            decades = np.log10(np.array(seconds) + _NANOSECOND)
            counts = np.bincount((BUCKET_OF_A_SECOND + BUCKETS_IN_A_DECADE * decades).astype(int))
            for bucket in np.flatnonzero(counts).tolist():
                tally.latency[bucket] += int(counts[bucket])
        if labels and len(self.by_class):
            self.by_class += np.bincount(np.array(labels, int), minlength=len(self.by_class))

    def _add_sample(self) -> None:
        rows, sample = self.tally.rows, self.drawn
        if sample and self.quota:  # it has none if its calls were all drawn before the last flush
            sample = sampling.thinned(
                sample, sampling.chance_after(self.tally.calls, rows, self.quota)
            )
        if sample:
            self.tally.add(sampling.tally_of(self.model.predictor, sample, rows))

    def total(self) -> Tally:
        for label in np.flatnonzero(self.by_class).tolist():
            self.tally.answers[label] += int(self.by_class[label])
        run_safely(self._add_sample)
        self.drawn.clear()
        return self.tally


class Traffic:
    def __init__(self, most_model_bytes: int, shadow: bool = False) -> None:
        """`shadow`: it counts the calls that a candidate answers for nobody."""
        self._most_model_bytes, self.is_shadow = most_model_bytes, shadow
        self._recent: dict[Predictor, _Recent] = {}
        self._sample_bytes = self._model_bytes = 0
        self._unloaded: dict[tuple[str, int], Tally] = defaultdict(Tally)  # by name and version
        self._counting = threading.Lock()  # for those four. It is never held for long
        self._unwritten: dict[PeriodKey, Unwritten] = {}
        self._flushing = threading.Lock()  # for that
        self.crowded = threading.Event()  # it is time to flush

    def _begin(self, model: Loaded) -> _Recent:
        """A version's recent calls. They hold it until the flush, even if the cache drops it."""
        if (recent := self._recent.get(model.predictor)) is None:
            recent = self._recent[model.predictor] = _Recent(model)
            self._model_bytes += model.size
            if self._model_bytes > self._most_model_bytes and len(self._recent) > 1:
                self.crowded.set()
        return recent

    def unsampled(self, model: Loaded) -> Singles | None:
        """Where to count a call of one row. None if it is for the sample: `draw` and `note` it."""
        recent = self._recent.get(model.predictor)
        return recent.singles if recent and random() >= recent.singles.chance else None

    def _absorb_late(self, model: Loaded, singles: Singles) -> None:
        with self._counting:
            self._begin(model).absorb(singles)

    def draw(self, model: Loaded, rows: Rows, count: int) -> Draw | None:
        """Choose which of a call's `count` rows are for the sample. The draw needs their scores."""
        try:
            recent = self._recent.get(model.predictor)
            if recent is None or not recent.quota:
                quota = sampling.quota_for(model.predictor, rows)
                with self._counting:
                    recent = self._begin(model)
                    recent.quota = quota
            tally, singles = recent.tally, recent.singles
            waiting = len(singles.labels)
            calls, so_far = tally.calls + waiting, tally.rows + waiting + count
            chance = sampling.chance_after(calls, so_far, recent.quota)
            if count > 1:
                return sampling.draw_from(count, chance)
            draw, singles.chance = Draw(singles.chance, None), chance
            return draw
        except Exception as error:
            log_unexpected(error)
            return None

    def note(
        self,
        model: Loaded,
        rows: Rows,
        labels: Array,
        unsure: Array | None,
        seconds: float,
        draw: Draw | None,
    ) -> None:
        """Count a call that was answered. `labels` and `unsure` are as in `Answer`."""
        try:
            bucket = int(BUCKET_OF_A_SECOND + BUCKETS_IN_A_DECADE * log10(seconds + _NANOSECOND))
            drawn, count, by_class = draw and sampling.take(draw, rows, labels), len(labels), None
            if count > 1 and (classes := len(model.predictor.classes)):
                by_class = np.bincount(labels, minlength=classes)
            with self._counting:
                recent = self._recent.get(model.predictor) or self._begin(model)
                tally = recent.tally
                tally.calls += 1
                tally.rows += count
                tally.latency[bucket] += 1
                if unsure is not None:
                    tally.unsure += unsure.tobytes().count(1)
                if by_class is not None:
                    recent.by_class += by_class
                elif len(recent.by_class):
                    tally.answers[labels.item()] += 1
                if drawn:
                    self._hold(recent, drawn)
                if len(recent.singles.labels) >= _SINGLES_AT_ONCE:
                    recent.absorb(recent.singles)
        except Exception as error:
            log_unexpected(error)

    def _hold(self, recent: _Recent, drawn: Drawn) -> None:
        if self._sample_bytes + (size := drawn.size) <= _MOST_SAMPLE_BYTES:
            recent.drawn.append(drawn)
            recent.drawn_bytes += size
            self._sample_bytes += size
        if self._sample_bytes > _MOST_SAMPLE_BYTES // 2:
            self.crowded.set()

    def failed(self, model: Loaded, error: Exception) -> None:
        """Count a call that was refused."""
        with self._counting:
            tally = self._begin(model).tally
            tally.calls += 1
            tally.errors[reason_of(error)] += 1

    def failed_to_load(self, name: str, version: int, reason: str) -> None:
        """Count a call that had to go without a rollout's candidate."""
        with self._counting:
            tally = self._unloaded[name, version]
            tally.calls += 1
            tally.errors[reason] += 1

    def predictors(self) -> list[Predictor]:
        """The predictors that have been called since the last flush."""
        return list(self._recent)

    def flush(self, names: Collection[str] | None = None) -> None:
        """Add the recent calls, to these names or to all, to what is to be written."""
        with self._flushing:
            for predictor, recent in self._recent.copy().items():
                record = recent.model.record
                if names is None or record.name in names:
                    with self._counting:
                        del self._recent[predictor]
                        self._sample_bytes -= recent.drawn_bytes
                        self._model_bytes -= recent.model.size
                        # A call that is under way will add itself after this, and then see it.
                        recent.singles.late = partial(self._absorb_late, recent.model)
                        recent.absorb(recent.singles)
                    key = self._this_minute(record.name, record.version)
                    self._add(key, Unwritten(recent.total(), weakref.ref(predictor)))
            with self._counting:
                unloaded, self._unloaded = self._unloaded, defaultdict(Tally)
            for (name, version), tally in unloaded.items():
                self._add(self._this_minute(name, version), Unwritten(tally, lambda: None))
            self._bound()

    def _this_minute(self, name: str, version: int) -> PeriodKey:
        return PeriodKey(name, version, self.is_shadow, int(time.time()) // MINUTE * MINUTE, MINUTE)

    def _add(self, key: PeriodKey, more: Unwritten) -> None:
        # A flush can come in the middle of `Singles.add`, and leave a row here without its call.
        if more.tally.calls or more.tally.rows or more.tally.unsure:
            if earlier := self._unwritten.get(key):
                more.tally.add(earlier.tally)
                if more.predictor() is None:
                    more = more._replace(predictor=earlier.predictor)
            self._unwritten[key] = more

    def _bound(self) -> None:
        """Give up the oldest minutes, if too many wait for the database."""
        excess = sum(each.size for each in self._unwritten.values()) - _MOST_UNWRITTEN_BYTES
        if excess > 0:
            log("unwritten traffic counts dropped", logging.WARNING)
            for key in sorted(self._unwritten, key=lambda key: key.start):
                if excess > 0:
                    excess -= self._unwritten.pop(key).size

    def take_unwritten(
        self, names: Collection[str] | None, most: int
    ) -> dict[PeriodKey, Unwritten]:
        """Take the oldest unwritten minutes, which the taker writes or puts back."""
        with self._flushing:
            keys = [key for key in self._unwritten if names is None or key.name in names]
            keys.sort(key=lambda key: key.start)
            return {key: self._unwritten.pop(key) for key in keys[:most]}

    def put_back(self, taken: dict[PeriodKey, Unwritten]) -> None:
        with self._flushing:
            for key, unwritten in taken.items():
                self._add(key, unwritten)
