"""All tuning of the allocator, the collector and the scheduler. SEPARATRIX_TUNING turns it off.

None of it changes an answer. docs/speed.md has what each part gains.
"""

import ctypes
import gc
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from separatrix_server.machine import allocated_bytes
from separatrix_server.serve.allocator import keep_freed_memory
from separatrix_server.settings import Settings
from separatrix_server.workers.local import LocalWorker

# The metrics may be imported only once the server knows how many processes it has.
if TYPE_CHECKING:
    from separatrix_server.app.service import Service

_MOST_FREED_BYTES = 48 << 20  # in the middle of the heap, which `keep_freed_memory` does not reach
_ALLOCATIONS_BETWEEN_COLLECTIONS = 2_000
# Serving comes first, but a server that is never idle must still finish its fits.
FIT_NICENESS, COMPILER_NICENESS = 10, 19

_CHECK_SECONDS = 0.1
_STEADY_CALLS, _CALLS_UNDER_LOAD = 3, 100  # between two checks
_HEADROOM = 1.25  # so that serving which fills its cores is given another
_LINGERING_CHECKS = 10  # so that a pause of under a second changes nothing


def tune_allocator(settings: Settings) -> None:
    """For this process and its children. Call it before any thread starts."""
    if settings.tuning:
        keep_freed_memory()


def lower_priority(settings: Settings, niceness: int, pid: int) -> None:
    """Call it as soon as the child has been started, so that all its threads inherit it."""
    if settings.tuning:
        with suppress(OSError):  # it has ended
            os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + niceness)


def tune_serving(service: "Service") -> None:
    """Call it once everything has been imported."""
    if service.settings.tuning:
        gc.freeze()  # a full collection of everything imported would stall calls for 100 ms
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        if sys.platform == "linux":
            service.chores.every(_CHECK_SECONDS, _Scheduling(service).check)
        if allocated_bytes():
            service.chores.every(_CHECK_SECONDS, _HeapTrimming().check)


class _HeapTrimming:
    """Gives back the holes that large requests leave in the heap, which can be half of it."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._after_trim = self._unallocated()

    def _unallocated(self) -> int:
        usage = self._process.memory_info()
        return int(usage.rss - usage.shared - allocated_bytes())

    def check(self) -> None:
        if self._unallocated() > self._after_trim + _MOST_FREED_BYTES:
            ctypes.CDLL(None).malloc_trim(0)
            self._after_trim = max(self._after_trim, self._unallocated())


def _threads_of(pid: int) -> set[int]:
    with suppress(psutil.Error):
        return {thread.id for thread in psutil.Process(pid).threads()}
    return set()


def _serving_threads() -> set[int]:
    """This process's threads, but for the runners, whose workers would inherit their settings."""
    runners = {thread.native_id for thread in threading.enumerate() if thread.name == "runner"}
    return _threads_of(os.getpid()) - runners


def _confine(threads: Iterable[int], cores: list[int]) -> None:
    for thread in threads:
        with suppress(OSError):  # it has ended
            os.sched_setaffinity(thread, cores)


def cores_to_clear(cores: int, processes: int, busy: float) -> int:
    """How many cores fits leave to serving processes that each keep `busy` cores at work.

    It is at least one for each process, and at most half. Fits always keep one.
    """
    wanted = min(processes * (1 + int(_HEADROOM * busy)), max(processes, cores // 2))
    return wanted if wanted < cores else 0


class _Scheduling:
    """Acts while predictions flow. A call wakes several threads, and two defaults cost it dearly:

    - A running fit may finish its time slice first, whatever its priority. So fits keep off as
      many cores as serving is using. Only under load is serving kept to those.
    - A thread that wakes displaces the one that holds the GIL, only to wait for it. So under load
      the threads are SCHED_BATCH, which lets each finish its turn.
    """

    def __init__(self, service: "Service") -> None:
        self._cache, self._runner = service.cache, service.runner
        self._processes = service.settings.processes
        self._workers = [w for w in self._runner.workers if isinstance(w, LocalWorker)]
        self._cores = sorted(os.sched_getaffinity(0))
        self._lookups, self._processor_seconds = 0, time.process_time()
        self._calls, self._busy = deque([0], _LINGERING_CHECKS), deque([0.0], _LINGERING_CHECKS)
        self._cleared, self._confined, self._batched = 0, 0, False

    def _sample(self) -> None:
        lookups, seconds = self._cache.lookups, time.process_time()
        self._calls.append(lookups - self._lookups)
        self._busy.append((seconds - self._processor_seconds) / _CHECK_SECONDS)
        self._lookups, self._processor_seconds = lookups, seconds

    def check(self) -> None:
        self._sample()
        calls, fitting = max(self._calls), any(w in self._runner.busy for w in self._workers)
        cleared = 0
        if fitting and calls >= _STEADY_CALLS:
            cleared = cores_to_clear(len(self._cores), self._processes, max(self._busy))
        # A batch thread would also wait for a fit that shares its core.
        batched = calls >= _CALLS_UNDER_LOAD and bool(cleared or not fitting)
        if cleared != self._cleared:
            for worker in self._workers:
                _confine(_threads_of(worker.pid), self._cores[: len(self._cores) - cleared])
        if (confined := cleared * batched) != self._confined:
            _confine(_serving_threads(), self._cores[-confined:])  # 0 gives it all of them
        if batched != self._batched:
            policy = os.SCHED_BATCH if batched else os.SCHED_OTHER
            for thread in _serving_threads():
                with suppress(OSError):
                    os.sched_setscheduler(thread, policy, os.sched_param(0))
        self._cleared, self._confined, self._batched = cleared, confined, batched
