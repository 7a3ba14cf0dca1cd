"""The bounded sample of a job's rows from which its picture is drawn."""

import json
import math
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load, save
from scipy.sparse import csr_array

from separatrix_server.features.medians import medians
from separatrix_server.learning.schema import Schema
from separatrix_server.learning.unassembled import Unassembled
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.storage.mapped import gather
from separatrix_server.training.preparation import Prepared

MOST_AXES = 3  # rows with more features than this are projected
_LEAST_WHOLE_SHARE = 0.75  # and so are rows of which fewer are free of gaps. A round figure
_ROWS = 1_000
_ROWS_OF_A_RARE_CLASS = 5
_ROWS_LOOKED_AT = 8_192
_COLUMNS = 48
_COLUMNS_LOOKED_AT = 1_024
_ROWS_THAT_RANK_COLUMNS = 250
_SPARSE_ENTRIES = 50_000
_NAME_LENGTH = 100
_TARGET_BANDS = 5


class Axis(NamedTuple):
    """A feature is (value − shift) · factor, where the value is the user's own."""

    name: str
    type: str  # of its column
    shift: float
    factor: float
    feature: int | None = None  # which one it is, if that is not its place among the axes


class Sample(NamedTuple):
    rows: Array  # (points,) rising indices among the training rows
    x: Array  # (points, axes) features; with no axes, some columns, centred and scaled
    y: Array  # (points,) indices into `classes`, or targets
    classes: list[str]
    axes: list[Axis]
    shape: tuple[int, int]  # of all the training rows
    numbers: Array | None = None  # (points,) the caller's numbers for `rows`, if they are others


def groups_of(y: Array) -> Array:
    """Each row's class among those present, from 0. Targets are cut into bands."""
    if y.dtype.kind == "f":
        y = np.searchsorted(np.sort(y), y) * _TARGET_BANDS // len(y)
    return np.unique(y, return_inverse=True)[1]


def group_means(x: Array, groups: Array) -> tuple[Array, Array]:
    """(groups, columns) means, and the size of each group."""
    sizes = np.bincount(groups)
    members = csr_array((1 / sizes[groups], groups, np.arange(len(x) + 1)))
    return members.T @ x, sizes


def _choose_rows(y: Array, seed: int) -> Array:
    """At random, but a few of each class come first."""
    if len(y) <= _ROWS:
        return np.arange(len(y))
    pool = np.random.default_rng(seed).choice(len(y), min(len(y), _ROWS_LOOKED_AT), replace=False)
    if y.dtype.kind == "f":
        return pool[:_ROWS]
    order = np.argsort(y[pool], kind="stable")
    ordered = y[pool[order]]
    rank_in_class = np.empty(len(pool), np.int16)
    rank_in_class[order] = np.arange(len(pool)) - np.searchsorted(ordered, ordered)
    return pool[np.argsort(rank_in_class.clip(max=_ROWS_OF_A_RARE_CLASS), kind="stable")[:_ROWS]]


def _unit_columns(x: Array) -> Array:
    """Centred and within ±1, with no overflow on the way. A gap is put at its column's median."""
    if (is_gap := np.isnan(x)).any():
        x = np.where(is_gap, medians(x, None), x)
    x = x / 2 - x[0] / 2
    size = np.abs(x).max(axis=0)
    x /= np.where(size > 0, size, 1)
    x -= x.mean(axis=0)
    return x


def _telling_columns(x: Array, y: Array) -> Array:
    """Those in which the classes explain the greatest share of the variance."""
    x = _unit_columns(x)
    means, sizes = group_means(x, groups_of(y))
    share = sizes @ means**2 / (np.einsum("ij,ij->j", x, x) + 1e-30)
    return np.sort(np.argsort(-share, kind="stable")[:_COLUMNS])


def _commonest_columns(x: csr_array) -> Array:
    """Dense, and built by hand: scipy's column indexing takes time in the matrix's width."""
    _, column, counts = np.unique(x.indices, return_inverse=True, return_counts=True)
    kept = np.argsort(-counts, kind="stable")[: 4 * _COLUMNS]
    position = np.full(len(counts), -1)
    position[kept] = np.arange(len(kept))
    dense = np.zeros((x.shape[0], len(kept) + 1))  # the last column takes what is left out
    dense[np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), position[column]] = x.data
    dense[:, -1] = 0
    return dense


def _narrowed(x: Matrix, rows: Array, y: Array) -> Array:
    """The few columns of these rows that a projection is made from."""
    if not isinstance(x, np.ndarray):
        x, rows = _commonest_columns(x[rows]), np.arange(len(rows))
    if x.shape[1] <= _COLUMNS:
        return _unit_columns(gather(x, rows)).astype(np.float16)
    x = x[:, :: math.ceil(x.shape[1] / _COLUMNS_LOOKED_AT)]
    some = slice(None, None, math.ceil(len(rows) / _ROWS_THAT_RANK_COLUMNS))
    columns = _telling_columns(gather(x, rows[some]), y[some])
    return _unit_columns(gather(x, rows, columns)).astype(np.float16)


def _axes(schema: Schema, features: int) -> list[Axis]:
    """The features that are not flags of gaps, if they are few enough to draw."""
    if features - len(schema.flags) > MOST_AXES:
        return []
    axes = []
    for place, feature in enumerate(f for f in range(features) if f not in schema.flags):
        name, moved = schema.feature_name(feature)[:_NAME_LENGTH], feature != place
        axis = Axis(name, schema.type_of(feature), *schema.scaling_of(feature))
        axes.append(axis._replace(feature=feature) if moved else axis)
    return axes


def take_sample(prepared: Prepared, numbers: Array | None = None) -> bytes:
    """`numbers` has the caller's number for each training row, if some were held out."""
    problem = prepared.problem
    x, rows = problem.x, _choose_rows(problem.y, problem.seed)
    if isinstance(x, csr_array):
        entries = np.cumsum(x.indptr[rows + 1] - x.indptr[rows])
        rows = rows[: max(2, int(np.searchsorted(entries, _SPARSE_ENTRIES)))]
    places = rows = np.sort(rows)
    if isinstance(x, Unassembled):
        x, places = x[rows], np.arange(len(rows))
    if axes := _axes(problem.schema, x.shape[1]):
        points = gather(x, places) if isinstance(x, np.ndarray) else x[places].toarray()
        # A row with a gap has no place on the axes. If many have one, a projection shows more.
        flags = list(problem.schema.flags)
        is_whole = ~(np.isnan(points).any(axis=1) | points[:, flags].any(axis=1))
        if is_whole.mean() >= _LEAST_WHOLE_SHARE:
            rows, points = rows[is_whole], np.delete(points[is_whole], flags, axis=1)
        else:
            axes = []
    y = problem.y[rows]
    if not axes:
        points = _narrowed(x, places, y)
    names = [name[:_NAME_LENGTH] for name in problem.class_names]
    facts = json.dumps([names, axes, problem.x.shape])
    arrays = {"rows": rows, "x": points, "y": y, "facts": np.frombuffer(facts.encode(), np.uint8)}
    if numbers is not None:
        arrays["numbers"] = numbers[rows]
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def read_sample(stored: bytes) -> Sample:
    arrays = load(stored)
    classes, axes, shape = json.loads(arrays["facts"].tobytes())
    x = arrays["x"].astype(np.float64)
    axes, numbers = [Axis(*axis) for axis in axes], arrays.get("numbers")
    return Sample(arrays["rows"], x, arrays["y"], classes, axes, tuple(shape), numbers)
