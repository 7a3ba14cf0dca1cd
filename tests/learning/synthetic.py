"""Synthetic data, and ways to learn it in batches."""

import numpy as np
from scipy import sparse

from separatrix_server.learning.contract import Parent
from tests.learning.fits import fit, matrix


def blobs(rows, features, classes, seed=0):
    """Overlapping classes on correlated columns."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    x = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1))
    return x + rng.normal(size=(classes, features))[y] * 2 / np.sqrt(features), y


def words(rows, features, classes, seed=0):
    """Sparse counts, with a few columns typical of each class."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    columns = (features ** rng.random((rows, 12))).astype(np.int32) - 1
    columns[:, 0] = features - 1 - 3 * y - rng.integers(5, size=rows)
    starts = np.arange(0, columns.size + 1, 12)
    x = sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), shape=(rows, features))
    return matrix(x), y


def fit_in_batches(name, batches, params=None):
    """The model after a fit on the first (x, y) and an update with each of the others."""
    model, known, rows = None, np.unique(batches[0][1]), 0
    for x, y in batches:
        classes = np.union1d(known, y)
        parent = model and Parent(model, np.searchsorted(classes, known), rows)
        model = fit(name, x, y, params, classes=classes, parent=parent).model
        model.check(matrix(x).shape[1], len(classes))
        known, rows = classes, rows + len(y)
    return model


def uneven_batches(x, y):
    """Two classes first, then a batch that lacks one of them, then the classes in between."""
    first = np.isin(y, [0, y.max()]) & (np.arange(len(y)) < len(y) // 2)
    second = ~first & (y == 0)
    return [(x[np.flatnonzero(rows)], y[rows]) for rows in (first, second, ~first & ~second)]
