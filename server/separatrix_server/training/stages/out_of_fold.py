"""Out-of-fold answers for one recipe, from as few folds as settle its stages."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.contract import Report
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.training.environment import Environment
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.search.side_by_side import side_by_side
from separatrix_server.training.search.trials import (
    LEAST_TRAINED_SHARE,
    CrossValidation,
    Trial,
    TrialResult,
    representative,
)
from separatrix_server.training.stages.held_answers import combine_answers, most_kept

_PART = "out-of-fold answers"
# Each fold costs a fit, so they end once they have given the rows that are wanted, and so many
# of the rarer of two classes for each of those. It is a round figure: 10,000 rows then hold 1,000,
# which give a recall to a standard error of 0.016 at most.
_RARE_SHARE = 0.1
_MOST_SEARCH_OUTPUTS = 2**24  # 128 MB


class OutOfFold(NamedTuple):
    held: HeldAnswers | None
    failure: str = ""  # why a fold gave none


def kept_by_a_search(candidates: int, classes: int, folds: int) -> int:
    """How many answers each trial keeps. None are kept if all the candidates' would be too many."""
    most = most_kept(classes)
    return math.ceil(most / folds) if candidates * most * classes <= _MOST_SEARCH_OUTPUTS else 0


def from_search(results: Sequence[TrialResult], rows: int, seed: int) -> HeldAnswers | None:
    """The answers that a search's trials kept, for a final fit on so many rows."""
    informed = (r for r in results if r.trained_rows >= LEAST_TRAINED_SHARE * rows)
    return combine_answers([r.answers for r in sorted(informed, key=lambda r: r.trial.fold)], seed)


def _folds_to_run(validation: CrossValidation, wanted: int) -> list[int]:
    """As few folds as hold the rows that are wanted."""
    targets, splits = validation.data.targets, validation.data.splitter.folds(validation.folds)
    chosen, counts = [], np.zeros(len(targets.classes))
    for fold in representative(splits):
        chosen.append(fold)
        counts += np.bincount(targets.y[splits[fold].held], minlength=len(counts))
        if counts.sum() >= wanted and (len(counts) > 2 or counts.min() >= _RARE_SHARE * wanted):
            break
    return chosen


def out_of_fold(
    validation: CrossValidation, recipe: Recipe, wanted: int, where: Environment
) -> OutOfFold:
    """Answers to about `wanted` rows or more."""
    most = most_kept(len(validation.data.targets.classes))
    trials = [Trial(0, recipe, fold) for fold in _folds_to_run(validation, min(wanted, most))]
    validation = replace(validation, kept_rows=most, scored=False)
    results: list[TrialResult] = []
    for result in side_by_side(validation.run, trials, where):
        results.append(result)
        if result.answers:
            figures = {"fold": result.trial.fold + 1, "folds": len(trials)}
            where.log([Report(len(results), figures | {"rows": result.trained_rows}, _PART)])
    results.sort(key=lambda result: result.trial.fold)  # the same seed gives the same stages
    held = combine_answers([result.answers for result in results], recipe.seed)
    return OutOfFold(held, next((result.failure for result in results if result.failure), ""))
