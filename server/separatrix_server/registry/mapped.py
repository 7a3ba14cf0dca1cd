"""Arrays that are views of files."""

import mmap
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from separatrix_server.learning.model import Array

_open_maps: WeakSet[mmap.mmap] = WeakSet()


def map_file(path: Path, dtype: Any, shape: tuple[int, ...], offset: int = 0) -> Array:
    """A read-only array whose pages are read as they are touched."""
    if 0 in shape:
        return np.empty(shape, dtype)
    mapped = np.memmap(path, dtype, "r", offset, shape)
    if isinstance(mapped.base, mmap.mmap):
        _open_maps.add(mapped.base)
    return mapped.view(np.ndarray)


def release_pages() -> None:
    """Give back every page that has been touched. It is read again if it is needed."""
    with suppress(RuntimeError):  # another thread mapped a file meanwhile; the next call will do
        for mapping in list(_open_maps):
            mapping.madvise(mmap.MADV_DONTNEED)
