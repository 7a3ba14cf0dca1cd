"""Answers a call's rows again with another version, after the caller has had its reply.

One thread does it all. It has a quarter of a core, and waits while any caller waits for a core.
Whatever then finds no room in the queue, or has grown stale in it, is dropped and counted.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from separatrix_server.app.budget import Budget
from separatrix_server.app.model_cache import Loaded
from separatrix_server.features.encoder import Rows
from separatrix_server.logs import log_unexpected
from separatrix_server.numerics.arrays import Array
from separatrix_server.storage.examples import stored_size
from separatrix_server.storage.sql import rollouts
from separatrix_server.storage.sql.database import Database
from separatrix_server.storage.sql.rollouts import Agreement, Rollout

# Round figures, which trade the callers' share of the machine against the rows that are compared.
_MOST_BYTES, _BYTES_FOR_EACH_COLUMN = 2**26, 500
_SHARE_OF_A_CORE, _BURST_SECONDS = 0.25, 2.0
_STALE_SECONDS = 3.0
_LONGEST_CHARGE_SECONDS = 0.25  # a block is briefer: more is the one-off loading of a model
_NAP_SECONDS = 0.02  # also between rounds: waking the thread for each call would cost the callers
_LONGEST_WAIT_SECONDS = 10.0
_CLOSE = 0.01  # a regression's answers agree to within this share


class Repeat(NamedTuple):
    """Rows that one side of a rollout has answered, for the other."""

    rollout: Rollout
    rows: Rows
    ids: Array | None
    probabilities: bool  # what the caller asked for, so that latencies and errors compare
    top: int
    classes: Array  # of the version that answered
    labels: Array


class _Dropped(BaseException):
    """These rows are given up. The version has not failed, so this is no Exception."""


# Gives the other side's version and its labels, or None if that version cannot be loaded. It calls
# its second argument before each block.
Answering: TypeAlias = Callable[[Repeat, Callable[[], None]], tuple[Loaded, Array] | None]


def _agreed(repeat: Repeat, model: Loaded, labels: Array) -> int:
    if len(repeat.classes):
        same = repeat.classes[repeat.labels] == model.predictor.labels_of(labels)
    else:
        same = np.isclose(labels, repeat.labels, rtol=_CLOSE, atol=0)
    return int(np.count_nonzero(same))


class Shadows:
    def __init__(self, database: Database, budget: Budget) -> None:
        self._database, self._budget = database, budget
        self._queue: deque[tuple[float, int, Repeat]] = deque()  # with its time and size
        self._size = self._offered = self._finished = 0
        self._last_offers: dict[str, int] = {}  # by name, while it has any in the queue
        self._counts: dict[Rollout, Agreement] = {}
        self._changed = threading.Condition()  # for all of those
        self._writing = threading.Lock()
        self._credit, self._credited, self._spent = _BURST_SECONDS, time.monotonic(), 0.0
        self.has_work = threading.Event()

    def _count(self, rollout: Rollout, more: Agreement) -> None:
        before = self._counts.get(rollout, Agreement())
        self._counts[rollout] = Agreement(*map(sum, zip(before, more, strict=True)))

    def offer(self, repeat: Repeat) -> None:
        count, columns = len(repeat.labels), len(getattr(repeat.rows, "columns", ()))
        size = stored_size(repeat.rows) + 16 * count + (2 + columns) * _BYTES_FOR_EACH_COLUMN
        with self._changed:
            if self._queue and self._size + size > _MOST_BYTES:
                return self._count(repeat.rollout, Agreement(dropped=count))
            self._queue.append((time.monotonic(), size, repeat))
            self._size, self._offered = self._size + size, self._offered + 1
            self._last_offers[repeat.rollout.name] = self._offered
        if not self.has_work.is_set():
            self.has_work.set()

    def _wait_for_turn(self, offered: float) -> None:
        while True:
            now, spent = time.monotonic(), time.thread_time()
            earned = _SHARE_OF_A_CORE * (now - self._credited)
            charge = min(spent - self._spent, _LONGEST_CHARGE_SECONDS)
            self._credit = min(_BURST_SECONDS, self._credit + earned) - charge
            self._credited, self._spent = now, spent
            if self._credit > 0 and not self._budget.is_contended:
                return
            if now - offered > _STALE_SECONDS:
                raise _Dropped
            time.sleep(_NAP_SECONDS)

    def _compare(self, repeat: Repeat, offered: float, answering: Answering) -> Agreement:
        try:
            if answered := answering(repeat, lambda: self._wait_for_turn(offered)):
                return Agreement(len(repeat.labels), _agreed(repeat, *answered))
        except _Dropped:
            return Agreement(dropped=len(repeat.labels))
        except Exception as error:
            log_unexpected(error)
        return Agreement()

    def work(self, answering: Answering) -> None:
        """Empty the queue. Only one thread may call it."""
        time.sleep(_NAP_SECONDS)
        for _ in range(len(self._queue)):
            offered, size, repeat = self._queue[0]
            counts, name = self._compare(repeat, offered, answering), repeat.rollout.name
            with self._changed:
                self._queue.popleft()
                self._size, self._finished = self._size - size, self._finished + 1
                self._count(repeat.rollout, counts)
                if self._last_offers[name] == self._finished:
                    del self._last_offers[name]
                self._changed.notify_all()
        if self._queue:
            self.has_work.set()

    def catch_up(self, name: str) -> None:
        """Wait until a name's rows so far have been answered or dropped."""
        with self._changed:
            last = self._last_offers.get(name, 0)
            self._changed.wait_for(lambda: self._finished >= last, _LONGEST_WAIT_SECONDS)

    def write(self) -> None:
        """Add the counts to their rollouts'. After a failure they are there for the next time."""
        with self._writing:
            with self._changed:
                counts, self._counts = self._counts, {}
            try:
                if counts:
                    with self._database.write() as sql:
                        for rollout, more in counts.items():
                            rollouts.count(sql, rollout, more)
                    counts = {}
            finally:
                with self._changed:
                    for rollout, more in counts.items():
                        self._count(rollout, more)
