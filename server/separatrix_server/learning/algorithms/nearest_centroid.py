"""Nearest centroid: a row gets the class whose weighted mean is nearest, by Euclidean distance.

    centroid[k] = Σ weight x / Σ weight, over the rows of class k

This is the minimum-distance classifier of Duda, Hart and Stork, Pattern Classification, section
2.6.1. `centroids` is (classes, features).
"""

from dataclasses import dataclass

import numpy as np

from separatrix_server.learning.class_moments import (
    gather_moments,
    moments_memory,
    parent_moments,
)
from separatrix_server.learning.closed_form import solved
from separatrix_server.learning.contract import Algorithm, Fit, Problem, Shape
from separatrix_server.learning.models.centroid import CentroidModel


@dataclass(frozen=True)
class Params:
    pass


def fit(problem: Problem, params: Params) -> Fit:
    moments = yield from gather_moments(problem, squares=False)
    if problem.parent:
        moments = parent_moments(problem, "centroids").merge(moments)
    model = CentroidModel({"centroids": moments.means, "counts": moments.counts}, {})
    return (yield from solved(model, {"total_weight": float(np.sum(moments.counts))}))


def memory(shape: Shape, params: Params) -> int:
    return moments_memory(shape, 1)


ALGORITHM = Algorithm(
    Params,
    fit,
    memory,
    takes=("sparse",),
    has_probabilities=False,
    updatable=True,
    distance_based=lambda params: True,
)
