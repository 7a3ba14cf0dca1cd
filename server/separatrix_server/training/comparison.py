"""For `if_better`: the new version against the live one, on the same validation rows."""

import math
from collections.abc import Callable

import numpy as np

from separatrix.v1.model_pb2 import Interval
from separatrix.v1.training_pb2 import Comparison
from separatrix.wire.labels import CodedLabels
from separatrix_server.errors import Damaged, InvalidInput
from separatrix_server.learning.metrics.figures import (
    LOWER_IS_BETTER,
    ClassFigures,
    Figures,
    Metric,
)
from separatrix_server.learning.metrics.uncertainty import chance_of_luck, difference
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.training.evaluation import judge
from separatrix_server.training.search.scores import rounded
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import Targets, index_labels

# If the labels were shuffled, so were the validation rows'. Both versions then score by luck, and
# the new one would win half the time. So it must also beat chance, at this p-value. A smaller one
# would need more rows: five of each class, ranked perfectly, just reach it.
_MOST_LUCK = 0.005
_STAND_INS = ("auc", "accuracy", "rmse")  # for a metric that is undefined, in order


def _in_classes_of(live: Predictor, held: Targets) -> Targets:
    """The same targets, with the live version's classes first."""
    if bool(len(held.classes)) != bool(len(live.classes)):
        raise InvalidInput("one predicts classes and the other numbers")
    if not len(held.classes):
        return held
    classes, index = index_labels(CodedLabels(held.classes), live.classes)
    metric = held.metric._replace(positive=int(index[held.metric.positive]))
    return held._replace(classes=classes, y=index[held.y], metric=metric)


def first_defined(name: str, *figures: Figures) -> str:
    """The metric by which to compare: this one, or a stand-in if it is undefined for any."""
    defined = (n for n in (name, *_STAND_INS) if all(math.isfinite(f.value(n)) for f in figures))
    return next(defined, name)


def _loss(figures: Figures, name: str) -> list[float]:
    """A key to sort by, the best first. A tie in the metric goes to accuracy."""
    accuracy = figures.value("accuracy") if isinstance(figures, ClassFigures) else 0
    return [rounded(Metric(name).as_loss(figures.value(name))), -rounded(accuracy)]


def _objection(new: Figures, old: Figures, metric: Metric) -> str:
    """Why a new version with the better score should not go live all the same, if it should not."""
    if isinstance(new, ClassFigures):
        if not new.ranking:
            return "the validation rows are all of one class, and cannot show which is better"
        if new.value("accuracy") == 1:
            return ""
        finds_less = new.value("balanced_accuracy") < old.value("balanced_accuracy")
        if new.has_one_answer and finds_less and not metric.named:
            return "this one gives every validation row the same label. `decide` can change that"
    if chance_of_luck(new) > _MOST_LUCK:
        return (
            "this one is not clearly better than chance on the validation rows. Check the labels, "
            "or validate on more rows"
        )
    return ""


def _add_certainty(comparison: Comparison, new: Figures, old: Figures, held: Subset) -> None:
    found = difference(new, old, comparison.metric, held.splitter.groups)
    if found and all(map(math.isfinite, found)):
        comparison.interval.CopyFrom(Interval(low=found.low, high=found.high))
        above = found.chance_above_zero
        comparison.confidence = 1 - above if comparison.lower_is_better else above


def compare(
    candidate: Predictor, load_live: Callable[[], Predictor], live_version: int, held: Subset
) -> tuple[Comparison, list[str]]:
    """The comparison, and notes for the new version."""
    metric, stays = held.targets.metric, f"Version {live_version} stays live, because"
    new = judge(candidate, held.rows, held.targets).figures
    comparison = Comparison(live_version=live_version, rows=held.size)

    def settle(name: str) -> None:
        comparison.metric, comparison.lower_is_better = name, name in LOWER_IS_BETTER
        comparison.candidate = new.value(name)

    try:
        live = load_live()
        targets = _in_classes_of(live, held.targets)
        with held.naming_rows():
            old = judge(live, held.rows, targets, two_classes=len(candidate.classes) == 2).figures
    except (InvalidInput, Damaged) as error:
        settle(first_defined(metric.name, new))
        return comparison, [f"{stays} it could not be scored on the validation rows: {error}."]
    # Steps between ordered classes mean nothing to a version that has them in another order.
    unordered = metric.name == "mae" and not np.array_equal(live.classes, candidate.classes)
    settle(name := first_defined("auc" if unordered else metric.name, new, old))
    comparison.live, notes = old.value(name), []
    if name != metric.name:
        notes.append(
            f"It was compared with version {live_version} by {name}, because {metric.name} is not "
            "defined for both on the validation rows."
        )
    _add_certainty(comparison, new, old, held)
    if _loss(new, name) < _loss(old, name):
        objection = _objection(new, old, metric)
        comparison.better = not objection
        notes += [f"{stays} {objection}."] if objection else []
    return comparison, notes
