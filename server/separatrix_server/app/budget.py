"""The memory and the cores of a serving process, which all of its heavy calls held.

A light call never comes here. A heavy one works in blocks, and needs a turn for each. There are as
many turns as cores, so the memory of the blocks is bounded too. What a call keeps between blocks,
such as its request and its reply, it reserves.
"""

import threading
import time
from functools import cached_property
from random import random
from typing import NamedTuple

from separatrix_server.blocking import about_to_block
from separatrix_server.errors import HungUp, Overloaded, byte_count

# A call goes behind those that have had less time, so that a small one waits for one block and not
# for a whole round. The cap keeps a long one moving. Both are round figures.
_DELAY_FOR_EACH_SECOND, _LONGEST_DELAY_SECONDS = 4, 2
_COPIES_OF_A_REQUEST = 3  # parsed, as arrays, and converted
_CHUNK_BYTES = 2**22  # the usual size of a message in a stream
_FOR_REQUESTS = 0.75  # of the memory. The rest is kept for working on them


class Caller:
    """Someone who waits for an answer, may hang up, and may hold a share of the budget."""

    heavy = False  # it holds a share
    under_way = False  # its stream has been answered in part, and is not to be refused lightly
    request_bytes = 0  # of the message that it has just sent
    _hung_up = False

    def __init__(self, budget: "Budget") -> None:
        self.budget = budget

    @cached_property
    def woken(self) -> threading.Event:
        """An event that is set when there is news for this caller, and when it hangs up."""
        return threading.Event()

    @cached_property
    def uniform(self) -> float:
        """A random number in [0, 1), which stays the same if its call is begun again."""
        return random()

    @property
    def gone(self) -> bool:
        return self._hung_up

    @property
    def authorization(self) -> str | None:
        """The value of the header that holds its token."""
        return None

    def hang_up(self) -> None:
        self._hung_up = True
        self.woken.set()

    def take_turn(self, reserving: int = 0) -> None:
        """Wait for a core, and for so many more bytes. Raises once the caller has gone."""
        self.budget.admit(self, reserving)

    def reserve(self, size: int) -> None:
        """Wait for so many more bytes, for work that mostly waits for the database or the disk."""
        self.take_turn(size)
        self.pause()

    def pause(self, keeping: int | None = None) -> None:
        """End a turn, before a wait. It keeps its memory, or so much of it."""
        if self.heavy:
            self.budget.pause(self, keeping)

    def release(self) -> None:
        if self.heavy:
            self.budget.release(self)


class _Reservation:
    __slots__ = ("received", "reserved", "seconds")

    def __init__(self, received: int) -> None:
        self.received = self.reserved = received  # bytes; the second includes the first
        self.seconds = 0.0  # of its turns so far


class _Wait(NamedTuple):
    due: float
    size: int


class Budget:
    def __init__(self, memory: int, cores: int) -> None:
        self._memory, self._cores = memory, cores
        self._lock = threading.Lock()
        self._reservations: dict[Caller, _Reservation] = {}
        self._waiting: dict[Caller, _Wait] = {}
        self._running: dict[Caller, float] = {}  # when each turn began
        self._received = self._reserved = 0
        self._overdrawn: Caller | None = None

    @property
    def allowed_bytes(self) -> int:
        """What the heavy calls may hold at present."""
        return max(self._memory, self._reserved)

    @property
    def is_contended(self) -> bool:
        """Some call waits for a turn."""
        return bool(self._waiting)

    def _enter(self, caller: Caller) -> None:
        """Take in a new heavy call, or refuse it if there is no room for its request to wait."""
        size, most = caller.request_bytes, _FOR_REQUESTS * self._memory
        if (
            self._received + size > most
            and self._received
            and not (caller.under_way and size <= _CHUNK_BYTES)
        ):
            raise Overloaded(f"{byte_count(most)} of large requests (SEPARATRIX_MAX_CALL_BYTES)")
        self._reservations[caller], caller.heavy = _Reservation(size), True
        self._received += size
        self._reserved += size

    def admit(self, caller: Caller, size: int) -> None:
        about_to_block()
        woken = caller.woken
        with self._lock:
            if not caller.heavy:
                self._enter(caller)
                size += _COPIES_OF_A_REQUEST * caller.request_bytes
            held = self._reservations[caller]
            self._end_turn(caller)
            delay = min(_DELAY_FOR_EACH_SECOND * held.seconds, _LONGEST_DELAY_SECONDS)
            self._waiting[caller] = _Wait(time.monotonic() + delay, size)
            self._give_turns()
        while True:
            woken.clear()
            if caller.gone:
                raise HungUp()
            if caller in self._running:
                return
            woken.wait()

    def pause(self, caller: Caller, keeping: int | None) -> None:
        with self._lock:
            self._end_turn(caller)
            if keeping is not None:
                self._shrink(caller, keeping)
            self._give_turns()

    def release(self, caller: Caller) -> None:
        with self._lock:
            self._end_turn(caller)
            self._waiting.pop(caller, None)
            self._shrink(caller, 0)
            del self._reservations[caller]
            caller.heavy = False
            if caller is self._overdrawn:
                self._overdrawn = None
            self._give_turns()

    def _shrink(self, caller: Caller, size: int) -> None:
        held = self._reservations[caller]
        self._received -= held.received
        self._reserved -= held.reserved - size
        held.received, held.reserved = 0, size

    def _end_turn(self, caller: Caller) -> None:
        if began := self._running.pop(caller, None):
            self._reservations[caller].seconds += time.monotonic() - began

    def _give_turns(self) -> None:
        """Give the free cores to the waiting calls whose memory is free, the most overdue first.

        One call at a time may be outside the budget, from when it needs that until it ends. So no
        two calls ever wait for each other's memory, and one that needs more than all of it runs in
        its time, without holding up the others.
        """
        while self._waiting and len(self._running) < self._cores:
            outside = self._reservations[self._overdrawn].reserved if self._overdrawn else 0
            free = max(0, self._memory - self._reserved + outside)
            able = [
                caller
                for caller, wait in self._waiting.items()
                if wait.size <= free or self._overdrawn in (None, caller)
            ]
            if not able:
                return
            caller = min(able, key=self._waiting.__getitem__)
            size = self._waiting.pop(caller).size
            if size > free:
                self._overdrawn = caller
            self._reservations[caller].reserved += size
            self._reserved += size
            self._running[caller] = time.monotonic()
            caller.woken.set()
