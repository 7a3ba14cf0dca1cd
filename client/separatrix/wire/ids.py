"""A caller's ids, to and from `PackedIds` messages."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from separatrix.v1.data_pb2 import PackedIds
from separatrix.values import EXACT_BELOW, as_text, is_missing
from separatrix.wire.errors import WireError
from separatrix.wire.packed import unpack, utf8_bounds

IdList: TypeAlias = NDArray[np.int64] | list[str]

_INT64 = np.dtype("<i8")
_DIGITS_AND_TAG = 24  # of an int64 as a string in a message


def _id_text(value: Any, row: int) -> str:
    is_whole = isinstance(value, float) and abs(value) < EXACT_BELOW and value.is_integer()
    if is_whole or (isinstance(value, str | UUID | Integral) and not isinstance(value, bool)):
        return as_text(int(value) if isinstance(value, Integral) else value)
    if not isinstance(value, Sequence | np.ndarray) and is_missing(value):
        raise WireError(f"the id of row {row} is missing")
    raise WireError(f"the id of row {row} is {value!r:.80}; an id is a string or an integer")


def _checked_strings(ids: list[Any]) -> list[str]:
    """Raises TypeError if any is no string."""
    if "\0" in "".join(ids) or not all(ids):
        row = next(row for row, text in enumerate(ids) if not text or "\0" in text)
        raise WireError(f"the id of row {row} {'holds a zero byte' if ids[row] else 'is empty'}")
    return ids


def to_ids(ids: Any) -> IdList:
    """Integers if all are, and otherwise strings. A lone string or number is one id."""
    if type(ids) is not list:
        if isinstance(ids, str | Integral | float | UUID):
            return to_ids([ids])
        if isinstance(ids, tuple | range | np.ma.MaskedArray):
            return to_ids(ids.tolist() if isinstance(ids, np.ndarray) else list(ids))
        values = np.asarray(ids)
        if values.ndim != 1 and values.shape[1:] != (1,):
            found = f"an array of shape {values.shape}" if values.ndim else type(ids).__name__
            raise WireError(f"ids must be a list with one for each row, not {found}")
        if (kind := values.dtype.kind) in "iu" and np.can_cast(values.dtype, _INT64):
            return values.astype(_INT64, copy=False).ravel()
        if kind in "mM" or (kind == "f" and values.itemsize < 8):
            raise WireError(f"ids must be strings or integers, not {values.dtype}")
        ids = values.ravel().tolist()
    with suppress(TypeError):
        return _checked_strings(ids)
    if set(map(type, ids)) != {int}:
        texts = _checked_strings([_id_text(value, row) for row, value in enumerate(ids)])
        if any(isinstance(value, str | UUID) for value in ids):
            return texts
        ids = list(map(int, texts))
    try:
        return np.fromiter(ids, _INT64, len(ids))
    except OverflowError:
        return list(map(str, ids))


def id_bytes(ids: IdList, as_strings: bool = False) -> int | NDArray[Any]:
    """About the most that an id adds to a message: one figure for all, or one for each."""
    if isinstance(ids, np.ndarray):
        return _DIGITS_AND_TAG if as_strings else _INT64.itemsize
    if len(ids) < 2**12 and (joined := len("".join(ids))) < 2**17:
        return 4 * joined // max(1, len(ids)) + 4  # far below a message, however they are cut
    return np.array(utf8_bounds(ids)) + 4


def write_ids(message: PackedIds, ids: IdList) -> None:
    if isinstance(ids, np.ndarray):
        message.ints = ids.tobytes()
    elif ids:
        message.strings = ("\0".join(ids) + "\0").encode()


def read_ids(request: Any) -> Sequence[str] | NDArray[Any] | bytes | None:
    """A request's `ids` or `packed_ids`, as they were sent. None if it has neither."""
    if not request.HasField("packed_ids"):
        return request.ids[:] or None
    ints, strings = request.packed_ids.ints, request.packed_ids.strings
    if request.ids or (ints and strings):
        raise WireError("set only one of `ids`, `packed_ids.ints` and `packed_ids.strings`")
    return strings or unpack(ints, _INT64, "packed_ids.ints")
