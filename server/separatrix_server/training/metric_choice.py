"""Settles a job's metric and positive class, and refuses those that cannot apply."""

from collections.abc import Iterable

import numpy as np

from separatrix.v1.data_pb2 import Labels
from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.training_pb2 import TrainRequest, UpdateRequest
from separatrix.wire.labels import CodedLabels, decode_labels
from separatrix_server.errors import InvalidInput, quoted
from separatrix_server.learning.contract import Target
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.numerics.arrays import Array
from separatrix_server.training.recipe import AUTO, Recipe
from separatrix_server.training.targets import Targets, as_numbers, check_total, index_labels

_OF_CLASSES = ("auc", "pr_auc", "log_loss", "accuracy", "balanced_accuracy", "f1", "macro_f1")
# The first of each is the default, but for `auto`, whose answers always have a log loss.
_METRICS: dict[Target, tuple[str, ...]] = {
    "classes": _OF_CLASSES,
    "ordered_classes": (*_OF_CLASSES, "mae"),
    "numbers": ("r2", "rmse", "mae"),
}
JOB_METRICS = frozenset(name for names in _METRICS.values() for name in names)
_MOST_LISTED = 5  # classes, in a refusal


def recorded_positive(record: ModelVersion, classes: Array) -> int | None:
    """The index in `classes` of a version's positive class, if it has one."""
    labels, known = decode_labels(record.positive).tolist(), classes.tolist()
    return known.index(labels[0]) if labels and labels[0] in known else None


def recorded_metric(record: ModelVersion) -> str:
    """A version's metric, or "" if it has none. An imported record may hold any word."""
    return record.metric if record.metric in JOB_METRICS else ""


def _rarer_class(y: Array, weight: Array) -> int:
    """Of two classes, the one with less weight, or the later if they are level."""
    first, second = np.bincount(y, weight, 2)[:2]
    return int(second <= first)


def named_positive(named: Labels, classes: Array) -> int | None:
    """The index in `classes` of the class that a request names as positive, if it names one."""
    labels = decode_labels(named).tolist()
    if not labels:
        return None
    if len(labels) > 1:
        raise InvalidInput(f"`positive` names one class, not {len(labels)}")
    if len(classes) != 2:
        found = f"there are {len(classes)}" if len(classes) else "a regression has none"
        raise InvalidInput(f"`positive` names one of two classes, and {found}. Leave it unset")
    first, second = classes.tolist()
    if labels[0] not in (first, second):
        raise InvalidInput(
            f"`positive` is {quoted(labels[0])}, and the classes are {quoted(first)} and "
            f"{quoted(second)}"
        )
    return int(labels[0] == second)


def _check_applies(name: str, target: Target, classes: int) -> None:
    if name not in _METRICS[target]:
        what = "a regression" if target == "numbers" else "a classifier"
        raise InvalidInput(
            f"the metric of {what} cannot be {quoted(name)}. Use {', '.join(_METRICS[target])}",
            "METRIC_NOT_POSSIBLE",
        )
    if name == "f1" and classes != 2:
        raise InvalidInput(
            f"the metric f1 is for two classes, and there are {classes}. Use macro_f1",
            "METRIC_NOT_POSSIBLE",
        )


def with_metric(
    targets: Targets,
    target: Target,
    request: TrainRequest | UpdateRequest,
    parent: ModelVersion | None = None,
) -> Targets:
    """The targets with their metric. An update inherits whatever its request leaves unset."""
    is_auto = isinstance(request, TrainRequest) and request.algorithm.HasField(AUTO)
    default = "log_loss" if is_auto else _METRICS[target][0]
    name = request.metric or (parent.metric if parent else "") or default
    named = bool(request.metric) or (parent is not None and parent.metric_named)
    _check_applies(name, target, len(targets.classes))
    if isinstance(request, TrainRequest):
        positive = named_positive(request.positive, targets.classes)
    else:
        positive = recorded_positive(parent, targets.classes) if parent else None
    if positive is None:
        two = len(targets.classes) == 2
        positive = _rarer_class(targets.y, targets.sample_weight) if two else 1
    return targets._replace(metric=Metric(name, positive, named))


def evaluated_targets(
    labels: CodedLabels, weights: Array | None, known: Array, record: ModelVersion
) -> Targets:
    """The targets of an Evaluate, for a version with the classes `known`."""
    weights = np.ones(labels.rows) if weights is None else weights
    check_total(weights)
    name = recorded_metric(record)
    if not len(known):
        return Targets(known, as_numbers(labels), weights, weights, Metric(name))
    classes, truth = index_labels(labels, known)
    if truth.min() >= len(known):
        listed = ", ".join(map(quoted, known[:_MOST_LISTED].tolist()))
        raise InvalidInput(
            f"no label is one of the model's classes. The first is "
            f"{quoted(classes.tolist()[truth[0]])}, and the classes are {listed}"
            f"{' and others' * (len(known) > _MOST_LISTED)}. Check the labels' column and spelling",
            "UNKNOWN_LABELS",
        )
    if (positive := recorded_positive(record, known)) is None:
        positive = _rarer_class(truth, weights)
    return Targets(classes, truth, weights, weights, Metric(name, positive))


def watched_metrics(targets: Targets) -> list[str]:
    """What early stopping goes by, in order. Those that are undefined are passed over.

    Within one fit, AUC peaks by chance while the probabilities are still far from right, so the
    default leads with log loss. Class weights make that misleading: the fit seeks other odds.
    """
    names = [targets.metric.name, "log_loss", "accuracy", "rmse"]
    if not targets.metric.named and np.array_equal(targets.weight, targets.sample_weight):
        names.insert(0, "log_loss")
    return list(dict.fromkeys(names))


def has_probabilities(recipe: Recipe) -> bool:
    """Whether a version fitted to this recipe will have probabilities."""
    return recipe.name == AUTO or recipe.needs_folds or recipe.algorithm.has_probabilities


def check_scorable(metric: Metric, recipes: Iterable[Recipe]) -> None:
    """Refuse log loss for any recipe whose model would have no probabilities."""
    for recipe in recipes:
        if metric.name == "log_loss" and not has_probabilities(recipe):
            raise InvalidInput(
                f"the metric log_loss needs probabilities, and this {recipe.name} would have none. "
                "Ask for them with `calibrate`, or use another metric, such as auc",
                "METRIC_NOT_POSSIBLE",
            )
