"""A random forest (Breiman, "Random forests", 2001): the mean of many CART trees' probabilities.

Each tree learns from a bootstrap sample of the rows, and each of its nodes searches a random draw
of the features. A row that is not in a tree's sample is out of bag for it, and is used to score it.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.contract import (
    Algorithm,
    Fit,
    HeldProbabilities,
    Outcome,
    Problem,
    Report,
    Shape,
    Step,
)
from separatrix_server.learning.models.trees import TreesModel
from separatrix_server.learning.solvers.trees import cart
from separatrix_server.learning.solvers.trees.discretise import Ranks, rank_features
from separatrix_server.learning.solvers.trees.exact_splits import Entries, Rules
from separatrix_server.learning.solvers.trees.structure import GrownTrees, Trees
from separatrix_server.learning.solvers.trees.traversal import find_leaves
from separatrix_server.machine import core_count
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.jit import jit_unmanaged
from separatrix_server.numerics.threads import Executor, blocks

# Small trees are grown in batches: one at a time, a forest on Iris takes nine times as long. A
# batch has about this many rows × features at its roots, and few enough trees to leave several
# batches for the threads. Round figures.
_BATCH_WORK, _BATCH_TREES = 300_000, 25
_MOST_COPIES = 1 << 30  # that a weight stands for, so that their total fits an int64


@dataclass(frozen=True)
class Params(cart.TreeParams):
    trees: int
    max_features: float | None


class _Forest(NamedTuple):
    """What every task needs. A row of weight n is sampled as n copies of it would be."""

    x: Array
    y: Array
    classes: int
    ranks: Ranks
    rules: Rules
    seed: int
    copies: Array  # (rows,) each weight, rounded to a whole number from 1 up
    copy_weight: Array  # (rows,) the weight of one copy


class _GrowingBatch(NamedTuple):
    trees: slice
    sample: Entries  # the trees' samples, one after another
    out_of_bag: Array  # (trees, rows) bool
    growth: cart.Growth


class _FinishedBatch(NamedTuple):
    trees: slice
    grown: GrownTrees
    oob_counts: Array  # (trees,) how many rows are out of bag for each
    oob_rows: Array  # those rows, tree by tree
    oob_leaves: Array  # the link of the leaf that each of them reaches


def _bootstrap(copies: Array, trees: int, random: np.random.Generator) -> Array:
    """(trees, rows) how often each row is drawn, in as many draws as there are copies."""
    rows, total = len(copies), int(copies.sum())
    if total > 8 * rows:  # a multinomial costs more for each row, but nothing for each copy
        return random.multinomial(total, copies / total, trees)
    drawn = random.integers(total, size=(trees, total))
    if total > rows:
        drawn = np.repeat(np.arange(rows), copies)[drawn]
    drawn += rows * np.arange(trees)[:, None]
    return np.bincount(drawn.ravel(), minlength=trees * rows).reshape(trees, rows)


def _start_batch(forest: _Forest, trees: slice) -> _GrowingBatch:
    random = np.random.default_rng([forest.seed, trees.start])
    draws = _bootstrap(forest.copies, trees.stop - trees.start, random)
    in_bag = draws > 0
    rows = np.concatenate([np.flatnonzero(mask) for mask in in_bag])
    counts = draws.take(np.flatnonzero(in_bag)).astype(np.float64)
    labels, weights = forest.y[rows].astype(np.uint32), counts * forest.copy_weight[rows]
    sample = Entries(rows.astype(np.uint32), labels, weights, counts)
    growth = cart.start(in_bag.sum(1), forest.x.shape[1], forest.classes, random)
    return _GrowingBatch(trees, sample, ~in_bag, growth)


def _grow_batch(forest: _Forest, task: slice | _GrowingBatch) -> _GrowingBatch | _FinishedBatch:
    """Do one bounded task, on a range of new trees or on a batch that is not yet finished."""
    batch = _start_batch(forest, task) if isinstance(task, slice) else task
    growth = cart.grow(batch.growth, forest.ranks, batch.sample, forest.classes, forest.rules)
    if not growth.finished:
        return batch._replace(growth=growth)
    grown, counts = cart.finish(growth, forest.x), batch.out_of_bag.sum(1)
    rows = np.concatenate([np.flatnonzero(mask) for mask in batch.out_of_bag]).astype(np.uint32)
    links = np.repeat(grown.trees.roots, counts)
    find_leaves(read_only(forest.x), forest.ranks.has_gaps, grown.trees, rows, links)
    return _FinishedBatch(batch.trees, grown, counts, rows, links)


def _batches(forest: _Forest, trees: int, executor: Executor) -> Iterator[_FinishedBatch | None]:
    """Yield the batches in order, whichever ends first, and None after a task that frees none."""
    size = min(_BATCH_TREES, _BATCH_WORK // (len(forest.y) * forest.rules.max_features))
    waiting: deque[slice | _GrowingBatch] = deque(blocks(trees, size))
    finished: dict[int, _FinishedBatch] = {}
    next_tree = 0

    def tasks() -> Iterator[slice | _GrowingBatch]:
        while waiting:
            yield waiting.popleft()

    while waiting:
        for result in executor.map(partial(_grow_batch, forest), tasks()):
            if isinstance(result, _GrowingBatch):
                waiting.appendleft(result)
            else:
                finished[result.trees.start] = result
            if next_tree not in finished:
                yield None
            while batch := finished.pop(next_tree, None):
                next_tree = batch.trees.stop
                yield batch


@jit_unmanaged
def _count_votes(
    trees: Trees, rows: Array, links: Array, votes: Array, leaders: Array, y: Array, weight: Array
) -> tuple[float, float]:
    """Add a tree's votes. Return the change in the weight that is right, and that has a vote."""
    right = voted = 0.0
    for index in range(len(rows)):
        row, leaf = rows[index], ~links[index]
        leader = before = leaders[row]
        for vote in range(trees.leaf_starts[leaf], trees.leaf_starts[leaf + 1]):
            label = trees.vote_classes[vote]
            votes[row, label] += trees.vote_values[vote]
            # A tie goes to the earlier class, as it does in a prediction.
            if leader < 0 or (votes[row, label], leader) > (votes[row, leader], label):
                leader = label
        leaders[row] = leader
        right += weight[row] * (np.int64(leader == y[row]) - np.int64(before == y[row]))
        voted += weight[row] * (before < 0)
    return right, voted


class _OutOfBag:
    """The accuracy of each row's vote among the trees that did not see it, kept tree by tree."""

    def __init__(self, problem: Problem) -> None:
        rows = len(problem.y)
        votes, leaders = np.zeros((rows, problem.classes), np.float32), np.full(rows, -1, np.int32)
        self._tally = votes, leaders, problem.y, problem.weight
        self._right = self._voted = 0.0

    def reports(self, batch: _FinishedBatch) -> Iterator[Report]:
        start = 0
        for tree, count in enumerate(batch.oob_counts.tolist(), batch.trees.start + 1):
            part = slice(start, start + count)
            rows, links = batch.oob_rows[part], batch.oob_leaves[part]
            right, voted = _count_votes(batch.grown.trees, rows, links, *self._tally)
            self._right, self._voted, start = self._right + right, self._voted + voted, part.stop
            metrics = {"trees": float(tree)}
            if self._voted:
                metrics["oob_accuracy"] = min(max(self._right / self._voted, 0.0), 1.0)
            yield Report(tree, metrics)

    def held(self) -> HeldProbabilities:
        votes, leaders, *_ = self._tally
        rows = np.flatnonzero(leaders >= 0)
        return HeldProbabilities(rows, votes if len(rows) == len(votes) else votes[rows], True)


def fit(problem: Problem, params: Params) -> Fit:
    features, share = problem.x.shape[1], params.max_features
    ranks = yield from rank_features(problem.x)
    rules = params.rules(max(1, int(share * features + 1e-9)) if share else math.isqrt(features))
    copies = read_only(np.clip(np.rint(problem.weight), 1, _MOST_COPIES).astype(np.int64))
    copy_weight = read_only(cart.in_safe_range(problem.weight / copies))
    forest = _Forest(
        problem.x, problem.y, problem.classes, ranks, rules, problem.seed, copies, copy_weight
    )
    grown: list[GrownTrees] = []
    model = partial(
        TreesModel.of, grown, features, np.zeros(problem.classes), "mean", ranks.has_gaps
    )
    out_of_bag, reports = _OutOfBag(problem), []
    for batch in _batches(forest, params.trees, problem.executor):
        if batch is None:
            yield Step((), model if grown else None)
            continue
        grown.append(batch.grown)
        reports = list(out_of_bag.reports(batch))
        reports[-1] = reports[-1]._replace(keep=batch.trees.stop == params.trees)
        yield Step(reports, model, checkpoint=True)
    return Outcome(model(), "converged", reports[-1].metrics, held=out_of_bag.held())


def memory(shape: Shape, params: Params) -> int:
    # A fully grown tree on noisy rows has about one split for every four, held twice when joined.
    splits = min(shape.rows // 4, 2 ** min(params.max_depth or 31, 31))
    growing = cart.memory(shape, 2 * core_count())
    return growing + 4 * shape.rows * shape.classes + 66 * splits * params.trees


ALGORITHM = Algorithm(Params, fit, memory, takes=("gaps", "categories"))
