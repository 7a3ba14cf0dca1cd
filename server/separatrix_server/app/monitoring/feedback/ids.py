"""Checks a caller's ids, and gives each the key by which it is stored and routed."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.hashing import write_integer_keys, write_text_keys

# Strings, an array of integers, or UTF-8 strings that each end in a zero byte.
Ids: TypeAlias = Sequence[str] | Array | bytes


def _miscount(count: int, rows: int, what: str) -> InvalidInput:
    return InvalidInput(
        f"there are {count:,} ids for {rows:,} {what}; give one for each", "INVALID_IDS"
    )


def id_keys(ids: Ids, rows: int, what: str = "rows") -> Array:
    """The ids' keys, as (rows,) uint64. The integer 42 and the string "42" have one key."""
    keys = np.empty(rows, np.uint64)
    if not isinstance(ids, bytes) and len(ids) != rows:
        raise _miscount(len(ids), rows, what)
    if isinstance(ids, np.ndarray):
        if not np.can_cast(ids.dtype, np.int64):
            return id_keys([str(value) for value in ids.tolist()], rows, what)
        write_integer_keys(read_only(np.ascontiguousarray(ids, np.int64)), keys)
        return keys
    text = ids if isinstance(ids, bytes) else "\0".join([*ids, ""]).encode(errors="surrogatepass")
    count = write_text_keys(np.frombuffer(text, np.uint8), keys)
    if count == rows and text[-1:] in (b"", b"\0"):
        return keys
    if not isinstance(ids, bytes) and text.count(0) > rows:
        row = next(row for row, each in enumerate(ids) if "\0" in each)
        raise InvalidInput(f"the id of row {row} holds a zero byte", "INVALID_IDS")
    if count < 0:
        raise InvalidInput(f"the id of row {-1 - count} is empty", "INVALID_IDS")
    if not text.endswith(b"\0"):
        raise InvalidInput("each of the packed ids must be followed by a zero byte", "INVALID_IDS")
    raise _miscount(count, rows, what)


def ids_at(ids: Ids, rows: Array) -> list[str]:
    """Some of the ids, as strings."""
    if not len(rows):
        return []
    if isinstance(ids, np.ndarray):
        return [str(value) for value in ids[rows].tolist()]
    every = ids.decode(errors="replace").split("\0") if isinstance(ids, bytes) else ids
    return [every[row] for row in rows.tolist()]
