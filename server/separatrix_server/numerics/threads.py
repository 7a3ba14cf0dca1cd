"""All parallelism of a fit or a prediction.

BLAS runs on one thread, and work is split here instead. The model then does not depend on the
number of cores, and a thread with nothing to do leaves its core to other fits.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from functools import cache
from typing import Protocol, TypeVar

from separatrix_server.machine import core_count

T = TypeVar("T")
R = TypeVar("R")


class _Inside(threading.local):
    task = False  # this thread is doing a piece of split work


_inside = _Inside()


def thread_count() -> int:
    """The threads that the caller can spread over: one, if it is itself a piece of split work."""
    return 1 if _inside.task else core_count()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Within the block, this thread spreads no work: the other cores are taken."""
    before, _inside.task = _inside.task, True
    try:
        yield
    finally:
        _inside.task = before


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), "compute", setattr, (_inside, "task", True))


if hasattr(os, "register_at_fork"):  # a forked child has none of the pool's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_threads(task: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Run tasks that share memory, and return their results in order. The caller works too."""
    items = list(items)
    if len(items) < 2 or (threads := thread_count()) == 1:
        return [task(item) for item in items]
    pending = deque(enumerate(items))
    results: dict[int, R] = {}

    def work() -> None:
        while True:
            try:
                index, item = pending.popleft()
            except IndexError:
                return
            results[index] = task(item)

    futures = [_pool().submit(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        with single_threaded():
            work()
    finally:
        pending.clear()
        started = [future for future in futures if not future.cancel()]
        wait(started)  # a failure is raised only once no task can still write to shared memory
    for future in started:
        future.result()
    return [results[index] for index in range(len(results))]


def blocks(count: int, size: int) -> list[slice]:
    """Cut range(count) into consecutive slices of at most `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class Executor(Protocol):
    """Runs the independent parts of a fit, on this machine or on many."""

    @property
    def width(self) -> int:
        """How many tasks run at once."""

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield each result in order, running only a little ahead of the consumer.

        A task may run in another process, and twice. So it is a module-level function or a
        `functools.partial` of one, and its only effect is its result. Large arrays in the task
        and in the items travel by reference, so one that is read-only must never change.
        """

    def as_finished(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """As `map`, for long tasks with small results, which come in any order."""


class ThreadExecutor:
    """The executor of one machine."""

    @property
    def width(self) -> int:
        return thread_count()

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        # A lone task stays on this thread, where it can still spread over the cores itself.
        if self.width == 1 or (isinstance(items, list | tuple | range) and len(items) == 1):
            yield from map(task, items)
            return
        running: deque[Future[R]] = deque()
        try:
            for item in items:
                running.append(_pool().submit(task, item))
                if len(running) >= 2 * self.width:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            wait([future for future in running if not future.cancel()])

    def as_finished(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        if self.width == 1 or len(items) == 1:
            yield from map(task, items)
            return
        running = [_pool().submit(task, item) for item in items]
        try:
            yield from (future.result() for future in as_completed(running))
        finally:
            wait([future for future in running if not future.cancel()])
