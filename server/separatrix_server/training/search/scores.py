"""A candidate's score on held rows, and the rule by which a search chooses between scores."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.metrics.figures import (
    LOWER_IS_BETTER,
    ClassFigures,
    Figures,
    Metric,
)
from separatrix_server.learning.metrics.uncertainty import standard_error
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.training.evaluation import judge
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import Targets

_DIGITS = 12  # metrics that agree to so many significant digits differ only by rounding
# In standard errors, both conventional: within the first two scores are level, and beyond the
# second one is clearly the better.
_LEVEL, _CLEAR = 1.0, 2.0
_FLAT_GAIN = 0.01  # a round figure: a log loss within this share of the baseline's tells nothing


class Estimate(NamedTuple):
    value: float = math.nan  # NaN where it is undefined
    error: float = math.nan  # the standard error


class Score(NamedTuple):
    """The metric, and the two losses that break its ties. Class weights count only in those."""

    metric: Estimate
    log_loss: Estimate  # undefined without probabilities
    mistakes: Estimate  # the share of wrong labels; the RMSE for a regression
    flat: bool = False  # every row gets one label, and any probabilities hardly differ


def _estimate(figures: Figures, name: str) -> Estimate:
    if not math.isfinite(value := figures.value(name)):
        return Estimate()
    # With one more mistake's variance, a perfect score has an error too.
    one_mistake = (value if name in LOWER_IS_BETTER else 1) / len(figures.truth)
    return Estimate(value, math.hypot(standard_error(figures.influence(name)), one_mistake))


def _mean(values: Array | None, weight: Array) -> Estimate:
    if values is None:
        return Estimate()
    share = weight / weight.sum()
    mean = float(share @ values)
    return Estimate(mean, math.hypot(standard_error(share * (values - mean)), 1 / len(share)))


def _score_of(figures: Figures, held: Targets) -> Score:
    metric = _estimate(figures, held.metric.name)
    if not isinstance(figures, ClassFigures):
        return Score(metric, Estimate(), _estimate(figures, "rmse"))
    losses, wrong = figures.row_values("log_loss"), figures.truth != figures.answers
    flat = figures.has_one_answer and (
        losses is None or figures.mean(losses) >= (1 - _FLAT_GAIN) * figures.baseline("log_loss")
    )
    return Score(metric, _mean(losses, held.weight), _mean(wrong, held.weight), flat)


def score(predictor: Predictor, held: Subset) -> Score:
    """Score a predictor that has the held rows' classes."""
    with held.naming_rows():
        return _score_of(judge(predictor, held.rows, held.targets).figures, held.targets)


def score_of_probabilities(probabilities: Array, held: Targets) -> Score:
    """The score of (rows, classes) probabilities, and of their likeliest labels."""
    return _score_of(held.metric.figures(held.y, held.sample_weight, probabilities), held)


def score_of_constant(label: int, held: Targets) -> Score:
    """The score of always answering one class, with no doubt."""
    certain = np.tile(np.arange(len(held.classes)) == label, (len(held.y), 1)) * 1.0
    # That log loss would be the same for every candidate, and would drown the other folds'.
    return score_of_probabilities(certain, held)._replace(log_loss=Estimate())


def _pooled(estimates: Sequence[Estimate]) -> Estimate:
    if not (defined := [each for each in estimates if not math.isnan(each.value)]):
        return Estimate()
    values, errors = zip(*defined, strict=True)
    return Estimate(fmean(values), math.hypot(*errors) / len(defined))


def mean_score(scores: Sequence[Score]) -> Score:
    """Each figure's mean over the folds on which it is defined."""
    return Score(
        _pooled([each.metric for each in scores]),
        _pooled([each.log_loss for each in scores]),
        _pooled([each.mistakes for each in scores]),
        all(each.flat for each in scores),
    )


def rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")


def order(scores: Sequence[Score], metric: Metric) -> list[int]:
    """The scores' indices, the best first.

    A tie goes to the lower log loss if all have one, then to the fewer mistakes, then to the first.
    """
    by_log_loss = not any(math.isnan(each.log_loss.value) for each in scores)

    def losses(index: int) -> list[float]:
        figure, log_loss, mistakes, _ = scores[index]
        values = metric.as_loss(figure.value), log_loss.value if by_log_loss else 0, mistakes.value
        return [math.inf if math.isnan(value) else rounded(value) for value in values]

    return sorted(range(len(scores)), key=losses)


def _clearly_better(one: Score, other: Score) -> bool:
    ours, theirs = one.log_loss, other.log_loss
    if math.isnan(ours.value + theirs.value):
        ours, theirs = one.mistakes, other.mistakes
    return ours.value < theirs.value - _CLEAR * max(ours.error, theirs.error)


def best(scores: Sequence[Score], metric: Metric) -> int:
    """The index of the score to choose: by a metric that the caller named, simply the best.

    AUC sees only the order of the rows. A model that is penalised until it gives one label to all
    can rank as well as any, and lead by chance. So by default such a model has to lead clearly.
    And of those that are level, one is passed over if another's answers are clearly better.
    """
    ranked = order(scores, metric)
    if metric.named:
        return ranked[0]

    def within(errors: float, indices: list[int]) -> list[int]:
        first = scores[indices[0]].metric
        least = first.value - errors * first.error
        return indices[:1] + [at for at in indices[1:] if scores[at].metric.value >= least]

    telling = [index for index in within(_CLEAR, ranked) if not scores[index].flat]
    level = within(_LEVEL, telling or ranked)
    unbeaten = (i for i in level if not any(_clearly_better(scores[j], scores[i]) for j in level))
    return next(unbeaten, level[0])
