"""Finds answers like those that a version will give to new rows, with no further fit.

A model is more often right, and more confident, on the rows that it learned from. So the choice is,
in order: the held answers that the version keeps; those that its algorithm had anyway, such as a
forest's out-of-bag votes; and answers to training rows, if the model is too simple to fit their
noise or that can be corrected for. Failing those, the profile has only a rough mix of labels.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from separatrix.v1.model_pb2 import ModelVersion
from separatrix_server.learning.contract import Outcome
from separatrix_server.learning.solvers.glm.leave_one_out import left_out_probabilities
from separatrix_server.learning.solvers.glm.objective import Penalty
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix
from separatrix_server.numerics.columns import widen
from separatrix_server.predictor.decide import Decide
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.profile.answers import AnswerProfile, Basis
from separatrix_server.predictor.profile.inputs import InputProfile
from separatrix_server.predictor.profile.profile import Profile
from separatrix_server.storage.mapped import gather
from separatrix_server.training.preparation import ParentVersion, Prepared
from separatrix_server.training.profile.inputs import draw, values_in_a_row
from separatrix_server.training.stages.decisions import answered, evidence_of, without_encoding
from separatrix_server.training.stages.held_answers import most_kept, outputs_of
from separatrix_server.training.targets import in_effective_rows

_FEWEST_ROWS = 100  # fewer leave an accuracy in doubt by over ten points
# The kinds of model that have about one parameter for each feature and class.
_SIMPLE = ("linear", "correctable", "discriminant", "centroid", "gaussian", "presence", "ordinal")
# With so many rows for each parameter, accuracy on training rows is within about a point of that on
# new ones: on public tables the difference was about half of the parameters' share of the rows.
# From the second figure, the difference is not worth the time of correcting for it.
_ROWS_FOR_A_PARAMETER, _ROWS_FOR_NO_CORRECTION = 40, 150
# Round figures for the work of answering training rows, in the unit of `row_cost`: some
# milliseconds for a simple model, and about one where they give only a rough mix of labels.
_SIMPLE_WORK, _ROUGH_WORK, _MOST_ROUGH_ROWS = 4e6, 2e6, 1000
_FEWEST_SIMPLE_ROWS = 2000
_MOST_CORRECTED_VALUES = 2**20  # a round bound on the time and memory of the correction
_MOST_GROWTH = 1.1  # of a model's rows by updates, after which its old answers no longer serve
_RANKING_STEPS, _RANKING_REACH = 32, 8  # cells in a unit of log odds, and how many units each way


class ModelFit(NamedTuple):
    """One model's fit."""

    prepared: Prepared
    outcome: Outcome


def _calibrated(predictor: Predictor, basis: Basis, reference: HeldAnswers) -> AnswerProfile:
    """The profile of a core's outputs, whose weights are in effective rows, under the stages."""
    learned = np.array(predictor.learned, np.int64)
    outputs, labels, _, _ = answered(reference, evidence_of(predictor).curves, learned)
    if isinstance(predictor, Decide):
        labels = predictor.rule.apply(outputs, labels, learned)[0]
    is_right = labels == reference.truth
    return AnswerProfile.calibrated(predictor, basis, (labels, outputs), is_right, reference.weight)


def _from_kept(predictor: Predictor, record: ModelVersion) -> AnswerProfile | None:
    """The profile of the larger set of kept answers. An ancestor's are of another model."""
    held, _, validation = evidence_of(predictor)
    kept = filter(None, (validation, None if record.decisions.held_from == "ancestor" else held))
    if not (best := max(kept, key=lambda answers: len(answers.truth), default=None)):
        return None
    weight = in_effective_rows(best.weight)
    is_enough = weight.sum() >= _FEWEST_ROWS
    return _calibrated(predictor, "held", best._replace(weight=weight)) if is_enough else None


def _ranking(reference: HeldAnswers) -> Array:
    """(cells, 3): in each cell of log odds, the mean probability and each class's weight."""
    second, reach = reference.outputs[:, 1], _RANKING_REACH
    cells = ((logit(second).clip(-reach, reach) + reach) * _RANKING_STEPS).astype(np.int64)
    sums = np.array(
        [
            np.bincount(cells, reference.weight * own)
            for own in (second, 1 - reference.truth, reference.truth)
        ]
    ).T
    sums = sums[sums[:, 1:].any(axis=1)]
    sums[:, 0] = np.minimum(1, sums[:, 0] / sums[:, 1:].sum(axis=1))
    return sums.astype(np.float32)


def _from_ranking(predictor: Predictor, old: AnswerProfile) -> AnswerProfile:
    second, weight = old.ranking[:, 0].repeat(2).astype(np.float64), old.ranking[:, 1:].ravel()
    outputs, truth = np.column_stack([1 - second, second]), np.arange(len(second)) % 2
    found = _calibrated(
        predictor, old.basis, HeldAnswers(outputs, truth, weight.astype(np.float64))
    )
    return replace(found, ranking=old.ranking)


def _rows_of(x: Matrix, rows: Array) -> Matrix:
    return as_matrix(gather(x, rows) if isinstance(x, np.ndarray) else x[rows])


def _reference(prepared: Prepared, rows: Array, outputs: Array, effective: float) -> HeldAnswers:
    """Answers to rows that were drawn by weight, from outputs for the learned classes or all."""
    if outputs.shape[1] < len(prepared.classes):
        outputs = widen(outputs, prepared.learned, len(prepared.classes))
    truth = prepared.learned[prepared.problem.y[rows]]
    return HeldAnswers(outputs, truth, np.full(len(rows), effective / len(rows)))


def _algorithm_held(fitted: ModelFit, has_groups: bool) -> HeldAnswers | None:
    prepared, held = fitted.prepared, fitted.outcome.held
    if not held or not len(held.rows) or (has_groups and held.splits_groups):
        return None
    most = most_kept(len(prepared.classes))
    chosen, effective = draw(prepared.sample_weight[held.rows], most, prepared.problem.seed)
    outputs = held.probabilities[chosen].astype(np.float64)
    outputs /= outputs.sum(axis=1, keepdims=True)
    return _reference(prepared, held.rows[chosen], outputs, effective)


def _training(fitted: ModelFit, record: ModelVersion) -> HeldAnswers | None:
    """Answers to training rows, if they are like those to new rows or can be made so."""
    prepared, model = fitted.prepared, fitted.outcome.model
    problem, params = prepared.problem, prepared.recipe.params
    width = values_in_a_row(problem.x)
    rows_each = record.rows / ((problem.x.shape[1] + 1) * (problem.classes - 1))
    affordable = max(int(_SIMPLE_WORK / model.row_cost(width)), _FEWEST_SIMPLE_ROWS)
    most = min(most_kept(len(prepared.classes)), affordable)
    is_plain = model.kind in _SIMPLE and rows_each >= _ROWS_FOR_A_PARAMETER
    is_corrected = (
        prepared.recipe.name == "logistic"
        and not (problem.parent or record.group_column)
        and rows_each < _ROWS_FOR_NO_CORRECTION
        and min(most, len(problem.y)) * width <= _MOST_CORRECTED_VALUES
    )
    if not (is_plain or is_corrected):
        return None
    (rows, effective), outputs = draw(prepared.sample_weight, most, problem.seed), None
    x = problem.x if len(problem.y) == len(rows) == effective else _rows_of(problem.x, rows)
    if is_corrected:
        penalty = Penalty.named(params["penalty"], params["c"] or 1.0)
        outputs = left_out_probabilities(problem, model, penalty, rows, x)
    if outputs is None and is_plain:
        outputs = outputs_of(prepared.scorer(model), x)
    return None if outputs is None else _reference(prepared, rows, outputs, effective)


def _rough(predictor: Predictor, prepared: Prepared) -> AnswerProfile:
    """The mix of labels on training rows. A model that is slow to ask is taken to be right."""
    problem, stages = prepared.problem, without_encoding(predictor)
    affordable = int(
        _ROUGH_WORK / predictor.row_cost * problem.x.shape[1] / values_in_a_row(problem.x)
    )
    is_slow = affordable < min(_FEWEST_ROWS, len(problem.y))
    most = _MOST_ROUGH_ROWS if is_slow else min(affordable, _MOST_ROUGH_ROWS)
    rows, effective = draw(prepared.sample_weight, most, problem.seed)
    if is_slow:
        labels = prepared.learned[problem.y[rows]]
    else:
        labels = stages.answer(_rows_of(problem.x, rows)).labels
    counts = np.bincount(labels, minlength=len(predictor.classes))
    return AnswerProfile.of_labels(counts * (effective / len(rows)))


def _from_fit(predictor: Predictor, record: ModelVersion, fitted: ModelFit) -> AnswerProfile:
    prepared, model = fitted.prepared, fitted.outcome.model
    if not len(predictor.classes):
        most = min(most_kept(1), _FEWEST_SIMPLE_ROWS + int(_SIMPLE_WORK / predictor.row_cost))
        rows, effective = draw(prepared.sample_weight, most, prepared.problem.seed)
        values = model.decide(_rows_of(prepared.problem.x, rows)).labels
        return AnswerProfile.of_values(values, effective)
    # Coupled planes and calibrated scores are not what the bare model gives.
    if (
        len(prepared.problem.y) < _FEWEST_ROWS
        or predictor.has_probabilities != model.has_probabilities
    ):
        return _rough(predictor, prepared)
    held = _algorithm_held(fitted, bool(record.group_column))
    reference = held or _training(fitted, record)
    if not reference or reference.weight.sum() < _FEWEST_ROWS - 0.5:
        return _rough(predictor, prepared)
    found = _calibrated(predictor, "held" if held else "training", reference)
    has_ranking = len(predictor.classes) == 2 and model.has_probabilities
    return replace(found, ranking=_ranking(reference)) if has_ranking else found


def _unknown(predictor: Predictor) -> AnswerProfile:
    return AnswerProfile.of_labels(np.zeros(len(predictor.classes)))


def _still_serves(predictor: Predictor, record: ModelVersion, parent: ParentVersion) -> bool:
    """Whether the parent's answers are like the update's. A perceptron's can change at one row."""
    old = parent.predictor
    return (
        old.profile is not None
        and record.rows <= _MOST_GROWTH * old.profile.rows
        and np.array_equal(predictor.classes, old.classes)
        and (predictor.has_probabilities or not len(old.profile.answers.offsets))
    )


def with_profile(
    predictor: Predictor,
    record: ModelVersion,
    inputs: InputProfile | None,
    fitted: ModelFit | None = None,
    parent: ParentVersion | None = None,
) -> Predictor:
    """A new version's predictor, with its profile. A blend has no one fit."""
    if inputs is None:
        return predictor
    answers = _from_kept(predictor, record)
    if not answers and parent and _still_serves(predictor, record, parent):
        assert parent.predictor.profile
        return replace(parent.predictor.profile, inputs=inputs).on(predictor)
    # A few validation rows are noisier than the fit's own answers, but only they are later in time.
    are_few = answers and answers.rows < _FEWEST_SIMPLE_ROWS and not record.time_column
    if fitted and (not answers or (are_few and record.decisions.held_from != "folds")):
        with np.errstate(all="ignore"):
            own = _from_fit(predictor, record, fitted)
        if not answers or (own.basis != "rough" and own.rows > answers.rows):
            answers = own
    return Profile(inputs, answers or _unknown(predictor), record.rows).on(predictor)


def _labelling(predictor: Predictor) -> object:
    """All that a revision can change of how labels and confidence come about."""
    is_calibrated = evidence_of(predictor).curves is not None
    if not isinstance(predictor, Decide):
        return is_calibrated, -1, 0.0, []
    return is_calibrated, *predictor.rule[:2], predictor.rule.costs.tolist()


def with_revised_profile(child: Predictor, record: ModelVersion, parent: Predictor) -> Predictor:
    """A revision's predictor, with its parent's profile of inputs and its own of answers."""
    if not (old := parent.profile):
        return child
    answers = _from_kept(child, record)
    if not answers and _labelling(child) == _labelling(parent):
        answers = old.answers
    elif not answers and len(old.answers.ranking):
        answers = _from_ranking(child, old.answers)
    return replace(old, answers=answers or _unknown(child)).on(child)
