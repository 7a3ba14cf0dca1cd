"""The features as the dual solver takes them, which are called its basis.

Coordinate ascent needs columns of like size, and has no intercept. So the basis is a small
constant, then the large features centred and scaled down, and then every feature as it is, with 0
in place of the large ones. Features keep their order of arrival, so an update only adds to it.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, hstack

from separatrix_server.learning.schema import Schema
from separatrix_server.numerics.arrays import Array, Matrix

# These are round figures, beside a text's squared length of 1. They change how long a first fit
# takes, and not where it ends.
CONSTANT = 0.25
_LARGE = 0.1  # the mean square from which a feature is scaled down, and to which
_ALL_LARGE = 0.5  # the most that those then add up to


class Basis(NamedTuple):
    """The map from a problem's features to the basis."""

    places: Array  # (features,) int64: the feature that arrived first, second, and so on
    large: Array  # int64: some of those, by their order of arrival
    centres: Array  # of the large features, as are the next
    factors: Array  # at most 1

    @classmethod
    def of(cls, x: Matrix, weight: Array, schema: Schema) -> Self:
        x, shares = csr_array(x), weight / weight.sum()
        others = np.ones(x.shape[1], bool)
        for column, start in zip(schema.columns, schema.starts, strict=True):
            others[start : start + column.features] = column.type != "text"
        others = np.flatnonzero(others)
        large = others[shares @ x[:, others].power(2) > _LARGE] if len(others) else others
        values = x[:, large].toarray()
        centres = shares @ values
        variances = shares @ (values - centres) ** 2
        wanted = min(_LARGE, _ALL_LARGE / max(1, len(large)))
        factors = np.sqrt(wanted / np.maximum(variances, wanted))
        return cls(np.arange(x.shape[1]), large, centres, factors)

    @property
    def leading(self) -> int:
        """How much of the basis comes before the features as they are."""
        return 1 + len(self.large)

    @property
    def size(self) -> int:
        return self.leading + len(self.places)

    @property
    def unpenalised(self) -> Array:
        """The share of each leading weight's penalty that the objective itself does not have."""
        return np.append(1.0, 1 - self.factors**2)

    def widened(self, moved: Array, features: int) -> Self:
        """The basis for so many features, among which the present ones are at `moved`."""
        is_new = np.ones(features, bool)
        is_new[moved] = False
        return self._replace(places=np.append(moved[self.places], np.flatnonzero(is_new)))

    def rows(self, x: Matrix) -> csr_array:
        """The rows in the basis, as float32. Their indices are in no order."""
        x, large = csr_array(x), self.places[self.large]
        leading = np.full((x.shape[0], self.leading), CONSTANT)
        values, arrivals = x.data.astype(np.float32), np.empty(len(self.places), np.int32)
        arrivals[self.places] = np.arange(len(self.places))
        if len(large):
            leading[:, 1:] = (x[:, large].toarray() - self.centres) * self.factors
            values[np.isin(x.indices, large, kind="table")] = 0
        rest = csr_array((values, arrivals[x.indices], x.indptr), x.shape)
        return hstack([csr_array(leading.astype(np.float32)), rest], "csr")

    def basis_weights(self, weights: Array, bias: Array) -> Array:
        """The (size, planes) W that scores as those (planes, features) weights and that bias do."""
        own = weights.T[self.places]
        large = own[self.large]
        own[self.large] = 0
        constant = (bias + self.centres @ large) / CONSTANT
        return np.vstack([constant, large / self.factors[:, None], own]).astype(np.float32)
