"""The metrics of `figures`, for rows that are read from disk in blocks.

They are running sums, but for the ranks and an interval, which take a few numbers for each row.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from separatrix_server.learning.metrics.figures import (
    Block,
    ClassFigures,
    NumberFigures,
    concatenated,
)
from separatrix_server.learning.metrics.streamed_ranking import StreamedRanking
from separatrix_server.numerics.arrays import Array


class AnsweredRows(Protocol):
    rows: int

    def blocks(self, classes: Iterable[int] | None = None) -> Iterator[Block]:
        """Read the rows from the first, with the scores of these classes, or else of all."""


class _BlockFigures(ClassFigures):
    """One block's rows with the totals of all the rows, so its influences are on their metrics."""

    @np.errstate(invalid="ignore")  # a block may have no weight
    def __init__(self, block: Block, whole: ClassFigures) -> None:
        answered, probable = [(block.answers, block.scores)], whole.has_probabilities
        super().__init__(block.truth, block.weight, 0, whole.positive, lambda: answered, probable)
        self._whole, self.share = whole, block.weight / whole.weight.sum()
        self.support, self._predicted = whole.support, whole._predicted
        self.per_class = whole.per_class

    def value(self, name: str) -> float:
        return self._whole.value(name)


class StreamedClassFigures(ClassFigures):
    """The metrics of a classifier, which reads the rows again for whatever needs their scores.

    Its own rows are the distinct (truth, answer, flags), each with the summed weight of its like.
    """

    def __init__(
        self, source: AnsweredRows, classes: int, positive: int | None, has_probabilities: bool
    ) -> None:
        self._source, shape = source, (classes, classes, 256)
        weights = Counter[int]()
        for truth, weight, answers, flags, _ in source.blocks([]):
            cells = np.ravel_multi_index((truth, answers, flags), shape)
            distinct, codes = np.unique(cells, return_inverse=True)
            weights.update(dict(zip(distinct.tolist(), np.bincount(codes, weight), strict=True)))
        truth, answers, self.flags = np.unravel_index(list(weights), shape)
        block, weight = (answers, np.zeros((len(truth), 2))), np.array(list(weights.values()))
        super().__init__(truth, weight, classes, positive, lambda: [block], has_probabilities)

    def _parts(self) -> Iterator[ClassFigures]:
        return (_BlockFigures(block, self) for block in self._source.blocks())

    @cached_property
    def ranking(self) -> StreamedRanking | None:
        def scores(label: int) -> Iterator[tuple[Array, Array, Array]]:
            return ((b.truth, b.weight, b.scores[:, 0]) for b in self._source.blocks([label]))

        if not len(ranked := self.ranked_classes):
            return None
        return StreamedRanking(scores, self._source.rows, ranked)

    def _probability_sums(self) -> tuple[float, Array]:
        squares, sums = zip(*(part._probability_sums() for part in self._parts()), strict=True)
        return math.fsum(squares), np.sum(sums, axis=0)

    @cached_property
    def _log_loss(self) -> float:
        return math.fsum(part.share @ part.row_values("log_loss") for part in self._parts())

    def value(self, name: str) -> float:
        is_summed = name == "log_loss" and self.has_probabilities
        return self._log_loss if is_summed else super().value(name)

    def influence(self, name: str) -> Array:
        if name in ("auc", "pr_auc"):
            return super().influence(name)
        return concatenated((part.influence(name) for part in self._parts()), self._source.rows)

    def unit_shares(self, name: str) -> Array:
        return concatenated((part.unit_shares(name) for part in self._parts()), self._source.rows)


class StreamedNumberFigures(NumberFigures):
    """The metrics of a regression, which holds no rows of its own."""

    def __init__(self, source: AnsweredRows) -> None:
        self.truth = np.empty(0)
        self._measure(source.blocks, source.rows)
