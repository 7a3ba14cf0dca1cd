"""The half of a profile that is about the caller's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np

from separatrix_server.features.encoder import Cells, Rows
from separatrix_server.features.stored import Stored
from separatrix_server.learning.schema import ColumnSchema
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.profile.histograms import (
    CODE_EDGES,
    EDGES,
    GAPS,
    SLOTS,
    fit_edges,
    histograms,
    is_histogram,
)
from separatrix_server.predictor.profile.measures import (
    CODED_ROLES,
    MEASURES,
    WHOLE_ROW_ROLES,
    Measure,
    Role,
    matrix_series,
)

# Round figures, which bound the size of a profile and of every count. The second is for a sparse
# matrix, whose rarer columns would need far more rows to show a change.
MOST_SERIES, _MOST_SPARSE_COLUMNS = 512, 64
WHOLE_ROW = -1  # in place of a column's position
_YEAR = 365.25 * 86_400
# Dates are taken for faults only if they are so long before the first or after the last.
_YEARS_BEFORE, _YEARS_AFTER = 10, 100


class Series(NamedTuple):
    column: int  # its position, or WHOLE_ROW
    role: Role


def _roles(column: ColumnSchema) -> tuple[Role, ...]:
    return MEASURES[column.type].roles if column.type in MEASURES else (cast(Role, column.type),)


def _layout(predictor: Predictor, columns: Array) -> list[Series]:
    if named := predictor.columns:
        return [Series(at, role) for at in columns.tolist() for role in _roles(named[at])]
    whole = WHOLE_ROW_ROLES if len(columns) < predictor.inputs else ()
    own = [Series(at, "number") for at in columns.tolist()]
    return own + [Series(WHOLE_ROW, role) for role in whole]


def _read(predictor: Predictor, rows: Rows, columns: Sequence[int]) -> Matrix | dict[int, Cells]:
    """A blend's column is read by the first of its encoders that uses it."""
    cells: dict[int, Cells] = {}
    for leaf in predictor.leaves():
        if not isinstance(own := leaf.encoder.read(rows), dict):
            return own
        cells = own | cells
        if all(at in cells for at in columns):
            break
    return cells


def _series(read: Matrix | dict[int, Cells], columns: Array, by: Mapping[int, Measure]) -> Array:
    if not isinstance(read, dict):
        return matrix_series(read, columns)
    parts = [by[at].series(read[at]) if at in by else read[at].values for at in columns.tolist()]
    return np.vstack(parts)


def _evenly_spaced(count: int, most: int) -> Array:
    return np.arange(min(count, most)) * count // min(count, most)


def _named_columns(columns: Sequence[ColumnSchema]) -> Array:
    used = np.flatnonzero([column.type != "ignore" for column in columns])
    series = sum(len(_roles(columns[at])) for at in used.tolist())
    return used[_evenly_spaced(len(used), len(used) * MOST_SERIES // series)]


def _matrix_columns(x: Matrix) -> Array:
    if isinstance(x, np.ndarray) or x.shape[1] <= _MOST_SPARSE_COLUMNS:
        return _evenly_spaced(x.shape[1], MOST_SERIES)
    columns, counts = np.unique(x.indices.astype(np.int64), return_counts=True)
    return np.sort(columns[np.argsort(-counts, kind="stable")[:_MOST_SPARSE_COLUMNS]])


def _edges(values: Array, layout: Sequence[Series]) -> tuple[Array, Array]:
    edges, medians = fit_edges(values)
    for at, (_, role) in enumerate(layout):
        if role in CODED_ROLES:
            edges[at] = CODE_EDGES
        elif role == "date":  # the bins are: far too early, before, within, after, far too late
            first, last = edges[at, 0], edges[at, -1]
            edges[at] = last + _YEARS_AFTER * _YEAR
            edges[at, :3] = first - _YEARS_BEFORE * _YEAR, first, last
    return edges, medians


@dataclass(frozen=True, eq=False)
class InputProfile:
    columns: Array  # int64, rising: the positions of those that are watched
    measures: Mapping[int, Measure]
    layout: Sequence[Series]
    edges: Array  # (series, EDGES)
    medians: Array  # (series,)
    # (series, SLOTS) float32 histograms, each of as many rows as its noise is that of.
    training: Array

    @classmethod
    def fit(cls, predictor: Predictor, sample: Rows, half: int) -> Self:
        """The first `half` of the rows and the rest must each be a fair sample."""
        named, measures = predictor.columns, {}
        columns = _named_columns(named) if named else np.empty(0, np.int64)
        read = _read(predictor, sample, columns.tolist())
        if isinstance(read, dict):
            for at in columns.tolist():
                if kind := MEASURES.get(named[at].type):
                    first = read[at]._replace(values=read[at].values[:half])
                    measures[at] = kind.fit(named[at], first)
        else:
            columns = _matrix_columns(read)
        layout, values = _layout(predictor, columns), _series(read, columns, measures)
        learned = [i for i, (at, _) in enumerate(layout) if at in measures and measures[at].learns]
        values[learned, :half] = np.nan
        edges, medians = _edges(values, layout)
        training = histograms(values, edges)
        training[learned, GAPS] -= half
        return cls(columns, measures, layout, edges, medians, training.astype(np.float32))

    @classmethod
    def restore(cls, predictor: Predictor, stored: Stored) -> Self:
        named, measures = predictor.columns, {}
        columns = stored.positions("columns", predictor.inputs)
        stored.require(bool(named) <= len(columns) <= MOST_SERIES, "columns")
        for at in columns.tolist() if named else ():
            stored.require(named[at].type != "ignore", "columns")
            if kind := MEASURES.get(named[at].type):
                own = replace(stored, prefix=f"{stored.prefix}{at}.")
                measures[at] = kind.restore(named[at], own)
        count = len(layout := _layout(predictor, columns))
        edges = stored.array("edges", np.float64, count * EDGES).reshape(count, EDGES)
        training = stored.array("training", np.float32, count * SLOTS).reshape(count, SLOTS)
        stored.require((edges[:, 1:] >= edges[:, :-1]).all(), "edges")
        stored.require(is_histogram(training), "training")
        medians = stored.array("medians", np.float64, count)
        return cls(columns, measures, layout, edges, medians, training)

    def arrays(self) -> dict[str, Array]:
        arrays = {"columns": self.columns, "medians": self.medians}
        arrays |= {"edges": self.edges.ravel(), "training": self.training.ravel()}
        for at, measure in self.measures.items():
            arrays |= {f"{at}.{name}": array for name, array in measure.arrays().items()}
        return arrays

    @cached_property
    def series_of(self) -> dict[int, list[int]]:
        """The indices of each column's series."""
        found: dict[int, list[int]] = {}
        for index, (column, _) in enumerate(self.layout):
            found.setdefault(column, []).append(index)
        return found

    def count(self, predictor: Predictor, rows: Rows) -> Array:
        """The rows' (series, SLOTS) histograms."""
        read = _read(predictor, rows, self.columns.tolist())
        return histograms(_series(read, self.columns, self.measures), self.edges)
