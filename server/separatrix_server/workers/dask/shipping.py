"""Packs calls for another machine. What is large goes through the shared data directory."""

import hashlib
import io
import pickle
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, Future

from separatrix_server.errors import Damaged
from separatrix_server.numerics.arrays import Array
from separatrix_server.storage.directory import new_id, private, remove
from separatrix_server.storage.mapped import map_file

_LARGE_BYTES = 2**17


class _Call:
    """Unpickling one makes the call, and gives its result."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Any:
        return self._call


def submit(
    client: Client, key: str, function: Callable[..., bytes], *arguments: object, **options: Any
) -> Future[bytes]:
    """As `client.submit`, but the scheduler sees only bytes, and so needs no Separatrix."""
    packed = pickle.dumps(_Call(function, *arguments))
    return client.submit(pickle.loads, packed, key=key, **options)


@dataclass
class Parcel:
    """`packed` unpickles to a copy of the value, on any worker, for as long as the parcel lives."""

    value: Any
    packed: bytes


def _load_file(path: Path, digest: bytes) -> Any:
    """Unpickle a file. Its digest comes through Dask, so who can write files cannot run code."""
    packed = path.read_bytes()
    if hashlib.sha256(packed).digest() != digest:
        raise Damaged("a temporary file of the fit changed on its way to a Dask worker")
    return pickle.loads(packed)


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

    def _spill(self, keeper: object, contents: bytes | memoryview) -> Path:
        """A file that is written once, and lasts as long as its keeper."""
        if id(keeper) not in self._spilled:
            path = self._scratch / new_id()
            with open(path, "wb", opener=private) as file:
                file.write(contents)
            self._spilled[id(keeper)] = path
            weakref.finalize(keeper, self._forget, id(keeper))
        return self._spilled[id(keeper)]

    def reference(self, value: object) -> Any:
        """How to map a large array that never changes; NotImplemented for anything else."""
        if not isinstance(value, np.ndarray) or value.nbytes < _LARGE_BYTES:
            return NotImplemented
        owner = _owner(value)
        contiguous = value.flags.c_contiguous and owner.flags.c_contiguous
        if value.flags.writeable or not contiguous or value.dtype.hasobject:
            return NotImplemented
        offset = value.ctypes.data - owner.ctypes.data
        if isinstance(owner, np.memmap) and owner.filename:
            return map_file, (owner.filename, value.dtype, value.shape, owner.offset + offset)
        return map_file, (self._spill(owner, owner.data), value.dtype, value.shape, offset)

    def pack(self, value: object) -> Parcel:
        buffer = io.BytesIO()
        _Packer(buffer, self).dump(value)
        parcel = Parcel(value, buffer.getvalue())
        if len(parcel.packed) > _LARGE_BYTES:  # or the scheduler would hold a copy for each part
            path, digest = self._spill(parcel, parcel.packed), hashlib.sha256(parcel.packed)
            parcel.packed = pickle.dumps(_Call(_load_file, path, digest.digest()))
        return parcel


class _Packer(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO, shipper: Shipper) -> None:
        super().__init__(buffer, protocol=5)
        self._shipper = shipper

    def reducer_override(self, value: object) -> Any:
        return self._shipper.reference(value)
