"""The caller's X, y and weights as labelled rows that can be cut into `Examples` messages."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from separatrix.names import ColumnNames
from separatrix.table import Column
from separatrix.v1.data_pb2 import Examples
from separatrix.wire.chunks import label_bytes, part_of, row_bytes, split, to_rows
from separatrix.wire.errors import WireError
from separatrix.wire.features import Rows, write_features
from separatrix.wire.frames import library_of, named_columns, plain_text_name, table_of_named
from separatrix.wire.labels import CodedLabels, code_labels, label_array, write_labels
from separatrix.wire.lists import KeyedCells
from separatrix.wire.packed import FLOAT64


@dataclass(frozen=True)
class LabelledRows:
    rows: Rows
    labels: CodedLabels
    weights: NDArray[np.float64] | None
    classes: list[Any] | None  # their order, if y came as an ordered categorical

    def parts(self) -> list[slice]:
        weight = 0 if self.weights is None else FLOAT64.itemsize
        return split(self.labels.rows, row_bytes(self.rows) + label_bytes(self.labels) + weight)

    def write(self, message: Examples, part: slice) -> None:
        write_features(message.features, part_of(self.rows, part))
        write_labels(message.labels, self.labels.part(part))
        if self.weights is not None:
            message.weights.extend(self.weights[part].tolist())


def _check_present(missing: NDArray[np.bool_]) -> None:
    if missing.any():
        raise WireError(f"row {missing.argmax()} of y is missing; every row needs a label")


def _column_labels(column: Column) -> CodedLabels:
    if column.kind in ("date", "vector"):
        raise WireError(f"column {column.name!r} holds {column.kind}s, which cannot be labels")
    if column.kind == "string":
        _check_present(column.values < 0)
        return CodedLabels(np.array(column.dictionary, object), column.values)
    values = label_array(column.values)
    return CodedLabels(values.astype(bool) if column.kind == "boolean" else values)


def _labels(y: Any) -> CodedLabels:
    if y is None:
        raise WireError("y is missing: give a label for each row, or the name of a column of X")
    if isinstance(y, Column):
        return _column_labels(y)
    if library_of(y) == "pandas" and y.ndim == 1 and not isinstance(y.dtype, np.dtype):
        codes, distinct = y.factorize()
        _check_present(codes < 0)
        return CodedLabels(label_array(distinct.tolist()), codes)
    return code_labels(label_array(y))


def class_order(y: Any) -> list[Any] | None:
    """The categories of an ordered categorical."""
    match library_of(y):
        case "pandas" if getattr(getattr(y, "dtype", None), "ordered", False):
            return y.dtype.categories.tolist()
        case "polars" if type(getattr(y, "dtype", None)).__name__ == "Enum":
            return y.dtype.categories.to_list()
        case "pyarrow" if getattr(getattr(y, "type", None), "ordered", False):
            return y.unique().dictionary.to_pylist()
    return None


def _weights(sample_weight: Any, rows: int) -> NDArray[np.float64]:
    if isinstance(sample_weight, Column):
        if sample_weight.kind != "number":
            raise WireError(f"sample_weight must be numbers, not {sample_weight.kind}s")
        sample_weight = sample_weight.values
    try:
        weights = np.asarray(sample_weight, FLOAT64)
    except (TypeError, ValueError) as error:
        raise WireError(f"sample_weight must be numbers: {error}") from None
    if weights.shape != (rows,):
        raise WireError(f"X has {rows} rows, but sample_weight has the shape {weights.shape}")
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        row = valid.argmin()
        raise WireError(
            f"row {row} of sample_weight is {weights[row]}; a weight is finite and not negative"
        )
    if not weights.any():
        raise WireError("every sample_weight is zero, which leaves no rows")
    return weights


def _take(columns: list[tuple[Any, Any]], name: str) -> Any:
    """Remove a column and return its values."""
    found = ColumnNames([str(other) for other, _ in columns]).find([name])
    values = columns.pop(found[0])[1]
    return values.cells if isinstance(values, KeyedCells) else values


def to_examples(X: Any, y: Any, sample_weight: Any = None) -> LabelledRows:
    """`y` and `sample_weight` may each name a column of X, which is then no feature."""
    if isinstance(y, str) or isinstance(sample_weight, str):
        columns = named_columns(X)
        if columns is None:
            raise WireError("y or sample_weight names a column, but X has no named columns")
        y, sample_weight = (
            _take(columns, v) if isinstance(v, str) else v for v in (y, sample_weight)
        )
        X = table_of_named(columns)
    labels = _labels(y)
    if labels.rows > 1 and library_of(X) and (name := plain_text_name(X)):
        X = table_of_named([(name, X)])  # with names for an index, it would pass for one record
    rows = to_rows(X)
    count, width = rows.shape
    if labels.rows != count:
        hint = (
            "; write a single feature as [[1], [2]]" if (count, width) == (1, labels.rows) else ""
        )
        raise WireError(f"X has {count} rows, but y has {labels.rows} labels{hint}")
    weights = None if sample_weight is None else _weights(sample_weight, count)
    return LabelledRows(rows, labels, weights, class_order(y))
