"""A background for a version that stores none, as those of format 1 do not."""

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.features.origins import is_term
from separatrix_server.learning.model import Model
from separatrix_server.learning.stored_matrix import check_rows, stored_rows
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix
from separatrix_server.numerics.columns import widen
from separatrix_server.predictor.background import Background, summarise
from separatrix_server.predictor.predictor import Leaf

# The array in which a kind of model keeps training rows, or the means of its classes.
_ROW_ARRAYS = {
    "neighbours": "rows",
    "kernel": "support_vectors",
    "gaussian": "means",
    "discriminant": "means",
    "centroid": "centroids",
}


def assumed_background(leaf: Leaf) -> Background:
    """From the rows or class means that the model keeps, or else from its encoder alone."""
    arrays, schema = leaf.model.arrays, leaf.encoder.schema
    x = _kept_rows(leaf.model, leaf.encoder.features)
    if x is not None and x.shape[1:] == (leaf.encoder.features,) and (count := x.shape[0]):
        weight = arrays.get("counts", arrays.get("class_counts", np.ones(count)))
        weight = weight if weight.shape == (count,) and weight.min() > 0 else np.ones(count)
        return summarise(x, np.arange(count), weight, schema, 0)
    typical = _typical_row(leaf)
    # Nothing says how widely a feature varies, so all are taken to vary alike.
    spread = np.random.default_rng(0).choice([-1.0, 1.0], (2, len(typical)))
    for column, start in zip(schema.columns, schema.starts, strict=True):
        spread[:, start : start + column.features] /= np.sqrt(max(1, column.features))
    rows = as_matrix(np.vstack([typical + spread, typical - spread]))
    features = np.flatnonzero(typical)
    features = features[~is_term(schema, features)]
    return Background(features, typical[features], rows)


def _kept_rows(model: Model, features: int) -> Matrix | None:
    """The training rows that a model keeps, or a row for each of its classes."""
    arrays = model.arrays
    if (name := _ROW_ARRAYS.get(model.kind, "")) in arrays:
        return stored_rows(name, arrays)
    if model.kind == "linear":
        return _class_means(model, features)
    if model.kind == "presence":  # a feature is in the row of the class that it favours most
        weights = arrays["weights"]
        weights = weights if len(weights) > 1 else weights * [[-1], [1]]
        above = 2 * float(model.settings["threshold"] or 0) + 1
        return np.where(weights == weights.max(axis=0), above, 0.0)
    return None


def _class_means(model: Model, features: int) -> Matrix | None:
    """What a linear model keeps for its updates. Loading it has not checked those arrays."""
    arrays, classes = model.arrays, model.score_count
    if "class_means" in arrays:
        check_rows("class_means", model, classes, features)
        return stored_rows("class_means", arrays)
    if "tallies" in arrays:
        counts = model.expect("counts", (classes,))
        return model.expect("tallies", (classes, features)) / np.maximum(counts, 1)[:, None]
    if "means" not in arrays:
        return None
    columns = model.expect("columns", (None,), np.int64)
    means = model.expect("means", (classes, len(columns)))
    if not np.isin(columns, np.arange(features)).all():
        raise InvalidInput("the model's array 'columns' is not a list of its columns")
    return as_matrix(widen(means, columns, features))


def _typical_row(leaf: Leaf) -> Array:
    """Numbers at the medians that fill their gaps, or at 0. A category's values weigh the same."""
    encoder, schema = leaf.encoder, leaf.encoder.schema
    (settings, arrays), typical = encoder.state(), np.zeros(encoder.features)
    if "fill" in arrays and len(arrays["fill"]) == len(typical):
        return (arrays["fill"] - arrays["shift"]) * arrays["factor"]
    stored = settings.get("columns", ())
    for column, own, start in zip(schema.columns, stored, schema.starts, strict=True):
        if column.type == "category":
            typical[start : start + column.features] = 1 / max(1, column.features)
        elif "fill" in own and column.features == 1:
            typical[start] = (own["fill"] - own["shift"]) * own["factor"]
    return typical
