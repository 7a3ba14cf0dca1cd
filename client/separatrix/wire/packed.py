"""Packed little-endian arrays, read without a copy."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from separatrix.v1 import data_pb2
from separatrix.v1.data_pb2 import ElementType, Matrix
from separatrix.wire.errors import NoRows, WireError

FLOAT64 = np.dtype("<f8")
INT32 = np.dtype("<i4")
UINT8 = np.dtype("u1")

_ELEMENT_TYPES: dict[np.dtype[Any], ElementType] = {
    FLOAT64: data_pb2.ELEMENT_TYPE_FLOAT64,
    np.dtype("<f4"): data_pb2.ELEMENT_TYPE_FLOAT32,
    np.dtype("<i8"): data_pb2.ELEMENT_TYPE_INT64,
    INT32: data_pb2.ELEMENT_TYPE_INT32,
    UINT8: data_pb2.ELEMENT_TYPE_UINT8,
}
_DTYPES: dict[int, np.dtype[Any]] = {
    data_pb2.ELEMENT_TYPE_UNSPECIFIED: FLOAT64,
    **{element_type: dtype for dtype, element_type in _ELEMENT_TYPES.items()},
}


def dtype_of(element_type: int) -> np.dtype[Any]:
    try:
        return _DTYPES[element_type]
    except KeyError:
        raise WireError(f"{element_type} is not an element type") from None


def wire_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest element type that holds every value of a numeric dtype."""
    if dtype in _ELEMENT_TYPES:
        return dtype
    if dtype.kind not in "biuf":
        raise WireError(f"features must be real numbers, not {dtype}")
    same_family = (d for d in _ELEMENT_TYPES if (d.kind == "f") == (dtype.kind == "f"))
    wide_enough = (d for d in same_family if np.can_cast(dtype, d))
    return min(wide_enough, key=lambda d: d.itemsize, default=FLOAT64)


def pack(values: NDArray[Any]) -> tuple[ElementType, bytes]:
    """The elements in row-major order, whatever their layout in memory."""
    dtype = wire_dtype(values.dtype)
    return _ELEMENT_TYPES[dtype], values.astype(dtype, copy=False).tobytes()


def unpack(packed: bytes, dtype: np.dtype[Any], what: str) -> NDArray[Any]:
    if len(packed) % dtype.itemsize:
        raise WireError(
            f"{what} has {len(packed)} bytes, which is not a whole number of {dtype} values"
        )
    return np.frombuffer(packed, dtype)


def utf8_bounds(texts: Iterable[str]) -> list[int]:
    """The most bytes that each text can take, found without encoding it."""
    return [len(text) if text.isascii() else 4 * len(text) for text in texts]


def first_outside(indices: NDArray[Any], least: int, limit: int) -> int | None:
    """The position of the first index that is not in [least, limit)."""
    if not len(indices) or (indices.min() >= least and indices.max() < limit):
        return None
    return int(np.argmax((indices < least) | (indices >= limit)))


def unpack_codes(packed: bytes, least: int, entries: int, what: str) -> NDArray[np.int32]:
    """One index for each row into a dictionary of so many entries."""
    codes = unpack(packed, INT32, f"the codes field of {what}")
    if (row := first_outside(codes, least, entries)) is not None:
        raise WireError(
            f"row {row} of {what} has code {codes[row]}, but there are {entries} values"
        )
    return codes


def check_shape(rows: int, columns: int) -> None:
    if rows < 1 or columns < 1:
        error, lacking = (NoRows, "rows") if rows < 1 else (WireError, "columns")
        raise error(f"the features have no {lacking}: their shape is {rows} x {columns}")


def decode_matrix(matrix: Matrix) -> NDArray[Any]:
    """A read-only (rows, columns) view of the message's bytes, in its element type."""
    rows, columns, packed = matrix.rows, matrix.columns, matrix.values
    dtype = dtype_of(matrix.type)
    check_shape(rows, columns)
    if len(packed) != rows * columns * dtype.itemsize:
        raise WireError(
            f"a {rows} x {columns} matrix of {dtype} needs {rows * columns * dtype.itemsize} "
            f"bytes of values, not {len(packed)}"
        )
    return np.ndarray((rows, columns), dtype, packed)


def write_matrix(matrix: Matrix, values: NDArray[Any]) -> None:
    matrix.rows, matrix.columns = values.shape
    matrix.type, matrix.values = pack(values)
