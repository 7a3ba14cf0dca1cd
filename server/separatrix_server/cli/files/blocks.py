"""A file as consecutive blocks of rows, which can be read more than once.

Nothing that is read from a block may depend on where it ends. So where a block leaves something
open that the rest of the file could settle, such as whether 1,250 is a fraction, the whole file is
surveyed for that, once. Most files raise no such question, and are read in one pass.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice
from typing import Self, TypeVar

from separatrix_server.cli.files.grid import Grid
from separatrix_server.machine import core_count

T = TypeVar("T")
R = TypeVar("R")

# Memory grows with each of these. With 40 columns, blocks of 4 MB took 10% longer.
BLOCK_BYTES, _MOST_THREADS = 6 << 20, 3


@dataclass(frozen=True)
class Blocks:
    """A file's blocks, which all have the same columns. There is a first, perhaps with no rows."""

    first: Grid
    is_whole: bool  # there is no other
    _read: Callable[[], Iterable[Grid]]
    view: Callable[[Grid], Grid] = lambda grid: grid  # what `map` has made of a block

    @classmethod
    def of(cls, read: Callable[[], Iterable[Grid]]) -> Self:
        """The blocks that `read` gives. It starts from the top of the file each time."""
        first, *second = islice(rest := iter(read()), 2)
        begun = [chain([first], second, rest)]
        return cls(first, not second, lambda: begun.pop() if begun else read())

    def __iter__(self) -> Iterator[Grid]:
        return iter([self.first]) if self.is_whole else map(self.view, self._read())

    def map(self, change: Callable[[Grid], Grid]) -> Self:
        return replace(self, first=change(self.first), view=lambda grid: change(self.view(grid)))

    def as_source(self) -> "Blocks":
        """The same blocks, such that the `view` of a later `map` takes one of them."""
        return Blocks(self.first, self.is_whole, self.__iter__)

    def select(self, positions: Sequence[int]) -> Self:
        return self.map(lambda grid: grid.select(positions))

    def without(self, positions: Iterable[int]) -> Self:
        return self.select(sorted(set(range(len(self.first.names))) - set(positions)))

    def renamed(self, names: Sequence[str]) -> Self:
        return self.map(lambda grid: replace(grid, names=tuple(names)))


def once(survey: Callable[[], T]) -> Callable[[], T]:
    """A survey that is made when it is first asked for, while any other threads that ask wait."""
    lock, remembered = threading.Lock(), cache(survey)

    def result() -> T:
        with lock:
            return remembered()

    return result


def read_ahead(task: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Each item's result in order, worked out in threads a few items ahead of the consumer."""
    items = iter(items)
    if len(head := deque(islice(items, 2))) < 2:
        yield from map(task, head)
        return
    threads = min(max(2, core_count()), _MOST_THREADS)
    pool, running = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        for item in chain((head.popleft() for _ in range(2)), items):
            running.append(pool.submit(task, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
