"""Gives a weighed blend the neighbourhoods that its out-of-fold errors call for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from separatrix_server.features.encoder import Reading
from separatrix_server.features.origins import columns_of
from separatrix_server.learning.sampling import Split
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.training.auto.assembly import Term
from separatrix_server.training.auto.neighbourhoods import BlendAnswers, find_neighbourhoods
from separatrix_server.training.auto.stacking import Stack
from separatrix_server.training.environment import Environment
from separatrix_server.training.preparation import Prepared, prepare
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.search.leaderboard import Entry
from separatrix_server.training.splits.subset import Subset

_MOST_ROWS = 200_000  # that are encoded once more. A round figure, above what a model can keep


class Correction(NamedTuple):
    prepared: Prepared  # the encoding that its terms take
    terms: list[Term]
    notes: list[str]


def _notes(terms: list[Term], before: float, after: float, is_in_time: bool) -> list[str]:
    """What is kept, and how much of the figure rests on it. The two numbers are log losses."""
    rows = terms[0].model.arrays["positions"].shape[1]
    kept = (
        f"Rows that resemble each other tend to share a class, so it keeps {rows:,} training rows "
        "to compare new ones with. The parameter neighbourhoods=false keeps none."
    )
    gain = f"Those rows took its out-of-fold log loss from {before:.3g} to {after:.3g}."
    caution = (
        " Rows of new groups or later times may not gain that. If yours will be such, name the "
        "group_column or time_column."
    )
    return [kept, gain if is_in_time else gain + caution]


def _for_comparing(recipe: Recipe) -> Recipe:
    """An encoding that keeps each category's values apart, and leaves out texts and vectors."""
    readings = recipe.encoding.readings and tuple(
        Reading("ignore") if reading.type in ("text", "vector") else reading
        for reading in recipe.encoding.readings
    )
    options = replace(recipe.encoding, takes=("sparse", "gaps"), readings=readings)
    return replace(recipe, encoding=options)


def _importances(stack: Stack, trees: Entry) -> Array:
    """The importance of each column, by what the splits on it gained."""
    gains = stack.models.fits[trees][0].model.arrays["feature_importances"]
    schema = stack.models.encoding(trees.recipe).prepared.encoder.schema
    return np.bincount(columns_of(schema, np.arange(len(gains))), gains)


def _rows_to_compare(stack: Stack, where: Environment) -> tuple[Subset, BlendAnswers]:
    """The answered rows and some of the others, and the blend's answers among those."""
    sample, models = stack.sample, stack.models
    drawn = np.random.default_rng(0).choice(sample.size, min(sample.size, _MOST_ROWS), False)
    rows = np.union1d(drawn, stack.rows)
    # Every class must stay, or the classes would be numbered otherwise.
    rows = np.union1d(rows, np.unique(sample.targets.y, return_index=True)[1])
    splits = [Split(*(np.flatnonzero(np.isin(rows, p)) for p in split)) for split in models.splits]
    folds = np.repeat(stack.folds, [len(models.answered[fold]) for fold in stack.folds])
    held = BlendAnswers(splits, rows.searchsorted(stack.rows), folds, stack.probabilities)
    return sample.take(rows, where.scratch), held


def correct(stack: Stack, where: Environment) -> Correction | None:
    """The correction, if one helps. The stack's out-of-fold answers then include it."""
    boosted = [e for e in stack.board.entries if e.recipe.name == "gradient_boosting"]
    trees = next((entry for entry in boosted if entry in stack.models.fits), None)
    if not (trees and stack.folds) or where.interruption():
        return None
    recipe = _for_comparing(trees.recipe)
    types = {reading.type for reading in recipe.encoding.readings or ()}
    if not (types - {"ignore"} or isinstance(stack.sample.rows, np.ndarray)):
        return None
    sample, held = _rows_to_compare(stack, where)
    prepared = prepare(recipe, sample, ThreadExecutor())
    problem = prepared.problem
    if "date" in types:  # as new rows will be, with no time withheld
        problem = replace(problem, x=prepared.encoder.encode(sample.rows).x)
    importances = _importances(stack, trees)
    held, terms = find_neighbourhoods(problem, held, importances, where.interruption)
    if not terms:
        return None
    before, is_in_time = stack.score.log_loss.value, sample.splitter.times is not None
    stack.set_answers(held.probabilities)
    notes = _notes(terms, before, stack.score.log_loss.value, is_in_time)
    return Correction(prepared, terms, notes)
