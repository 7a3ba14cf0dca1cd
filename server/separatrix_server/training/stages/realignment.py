"""Moves a parent's held answers to the scale of its updated model.

An update can stretch and shift all of a model's scores: a perceptron's weights grow, and rows with
other class weights move the odds. A threshold that stayed put would then break its promise. Both
models answer the version's synthetic rows, and the held scores get the stretch, and the shift for
each class, that give the parent's answers there the spread and the means of the child's.
"""

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.softmax import softmax
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.stages import Encode
from separatrix_server.training.stages.held_answers import outputs_of

_LEAST_ROWS = 16  # a round figure: fewer synthetic rows would give too rough a spread
_LEAST_PROBABILITY = 1e-300


def _centred(outputs: Array, core: Predictor) -> Array:
    """Scores or log probabilities of the learned classes, less each row's mean."""
    scores = outputs[:, core.learned]
    if core.has_probabilities:
        scores = np.log(np.maximum(scores, _LEAST_PROBABILITY))
    centred: Array = scores - scores.mean(axis=1, keepdims=True)
    return centred


def _synthetic_scores(core: Predictor) -> Array | None:
    """None if they show no scale: the rows are too few, or the probabilities are votes."""
    if not (isinstance(core, Encode) and core.background):
        return None
    is_voted = core.leaves()[0].model.kind == "neighbours"
    scores = _centred(outputs_of(core.then, core.background.rows), core)
    return None if is_voted or len(scores) < _LEAST_ROWS or not scores.var(0).any() else scores


def realigned(held: HeldAnswers, parent: Predictor, child: Predictor) -> HeldAnswers | None:
    """The answers as the child would give them, if that can be told. Both are cores."""
    before, after = _synthetic_scores(parent), _synthetic_scores(child)
    if before is None or after is None:
        return None
    stretch = np.sqrt(after.var(axis=0).sum() / before.var(axis=0).sum())
    scores = (_centred(held.outputs, parent) - before.mean(axis=0)) * stretch + after.mean(axis=0)
    if not np.isfinite(scores).all():
        return None
    outputs = np.array(held.outputs)
    outputs[:, child.learned] = softmax(scores) if child.has_probabilities else scores
    return held._replace(outputs=outputs)
