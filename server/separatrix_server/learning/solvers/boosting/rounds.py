"""Grows the trees of each boosting round on threads, and joins the rounds into a model's arrays.

A round's trees do not depend on each other. Threads take whole trees where they can, and otherwise
share one tree: by its rows if they are many, or else by its features. The trees are the same.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from separatrix_server.learning.contract import Step, Work
from separatrix_server.learning.solvers.boosting.histograms import Rules
from separatrix_server.learning.solvers.boosting.schedule import (
    Schedule,
    grow_trees,
    start_tree,
    take_tasks,
)
from separatrix_server.learning.solvers.boosting.workspace import Round, TrainingSet, Workspace
from separatrix_server.learning.solvers.trees.structure import (
    LEFT,
    GrownTrees,
    Trees,
    finish_sides,
    renumber,
)
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import blocks, in_threads, thread_count

# Work is counted in values, which for dense rows is rows × features. All four are round figures.
_TASK_WORK = 200_000  # repays a hand-off to a thread
_SHARED_TREE_WORK = 2_000_000  # repays sharing a tree, whose threads meet twice at every split
_PAUSE_WORK = 30_000_000  # of one thread between two pauses: a fraction of a second
_SHARD_ROWS = 30_000  # repay a shard's own histograms, which have to be cleared and added up


class RoundGrower:
    """Grows one round after another, with a workspace for each thread."""

    def __init__(self, data: TrainingSet, rules: Rules, seed: int) -> None:
        self._data, self._rules, self._random = data, rules, np.random.default_rng(seed)
        self._leaves = rules.max_leaves
        bins, rows, threads = data.bins, len(data.y), thread_count()
        is_listed = len(bins.zero_cells) > 0
        values = len(bins.listed) + rows if is_listed else rows * len(bins.features)
        # A tree's work is about one pass over the rows, and a sweep of each node's histograms.
        sweep_work = 2 * int(bins.bins_used.sum())
        self._tree_work = values + self._leaves * sweep_work
        # A lone tree is shared as soon as that pays. Several are shared only to pause within each.
        self._is_shared = self._tree_work > (
            _SHARED_TREE_WORK if len(data.labels) == 1 else _PAUSE_WORK
        )
        shard_count = 1
        if self._is_shared and not is_listed:
            wanted = threads * -(-values // (threads * _PAUSE_WORK))
            shard_count = max(1, min(wanted, rows // _SHARD_ROWS))
        sharers, pause = (threads, _PAUSE_WORK) if self._is_shared else (1, np.inf)
        self._idle = deque[tuple[Workspace, Schedule]]()
        for _ in range(1 if self._is_shared else min(threads, len(data.labels))):
            work = Workspace.empty(bins, rows, self._leaves, shard_count, rules.even_weight > 0)
            schedule = Schedule.empty(work, sharers, values / rows, sweep_work, pause)
            self._idle.append((work, schedule))

    def grow(self, max_leaves: int) -> Work[Round]:
        """Grow a round's trees, and add them to the scores."""
        self._rules = self._rules._replace(max_leaves=min(max_leaves, self._leaves))
        lines = len(self._data.labels)
        out = Round.empty(self._random.bit_generator.random_raw(lines).view(np.int64), self._leaves)
        if self._is_shared:
            for line in range(lines):
                yield from self._grow_shared_tree(out, line)
            return out
        tasks = blocks(lines, _TASK_WORK // self._tree_work)
        tasks_per_thread = _PAUSE_WORK // max(self._tree_work, _TASK_WORK)
        for batch in blocks(len(tasks), thread_count() * tasks_per_thread):
            if batch.start:
                yield Step()
            in_threads(partial(self._grow_whole_trees, out), tasks[batch])
        return out

    def _grow_whole_trees(self, out: Round, lines: slice) -> None:
        work, schedule = self._idle.pop()
        grow_trees(work, self._data, self._rules, out, lines, schedule)
        self._idle.append((work, schedule))

    def _grow_shared_tree(self, out: Round, line: int) -> Work[None]:
        work, schedule = self._idle[0]
        task = partial(take_tasks, work, self._data, self._rules, out, line, schedule)
        start_tree(schedule)
        while schedule.resume():
            in_threads(task, range(schedule.threads))
            yield Step()


def join_rounds(rounds: Sequence[Round], labels: Array, members: int) -> GrownTrees:
    """The mean of the first members, whose lines have these labels, as one sum of trees.

    The arrays have no spare room. Each leaf has one vote, for its line's class.
    """
    joined = (np.array(arrays)[:, : len(labels)] for arrays in zip(*rounds, strict=True))
    _, leaves, splits, side_weights, gaps_right, thresholds, gains, values = (
        array.reshape(-1, *array.shape[2:]) for array in joined
    )
    classes = np.tile(labels, len(rounds))
    # Every array has a row for each tree. A tree of n leaves fills n places, and n - 1 for splits.
    places = np.arange(values.shape[1])
    is_leaf, is_split = places < leaves[:, None], places < leaves[:, None] - 1
    split_counts = is_split.sum(1)
    # How many splits, and how many leaves, come before each tree.
    before = np.cumsum(split_counts) - split_counts, np.cumsum(leaves) - leaves
    splits = splits[is_split]
    before_each_split = (counts.repeat(split_counts)[:, None] for counts in before)
    splits[:, LEFT:] = renumber(splits[:, LEFT:], *before_each_split)
    roots = renumber(np.where(leaves > 1, 0, ~0), *before)  # split 0, or a lone leaf
    values = values[is_leaf] / members
    votes = np.arange(leaves.sum() + 1, dtype=np.int32), classes.repeat(leaves), values
    sides = finish_sides(gaps_right[is_split], side_weights[is_split])
    return GrownTrees(Trees(roots, splits, thresholds[is_split], *sides, *votes), gains[is_split])
