"""The figures of `metrics`, for rows that are read from disk in blocks.

They are running sums, but for the ranks and an interval, which take a few numbers for each row.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from separatrix_server.learning.metrics.figures import ClassFigures, NumberFigures
from separatrix_server.learning.metrics.streamed_ranking import StreamedRanking
from separatrix_server.numerics.arrays import Array


class Block(NamedTuple):
    truth: Array
    weight: Array
    answers: Array
    flags: Array  # a bit for each thing that is counted of an answer, below 256
    scores: Array  # (rows, classes asked for) probabilities, or else `leads`


class AnsweredRows(Protocol):
    rows: int

    def blocks(self, classes: Iterable[int] | None = None) -> Iterator[Block]:
        """From the first row, with the scores of these classes, or else of all."""


def _joined(parts: Iterable[Array], rows: int) -> Array:
    """As `np.concatenate`, which would hold all the parts at once."""
    whole, start = np.empty(rows), 0
    for part in parts:
        whole[start : (start := start + len(part))] = part
    return whole


class StreamedClassFigures(ClassFigures):
    """Its own rows are the distinct (truth, answer, flags), each with the weight of its like."""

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
        """Each block's rows, with the totals of all the rows."""

        @np.errstate(invalid="ignore")  # a block may have no weight
        def part_of(block: Block) -> ClassFigures:
            answered, probable = [(block.answers, block.scores)], self.has_probabilities
            part = ClassFigures(
                block.truth, block.weight, 0, self.positive, lambda: answered, probable
            )
            part.share, part.support = block.weight / self.weight.sum(), self.support
            part._claimed, part.per_class = self._claimed, self.per_class
            return part

        return map(part_of, self._source.blocks())

    @cached_property
    def ranking(self) -> StreamedRanking | None:
        def scores(label: int) -> Iterator[tuple[Array, Array, Array]]:
            return ((b.truth, b.weight, b.scores[:, 0]) for b in self._source.blocks([label]))

        if not len(ranked := self.ranked_classes):
            return None
        return StreamedRanking(scores, self._source.rows, ranked, len(self.support))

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
        value = self.value(name)

        def influence(part: ClassFigures) -> Array:
            values = part.row_values(name)
            return part.influence(name) if values is None else part.share * (values - value)

        return _joined(map(influence, self._parts()), self._source.rows)

    def unit_shares(self, name: str) -> Array:
        return _joined((part.unit_shares(name) for part in self._parts()), self._source.rows)


class StreamedNumberFigures(NumberFigures):
    @np.errstate(all="ignore")
    def __init__(self, source: AnsweredRows) -> None:
        self._source, self.truth = source, np.empty(0)
        self._total = math.fsum(block.weight.sum() for block in source.blocks())
        # Measured from one of its values, a constant target has a spread of exactly 0.
        self._origin = next(t[w.argmax()] for t, w, *_ in source.blocks() if w.any())
        self._centre = self._mean_of(lambda block: block.truth - self._origin)
        self._rmse, self._spread = map(self._scale_of, (self._errors_of, self._deviations_of))

    def _errors_of(self, block: Block) -> Array:
        return np.where(block.weight > 0, block.truth - block.answers, 0)

    def _deviations_of(self, block: Block) -> Array:
        return np.where(block.weight > 0, block.truth - self._origin - self._centre, 0)

    def _mean_of(self, values: Callable[[Block], Array]) -> float:
        return float(sum(b.weight @ values(b) for b in self._source.blocks()) / self._total)

    def _scale_of(self, values: Callable[[Block], Array]) -> np.float64:
        unit = np.float64(max(np.abs(values(block)).max() for block in self._source.blocks()) or 1)
        return unit * math.sqrt(self._mean_of(lambda block: np.square(values(block) / unit)))

    def value(self, name: str) -> float:
        if name == "mae":
            return self._mean_of(lambda block: np.abs(self._errors_of(block)))
        return super().value(name)

    @np.errstate(all="ignore")
    def influence(self, name: str) -> Array:
        value = self.value(name)

        def slopes(block: Block) -> Array:
            errors = np.abs(self._errors_of(block))
            if name == "mae":
                return np.subtract(errors, value)
            relative = np.square(errors / (self._rmse or 1))
            if name == "rmse":
                return np.multiply(relative - 1, value / 2)
            of_spread = np.square(self._deviations_of(block) / self._spread)
            return np.multiply(of_spread - relative, 1 - value)

        parts = (block.weight / self._total * slopes(block) for block in self._source.blocks())
        return _joined(parts, self._source.rows)

    def unit_shares(self, name: str) -> Array:
        return _joined((b.weight / self._total for b in self._source.blocks()), self._source.rows)

    def baseline(self, name: str) -> float:
        mae = self._mean_of(lambda block: np.abs(self._deviations_of(block)))
        return {"rmse": float(self._spread), "r2": 0.0, "mae": mae}[name]
