"""The best few classes of each row."""

import numpy as np

from separatrix_server.errors import NotPossible
from separatrix_server.features.encoder import Rows
from separatrix_server.predictor.predictor import Answer, Predictor

_MOST_PASSES = 8  # up to about here, one pass for each place is quicker than sorting every class


def top_count(predictor: Predictor, top: int) -> int:
    """How many classes a caller who asks for `top` gets. One that was never learned is not one."""
    return min(top, len(predictor.learned))


def answer_with_top(
    predictor: Predictor,
    rows: Rows,
    scores: bool,
    probabilities: bool,
    top: int,
    first_row: int = 0,
) -> Answer:
    """An answer with each row's best classes, by probability or else by score.

    A tie goes to the earlier class.
    """
    if not len(predictor.classes):
        raise NotPossible("`top` is for classifiers, and this model predicts numbers", "NO_CLASSES")
    by_probability, top = predictor.has_probabilities, top_count(predictor, top)
    answer = predictor.answer(
        rows, scores or not by_probability, probabilities or by_probability, first_row
    )
    merit = answer.probabilities if by_probability else answer.scores
    assert merit is not None
    left, each = merit[:, predictor.learned], np.arange(len(merit))
    if top > _MOST_PASSES or len(merit) == 1:
        places = np.argsort(-left, axis=1, kind="stable")[:, :top]
    else:
        places = np.empty((len(merit), top), np.int64)
        for place in range(top):
            places[:, place] = left.argmax(axis=1)
            left[each, places[:, place]] = -np.inf
    best = predictor.learned[places]
    return answer._replace(
        scores=answer.scores if scores else None,
        probabilities=answer.probabilities if probabilities else None,
        top_labels=best,
        top_probabilities=merit[each[:, None], best] if by_probability else None,
    )
