"""Projects a sample onto the two directions along which its classes lie furthest apart.

These are Fisher's discriminants: the directions w that maximise wᵀ B w / wᵀ W w, where B and W are
the covariances between and within the classes. Once W is whitened, they are B's top eigenvectors.
"""

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.training.picture_sample import group_means, groups_of


def _principal_directions(x: Array, count: int) -> Array:
    """(columns, count) the eigenvectors of xᵀx with the largest eigenvalues, the largest first."""
    return np.linalg.eigh(x.T @ x)[1][:, ::-1][:, :count]


def project(x: Array, y: Array) -> tuple[Array, list[str]]:
    """(points, 2) coordinates, and the name of each axis.

    Two classes have only one discriminant. The second axis is then the first principal component
    of what the discriminant does not explain.
    """
    x = np.pad(x, [(0, 0), (0, max(0, 2 - x.shape[1]))])
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12)
    groups = groups_of(y)
    means, sizes = group_means(x, groups)
    within = x - means[groups]
    variances, directions = np.linalg.eigh(within.T @ within / len(x))
    ridge = x.shape[1] / len(x)  # the fewer the rows for each column, the less W is trusted
    whiten = directions / np.sqrt(variances + ridge)
    between = np.sqrt(sizes)[:, None] * means @ whiten
    points = x @ whiten @ _principal_directions(between, 2)
    if len(sizes) > 2:
        return points, ["discriminant 1", "discriminant 2"]
    first = points[:, :1]
    residuals = x - first @ np.linalg.lstsq(first, x, rcond=None)[0]
    second = residuals @ _principal_directions(residuals, 1)
    # Where nothing is left, rounding errors must not fill the picture.
    return np.hstack([first, second.round(9)]), ["discriminant", "widest remaining direction"]
