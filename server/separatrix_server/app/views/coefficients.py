"""What a fitted model shows of itself: its planes, its heaviest features, its categories."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.contract import Problem
from separatrix_server.learning.model import Model
from separatrix_server.learning.multiclass import planes_of
from separatrix_server.learning.schema import Schema
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.training.picture_sample import Sample

# The kinds of model whose decisions are planes in the rows' own space, and those whose array
# `weights` at least has a column for each feature.
_FLAT = ("linear", "correctable", "discriminant")
_WEIGHTED = (*_FLAT, "presence", "ordinal")
_MOST_CLASSES_WITH_PLANES = 10
_MOST_PLANES = 45
_HEAVIEST = 12
_MOST_CHOICES = 200


def _plane_names(rule: object, classes: Sequence[str]) -> list[str]:
    """The first few planes' names, as in events. A softmax has a row for each class instead."""
    if not (rule and classes):
        return [""]
    if rule not in ("ovr", "ovo") and len(classes) > 2:
        return list(classes[:_MOST_PLANES])
    nothing, some = np.empty(0, np.int32), tuple(classes[: _MOST_PLANES + 1])
    planes = planes_of(Problem(nothing, nothing, nothing, some), str(rule))
    return [plane.name for plane in planes[:_MOST_PLANES]]


def boundaries(model: Model, sample: Sample) -> list[dict[str, Any]]:
    """The planes at which a linear classifier changes its mind, if they are few."""
    if not (model.kind in _FLAT and 0 < len(sample.classes) <= _MOST_CLASSES_WITH_PLANES):
        return []
    planes = np.column_stack([model.arrays["weights"], model.arrays["bias"]])
    rule = model.settings["rule"]
    if rule not in ("ovr", "ovo") and len(planes) > 1:
        if len(sample.axes) < 3:
            return []  # the regions show just the stretches of each pair's tie that matter
        low, high = np.triu_indices(len(planes), 1)
        planes, rule = np.nan_to_num(planes[high] - planes[low]), "ovo"
    return [
        {"part": name, "weights": plane[:-1], "bias": plane[-1]}
        for name, plane in zip(_plane_names(rule, sample.classes), planes.tolist(), strict=True)
    ]


def fitted_line(model: Model, sample: Sample) -> dict[str, Any] | None:
    """A linear regression's slope along each axis, and its intercept, in the user's own units."""
    if model.kind not in _FLAT or sample.classes or not sample.axes:
        return None
    weights = model.arrays["weights"][0]
    slopes = np.array([weights[a.feature or k] * a.factor for k, a in enumerate(sample.axes)])
    intercept = model.arrays["bias"][0] - slopes @ [axis.shift for axis in sample.axes]
    return {"slopes": np.nan_to_num(slopes).tolist(), "intercept": float(np.nan_to_num(intercept))}


def _ranked(values: Array, schema: Schema) -> list[tuple[str, float]]:
    size = np.abs(values)
    top = np.argpartition(-size, min(_HEAVIEST, len(size) - 1))[:_HEAVIEST]
    order = [index for index in top[np.argsort(-size[top])].tolist() if size[index]]
    return [(schema.feature_name(index), float(values[index])) for index in order]


class _Weights(NamedTuple):
    """One plane, and what each sign of a weight speaks for."""

    values: Array
    positive: str
    negative: str
    sides: dict[str, int]  # the classes that chose it, if there is a choice


def _weights(model: Model, classes: list[str], towards: int, against: int) -> _Weights:
    weights, count, rule = model.arrays["weights"], len(classes), model.settings.get("rule")
    if not classes:
        return _Weights(weights[0], "a higher target", "a lower target", {})
    if count == 2:
        values = weights[0] if len(weights) == 1 else weights[1] - weights[0]
        return _Weights(values, f"“{classes[1]}”", f"“{classes[0]}”", {})
    if model.kind == "ordinal":
        return _Weights(weights[0], f"“{classes[-1]}”", f"“{classes[0]}”", {})
    if max(towards, against) >= count:
        raise InvalidInput(f"the version has {count} classes, which are numbered from 0")
    if rule != "ovo":
        # A softmax does not change if every class gains the same weight, so that part is taken off.
        values = weights[towards] if rule == "ovr" else weights[towards] - weights.mean(axis=0)
        return _Weights(values, f"“{classes[towards]}”", "the other classes", {"towards": towards})
    against = against if against != towards else (towards + 1) % count
    low, high = sorted((towards, against))  # on their plane, the later class is positive
    plane = weights[low * (2 * count - low - 1) // 2 + high - low - 1]
    values, sides = plane if towards == high else -plane, {"towards": towards, "against": against}
    return _Weights(values, f"“{classes[towards]}”", f"“{classes[against]}”", sides)


def heaviest_features(predictor: Predictor, towards: int, against: int) -> dict[str, Any] | None:
    """The largest weights or importances, or None if the model has neither.

    Of more than two classes, a positive weight speaks for the class of index `towards`. A negative
    one speaks for that of index `against` if the model has a plane for each pair.
    """
    if not (leaf := predictor.only_leaf()):
        return None  # no member's weights speak for a blend
    schema, model = leaf.encoder.schema, leaf.model
    if "feature_importances" in model.arrays:
        ranked = _ranked(model.arrays["feature_importances"], schema)
        return {"measure": "importance", "features": ranked}
    if model.kind not in _WEIGHTED or "weights" not in model.arrays:
        return None
    classes = [str(label) for label in predictor.classes[leaf.learned].tolist()]
    values, positive, negative, sides = _weights(model, classes, towards, against)
    return {
        "measure": "weight",
        "features": _ranked(np.nan_to_num(values), schema),
        "positive": positive,
        "negative": negative,
        "classes": classes,
        "sides": sides,
    }


def category_choices(predictor: Predictor) -> list[list[str]]:
    """For each column, some of the values that training saw, if it is a category."""
    return [
        list(filter(None, column.values[:_MOST_CHOICES])) if column.type == "category" else []
        for column in predictor.columns
    ]
