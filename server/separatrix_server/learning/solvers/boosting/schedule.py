"""Takes the steps of a boosting tree in order, on one thread or on several.

    fill the root; then find splits and divide a leaf's rows, by turns; then add to the scores

Each step is cut into tasks, by shards of rows or by groups of features. Any thread may take any
task, and whichever ends a step's last task opens the next step. So no thread depends on another's
having started, and all stay in compiled code from one split to the next.

Waking a thread takes longer than most steps do, so one that has no task polls for the next step for
a moment. If none comes, as on a busy machine, all the threads return, and are called again.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.learning.solvers.boosting import leafwise, shards
from separatrix_server.learning.solvers.boosting.histograms import Rules
from separatrix_server.learning.solvers.boosting.workspace import (
    SAMPLED,
    Round,
    TrainingSet,
    Workspace,
)
from separatrix_server.numerics import atomics
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged

# A step's number is its kind, plus _KINDS for each step before it.
_KINDS = 5
_FILL_ROOT, _FIND_SPLITS, _DIVIDE_ROWS, _ADD_TO_SCORES, _DONE = range(_KINDS)
_STEP, _TASKS_ENDED, _PAUSED = range(3)  # the places in `Schedule.counters`
_MOST_POLLS = 1000  # some tenths of a millisecond, or as long as a few wake-ups take


class Schedule(NamedTuple):
    """How far the threads have come with a tree."""

    counters: Array
    taken_in: Array  # (most tasks,) the latest step in which a thread took each task
    threads: int
    # In the units of `rounds`: the work of visiting a row, that of sweeping two leaves' histograms,
    # and what a thread does before it pauses.
    row_work: float
    sweep_work: float
    pause_work: float

    @staticmethod
    def empty(work: Workspace, threads: int, *amounts: float) -> "Schedule":
        taken_in = np.empty(max(len(work.ranges), work.candidates.size), np.int64)
        return Schedule(np.empty(3, np.int64), taken_in, threads, *map(float, amounts))

    def resume(self) -> bool:
        """Let the threads go on, and say whether any step is left."""
        self.counters[_PAUSED] = 0
        return bool(self.counters[_STEP] % _KINDS != _DONE)


@jit_unmanaged
def start_tree(schedule: Schedule) -> None:
    for at in range(len(schedule.counters)):
        schedule.counters[at] = 0
    for task in range(len(schedule.taken_in)):
        schedule.taken_in[task] = -1


@jit_unmanaged
def grow_trees(
    work: Workspace, data: TrainingSet, rules: Rules, out: Round, lines: slice, schedule: Schedule
) -> None:
    """Grow the whole trees of a range of lines, by a schedule of one thread with no pause."""
    for line in range(lines.start, lines.stop):
        start_tree(schedule)
        # A literal 0 for the thread would compile the steps a second time.
        take_tasks(work, data, rules, out, line, schedule, schedule.threads - 1)


@jit_unmanaged
def take_tasks(
    work: Workspace,
    data: TrainingSet,
    rules: Rules,
    out: Round,
    line: int,
    schedule: Schedule,
    thread: int,
) -> None:
    """Work on the tree until it is grown, or until it is time for a pause."""
    counters, spent, step = schedule.counters, 0.0, atomics.read(schedule.counters, _STEP)
    while step % _KINDS != _DONE:
        kind = step % _KINDS
        tasks = _task_count(work, kind)
        for turn in range(tasks):
            # A thread begins with the same tasks in every step, whose arrays are in its cache.
            task = (thread * tasks // schedule.threads + turn) % tasks
            if atomics.raise_to(schedule.taken_in, task, step) >= step:
                continue
            _run(work, data, rules, out, line, kind, task)
            spent += _work_of(work, schedule, kind, task) / tasks
            if atomics.add(counters, _TASKS_ENDED, 1) == tasks - 1:
                counters[_TASKS_ENDED] = 0
                following = _end_step(work, data, rules, out, line, kind)
                atomics.add(counters, _STEP, _KINDS - kind + following)
            if spent >= schedule.pause_work:
                atomics.raise_to(counters, _PAUSED, 1)
                return
        if not _wait_beyond(counters, step):
            return
        step = atomics.read(counters, _STEP)


@jit_inlined
def _wait_beyond(counters: Array, step: int) -> bool:
    """Say whether a later step has opened. If not, the other threads will return too."""
    for _ in range(_MOST_POLLS):
        if atomics.read(counters, _PAUSED):
            break
        if atomics.read(counters, _STEP) > step:
            return True
        atomics.yield_core()
    atomics.raise_to(counters, _PAUSED, 1)
    return False


@jit_inlined
def _task_count(work: Workspace, kind: int) -> int:
    if kind != _FIND_SPLITS:
        return len(work.ranges)
    # Where shards build the histograms, neither new leaf needs the other's.
    return int(work.candidates.size if len(work.shard_histograms) else work.candidates.shape[1])


@jit_inlined
def _run(
    work: Workspace, data: TrainingSet, rules: Rules, out: Round, line: int, kind: int, task: int
) -> None:
    if kind == _FILL_ROOT:
        shards.fill_root(work, data, rules, out, line, task)
    elif kind == _DIVIDE_ROWS:
        shards.divide_rows(work, data, rules, line, task)
    elif kind == _ADD_TO_SCORES:
        shards.add_to_scores(work, data, out, line, task)
    else:
        child, group = divmod(task, work.candidates.shape[1])
        children = slice(child, child + 1 if len(work.shard_histograms) else 2)
        leafwise.find_splits(work, data, rules, line, group, children)


@jit_inlined
def _work_of(work: Workspace, schedule: Schedule, kind: int, task: int) -> float:
    """Estimate the work of a whole step from one of its tasks."""
    shard = 0 if kind == _FIND_SPLITS else task
    rows = shards.span_of(work, shard, SAMPLED, 0 if kind == _FILL_ROOT else work.new_leaves[0])
    building: float = (rows.stop - rows.start) * len(work.ranges) * schedule.row_work
    if len(work.shard_histograms):
        return schedule.sweep_work if kind == _FIND_SPLITS else building
    return schedule.sweep_work + building if kind == _FIND_SPLITS else len(work.order)


@jit_inlined
def _end_step(
    work: Workspace, data: TrainingSet, rules: Rules, out: Round, line: int, kind: int
) -> int:
    """Do the part that cannot be shared, and return the kind of the next step."""
    if kind == _ADD_TO_SCORES:
        return _DONE
    if kind == _FILL_ROOT:
        leafwise.make_root(work, rules, out, line)
    if kind == _FIND_SPLITS:
        if leafwise.split_best_leaf(work, data.bins, rules, out, line):
            return _DIVIDE_ROWS
    elif out.leaf_counts[line] < rules.max_leaves:
        return _FIND_SPLITS
    leafwise.set_leaf_values(work, data, rules, out, line)
    return _ADD_TO_SCORES
