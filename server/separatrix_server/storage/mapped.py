"""Arrays that are views of files, and a bound on how much of them stays in a process's memory."""

import mmap
import threading
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
import psutil

from separatrix_server.numerics.arrays import Array

_FASTEST_READ = 3e10  # bytes a second
_SPAN_BYTES = 2**25

_open_maps: WeakSet[mmap.mmap] = WeakSet()
_most_resident: float | None = None


def map_file(path: Path, dtype: Any, shape: tuple[int, ...], offset: int = 0) -> Array:
    """A read-only array whose pages are read as they are touched."""
    if 0 in shape:
        return np.empty(shape, dtype)
    mapped = np.memmap(path, dtype, "r", offset, shape)
    if isinstance(mapped.base, mmap.mmap):
        _open_maps.add(mapped.base)
    return mapped.view(np.ndarray)


def release(array: Array) -> None:
    """Give back the touched pages of the file that the array maps, if it maps one."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap):
        owner.madvise(mmap.MADV_DONTNEED)


def _make_room(most: float) -> float:
    """Past the bound, give back every touched page. Returns the bytes that were still free."""
    room: float = most - psutil.Process().memory_info().rss
    if room < 0:
        with suppress(RuntimeError):  # another thread mapped a file; the next call will do
            for mapping in list(_open_maps):
                mapping.madvise(mmap.MADV_DONTNEED)
    return room


def limit_resident(most: float) -> None:
    """Keep this process under so many bytes, for a supervisor that counts mapped pages too."""
    global _most_resident
    _most_resident = most

    def watch() -> None:
        while True:
            time.sleep(max(0.002, _make_room(most) / _FASTEST_READ))

    threading.Thread(target=watch, daemon=True).start()


def gather(x: Array, rows: Array, columns: Array | slice = slice(None)) -> Array:
    """`x[rows][:, columns]`, for rising rows.

    One touch can map 2 MB, so scattered rows bring in a whole file faster than a thread can watch.
    """

    def take(some: Array) -> Array:
        return x[some, columns] if isinstance(columns, slice) else x[np.ix_(some, columns)]

    if _most_resident is None or len(x) * x.strides[0] <= _SPAN_BYTES:
        return take(rows)
    taken = np.empty((len(rows), take(rows[:0]).shape[1]), x.dtype)
    starts = np.searchsorted(rows, range(0, len(x), max(1, _SPAN_BYTES // x.strides[0])))
    for start, stop in pairwise(np.unique([*starts, len(rows)])):
        taken[start:stop] = take(rows[start:stop])
        _make_room(_most_resident)
    return taken
