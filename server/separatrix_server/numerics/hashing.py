"""64-bit keys for integers and strings, spread evenly, and the same on every machine.

They are stored, so a change to them is a change of format. They are no secret: an integer's key
can be turned back into it.
"""

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged

_MINUS, _POINT, _ZERO = ord("-"), ord("."), ord("0")
_MOST_DIGITS = 19  # of an int64


@jit_inlined
def _mixed(value: np.uint64) -> np.uint64:
    """A step of SplitMix64 (Steele, Lea and Flood 2014). No two values give the same result."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@jit_inlined
def _as_integer(text: Array, start: int, stop: int) -> tuple[bool, np.uint64]:
    """Whether the bytes are an int64 as `str` writes it, and if so its bits.

    It may end in .0 or .00, as it does once it has been a float. 1.000 could be a thousand.
    """
    if stop - start > 2 and text[stop - 1] == _ZERO:
        if text[stop - 2] == _POINT:
            stop -= 2
        elif text[stop - 2] == _ZERO and text[stop - 3] == _POINT:
            stop -= 3
    negative, value = text[start] == _MINUS, np.uint64(0)
    first = start + negative
    if not 0 < stop - first <= _MOST_DIGITS or (text[first] == _ZERO and stop - start > 1):
        return False, value
    for at in range(first, stop):
        if not _ZERO <= text[at] <= _ZERO + 9:
            return False, value
        value = value * np.uint64(10) + np.uint64(text[at] - _ZERO)
    fits = value <= np.uint64(2**63 - 1) + np.uint64(negative)
    return bool(fits), ~value + np.uint64(1) if negative else value


@jit_inlined
def _word(text: Array, start: int, size: int) -> np.uint64:
    """The bytes as a big-endian integer. With an unsigned index, eight compile to one load."""
    word = np.uint64(0)
    for at in range(size):
        word = word << np.uint64(8) | np.uint64(text[np.uint64(start + at)])
    return word


@jit_inlined
def _key_of_text(text: Array, start: int, stop: int) -> np.uint64:
    is_integer, value = _as_integer(text, start, stop)
    if is_integer:
        return _mixed(value)
    key = _mixed(np.uint64(stop - start))
    last = start + (stop - start - 1) // 8 * 8
    for first in range(start, last, 8):
        key = _mixed(key ^ _word(text, first, 8))
    return _mixed(key ^ _word(text, last, stop - last))


@jit_unmanaged
def write_integer_keys(values: Array, keys: Array) -> None:
    """Write the key of each int64."""
    for row in range(len(values)):
        keys[row] = _mixed(np.uint64(values[row]))


@jit_unmanaged
def write_text_keys(text: Array, keys: Array) -> int:
    """Write the key of each string in `text`, where each ends in a zero byte.

    A string that spells an integer gets the integer's key. Returns how many strings there are, or
    -1 less the position of the first empty one.
    """
    row = start = 0
    for at in range(len(text)):
        if text[at] == 0:
            if at == start:
                return -1 - row
            if row < len(keys):
                keys[row] = _key_of_text(text, start, at)
            row, start = row + 1, at + 1
    return row


@jit_unmanaged
def mark_share(keys: Array, salt: int, share: float, chosen: Array) -> int:
    """Choose about that share of all keys, and count them. A larger share includes a smaller."""
    count = 0
    for row in range(len(keys)):
        chosen[row] = _mixed(keys[row] ^ np.uint64(salt)) >> np.uint64(11) < share * 2.0**53
        count += chosen[row]
    return count


def key_order(keys: Array) -> Array:
    """The stable order of evenly spread keys.

    numpy sorts values several times as fast as it orders them, so each key's last bits make way
    for its position. The few keys that differ only in those bits are then put right.
    """
    mask = np.uint64(2 ** len(keys).bit_length() - 1)
    tagged = keys & ~mask
    tagged |= np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    order = (tagged & mask).view(np.int64)
    if len(close := np.flatnonzero((tagged[1:] ^ tagged[:-1]) <= mask)):
        is_tied = np.zeros(len(keys), bool)
        is_tied[close] = is_tied[close + 1] = True
        tied = order[is_tied]
        order[is_tied] = tied[np.argsort(keys[tied], kind="stable")]
    return order


def common_keys(first: Array, second: Array) -> tuple[Array, Array]:
    """Where each of two sorted arrays of distinct keys has those that the other has."""
    if len(first) > len(second):
        return common_keys(second, first)[::-1]
    places = np.searchsorted(second, first).clip(max=len(second) - 1)
    shared = np.flatnonzero(second[places] == first)
    return shared, places[shared]


def first_equal(hashes: Array) -> Array:
    """For each hash, the index of the first that equals it."""
    first = np.empty(len(hashes), np.int64)
    _find_first(hashes, np.full(2 << len(hashes).bit_length(), -1, np.int32), first)
    return first


@jit_unmanaged
def _find_first(hashes: Array, table: Array, first: Array) -> None:
    """`table` is an empty hash table of indices, with open addressing."""
    mask = len(table) - 1
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] >> np.uint64(32)) & mask
        while table[slot] >= 0 and hashes[table[slot]] != hashes[row]:
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = row
        first[row] = table[slot]
