"""The caller's tables as `Table`s. A library is imported only once one of its objects arrives."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from separatrix.table import PLAIN_TEXT, Column, Table
from separatrix.values import is_missing, seconds
from separatrix.wire.errors import WireError
from separatrix.wire.lists import (
    KeyedCells,
    cells_by_key,
    column_of_cells,
    column_of_key,
    expand,
    is_mostly_gaps,
    loses_digits,
    string_column,
    table_of_columns,
    vector_column,
)
from separatrix.wire.packed import FLOAT64
from separatrix.wire.table_messages import column_of_one

_SCALARS = {float, int, str, bool, type(None)}


def library_of(value: object) -> str:
    """Which of pandas, polars and pyarrow defines the value's class or a base; else empty."""
    packages = (cls.__module__.partition(".")[0] for cls in type(value).__mro__)
    return next((name for name in packages if name in _COLUMN_READERS), "")


def _numpy_column(name: str, values: NDArray[Any]) -> Column:
    if not values.ndim:
        raise WireError(f"column {name!r} is a single value, not one for each row")
    kind = values.dtype.kind
    if values.ndim == 2 and kind in "biuf" and values.size and not np.ma.is_masked(values):
        return Column(name, "vector", np.asarray(values, FLOAT64))
    if values.ndim > 1 or kind not in "biufmM" or np.ma.is_masked(values):
        return column_of_cells(name, values.tolist())
    if kind in "mM":
        return Column(name, "date" if kind == "M" else "number", seconds(values))
    numbers = np.asarray(values, FLOAT64)
    if kind in "iu" and loses_digits(numbers):
        return string_column(name, values.tolist())
    return Column(name, "boolean" if kind == "b" else "number", numbers)


def _arrow_vectors(name: str, array: Any) -> Column | None:
    """Lists of numbers of one length, with no Python object made for each number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    types, dtype = pa.types, array.type
    if not (types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype)):
        return None
    if not (types.is_floating(dtype.value_type) or types.is_integer(dtype.value_type)):
        return None
    lengths = np.asarray(pc.list_value_length(array).fill_null(0))
    widths = np.unique(lengths[lengths > 0]).tolist()
    if len(widths) != 1 or is_mostly_gaps(len(lengths) * widths[0], int(lengths.sum())):
        return None
    numbers = np.asarray(pc.list_flatten(array).cast(pa.float64(), safe=False))
    return vector_column(name, numbers.reshape(-1, widths[0]), lengths > 0)


def _arrow_column(name: str, array: Any) -> Column:
    import pyarrow as pa

    types, dtype = pa.types, array.type
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_boolean(dtype):
        values = np.asarray(array.cast(pa.float64(), safe=False))
        if types.is_integer(dtype) and loses_digits(values):
            return _arrow_column(name, array.cast(pa.string()))
        return Column(name, "boolean" if types.is_boolean(dtype) else "number", values)
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return _numpy_column(name, np.asarray(array))
    if types.is_nested(dtype) or types.is_null(dtype) or isinstance(dtype, pa.BaseExtensionType):
        return _arrow_vectors(name, array) or column_of_cells(name, array.to_pylist())
    # An empty column may have no chunks, which older releases of Arrow cannot join.
    coded = (array if len(array) else pa.nulls(0, dtype)).dictionary_encode()
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.combine_chunks()
    entries = coded.dictionary.to_pylist()
    codes = np.asarray(coded.indices.cast(pa.int32()).fill_null(-1))
    if types.is_dictionary(dtype):
        return expand(string_column(name, entries, categorical=True), codes)
    return expand(column_of_cells(name, entries), codes)


def _pandas_column(name: str, values: Any) -> Column:
    import pandas as pd

    series = pd.Series(values, copy=False)
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return _arrow_column(name, series.array.__arrow_array__())
    if isinstance(dtype, pd.CategoricalDtype):
        entries = string_column(name, dtype.categories.tolist(), categorical=True)
        return expand(entries, series.array.codes)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _numpy_column(name, series.dt.tz_convert(None).to_numpy())
    if dtype.kind in "mM":
        return _numpy_column(name, series.to_numpy())
    if dtype.kind in "biuf":
        numbers = series.to_numpy(FLOAT64, na_value=np.nan)
        if dtype.kind in "iu" and loses_digits(numbers):
            return string_column(name, series.tolist())
        return Column(name, "boolean" if dtype.kind == "b" else "number", numbers)
    if pd.api.types.infer_dtype(series) != "string":
        return column_of_cells(name, series.tolist())
    codes, distinct = series.factorize()
    return expand(string_column(name, distinct.tolist()), codes)


def _polars_column(name: str, series: Any) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_numeric() or dtype == pl.Boolean:
        numbers = series.cast(pl.Float64).to_numpy()
        if not dtype.is_float() and loses_digits(numbers):
            return column_of_cells(name, series.to_list())
        return Column(name, "boolean" if dtype == pl.Boolean else "number", numbers)
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        return _numpy_column(name, series.to_numpy())
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column_of_cells(name, series.to_list())
    texts = series.cast(pl.String)
    distinct = texts.drop_nulls().unique(maintain_order=True)
    codes = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return expand(string_column(name, distinct.to_list(), dtype != pl.String), codes)


_COLUMN_READERS = {"pandas": _pandas_column, "polars": _polars_column, "pyarrow": _arrow_column}


def to_column(name: str, values: Any) -> Column:
    if isinstance(values, Column):
        return values
    if isinstance(values, KeyedCells):
        return column_of_key(name, values)
    if isinstance(values, np.ndarray):
        return _numpy_column(name, values)
    if library := library_of(values):
        return _COLUMN_READERS[library](name, values)
    return column_of_cells(name, list(values))


def _is_many(value: object) -> bool:
    return isinstance(value, Sized | Column) and not isinstance(value, str | bytes | Mapping)


def _mapping_columns(mapping: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """A dict of columns, or one record if any of its values is a single one."""
    if all(map(_is_many, mapping.values())):
        return list(mapping.items())
    return [(name, [cell]) for name, cell in mapping.items()]


def _frame_columns(frame: Any, library: str) -> list[tuple[Any, Any]] | None:
    if library == "pyarrow" and hasattr(frame, "column_names"):
        return list(zip(frame.column_names, frame.columns, strict=True))
    if library == "polars" and hasattr(frame, "get_columns"):
        return [(series.name, series) for series in frame.get_columns()]
    if library == "pandas" and hasattr(frame, "columns"):
        return list(frame.items())
    if library == "pandas" and hasattr(frame, "iloc") and frame.index.inferred_type == "string":
        return [(name, [cell]) for name, cell in frame.items()]  # one row of a frame
    return None


def named_columns(X: Any) -> list[tuple[Any, Any]] | None:
    """The name and the unconverted values of each column, or None if X has no named columns."""
    if isinstance(X, np.ndarray):
        return [(name, X[name]) for name in X.dtype.names] if X.dtype.names else None
    if isinstance(X, Table):
        return [(column.name, column) for column in X.columns]
    if isinstance(X, Mapping):
        return _mapping_columns(X)
    if isinstance(X, Sequence) and X and isinstance(X[0], Mapping):
        for row, record in enumerate(X):
            if not isinstance(record, Mapping):
                raise WireError(f"row {row} is a {type(record).__name__}, but row 0 is a dict")
        return list(cells_by_key(X).items())
    library = library_of(X)
    return _frame_columns(X, library) if library else None


def table_of_named(columns: Sequence[tuple[Any, Any]]) -> Table:
    return table_of_columns([to_column(str(name), values) for name, values in columns])


def is_plain_frame(X: Any) -> bool:
    """A pandas frame of numbers whose columns are merely numbered is a matrix."""
    return (
        library_of(X) == "pandas"
        and X.ndim == 2
        and X.columns.tolist() == list(range(X.shape[1]))
        and all(dtype.kind in "biuf" for dtype in X.dtypes)
    )


def plain_text_name(X: Any) -> str | None:
    """If X is one string, or a flat list or a Series of strings and gaps, its column's name."""
    if isinstance(X, str):
        return PLAIN_TEXT
    if library := library_of(X):
        if hasattr(X, "columns") or not hasattr(X, "__len__"):
            return None
        cells = X.to_pylist() if library == "pyarrow" else X.to_list()
    elif isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 1):
        cells = X
    else:
        return None
    present = (cell for cell in cells if isinstance(cell, Sized) or not is_missing(cell))
    if not (isinstance(next(present, None), str) and all(isinstance(c, str) for c in present)):
        return None
    name = getattr(X, "name", None)
    return name if name and isinstance(name, str) else PLAIN_TEXT


def to_table(X: Any) -> Table | None:
    """X as named columns, or None if it has none.

    It takes pandas, polars and Arrow tables, structured arrays, a list of dicts, one dict for one
    row, a dict of columns, and plain strings. Dates with no time zone are taken as UTC.
    """
    if type(X) is str:
        return Table((column_of_one(PLAIN_TEXT, X),))
    record = X[0] if type(X) is list and len(X) == 1 else X
    if type(record) is dict and set(map(type, record.values())) <= _SCALARS:
        return table_of_columns([column_of_one(str(k), cell) for k, cell in record.items()])
    columns = None if is_plain_frame(X) else named_columns(X)
    if columns is None and (name := plain_text_name(X)):
        columns = [(name, [X] if isinstance(X, str) else X)]
    return None if columns is None else table_of_named(columns)
