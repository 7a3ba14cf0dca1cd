"""Planes: margins = x · weightsᵀ + bias, and a rule that reads them."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.compiled import kernel, vector_kernel
from separatrix_server.learning.decisions import (
    ARGMAX,
    empty_decision,
    plane_count,
    read_margins,
    reading,
    softmax,
)
from separatrix_server.learning.model import Array, Decision, Matrix, Model, Setting
from separatrix_server.learning.threads import blocks, in_threads

# Products in one block of rows. Fewer do not repay a hand-off to another thread.
_BLOCK_WORK = 2_000_000


@vector_kernel
def _dense_margins(x: Array, weights: Array, bias: Array, out: Array) -> None:
    """Not BLAS, whose rounding of a row depends on its place in the batch."""
    planes, features = weights.shape
    grouped = planes - planes % 4
    for row in range(len(x)):
        for p in range(0, grouped, 4):
            a = b = c = d = 0.0
            for j in range(features):
                value = x[row, j]
                a += value * weights[p, j]
                b += value * weights[p + 1, j]
                c += value * weights[p + 2, j]
                d += value * weights[p + 3, j]
            out[row, p], out[row, p + 1], out[row, p + 2], out[row, p + 3] = a, b, c, d
        for p in range(grouped, planes):
            a = 0.0
            for j in range(features):
                a += x[row, j] * weights[p, j]
            out[row, p] = a
        for p in range(planes):
            out[row, p] += bias[p]


@kernel
def _sparse_margins(
    values: Array, columns: Array, starts: Array, weights: Array, bias: Array, out: Array
) -> None:
    for p in range(len(weights)):
        for row in range(len(out)):
            total = 0.0
            for at in range(starts[row], starts[row + 1]):
                total += values[at] * weights[p, columns[at]]
            out[row, p] = total + bias[p]


@kernel
def _decide_dense(
    x: Array, weights: Array, bias: Array, how: int, labels: Array, scores: Array, ambiguous: Array
) -> None:
    margins = np.empty((len(x), len(weights)))
    _dense_margins(x, weights, bias, margins)
    read_margins(margins, how, labels, scores, ambiguous)


class LinearModel(Model):
    """Arrays `weights` (planes, features) and `bias` (planes,); settings `rule` and `classes`.

    The rule is "ovr", "ovo", "logistic" (a sigmoid of one plane for two classes, otherwise a
    softmax of one plane for each) or "values" (one plane, and no classes).
    """

    kind = "linear"

    def __init__(self, arrays: Mapping[str, Array], settings: Mapping[str, Setting]) -> None:
        super().__init__(arrays, settings)
        self._rule = str(self.settings.get("rule"))

    def check(self, features: int, classes: int) -> None:
        rules = ("ovr", "ovo", "logistic") if classes else ("values",)
        stated = self.settings.get("classes")
        if self._rule not in rules or type(stated) is not int or stated != classes or classes == 1:
            raise InvalidInput(f"the model's rule or class count does not fit {classes} classes")
        planes = plane_count(self._rule, classes) if classes else 1
        self.expect("weights", (planes, features))
        self.expect("bias", (planes,))

    @cached_property
    def _classes(self) -> int:
        return int(self.settings["classes"] or 0)

    @cached_property
    def _reading(self) -> int:
        if self._rule == "logistic" and self._classes > 2:
            return ARGMAX
        return reading(self._rule, self._classes)

    def _blocks(self, x: Matrix) -> list[slice]:
        rows = x.shape[0]
        row_work = (x.size // max(1, rows) + 8) * len(self.arrays["bias"])
        return blocks(rows, _BLOCK_WORK // row_work)

    def _fill_margins(self, x: Matrix, rows: slice, out: Array) -> None:
        weights, bias = self.arrays["weights"], self.arrays["bias"]
        if isinstance(x, np.ndarray):
            _dense_margins(x[rows], weights, bias, out)
        else:
            _sparse_margins(x.data, x.indices, x.indptr[rows.start :], weights, bias, out)

    def margins(self, x: Matrix) -> Array:
        """(rows, planes)"""
        out = np.empty((x.shape[0], len(self.arrays["bias"])))
        in_threads(lambda rows: self._fill_margins(x, rows, out[rows]), self._blocks(x))
        return out

    def decide(self, x: Matrix) -> Decision:
        if self._rule == "values":
            values = self.margins(x)
            return Decision(values[:, 0], values, np.zeros(len(values), np.bool_))
        weights, bias = self.arrays["weights"], self.arrays["bias"]
        decision = empty_decision(x.shape[0], self._classes)
        if isinstance(x, np.ndarray) and x.size * len(bias) <= _BLOCK_WORK:
            _decide_dense(x, weights, bias, self._reading, *decision)
            return decision

        def decide_block(rows: slice) -> None:
            margins = np.empty((rows.stop - rows.start, len(bias)))
            self._fill_margins(x, rows, margins)
            read_margins(margins, self._reading, *(array[rows] for array in decision))

        in_threads(decide_block, self._blocks(x))
        return decision

    @property
    def has_probabilities(self) -> bool:
        return self._rule == "logistic"

    def probabilities(self, scores: Array) -> Array:
        if not self.has_probabilities:
            return super().probabilities(scores)
        # sigmoid(m) is the softmax of (-m/2, m/2).
        return softmax(scores / 2 if self._classes == 2 else scores)


MODEL = LinearModel
