"""Gathers a model's answers to held rows, and bounds how many of them are kept."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.blocks import map_blocks
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.training.splits.subset import Subset

# More rows make a promise tighter, and a version's file larger. At these round figures a share has
# a standard error of 0.005 at most, and the answers take 280 kB for two classes and 8 MB at most.
_MOST_ROWS, _MOST_OUTPUTS = 10_000, 2**20
# So many times as many rows are answered, so that those of a rare class can be kept in their place.
_ANSWERED_FOR_EACH_KEPT = 16
_MOST_ANSWERED_OUTPUTS = 2**22


def most_kept(classes: int) -> int:
    """The most held answers that a version keeps."""
    return min(_MOST_ROWS, max(1, _MOST_OUTPUTS // classes))


def outputs_of(predictor: Predictor, rows: Rows, first_row: int = 0) -> Array:
    """The predictor's probabilities if it has them, or else its scores."""
    probable = predictor.has_probabilities
    answer = predictor.answer(rows, not probable, probable, first_row)
    outputs = answer.probabilities if probable else answer.scores
    assert outputs is not None
    return outputs


def _priorities(held: HeldAnswers) -> Array:
    """How much each row is worth keeping: more if it is heavy, or rare, or taken for a rare one.

    The last are the rows on which a precision turns.
    """
    rows, classes = held.outputs.shape
    counts = np.bincount(held.truth, minlength=classes)
    priority: Array = 1 / rows + 1 / (classes * counts[held.truth]) / 2
    if classes == 2:
        rare = counts.argmin()
        rank = np.argsort(np.argsort(held.outputs[:, 1 - rare] - held.outputs[:, rare]))
        priority = np.maximum(priority, 1 / (4 * (rank + 1 + counts[rare])))
    return priority * (held.weight / held.weight.max())


def _thinned(held: HeldAnswers, most: int, seed: int) -> HeldAnswers:
    """At most so many rows, in a random order, weighted so that every sum is right on average.

    This is priority sampling (Duffield, Lund and Thorup, 2007).
    """
    random = np.random.default_rng(seed)
    if len(held.truth) <= most:
        return held.of(random.permutation(len(held.truth)))
    priority = _priorities(held)
    keys = priority / (1 - random.random(len(priority)))
    order = np.argpartition(-keys, most)
    chosen = random.permutation(order[:most])
    kept = held.of(chosen)
    return kept._replace(weight=kept.weight * np.maximum(1, keys[order[most]] / priority[chosen]))


def answer_held(
    predictor: Predictor, data: Subset, most: int, seed: int, scratch: Path, oversample: bool = True
) -> HeldAnswers | None:
    """The answers to at most so many of the rows, or None if no row can serve.

    A row of a class that the model never learned says nothing of its scores, and is left out.
    """
    targets = data.targets
    usable = np.flatnonzero(np.isin(targets.y, predictor.learned) & (targets.sample_weight > 0))
    if not len(usable):
        return None
    limit = most * _ANSWERED_FOR_EACH_KEPT if oversample else most
    limit = min(limit, _MOST_ANSWERED_OUTPUTS // len(predictor.classes))
    if len(usable) > limit:
        usable = np.sort(np.random.default_rng(seed).choice(usable, limit, replace=False))
    some = data.take(usable, scratch)
    with some.naming_rows():
        blocks = map_blocks(predictor, some.rows, partial(outputs_of, predictor))
        outputs = np.concatenate(list(blocks))
    if not (finite := np.isfinite(outputs)).all():  # a class that the model lacks scores -inf
        outputs[~finite] = outputs[finite].min()
    truth, weight = targets.y[usable].astype(np.int32), targets.sample_weight[usable]
    return _thinned(HeldAnswers(outputs, truth, weight.astype(np.float64)), most, seed)


def combine_answers(parts: Sequence[HeldAnswers | None], seed: int) -> HeldAnswers | None:
    """The answers of several folds as one bounded set."""
    if not (present := [part for part in parts if part]):
        return None
    whole = HeldAnswers(*map(np.concatenate, zip(*present, strict=True)))
    return _thinned(whole, most_kept(whole.outputs.shape[1]), seed)
