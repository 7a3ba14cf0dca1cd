"""Takes long arrays of numbers out of a JSON text, to be read straight into numpy arrays.

A string stands in for each while the general reader reads the rest. That reader alone judges the
text, and shows which of the arrays are at the place where they are wanted.
"""

from collections.abc import Callable, Iterator
from secrets import token_hex
from typing import Any, NamedTuple

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.decimals import read_array

STAND_IN = token_hex(16)  # no caller can know it, so no caller's string is taken for one
_SHORTEST = 200  # numbers: with fewer, the general reader is as quick
_MOST_TRIES = 1000  # the key may also be one of every record
_BYTES_AT_ONCE = 2**20


class Place(NamedTuple):
    """Where a document may have an array in place of a list."""

    key: str
    holders: Callable[[Any], list[dict[str, Any]]]  # gives the objects that may have the key


class Found(NamedTuple):
    """An array of numbers, and where it stands in the text."""

    start: int  # in the text, from after the key
    end: int
    values: Array


def _ends_of(key: bytes, text: bytes, at: int) -> Iterator[int]:
    """Where the key first ends in each block. One `find` over all the text would hold the GIL."""
    for start in range(at, len(text), _BYTES_AT_ONCE):
        if (found := text.find(key, start, start + _BYTES_AT_ONCE + len(key))) >= 0:
            yield found + len(key)


def find_arrays(text: bytes, key: str, most_values: int) -> list[Found]:
    """The arrays of numbers that follow the key, anywhere in the text."""
    codes, quoted, at = np.frombuffer(text, np.uint8), f'"{key}"'.encode(), 0
    room, found = np.empty(min(len(text) // 2, most_values)), []
    for _ in range(_MOST_TRIES):
        if (start := next(_ends_of(quoted, text, at), None)) is None:
            break
        end, count, rows = read_array(codes, start, room.view(np.uint64))
        at = max(start, end)
        if end > start and count >= _SHORTEST:
            values, room = room[:count], room[count:]
            found.append(Found(start, end, values.reshape(rows, -1) if rows else values))
    return found


def text_without(text: bytes, arrays: list[Found]) -> bytes:
    """The text with a stand-in for each of the arrays."""
    pieces: list[bytes | memoryview] = []
    at = 0
    for start, end, _ in arrays:
        pieces += [memoryview(text)[at:start], f':"{STAND_IN}{start}"'.encode()]
        at = end
    return b"".join([*pieces, memoryview(text)[at:]]) if arrays else text


def put_back(document: Any, arrays: list[Found], place: Place) -> list[Found]:
    """Replace the stand-ins that are at the place with their arrays, and return those arrays."""
    by_stand_in, placed = {f"{STAND_IN}{array.start}": array for array in arrays}, []
    for holder in place.holders(document):
        if type(value := holder.get(place.key)) is str and (array := by_stand_in.get(value)):
            holder[place.key] = array.values
            placed.append(array)
    return placed
