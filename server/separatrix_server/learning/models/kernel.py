"""Planes in a kernel's feature space.

The margin of a row x on a plane is

    Σ coefficient(v) × kernel(x, v) + bias,  over the support vectors v

where a coefficient is alpha × y. All the planes share one matrix of support vectors, so each kernel
value is computed once.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.decisions import plane_count, read_margins, reading
from separatrix_server.learning.kernels import VALUE_WORK, Kernel, KernelEvaluator
from separatrix_server.learning.model import Decision, Model
from separatrix_server.learning.stored_matrix import check_rows, store_rows, stored_rows
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.jit import jit_vectorised


class Expansion(NamedTuple):
    """One plane, as a weighted sum of training rows."""

    rows: Array  # indices into the training data
    coefficients: Array  # alpha × y for each
    bias: float


@jit_vectorised
def _add_terms(values: Array, coefficients: Array, ends: Array, planes: Array, out: Array) -> None:
    """Add the terms of the vectors of each run r, which ends at ends[r], to the margins `out`.

    `values` is (rows, vectors). A run's coefficients[slot] belong to the plane planes[r, slot].
    """
    start = 0
    for run in range(len(ends)):
        for row in range(len(out)):
            similarities = values[row, start : ends[run]]
            for slot in range(len(coefficients)):
                factors = coefficients[slot, start : ends[run]]
                total = 0.0
                for vector in range(len(factors)):
                    total += similarities[vector] * factors[vector]
                out[row, planes[run, slot]] += total
        start = ends[run]


def _pair_planes(classes: int) -> Array:
    """The (classes, classes - 1) one-vs-one planes in which each class takes part, in order."""
    planes = np.empty((classes, classes - 1), np.int64)
    for plane, (first, second) in enumerate(combinations(range(classes), 2)):
        planes[first, second - 1] = planes[second, first] = plane
    return planes


def _run_lengths(labels: Array, classes: int) -> Array:
    """The labels as lengths of runs, where run r has the class r % classes."""
    cycle = np.cumsum(np.diff(labels, prepend=0) < 0)
    return np.bincount(cycle * classes + labels, minlength=(cycle.max(initial=0) + 1) * classes)


class KernelModel(Model):
    """Arrays `support_vectors`, `support_counts`, `coefficients` (slots, vectors) and `bias`.

    The vectors are grouped by class, and `support_counts` has the size of each group. An update may
    append more groups, again one for each class in turn, so that the earlier vectors stay in place.

    A vector has a slot for each plane in which its class takes part: every plane under the rule
    "ovr", but only classes - 1 of them under "ovo", as in LIBSVM.
    """

    kind = "kernel"

    @classmethod
    def from_expansions(
        cls,
        kernel: Kernel,
        x: Matrix,
        y: Array,
        expansions: Sequence[Expansion],
        rule: str,
        classes: int,
        extra: Mapping[str, Array] | None = None,
        parent_vectors: int = 0,
    ) -> "KernelModel":
        """The last `parent_vectors` rows of `x` are a parent's vectors, which keep their places."""
        rows = np.concatenate([expansion.rows for expansion in expansions])
        factors = np.concatenate([expansion.coefficients for expansion in expansions])
        planes = np.repeat(np.arange(len(expansions)), [len(e.rows) for e in expansions])
        rows, factors, planes = (array[factors != 0] for array in (rows, factors, planes))

        new_rows = len(y) - parent_vectors
        new = np.flatnonzero(np.bincount(rows)[:new_rows])
        support = np.append(np.arange(new_rows, len(y)), new[np.argsort(y[new], kind="stable")])
        place = np.empty(len(y), np.int64)
        place[support] = np.arange(len(support))

        slots = planes
        if rule == "ovo":
            first, second = np.triu_indices(classes, 1)
            slots = np.where(y[rows] == first[planes], second[planes] - 1, first[planes])
        coefficients = np.zeros((classes - 1 if rule == "ovo" else len(expansions), len(support)))
        coefficients[slots, place[rows]] = factors
        arrays = {
            **store_rows("support_vectors", x[support]),
            "support_counts": _run_lengths(y[support], classes),
            "coefficients": coefficients,
            "bias": np.array([expansion.bias for expansion in expansions], np.float64),
            **(extra or {}),
        }
        return cls(arrays, {**kernel.settings, "rule": rule, "classes": classes})

    def check(self, features: int, classes: int) -> None:
        Kernel.restore(self.settings)
        rule, stated = self.settings.get("rule"), self.settings.get("classes")
        if rule not in ("ovr", "ovo") or type(stated) is not int or not 2 <= stated == classes:
            raise InvalidInput(f"the model's rule or class count does not fit {classes} classes")
        planes = len(self.expect("bias", (plane_count(str(rule), classes),)))
        counts = self.expect("support_counts", (None,), np.int64).tolist()
        if not counts or len(counts) % classes or min(counts) < 0:
            raise InvalidInput("the model's array 'support_counts' is misshapen or negative")
        self.expect("coefficients", (classes - 1 if rule == "ovo" else planes, sum(counts)))
        check_rows("support_vectors", self, sum(counts), features)

    @cached_property
    def score_count(self) -> int:
        return int(self.settings["classes"] or 0)

    def terms(self) -> tuple[Matrix, Array, Array]:
        """The support vectors, their classes, and their (planes, vectors) coefficients."""
        counts, coefficients = self.arrays["support_counts"], self.arrays["coefficients"]
        labels = np.repeat(np.arange(len(counts)) % self.score_count, counts)
        if self.settings["rule"] == "ovo":
            by_slot, coefficients = coefficients, np.zeros((len(self.arrays["bias"]), len(labels)))
            coefficients[_pair_planes(self.score_count)[labels].T, np.arange(len(labels))] = by_slot
        return stored_rows("support_vectors", self.arrays), labels, coefficients

    @cached_property
    def _evaluator(self) -> KernelEvaluator:
        vectors = stored_rows("support_vectors", self.arrays)
        return KernelEvaluator(Kernel.restore(self.settings), vectors)

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        """The `ends` and `planes` of `_add_terms`. Under "ovr", all the vectors are one run."""
        counts = self.arrays["support_counts"]
        if self.settings["rule"] == "ovr":
            return counts.sum(keepdims=True), np.arange(len(self.arrays["bias"])).reshape(1, -1)
        runs = np.flatnonzero(counts)
        return np.cumsum(counts)[runs], _pair_planes(self.score_count)[runs % self.score_count]

    def row_cost(self, values: int) -> int:
        slots, vectors = self.arrays["coefficients"].shape
        return vectors * (values + VALUE_WORK + slots) + self.score_count

    def row_scratch(self, values: int) -> int:
        return max(values, self.arrays["coefficients"].shape[1], len(self.arrays["bias"]))

    def _block_margins(self, x: Matrix) -> Array:
        out = np.zeros((x.shape[0], len(self.arrays["bias"])))
        _add_terms(self._evaluator.values(x), self.arrays["coefficients"], *self._runs, out)
        out += self.arrays["bias"]
        return out

    def margins(self, x: Matrix) -> Array:
        """The (rows, planes) margins."""
        out = np.empty((x.shape[0], len(self.arrays["bias"])))
        self.in_blocks(x, lambda rows, block: np.copyto(out[rows], self._block_margins(block)))
        return out

    def decide_block(self, x: Matrix, out: Decision) -> None:
        how = reading(str(self.settings["rule"]), self.score_count)
        read_margins(self._block_margins(x), how, *out)


MODEL = KernelModel
