"""Fit an algorithm in this process, as a worker would."""

import numpy as np
from scipy import sparse

from separatrix.wire.params import resolve_params
from separatrix_server.learning.catalog import find_algorithm
from separatrix_server.learning.contract import Problem
from separatrix_server.learning.driver import Supervision, drive
from separatrix_server.numerics.arrays import as_matrix, read_only


def matrix(x):
    if sparse.issparse(x) or isinstance(x, np.ndarray):
        return as_matrix(x)
    return as_matrix(np.asarray(x, dtype=np.float64))


def problem(x, y, *, weight=None, regression=False, classes=None, **rest):
    """`classes` (sorted) is needed only where `y` lacks some, as in an update."""
    if regression:
        names, target = (), np.asarray(y, dtype=np.float64)
    else:
        known = np.unique(y) if classes is None else np.asarray(classes)
        names, target = tuple(map(str, known)), np.searchsorted(known, y).astype(np.int32)
    weight = np.ones(len(target)) if weight is None else np.asarray(weight, dtype=np.float64)
    return Problem(matrix(x), read_only(target), read_only(weight), names, **rest)


def start(name, x, y, params=None, **rest):
    algorithm = find_algorithm(name)
    task = problem(x, y, regression=algorithm.target == "numbers", **rest)
    return algorithm.fit(task, algorithm.params(**resolve_params(name, params)))


def fit(name, x, y, params=None, *, log=None, **rest):
    """The outcome. The events are appended to the list `log`."""
    supervision = Supervision() if log is None else Supervision(log=log.extend)
    return drive(start(name, x, y, params, **rest), supervision)


def labels(model, x):
    return model.decide(matrix(x)).labels


def probabilities(model, x):
    return model.probabilities(model.decide(matrix(x)).scores)


def accuracy(model, x, y):
    return np.mean(labels(model, x) == y)
