"""Packs a part of a fit for another machine. Large arrays go as references to shared files."""

import io
import pickle
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from separatrix_server.learning.model import Array
from separatrix_server.registry.directory import new_id, remove
from separatrix_server.registry.mapped import map_file

_LARGE_BYTES = 2**18


def _owner(array: Array) -> Array:
    """The whole array that this one is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class Shipper:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._spilled: dict[int, Path] = {}

    def _forget(self, key: int) -> None:
        remove(self._spilled.pop(key))

    def _place(self, owner: Array) -> tuple[Path, int]:
        """A file that holds the array, written once for as long as the array lives."""
        if isinstance(owner, np.memmap):
            return Path(str(owner.filename)), owner.offset
        if id(owner) not in self._spilled:
            path = self._scratch / new_id()
            path.write_bytes(owner.data)
            self._spilled[id(owner)] = path
            weakref.finalize(owner, self._forget, id(owner))
        return self._spilled[id(owner)], 0

    def reference(self, value: object) -> Any:
        """How to map a large array that never changes; NotImplemented for anything else."""
        if not isinstance(value, np.ndarray) or value.nbytes < _LARGE_BYTES:
            return NotImplemented
        owner = _owner(value)
        contiguous = value.flags.c_contiguous and owner.flags.c_contiguous
        if value.flags.writeable or not contiguous or value.dtype.hasobject:
            return NotImplemented
        path, start = self._place(owner)
        return map_file, (
            path,
            value.dtype,
            value.shape,
            start + value.ctypes.data - owner.ctypes.data,
        )

    def pack(self, value: object) -> bytes:
        """The result is valid for as long as `value` lives. It goes to Dask, never to a file."""
        buffer = io.BytesIO()
        _Packer(buffer, self).dump(value)
        return buffer.getvalue()


class _Packer(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO, shipper: Shipper) -> None:
        super().__init__(buffer, protocol=5)
        self._shipper = shipper

    def reducer_override(self, value: object) -> Any:
        return self._shipper.reference(value)
