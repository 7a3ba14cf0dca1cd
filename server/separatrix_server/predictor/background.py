"""The background of a version: a small summary of its training rows, which reasons compare with.

It holds no training row. It has the mean of the features, and a few synthetic rows, each of which
takes its columns from several training rows. Those rows are of one class where there are enough,
so that a synthetic row is a plausible member of it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.features.origins import columns_of, is_term
from separatrix_server.features.stored import Stored
from separatrix_server.learning.schema import Schema
from separatrix_server.learning.unassembled import Unassembled
from separatrix_server.numerics.arrays import Array, Matrix, are_within, as_matrix

# All are round figures, which trade the precision of the summary for the time of a fit and the
# size of its file. Of large data only so many values are read, or so many rows if that is more.
_VALUES_READ, _LEAST_ROWS_READ = 2**18, 64
_STORED_VALUES, _LEAST_ROWS, MOST_ROWS = 2**14, 4, 64
_DONORS = 16  # the fewest training rows that a synthetic row is drawn from
# Of a sparse matrix, only the commonest columns have a typical value other than 0. A row's
# contributions then stay sparse.
_SPARSE_COLUMNS = 256


class Background(NamedTuple):
    """The typical row and some synthetic ones.

    The typical row is `means` at `features`, and 0 elsewhere. So its texts are empty.
    """

    features: Array  # int64, ascending
    means: Array
    rows: Matrix  # synthetic features, in the order of their classes

    def widened(self, places: Array, width: int) -> "Background":
        """The same among more features, where `places` is the rising index of each old one."""
        rows = csr_array(self.rows)
        moved = rows.data, places[rows.indices].astype(np.int32), rows.indptr
        wide = as_matrix(csr_array(moved, (rows.shape[0], width)))
        return Background(places[self.features], self.means, wide)

    def arrays(self) -> dict[str, Array]:
        arrays, rows = {"features": self.features, "means": self.means}, self.rows
        if isinstance(rows, np.ndarray):
            return arrays | {"rows": rows}
        return arrays | {"values": rows.data, "indices": rows.indices, "starts": rows.indptr}


def summarise(x: Matrix, y: Array, weight: Array, schema: Schema, seed: int) -> Background:
    """The background of encoded rows. `y` is their classes or targets."""
    random, count = np.random.default_rng(seed), x.shape[0]
    if count > (most := max(_LEAST_ROWS_READ, _VALUES_READ * count // max(1, x.size))):
        # One row at random from each of so many equal stretches.
        read = (np.arange(most) * count + random.integers(count, size=most)) // most
        x, y, weight, count = x[read], y[read], weight[read], most
    elif isinstance(x, Unassembled):
        x = x[:]
    shares = weight / weight.sum()
    means = shares @ x
    features = _typical_features(x, schema)
    wanted = _STORED_VALUES * count // max(1, x.size)
    if isinstance(x, np.ndarray) and schema.columns:  # most of its features may be zeros
        wanted = _STORED_VALUES // len(schema.columns)
    donors = _donors(y, shares, min(max(wanted, _LEAST_ROWS), MOST_ROWS), random)
    mix = _mix_dense if isinstance(x, np.ndarray) else _mix_sparse
    # Only trees are given gaps, and they have no use for a mean.
    means = np.where(np.isfinite(means[features]), means[features], 0.0)
    return Background(features, means, mix(x, donors, schema, random))


def _typical_features(x: Matrix, schema: Schema) -> Array:
    if isinstance(x, np.ndarray):
        features = np.arange(x.shape[1])
        return features[~is_term(schema, features)] if schema.columns else features
    stored = x.indices[~is_term(schema, x.indices)]
    features, counts = np.unique(stored.astype(np.int64), return_counts=True)
    if schema.columns:
        return features
    return np.sort(features[np.argsort(-counts, kind="stable")[:_SPARSE_COLUMNS]])


def _donors(y: Array, shares: Array, count: int, random: np.random.Generator) -> Array:
    """(count, _DONORS) rows: each synthetic row draws by weight from one band of the sorted `y`."""
    order = np.argsort(y, kind="stable")
    band = min(1.0, max(1 / count, _DONORS / len(y)))
    starts = np.arange(count)[:, None] * ((1 - band) / (count - 1))
    places = starts + band * (np.arange(_DONORS) + random.random((count, _DONORS))) / _DONORS
    return order[np.cumsum(shares[order])[:-1].searchsorted(places)]


def _shifts_and_groups(
    schema: Schema, features: Array, count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Synthetic row r takes features[i] from its donor (shifts[r] + groups[i]) % _DONORS.

    The features of a column go together, unless it is a text or a vector, which would then be
    stored whole. Any _DONORS neighbouring columns have different donors.
    """
    groups = columns_of(schema, features)
    if any(is_divided := [column.type in ("text", "vector") for column in schema.columns]):
        groups = np.where(np.take(is_divided, groups), features, groups)
    return random.integers(_DONORS, size=count), groups


def _mix_dense(x: Array, donors: Array, schema: Schema, random: np.random.Generator) -> Matrix:
    features = np.arange(x.shape[1])
    shifts, groups = _shifts_and_groups(schema, features, len(donors), random)
    slots = (shifts[:, None] + groups) % _DONORS
    rows = x[donors[np.arange(len(donors))[:, None], slots], features]
    return as_matrix(csr_array(rows) if rows.size > 2 * _STORED_VALUES and schema.columns else rows)


def _mix_sparse(x: Matrix, donors: Array, schema: Schema, random: np.random.Generator) -> Matrix:
    given = csr_array(x[donors.ravel()])
    shifts, groups = _shifts_and_groups(schema, given.indices, len(donors), random)
    row, slot = np.divmod(np.repeat(np.arange(donors.size), np.diff(given.indptr)), _DONORS)
    taken = (shifts[row] + groups) % _DONORS == slot
    cells = row[taken], given.indices[taken]
    return as_matrix(csr_array((given.data[taken], cells), (len(donors), x.shape[1])))


def restore_background(arrays: Mapping[str, Array], width: int, takes_gaps: bool) -> Background:
    """The background whose `arrays` these are, checked for an encoding of so many features."""
    stored = Stored(None, arrays, part="summary of the training rows")
    features = stored.positions("features", width)
    means = stored.array("means", np.float64, len(features))
    rows = arrays["rows"] if "rows" in arrays else _restore_sparse(stored, width)
    values = rows if isinstance(rows, np.ndarray) else rows.data
    stored.require(rows.shape[1:] == (width,) and 0 < rows.shape[0] <= MOST_ROWS, "rows")
    is_finite = np.isfinite(values) | (np.isnan(values) & takes_gaps)
    stored.require(values.dtype.kind == "f" and is_finite.all(), "rows")
    return Background(features, means, as_matrix(rows))


def _restore_sparse(stored: Stored, width: int) -> csr_array:
    indices, starts = stored.array("indices", np.int32), stored.array("starts", np.int32)
    stored.require(are_within(indices, 0, width - 1), "indices")
    steps = np.diff(starts.astype(np.int64), prepend=0, append=len(indices))
    stored.require((steps >= 0).all(), "starts")
    return csr_array((stored.arrays["values"], indices, starts), (len(starts) - 1, width))
