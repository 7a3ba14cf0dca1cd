"""Scores a predictor on labelled rows, for Evaluate, validation, search and promotion alike."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from separatrix.v1 import model_pb2
from separatrix.v1.model_pb2 import ClassScores, Evaluation, Interval
from separatrix.wire.labels import encode_labels
from separatrix_server.errors import quoted
from separatrix_server.features.encoder import Rows
from separatrix_server.learning.metrics import uncertainty
from separatrix_server.learning.metrics.figures import (
    LOWER_IS_BETTER,
    ClassFigures,
    Figures,
    NumberFigures,
    keeps_scores,
)
from separatrix_server.learning.metrics.ranking import Curve
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.blocks import map_blocks
from separatrix_server.predictor.predictor import Answer, Predictor
from separatrix_server.training.metric_choice import JOB_METRICS
from separatrix_server.training.targets import Targets

_BYTES_FOR_EACH_ROW = 240  # some thirty arrays: labels, weights, ranks and influences
# A class below this share of the rows, of which under half is found, gets a note. Round figures.
_RARE_SHARE, _POOR_RECALL = 0.2, 0.5


def evaluation_bytes(rows: int, classes: int) -> int:
    """The memory that `judge` holds between blocks."""
    return rows * (_BYTES_FOR_EACH_ROW + 8 * classes * keeps_scores(rows, classes))


class Judged(NamedTuple):
    """A predictor's answers to labelled rows, and their figures."""

    figures: Figures
    answers: list[Answer]  # in blocks, without their scores and probabilities


def judge(
    predictor: Predictor,
    rows: Rows,
    targets: Targets,
    before_each_block: Callable[[], None] = lambda: None,
    two_classes: bool | None = None,
) -> Judged:
    """Answer the rows. The targets' classes start with the predictor's own.

    `two_classes` says whether the positive class counts. Unset, it does if the predictor has two.
    """
    probable, kept = predictor.has_probabilities, list[Answer]()

    def answer(block: Rows, first_row: int) -> Answer:
        return predictor.answer(block, not probable, probable, first_row)

    def blocks() -> Iterator[tuple[Array, Array]]:
        first_time = not kept
        for each in map_blocks(predictor, rows, answer, before_each_block):
            if first_time:
                kept.append(each._replace(scores=None, probabilities=None))
            scores = each.probabilities if probable else each.scores
            assert scores is not None
            yield each.labels, scores

    truth, weight, classes = targets.y, targets.sample_weight, len(targets.classes)
    if not classes:
        values = np.concatenate([labels for labels, _ in blocks()])
        return Judged(NumberFigures(truth, weight, values), kept)
    two_classes = len(predictor.classes) == 2 if two_classes is None else two_classes
    positive = targets.metric.positive if two_classes else None
    return Judged(ClassFigures(truth, weight, classes, positive, blocks, probable), kept)


def headline(predictor: Predictor, rows: Rows, targets: Targets) -> dict[str, float]:
    """The few figures that a fit's events carry."""
    usual = ("accuracy", "log_loss") if len(targets.classes) else ("rmse", "r2")
    return judge(predictor, rows, targets).figures.defined({*usual, targets.metric.name})


def _flag_figures(figures: ClassFigures, answers: list[Answer]) -> dict[str, float]:
    found = {"ambiguous_share": figures.mean(np.concatenate([a.ambiguous for a in answers]))}
    if flags := [answer.unsure for answer in answers if answer.unsure is not None]:
        sure = ~np.concatenate(flags)
        found["answered_share"] = share = figures.mean(sure)
        if share:
            right = sure & (figures.truth == figures.answers)
            found["answered_accuracy"] = figures.mean(right) / share
    return found


def _curve(curve: Curve) -> model_pb2.Curve:
    return model_pb2.Curve(**{name: values.tolist() for name, values in curve._asdict().items()})


def _add_classes(message: Evaluation, figures: ClassFigures, classes: Array) -> None:
    message.classes.CopyFrom(encode_labels(classes))
    columns = (column.tolist() for column in (*figures.per_class.values(), figures.support))
    message.per_class.extend(
        ClassScores(precision=p, recall=r, f1=f, support=n)
        for p, r, f, n in zip(*columns, strict=True)
    )
    if (confusion := figures.confusion()) is not None:
        message.confusion.extend(confusion.ravel().tolist())
    if figures.positive is not None:
        message.positive.CopyFrom(encode_labels(classes[[figures.positive]]))
    if figures.ranking:
        roc, precision_recall = figures.ranking.curves()
        message.roc.CopyFrom(_curve(roc))
        message.precision_recall.CopyFrom(_curve(precision_recall))
    if reliability := figures.reliability():
        message.reliability.CopyFrom(_curve(reliability))


def _notes(figures: ClassFigures, classes: Array, known: int) -> Iterator[str]:
    """What the figures alone could hide. The model has the first `known` of the classes."""
    shares = figures.support / figures.support.sum()
    if (unknown := shares[known:]).any():
        example = quoted(classes.tolist()[known + int(unknown.argmax())])
        yield (
            f"{unknown.sum():.1%} of the rows have a label that is not one of the model's classes, "
            f"such as {example}. They count as mistakes."
        )
    if np.count_nonzero(shares[:known]) < 2:
        return
    accuracy, majority = figures.value("accuracy"), figures.value("majority_accuracy")
    beside = (
        f"The accuracy is {accuracy:.3f}, and always answering "
        f"{quoted(classes.tolist()[shares.argmax()])} would give {majority:.3f}."
    )
    rare = int(shares[:known].argmin())
    recall = figures.per_class["recall"][rare]
    if known == 2 and shares[rare] < _RARE_SHARE and recall < _POOR_RECALL:
        yield (
            f"{beside} The model finds {recall:.0%} of the rows of "
            f"{quoted(classes.tolist()[rare])}. To find more, give `decide` a least recall or the "
            "costs of mistakes."
        )
    elif accuracy <= majority:
        yield beside


def _interval(figures: Figures, name: str, groups: Array | None) -> Interval | None:
    bounds = uncertainty.interval(figures, name, groups)
    if bounds is None or not all(map(math.isfinite, bounds)):
        return None
    return Interval(low=bounds[0], high=bounds[1])


def _add_headline(message: Evaluation, figures: Figures, name: str, groups: Array | None) -> None:
    """The metric `name` or, if these rows leave it undefined, a plainer one."""
    if not (names := [n for n in (name, "accuracy", "r2", "rmse") if n in message.metrics]):
        return
    message.metric, message.lower_is_better = names[0], names[0] in LOWER_IS_BETTER
    message.baseline = figures.baseline(message.metric)
    if interval := _interval(figures, message.metric, groups):
        message.interval.CopyFrom(interval)


def describe(
    judged: Judged,
    classes: Array,
    known: int,
    ordered: bool,
    metric: str,
    groups: Array | None = None,
) -> Evaluation:
    """Every figure. Whoever answered has the first `known` of the classes."""
    figures, answers = judged
    message = Evaluation(rows=len(figures.truth))
    if isinstance(figures, ClassFigures):
        steps = ["mae"] if ordered and len(classes) == known else []  # a new class has none
        message.metrics.update(figures.defined([*figures.NAMES, *steps]))
        message.metrics.update(_flag_figures(figures, answers))
        _add_classes(message, figures, classes)
        message.notes.extend(_notes(figures, classes, known))
    else:
        message.metrics.update(figures.defined(NumberFigures.NAMES))
    _add_headline(message, figures, metric, groups)
    return message


def validation_evaluation(
    predictor: Predictor, rows: Rows, targets: Targets, ordered: bool, groups: Array | None = None
) -> Evaluation:
    """The evaluation that a version keeps. It has an interval for each metric, not only its own."""
    judged, known = judge(predictor, rows, targets), len(predictor.classes)
    message = describe(judged, targets.classes, known, ordered, targets.metric.name, groups)
    for name in JOB_METRICS.intersection(message.metrics):
        if interval := _interval(judged.figures, name, groups):
            message.intervals[name].CopyFrom(interval)
    return message
