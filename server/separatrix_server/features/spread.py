"""The advice to scale, for algorithms that measure distances."""

import numpy as np

from separatrix_server.learning.schema import Schema
from separatrix_server.numerics.arrays import Array, Matrix, dense

# All are round figures. The note is only advice, and changes no model.
_RATIO = 10  # of two deviations: the narrow column then adds a hundredth to a squared distance
_ROWS, _VALUES = 2_000, 1 << 21  # the most that are sampled
_INDICATOR = 0.5  # the deviation of a feature that is 0 or 1 by turns


def spread_note(x: Matrix, schema: Schema) -> str | None:
    """A note if, in these encoded rows, some columns vary far more than others."""
    spreads = _spreads(x, schema)
    varied = sorted((name for name in spreads if spreads[name] > 0), key=spreads.__getitem__)
    if not varied:
        return None
    # Among many columns a few are always nearly constant, as the corners of an image are.
    narrow, wide = varied[0 if len(varied) <= 32 else len(varied) // 4], varied[-1]
    if spreads[wide] < _RATIO * spreads[narrow]:
        return None
    return (
        f"Column {wide!r} varies {spreads[wide] / spreads[narrow]:,.0f} times as much as column "
        f'{narrow!r}, so it dominates distances. Consider scale="standard".'
    )


def _spreads(x: Matrix, schema: Schema) -> dict[int | str, float]:
    """Each column's deviation, in a sample of the rows."""
    rows = x.shape[0]
    count = min(rows, _ROWS, max(16, _VALUES * rows // max(1, x.size)))
    sample = x[np.sort(np.random.default_rng(0).choice(rows, count, replace=False))]
    spreads: dict[int | str, float] = {}
    names: dict[int, int | str] = {}
    for column, start in zip(schema.columns, schema.starts, strict=True):
        if column.type == "vector":
            continue  # its numbers share one unit, and it is their sum that counts
        if column.kind == "number" and column.features:
            names[start] = column.name
        elif column.features > 1:
            spreads[column.name] = _INDICATOR
    if not schema.columns:
        names = {
            feature: feature
            for feature in _common_features(sample).tolist()
            if feature not in schema.flags
        }
    values = dense(sample[:, list(names)])
    with np.errstate(over="ignore", invalid="ignore"):
        deviations = (values - values[0]).std(axis=0, dtype=np.float64)
    return spreads | dict(zip(names.values(), deviations.tolist(), strict=True))


def _common_features(x: Matrix) -> Array:
    """All but the rare ones of a sparse matrix, whose deviations say only that they are rare."""
    if isinstance(x, np.ndarray):
        return np.arange(x.shape[1])
    features, counts = np.unique(x.indices, return_counts=True)
    return features[counts * 10 >= x.shape[0]]
