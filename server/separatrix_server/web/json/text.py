"""JSON text to and from Python values, and the refusals of a value that is out of place."""

from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np
from pydantic_core import to_json

from separatrix_server.api.sizes import LIGHT_BYTES
from separatrix_server.app.budget import Caller
from separatrix_server.errors import InvalidInput, OverLimit, quoted
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import blocks
from separatrix_server.web.json.arrays import (
    STAND_IN,
    Found,
    Place,
    find_arrays,
    put_back,
    text_without,
)
from separatrix_server.web.json.pieces import load, load_in_pieces

# A value of two bytes becomes a Python object, a place in a list, and a part of a message. So the
# limit on a message's size also bounds the values: one for each number that it could hold packed.
_MESSAGE_BYTES_FOR_A_VALUE, _MEMORY_FOR_A_VALUE = 8, 64
_MEMORY_FOR_A_PACKED_VALUE = 24  # in its array, as bytes, and in a message
_VALUES_FOR_A_CONTAINER = 3
_ARRAYS_FROM_BYTES = 2**14  # a shorter text is read in a few tens of microseconds in any case
_ITEMS_AT_ONCE = 2**13  # of a list that is being written: under a millisecond
_WHOLE_BYTES = 2**21  # about 10 ms of reading. Cutting a text up costs half as much again
_BYTES_AT_ONCE = 2**18
_KINDS = {
    dict: "an object",
    list: "a list",
    np.ndarray: "a list",
    str: "a string",
    int: "a whole number",
}


def _count_values(text: bytes) -> int:
    """An upper bound on the values in a text, since the commas in strings are counted too.

    `bytes.count` is several times slower.
    """
    codes, count = np.frombuffer(text, np.uint8), 0
    for block in blocks(len(codes), _BYTES_AT_ONCE):
        commas, *openings = (np.count_nonzero(codes[block] == code) for code in b",[{")
        count += int(commas + _VALUES_FOR_A_CONTAINER * sum(openings))
    return count


def _admit(text: bytes, arrays: list[Found], caller: Caller, most: int) -> None:
    values, packed = _count_values(text), sum(array.values.size for array in arrays)
    rows = sum(len(array.values) for array in arrays if array.values.ndim == 2)
    if values + packed + _VALUES_FOR_A_CONTAINER * rows > most:
        raise OverLimit(
            f"the JSON has over {most:,} values, counting a list or an object as "
            f"{_VALUES_FOR_A_CONTAINER} more; send fewer rows at a time",
            "BODY_TOO_LARGE",
        )
    caller.take_turn(_MEMORY_FOR_A_VALUE * values + _MEMORY_FOR_A_PACKED_VALUE * packed)


def _read(text: bytes, arrays: list[Found], caller: Caller, most_values: int) -> Any:
    """The document, with stand-ins for these arrays."""
    rest = text_without(text, arrays)
    if len(text) > LIGHT_BYTES:
        _admit(rest, arrays, caller, most_values)
    if len(rest) <= _WHOLE_BYTES:
        return load(rest)
    return load_in_pieces(rest, _BYTES_AT_ONCE, caller.take_turn)


def read_json(text: bytes, caller: Caller, message_bytes: int, place: Place) -> Any:
    """The document that a text spells, in which long lists at the place may be arrays.

    A large text waits for its share of the budget.
    """
    if len(text) > LIGHT_BYTES:
        caller.request_bytes = len(text)
        caller.take_turn()
    text, most = text.removeprefix(BOM_UTF8), message_bytes // _MESSAGE_BYTES_FOR_A_VALUE
    arrays = find_arrays(text, place.key, most) if len(text) > _ARRAYS_FROM_BYTES else []
    if arrays:
        with suppress(ValueError):  # the refusal is to give a position in the text as it was sent
            while arrays:
                document = _read(text, arrays, caller, most)
                if len(placed := put_back(document, arrays, place)) == len(arrays):
                    return document
                arrays, document = placed, None
    try:
        return _read(text, [], caller, most)
    except ValueError as error:
        advice = ". JSON has no NaN: a gap is null" if b"NaN" in text else ""
        raise InvalidInput(f"the body is not valid JSON: {error}{advice}") from None


def free_lists(holders: list[dict[str, Any]]) -> None:
    """Empty these objects' long lists in steps, since freeing one at once would hold the GIL."""
    for holder in holders:
        for value in holder.values():
            while type(value) is list and len(value) > _ITEMS_AT_ONCE:
                del value[-_ITEMS_AT_ONCE:]


class Written:
    """A long value's text, made a piece at a time, since the writer holds the GIL as it works."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self.pieces = pieces


def _pieces_of_list(items: Any, as_list: Callable[[Any], list[Any]]) -> Iterator[bytes]:
    for block in blocks(len(items), _ITEMS_AT_ONCE):
        yield b"," if block.start else b"["
        yield write_json(as_list(items[block]))[1:-1]
    yield b"]"


def list_to_write(items: Sequence[Any] | Array, as_list: Callable[[Any], list[Any]]) -> Any:
    """The items as a value for `write_json`. `as_list` makes Python values of a slice of them."""
    if len(items) <= _ITEMS_AT_ONCE:
        return as_list(items[:])
    return Written(_pieces_of_list(items, as_list))


def write_json(value: Any) -> bytes:
    """The value's text. A number that is not finite becomes a string, as in protobuf's JSON."""
    long: list[Written] = []

    def stand_in(written: Written) -> str:
        long.append(written)
        return STAND_IN

    text = to_json(value, inf_nan_mode="strings", fallback=stand_in)
    if not long:
        return text
    first, *others = text.split(f'"{STAND_IN}"'.encode())
    pieces = [first]
    for written, after in zip(long, others, strict=True):
        pieces += [*written.pieces, after]
    return b"".join(pieces)


def shown(value: Any) -> str:
    """A caller's value, for a message."""
    if type(value) in (dict, list):
        return _KINDS[type(value)]
    return quoted(value) if type(value) is str else write_json(value)[:80].decode()


def expect(kind: type, value: Any, where: str) -> Any:
    """The value, which must be a dict, a list, a str or an int as `kind` says."""
    if type(value) is not kind:
        found = _KINDS.get(type(value)) or write_json(value).decode()
        raise InvalidInput(f"{where} must be {_KINDS[kind]}, not {found}")
    return value


def unknown_field(key: str, known: Collection[str], where: str) -> InvalidInput:
    close = get_close_matches(key[:100], known, 1)
    advice = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(known) or 'none'}"
    return InvalidInput(f"{where} has no field {quoted(key)}; {advice}")
