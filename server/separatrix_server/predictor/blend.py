"""A blend of classifiers: the logarithmic pool of their probabilities.

    score(class) = bias(class) + Σ weight[m] · log p[m](class)   over the members m
    probabilities = softmax(scores)

The weights need not add up to 1. A larger sum sharpens the answer and a smaller one softens it, so
fitting them on held-out rows also calibrates the blend.
"""

from collections.abc import Sequence

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import Encoder, Rows
from separatrix_server.features.sentences.encoder import sharing_vectors
from separatrix_server.learning.decisions import decide_by_scores
from separatrix_server.learning.schema import ColumnSchema
from separatrix_server.numerics.arrays import Array, are_within
from separatrix_server.numerics.jit import jit_unmanaged
from separatrix_server.numerics.softmax import softmax
from separatrix_server.predictor.predictor import Answer, Leaf, Predictor

# A tree or a vote can give a class exactly 0. Without a floor it would overrule every other member.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
_MOST_WEIGHT = 1e6  # a bound, so that no score overflows


@jit_unmanaged
def _add_logs(probabilities: Array, weight: float, total: Array) -> None:
    """Compiled, since numpy's four calls would take longer than a small model does for one row."""
    for row in range(len(total)):
        for label in range(total.shape[1]):
            total[row, label] += weight * np.log(max(probabilities[row, label], LEAST_PROBABILITY))


class Blend(Predictor):
    """Pools the probabilities of members that have the same classes and take the same rows.

    `weights` is (members,) float64, and `bias` has a float64 for each class that is learned.
    """

    has_probabilities = True

    def __init__(
        self, members: Sequence[Predictor], weights: Array, bias: Array | None = None
    ) -> None:
        _check(members, weights)
        self.members, self.weights = tuple(members), weights
        self.classes, self.inputs = members[0].classes, members[0].inputs
        self.features = sum(member.features for member in members)
        self.row_cost = sum(member.row_cost for member in members)
        self.encoding_cost = max(member.encoding_cost for member in members)
        self.columns = tuple(map(_merged, zip(*(m.columns for m in members), strict=True)))
        self.learned = np.unique(np.concatenate([member.learned for member in members]))
        self._start = np.full(len(self.classes), -np.inf)  # a class that no member knows stays so
        self.bias = np.zeros(len(self.learned)) if bias is None else bias
        is_bounded = self.bias.dtype == np.float64 and (np.abs(self.bias) <= _MOST_WEIGHT).all()
        if not is_bounded or self.bias.shape != self.learned.shape:
            raise InvalidInput("a blend needs a finite bias for each class that it has learned")
        self._start[self.learned] = self.bias

    def answer(
        self, rows: Rows, scores: bool = False, probabilities: bool = False, first_row: int = 0
    ) -> Answer:
        if not self.encoding_cost:
            return self._answer(rows, scores, probabilities, first_row)
        with sharing_vectors():
            return self._answer(rows, scores, probabilities, first_row)

    def _answer(self, rows: Rows, scores: bool, probabilities: bool, first_row: int) -> Answer:
        total = np.empty((rows.shape[0], len(self._start)))
        total[:], filled, unseen, unsure, unreadable = self._start, 0, 0, None, 0
        for member, weight in zip(self.members, self.weights.tolist(), strict=True):
            own = member.answer(rows, False, True, first_row)
            assert own.probabilities is not None
            _add_logs(own.probabilities, weight, total)
            # The members meet the same gaps, so a sum would count each several times.
            filled, unseen = max(filled, own.filled), max(unseen, own.unseen)
            if own.unsure is not None:  # a text is unreadable only if no member can read it
                unreadable = own.unreadable if unsure is None else min(unreadable, own.unreadable)
                unsure = own.unsure if unsure is None else unsure & own.unsure
        labels, _, ambiguous = decide_by_scores(total)
        pooled = softmax(total) if probabilities else None
        raw = total if scores else None
        return Answer(labels, ambiguous, raw, pooled, filled, unseen, unsure, unreadable=unreadable)

    def row_bytes(self, rows: Rows) -> int:
        """The members answer in turn. The sum and its softmax are held meanwhile."""
        return max(member.row_bytes(rows) for member in self.members) + 2 * 8 * len(self.classes)

    def leaves(self, encoder: Encoder | None = None) -> list[Leaf]:
        return [
            leaf._replace(prefix=member_prefix(index) + leaf.prefix)
            for index, member in enumerate(self.members)
            for leaf in member.leaves(encoder)
        ]


def member_prefix(index: int) -> str:
    """What the names of a member's arrays start with."""
    return f"members.{index}."


def _check(members: Sequence[Predictor], weights: Array) -> None:
    if weights.dtype != np.float64 or weights.shape != (len(members),):
        raise InvalidInput("a blend needs one weight for each of its members")
    if not (are_within(weights, 0, _MOST_WEIGHT) and weights.any()):
        raise InvalidInput(f"a blend's weights must be from 0 to {_MOST_WEIGHT:,.0f}, not all 0")
    if not all(member.has_probabilities and len(member.classes) for member in members):
        raise InvalidInput("each member of a blend must be a classifier with probabilities")
    if not all(np.array_equal(member.classes, members[0].classes) for member in members):
        raise InvalidInput("the members of a blend must have the same classes")
    if len({(m.inputs, *(column.name for column in m.columns)) for m in members}) > 1:
        raise InvalidInput("the members of a blend must take the same columns")


def _merged(same_column: Sequence[ColumnSchema]) -> ColumnSchema:
    """A column as the first member that uses it reads it, with the features of all."""
    first = next((column for column in same_column if column.type != "ignore"), same_column[0])
    return first._replace(features=sum(column.features for column in same_column))
