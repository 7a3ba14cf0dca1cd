"""k nearest neighbours: the k stored rows nearest a query vote on its class (Cover and Hart, 1967).

Nothing is minimised. A fit keeps the (rows, features) matrix, merges its repeated rows, and chooses
between a k-d tree and brute force. The searches and the vote are in `solvers.neighbours`.

An update appends its rows and leaves the parent's as they are, so that the two versions share them
in the store. Only when the appended rows are many is the whole merged and arranged again.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.closed_form import solved
from separatrix_server.learning.contract import Algorithm, Fit, Parent, Problem, Shape, Step, Work
from separatrix_server.learning.model import Setting, empty_decision
from separatrix_server.learning.models.neighbours import NeighboursModel
from separatrix_server.learning.solvers.neighbours.kd_tree import TreeSearch, arrange
from separatrix_server.learning.stored_matrix import store_rows
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix, dense, stacked
from separatrix_server.numerics.equal_rows import first_equal_row

# Appended rows may reach this share of the others before a rebuild. All of a model's rebuilds then
# write at most three times its size. A larger share would slow the loading of a tree.
_MOST_APPENDED = 0.5
# The rest are round figures, which change the speed and never an answer.
_MOST_TREE_FEATURES = 15  # beyond this, a tree seldom rules out enough rows to be worth a trial
_TREE_DISTANCE_COST = 25  # rows that brute force passes in the time that a tree takes over one
_TRIAL_QUERIES = 32
_LEAST_REPEATS = 0.1  # a smaller share is not worth a copy of the data; a larger slows each query


@dataclass(frozen=True)
class Params:
    k: int
    weights: str
    index: str


class _Stored(NamedTuple):
    """The arrays of a `NeighboursModel`."""

    x: Matrix
    labels: Array
    weight: Array
    copies: Array

    def model(self, params: Params, classes: int, index: str, appended: int = 0) -> NeighboursModel:
        arrays = {"labels": self.labels, "weight": self.weight, "copies": self.copies}
        settings: dict[str, Setting] = {
            "k": params.k,
            "weights": params.weights,
            "index": index,
            "classes": classes,
            "appended": appended,
        }
        return NeighboursModel({**store_rows("rows", self.x), **arrays}, settings)


def _after(old: NeighboursModel, parent: Parent, new: _Stored, is_dense: bool) -> _Stored:
    """The parent's rows, then the new ones. float32 rows are widened only if the new need it."""
    if is_dense:
        x = dense(new.x)
        narrowed = x.astype(old.x.dtype)
        rows = stacked(old.x, narrowed if (narrowed == x).all() else x)
    else:
        rows = stacked(csr_array(old.x), new.x)
    return _Stored(
        rows,
        np.append(parent.positions.astype(np.int32)[old.arrays["labels"]], new.labels),
        np.append(old.arrays["weight"], new.weight),
        np.append(old.arrays["copies"], new.copies),
    )


def _merged(stored: _Stored, for_tree: bool) -> Work[_Stored]:
    """The same rows with their repeats merged, and in a tree's order if need be."""
    x, labels, weight, copies = stored
    first = first_equal_row(x, labels)
    order = np.flatnonzero(first == np.arange(len(labels)))
    if for_tree:
        yield from (Step() for _ in arrange(x, order))
    elif len(order) >= (1 - _LEAST_REPEATS) * len(labels):
        return stored
    merged = np.bincount(first, weight)[order]
    copies = merged if copies is weight else np.bincount(first, copies)[order]
    del first  # on narrow rows it is a large part of the peak memory
    return _Stored(as_matrix(x[order]), labels[order], merged, copies)


def _tree_is_faster(model: NeighboursModel) -> bool:
    """Count the distances that a tree computes when a few of its own rows are the queries."""
    x, voters = model.x, model.voters
    queries = x[:: 1 + len(x) // _TRIAL_QUERIES]
    search = TreeSearch(x, len(x), voters._replace(k=voters.k + 1))  # each query finds itself too
    computed = search.answer(queries, empty_decision(len(queries), model.score_count))
    return computed * _TREE_DISTANCE_COST < len(queries) * len(x)


def _build(stored: _Stored, params: Params, classes: int) -> Work[NeighboursModel]:
    x, index = stored.x, params.index
    if not isinstance(x, np.ndarray) or (index == "auto" and x.shape[1] > _MOST_TREE_FEATURES):
        index = "brute"
    stored = yield from _merged(stored, for_tree=index != "brute")
    if index == "auto":
        index = "tree" if _tree_is_faster(stored.model(params, classes, "tree")) else "brute"
    return stored.model(params, classes, index)


def _update(parent: Parent, new: _Stored, params: Params, classes: int) -> Work[NeighboursModel]:
    old = NeighboursModel(parent.model.arrays, parent.model.settings)
    appended, is_dense = old.appended + len(new.labels), isinstance(old.x, np.ndarray)
    if appended <= _MOST_APPENDED * (old.x.shape[0] - old.appended):
        index = str(old.settings["index"])
        return _after(old, parent, new, is_dense).model(params, classes, index, appended)
    # Many sparse rows might not fit in memory as dense ones.
    stored = _after(old, parent, new, is_dense and isinstance(new.x, np.ndarray))
    return (yield from _build(stored, params, classes))


def fit(problem: Problem, params: Params) -> Fit:
    if params.index == "tree" and not isinstance(problem.x, np.ndarray):
        raise InvalidInput('index "tree" needs dense rows; use "auto" or "brute" for sparse ones')
    # A light row is still one neighbour. Otherwise weights that sum to 1 would let every row vote.
    copies = problem.weight if problem.weight.min() >= 1 else np.maximum(problem.weight, 1)
    new = _Stored(problem.x, problem.y, problem.weight, copies)
    if problem.parent:
        model = yield from _update(problem.parent, new, params, problem.classes)
    else:
        model = yield from _build(new, params, problem.classes)
    copies = model.arrays["copies"]
    everyone = f"k is {params.k}, which takes in every row, so all rows vote on every query."
    notes = [everyone] if params.k >= copies.sum() else []
    return (yield from solved(model, {"stored_rows": float(len(copies))}, notes))


def memory(shape: Shape, params: Params) -> int:
    """A copy of the rows, and the hash table and the indices that merge and arrange them."""
    return shape.stored_bytes + 80 * shape.rows


ALGORITHM = Algorithm(
    Params, fit, memory, takes=("sparse",), updatable=True, distance_based=lambda params: True
)
