"""From a caller's labels and weights to class indices or numbers."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.names import normal_name
from separatrix.v1.training_pb2 import ClassWeights, TrainRequest, UpdateRequest
from separatrix.wire.labels import CodedLabels, decode_labels
from separatrix.wire.validation import naming_validation_row
from separatrix_server.errors import InvalidInput, OverLimit, quoted
from separatrix_server.learning.contract import Target
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.numerics.arrays import Array

_KINDS = {"i": "integers", "b": "booleans", "O": "strings", "f": "numbers"}
NO_CLASSES: Array = np.empty(0)


class Targets(NamedTuple):
    """What is to be learned of each row, and the metric that judges it."""

    classes: Array  # in order; empty for regression
    y: Array  # (rows,) int32 indices into `classes`, or float64 numbers
    sample_weight: Array  # (rows,) what a row counts for when it is scored
    weight: Array  # (rows,) what it counts for in the fit: times its class's weight
    metric: Metric = Metric()  # see `metric_choice`

    def of(self, rows: Array) -> "Targets":
        return self._replace(
            y=self.y[rows], sample_weight=self.sample_weight[rows], weight=self.weight[rows]
        )


def _as_classes(values: Array, what: str) -> Array:
    if values.dtype.kind != "f":
        return values
    if (broken := (values != np.floor(values)) | (np.abs(values) >= 2**63)).any():
        raise InvalidInput(
            f"{what} include {values[broken.argmax()]}, and a class must be a whole number, a "
            "string or a boolean. For a continuous target, use linear_regression",
            "CONTINUOUS_LABELS",
        )
    return values.astype(np.int64)


def _distinct(labels: CodedLabels) -> tuple[Array, Array]:
    """The sorted labels that some row has, and each row's index among them."""
    values = labels.values
    codes: Array | None = labels.codes
    if codes is None and values.dtype.kind == "i" and int(values.max()) - int(values.min()) < 2**12:
        low = int(values.min())  # counting is many times quicker than sorting
        values, codes = np.arange(int(values.max()) - low + 1) + low, values - low
    if codes is None:
        return np.unique(_as_classes(values, "the labels"), return_inverse=True)
    used = np.flatnonzero(np.bincount(codes))
    distinct, positions = np.unique(_as_classes(values[used], "the labels"), return_inverse=True)
    renumbered = np.zeros(len(values), np.int32)
    renumbered[used] = positions
    return distinct, renumbered[codes]


def _check_same_type(labels: Array, classes: Array, what: str, whose: str) -> None:
    if labels.dtype.kind != classes.dtype.kind:
        raise InvalidInput(
            f"{what} are {_KINDS[labels.dtype.kind]}, such as {quoted(labels.tolist()[0])}, but "
            f"{whose} are {_KINDS[classes.dtype.kind]}, such as {quoted(classes.tolist()[0])}",
            "LABEL_TYPE",
        )


def class_indices(labels: Array, classes: Array, what: str = "the labels") -> Array:
    """The index in `classes` of each label. `what` names the labels in a refusal."""
    index: dict[Any, int] = {label: i for i, label in enumerate(classes.tolist())}
    for label in labels.tolist():
        if label not in index:
            raise InvalidInput(f"{what} include {quoted(label)}, which is not one of the classes")
    return np.array([index[label] for label in labels.tolist()], np.int32)


def _extended(known: Array, labels: Array) -> Array:
    _check_same_type(labels, known, "the labels", "the model's classes")
    seen = set(known.tolist())
    return np.concatenate([known, labels[[label not in seen for label in labels.tolist()]]])


def index_labels(labels: CodedLabels, known: Array) -> tuple[Array, Array]:
    """A model's classes followed by any others, and each row's index among them."""
    distinct, codes = _distinct(labels)
    classes = _extended(known, distinct)
    return classes, class_indices(distinct, classes)[codes]


def as_numbers(labels: CodedLabels) -> Array:
    if labels.values.dtype.kind == "O":
        raise InvalidInput(
            f"a regression target must be a number, not {quoted(labels.values[0])}", "LABEL_TYPE"
        )
    return labels.expanded().astype(np.float64)


def _class_order(
    distinct: Array, target: Target, request: TrainRequest | UpdateRequest, inherited: Array
) -> Array:
    if isinstance(request, UpdateRequest):
        classes = _extended(inherited, distinct)
        return np.sort(classes) if np.array_equal(np.sort(inherited), inherited) else classes
    declared = _as_classes(decode_labels(request.classes), "`classes`")
    if len(declared):
        _check_same_type(distinct, declared, "the labels", "`classes`")
        if len(set(declared.tolist())) < len(declared):
            raise InvalidInput("`classes` names a class twice")
        return declared
    if target == "ordered_classes" and distinct.dtype.kind == "O":
        raise InvalidInput(
            "the order of string labels cannot be guessed. Give `classes` from the lowest to the "
            "highest, or use integers",
            "CLASS_ORDER_NEEDED",
        )
    return distinct


def _class_weights(message: ClassWeights, classes: Array, totals: Array) -> Array:
    factors = np.ones(len(classes))
    listed = _as_classes(decode_labels(message.classes), "the class weights")
    weights = np.array(message.weights)
    if message.balanced:
        if len(listed) or len(weights):
            raise InvalidInput("class weights are either balanced or listed, not both")
        present = totals > 0
        factors[present] = totals.sum() / (present.sum() * totals[present])
    elif len(listed) != len(weights):
        raise InvalidInput(f"there are {len(weights)} class weights for {len(listed)} classes")
    elif len(listed):
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise InvalidInput("class weights must be finite and not negative")
        _check_same_type(listed, classes, "the classes with a weight", "the labels")
        factors[class_indices(listed, classes, "the class weights")] = weights
    return factors


def check_total(weight: Array) -> None:
    with np.errstate(over="ignore"):
        total = weight.sum()
    if not 0 < total < np.inf:
        raise InvalidInput(f"the weights add up to {total}; their sum must be positive and finite")


def in_effective_rows(weight: Array) -> Array:
    """The weights, scaled to add up to Kish's effective number of rows, (Σ w)² / Σ w²."""
    weight = weight / weight.max()
    return weight * (weight.sum() / (weight @ weight))


def alike_classes_note(classes: Array) -> str:
    """A note on the first two classes that look like one label spelled in two ways, if any do."""
    spellings: dict[str, str] = {}
    for label in classes.tolist() if classes.dtype.kind == "O" else ():
        key = normal_name(label).strip("\"' ").rstrip(".,;: ")
        # Single letters and signs, such as "a" and "A", may well be classes of their own.
        if len(key) > 1 and (other := spellings.setdefault(key, label)) != label:
            return (
                f"The labels {quoted(other)} and {quoted(label)} differ only in case, spacing or "
                "punctuation, and are learned as two classes. If they are one, spell them alike."
            )
    return ""


def check_class_count(count: int, most: int) -> None:
    if count > most:
        raise OverLimit(
            f"there are {count:,} different labels, and the most is {most:,} "
            "(SEPARATRIX_MAX_CLASSES). For a continuous target, use linear_regression",
            "TOO_MANY_CLASSES",
        )


def settle_targets(
    labels: CodedLabels,
    weights: Array | None,
    target: Target,
    request: TrainRequest | UpdateRequest,
    max_classes: int,
    inherited: Array = NO_CLASSES,
) -> Targets:
    """The targets, unless the labels cannot be learned. An update has its parent's classes."""
    weights = np.ones(labels.rows) if weights is None else weights
    check_total(weights)
    if not 0 <= request.validation_rows < labels.rows:
        raise InvalidInput(
            f"validation_rows must be from 0 to below the {labels.rows:,} rows that were sent, "
            f"not {request.validation_rows:,}"
        )
    taught = slice(labels.rows - request.validation_rows)  # the others have no say in the fit
    if target == "numbers":
        if isinstance(request, TrainRequest) and (
            request.class_weights.ByteSize() or request.classes.ByteSize()
        ):
            raise InvalidInput(
                "a regression has no classes, so it takes no classes or class weights"
            )
        return Targets(NO_CLASSES, as_numbers(labels), weights, weights)
    distinct, codes = _distinct(labels)
    check_class_count(len(distinct), max_classes)
    if distinct.dtype.kind == "O" and distinct[0] == "":
        problem = f"row {int((codes == 0).argmax())} has an empty label"
        raise InvalidInput(naming_validation_row(problem, taught.stop))
    classes = _class_order(distinct, target, request, inherited)
    check_class_count(len(classes), max_classes)
    y = class_indices(distinct, classes)[codes]
    totals = np.bincount(y[taught], weights[taught], len(classes))
    factors = _class_weights(request.class_weights, classes, totals)
    weighted = np.flatnonzero(totals * factors)
    check_total(totals * factors)
    if len(weighted) < 2 and not len(inherited):
        raise InvalidInput(
            f"every row{' with a weight' if len(distinct) > 1 else ''} is of the one class "
            f"{quoted(classes.tolist()[weighted[0]])}, and a classifier needs two or more",
            "ONE_CLASS",
        )
    return Targets(classes, y, weights, weights if (factors == 1).all() else weights * factors[y])
