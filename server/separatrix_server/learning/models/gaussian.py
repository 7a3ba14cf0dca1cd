"""Independent normal columns in each class. A class scores its log joint density."""

from functools import cached_property

import numpy as np
from scipy.special import logit

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.class_distances import DistanceModel
from separatrix_server.learning.decisions import label_by_scores
from separatrix_server.learning.model import Decision
from separatrix_server.numerics.arrays import Array, Matrix, are_within

_LEAST_CHANCE = 1e-12  # keeps a logit finite


class GaussianModel(DistanceModel):
    """Arrays `counts` (classes,), `means` and `variances` (classes, features), and `floors`.

    A column's floor is added to its variances. It is zero for a constant column, which is ignored.

    An optional array `flags` lists features that are 0 or 1, and are scored by their chance p of
    being 1. As normals, a class that never had a gap would have no variance there, and would win
    every row that has none. A normal of variance 1 and mean m = 1/2 + logit p has the right odds,
    so the same distances serve, with log(1 - p) + m² / 2 as the log density at its peak.
    """

    kind = "gaussian"
    has_probabilities = True

    def check(self, features: int, classes: int) -> None:
        self.expect("means", (classes, features))
        if (
            classes < 2
            or (self.expect("counts", (classes,)) <= 0).any()
            or (self.expect("variances", (classes, features)) < 0).any()
            or (self.expect("floors", (features,)) < 0).any()
        ):
            raise InvalidInput("the model's classes, counts, variances or floors are out of range")
        if "flags" in self.arrays:
            flags = self.expect("flags", (None,), np.int64)
            if not are_within(flags, 0, features - 1):
                raise InvalidInput("the model's flags are out of range")

    @cached_property
    def _flags(self) -> tuple[Array, Array]:
        """The flags that vary, and their chances in each class, as if it had one more usual row."""
        flags = self.arrays.get("flags", np.empty(0, np.int64))
        flags, counts = flags[self.arrays["floors"][flags] > 0], self.arrays["counts"][:, None]
        ones = self.arrays["means"][:, flags] * counts
        chances = (ones + ones.sum(axis=0) / counts.sum()) / (counts + 1)
        return flags, chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)

    def means_and_scales(self) -> tuple[Array, Array]:
        """With scale = 1 / (√2 σ), a column's log density is log(scale / √π) - distance²."""
        floors = self.arrays["floors"]
        variances = self.arrays["variances"] + np.where(floors > 0, floors, np.inf)
        means, (flags, chances) = self.arrays["means"], self._flags
        if len(flags):
            means = means.copy()
            means[:, flags], variances[:, flags] = 0.5 + logit(chances), 1
        return means, 1 / np.sqrt(2 * variances)

    @cached_property
    def _peaks(self) -> Array:
        """Each class's score at its own mean."""
        counts, varying = self.arrays["counts"], self.arrays["floors"] > 0
        (means, all_scales), (flags, chances) = self._arrays, self._flags
        varying[flags] = False
        logs = [np.log(scales[varying]).sum() for scales in all_scales]
        peaks = np.log(counts / counts.sum()) + logs - varying.sum() * np.log(np.pi) / 2
        return peaks + (np.log1p(-chances) + means[:, flags] ** 2 / 2).sum(axis=1)

    def decide_block(self, x: Matrix, out: Decision) -> None:
        self.fill_distances(x, out.scores)
        np.subtract(self._peaks, out.scores, out=out.scores)
        label_by_scores(out)


MODEL = GaussianModel
