"""The model of k nearest neighbours: the training rows themselves, of which the nearest vote."""

import math
from functools import cached_property

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.model import Decision, Model
from separatrix_server.learning.solvers.neighbours.brute_force import DenseSearch, SparseSearch
from separatrix_server.learning.solvers.neighbours.kd_tree import TreeSearch
from separatrix_server.learning.solvers.neighbours.voting import Voters
from separatrix_server.learning.stored_matrix import check_rows, stored_rows
from separatrix_server.numerics.arrays import Array, Matrix, are_within


def _difference_scale(rows: Matrix) -> float:
    """The power of two nearest the inverse of a typical difference between rows."""
    sample = rows[:: 1 + rows.shape[0] // 64]
    steps = abs(sample[1:] / 2 - sample[:-1] / 2)
    sizes = steps.max(axis=1, initial=0) if isinstance(steps, np.ndarray) else steps.data
    sizes = np.sort(sizes[sizes > 0])
    exponent = math.frexp(sizes[(len(sizes) - 1) // 2])[1] if len(sizes) else 0
    return 2.0 ** min(1000, -exponent)


class NeighboursModel(Model):
    """Arrays `rows`, and for each its `labels`, `weight` and `copies` (see `Voters`).

    Settings `k`, `weights` ("uniform" or "distance"), `index` ("tree" or "brute"), `classes`, and
    `appended`: how many rows at the end are as updates added them, neither merged nor arranged.
    """

    kind = "neighbours"
    has_probabilities = True

    def check(self, features: int, classes: int) -> None:
        k, stated = self.settings.get("k"), self.settings.get("classes")
        if (
            not (type(k) is int and 1 <= k < 2**31 and type(stated) is int and stated == classes)
            or self.settings.get("weights") not in ("uniform", "distance")
            or self.settings.get("index") not in ("tree", "brute")
        ):
            raise InvalidInput("the model's k, weights, index or class count is not valid")
        labels = self.expect("labels", (None,), np.int32)
        weight, copies = self.expect("weight", labels.shape), self.expect("copies", labels.shape)
        if not len(labels) or not are_within(labels, 0, classes - 1):
            raise InvalidInput(f"the model's labels do not fit {classes} classes")
        if weight.min() <= 0 or copies.min() < 1:
            raise InvalidInput("the model's weights must be positive, and its copies at least 1")
        appended = self.settings.get("appended", 0)
        if type(appended) is not int or not 0 <= appended < len(labels):
            raise InvalidInput("the model's count of appended rows is not valid")
        check_rows("rows", self, len(labels), features)

    @property
    def appended(self) -> int:
        return int(self.settings.get("appended") or 0)

    @cached_property
    def x(self) -> Matrix:
        return stored_rows("rows", self.arrays)

    @cached_property
    def voters(self) -> Voters:
        arrays, k = self.arrays, int(self.settings["k"] or 0)
        by_distance = self.settings["weights"] == "distance"
        scale = _difference_scale(self.x)
        return Voters(arrays["labels"], arrays["weight"], arrays["copies"], k, by_distance, scale)

    @cached_property
    def _search(self) -> TreeSearch | DenseSearch | SparseSearch:
        if not isinstance(self.x, np.ndarray):
            return SparseSearch(self.x, self.voters)
        if self.settings["index"] == "tree":
            return TreeSearch(self.x, len(self.x) - self.appended, self.voters)
        return DenseSearch(self.x, self.voters)

    @property
    def score_count(self) -> int:
        return int(self.settings["classes"] or 0)

    @property
    def takes_sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray)

    def row_cost(self, values: int) -> int:
        # At most, a row takes a float32 product with every stored number.
        return self.x.size // 2 + self.score_count

    def row_scratch(self, values: int) -> int:
        return values

    def decide(self, x: Matrix) -> Decision:
        _ = self._search  # built here, since within a block it could not use the other threads
        return super().decide(x)

    def decide_block(self, x: Matrix, out: Decision) -> None:
        self._search.answer(x, out)

    def probabilities(self, scores: Array) -> Array:
        return scores


MODEL = NeighboursModel
