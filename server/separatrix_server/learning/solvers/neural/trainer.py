"""Takes one network through epochs."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from separatrix_server.learning.contract import Problem
from separatrix_server.learning.solvers.neural.adam import (
    Adam,
    Rules,
    ScaledRows,
    learn,
    next_pass,
    step,
)
from separatrix_server.learning.solvers.neural.backpropagation import (
    Scratch,
    add_gradient,
    backpropagate,
)
from separatrix_server.learning.solvers.neural.inputs import Scaler
from separatrix_server.learning.solvers.neural.layers import PASS_ROWS, Layers
from separatrix_server.numerics.arrays import Array, as_matrix, read_only
from separatrix_server.numerics.rows import row_length
from separatrix_server.numerics.threads import blocks, in_threads, thread_count

# Bounds on the inputs that are held at once, and on the multiply-adds between two pauses.
_CHUNK_VALUES, _CHUNK_WORK = 1 << 18, 500_000_000
# A thread's share of a batch must be this many multiply-adds forward, or some 0.3 ms in all, to
# repay two hand-overs. And the passes that are held at once. Both are round figures.
_THREAD_WORK, MOST_PASSES = 4_000_000, 16


def row_work(problem: Problem, scaler: Scaler, hidden: list[int]) -> int:
    """Roughly the multiply-adds that take a row forward."""
    rare = min(row_length(problem.x), scaler.width - scaler.common)
    return sum(a * b for a, b in pairwise([scaler.common + rare + 1, *hidden, problem.classes]))


def prior_scores(problem: Problem) -> Array:
    """The scores whose softmax is each class's share of the weight."""
    totals = np.bincount(problem.y, problem.weight, problem.classes)
    return np.log(np.maximum(totals / totals.max(), 1e-9))


class Trainer:
    """Trains one network. It scales the rows a chunk at a time, so `x` is never copied."""

    def __init__(
        self,
        problem: Problem,
        rows: Array,
        scaler: Scaler,
        layers: Layers,
        rules: Rules,
        random: np.random.Generator,
    ) -> None:
        self._problem, self._rows, self._random = problem, rows, random
        self.scaler, self.layers, self.prior = scaler, layers, prior_scores(problem)
        self.loss, self.steps = 0.0, -(-len(rows) // rules.batch)  # of an epoch
        self._mean_weight, self._batch = problem.weight.mean(), rules.batch
        self._adam = Adam.start(layers, scaler.common, rules)
        self._dropout = rules.dropout
        self._draw_masks()
        work = row_work(problem, scaler, layers.widths[1:-1].tolist())
        passes = min(-(-rules.batch // PASS_ROWS), MOST_PASSES)
        self._most_threads = max(1, min(work * rules.batch // _THREAD_WORK, passes))
        passes = passes if self._most_threads > 1 else 1
        self._scratches = [
            Scratch.empty(layers, problem.classes, rules.batch) for _ in range(passes)
        ]
        work *= 1 + 20 // rules.batch  # a step of Adam costs as much as some twenty rows
        values = row_length(problem.x) + scaler.common
        size = max(1, min(_CHUNK_VALUES // values, _CHUNK_WORK // work))
        if size < rules.batch <= 4 * size:  # whole batches spread over threads better
            size = rules.batch
        self._parts = blocks(len(rows), size - size % rules.batch or size)
        self.chunks = len(self._parts)
        # Rows that are one batch need no shuffling. Scaling them once saves a third on Iris.
        self._only_batch = self._chunk(rows, True) if self.steps == self.chunks == 1 else None

    def _chunk(self, rows: Array, ends_epoch: bool) -> ScaledRows:
        problem = self._problem
        x = self.scaler.inputs(as_matrix(problem.x[rows]))
        y = read_only(problem.y[rows])
        return ScaledRows(x, y, problem.weight[rows] / self._mean_weight / self._batch, ends_epoch)

    def epoch(self, rate: float) -> Iterator[bool]:
        """Make one pass over the shuffled rows, and yield True between its chunks."""
        count, loss = len(self._rows), 0.0
        order = self._rows if self._only_batch else self._random.permutation(self._rows)
        for part in self._parts:
            if part.start:
                yield True
            chunk = self._only_batch or self._chunk(order[part], part.stop == count)
            if (threads := min(self._most_threads, thread_count())) > 1:
                loss += self._learn_in_threads(chunk, rate, threads)
            else:
                loss += learn(self.layers, self._adam, self._scratches[0], chunk, rate)
        self.loss = loss * self._batch / count

    def weights(self) -> Array:
        """A copy of `layers.values` for answering, when no unit drops out."""
        values = self.layers.values.copy()
        self._scale_hidden_outputs(values, 1 - self._dropout)
        return values

    def lower_dropout(self, factor: float) -> None:
        """Multiply the dropout by the factor, if the rules allow. Expected sums stay the same."""
        if self._adam.rules.dropout_may_fall:
            kept, self._dropout = 1 - self._dropout, self._dropout * factor
            self._scale_hidden_outputs(self.layers.values, kept / (1 - self._dropout))
            self._draw_masks()

    def _draw_masks(self) -> None:
        masks = self._adam.masks
        masks[:] = self._random.random(len(masks), np.float32) >= self._dropout

    def _scale_hidden_outputs(self, values: Array, factor: float) -> None:
        offsets, widths = self.layers.offsets, self.layers.widths
        for layer in range(1, len(widths) - 1):
            values[offsets[layer] : offsets[layer + 1] - widths[layer + 1]] *= factor

    def _learn_in_threads(self, chunk: ScaledRows, rate: float, threads: int) -> float:
        """Do as `learn` does, to the bit. Threads share out the rows, and then the weights.

        So each gradient is still summed by one thread, in the order of the rows.
        """
        layers, adam, (x, y, weight, ends_epoch) = self.layers, self._adam, chunk

        def find_deltas(task: tuple[Scratch, int, int, Array]) -> float:
            scratch, first, end, mask = task
            return backpropagate(layers, scratch, x, first, y[first:end], weight[first:end], mask)

        def move_weights(
            tasks: list[tuple[Scratch, int, int, Array]], is_last: bool, part: int
        ) -> None:
            for scratch, first, end, _ in tasks:
                add_gradient(layers, scratch, x, (first, end), adam.gradient, part, threads)
            if is_last:
                step(layers, adam, rate, part, threads)

        first, loss = 0, 0.0
        while first < len(y):
            tasks = []
            for scratch in self._scratches:
                end, mask, is_last = next_pass(adam, x, first, ends_epoch)
                tasks.append((scratch, first, end, mask))
                if (first := end) == len(y) or is_last:
                    break
            for own in in_threads(find_deltas, tasks):
                loss += own
            in_threads(partial(move_weights, tasks, is_last), range(threads))
        return loss
