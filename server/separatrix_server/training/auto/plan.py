"""Decides which members to try, and on how many rows.

The plan follows from the data and from the members' answers alone. The clock is asked only whether
the next step fits the budget, and a job in which one did not ends with the reason "time_limit".
"""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.contract import StopReason
from separatrix_server.storage.examples import stored_size
from separatrix_server.training.auto.folds import MOST_FOLDED_ROWS, sample_of
from separatrix_server.training.auto.members import FOREST, Member
from separatrix_server.training.auto.stacking import Stack
from separatrix_server.training.environment import Environment
from separatrix_server.training.picture_sample import take_sample
from separatrix_server.training.search.grid import DEFAULT_FOLDS
from separatrix_server.training.search.leaderboard import Entry
from separatrix_server.training.splits.subset import Subset

# All are round figures. Data of up to this many bytes is learned at once. Larger data starts with
# a sample, which gives a model early, and shows which members help and how long they take.
_MOST_BYTES_AT_ONCE = 2**25
_FIRST_BYTES, _FIRST_ROWS, _FIRST_ROWS_OF_A_CLASS = 2**22, (2_000, 10_000), 10
# Each sample is so many times the last, but none is made within the second factor of the final one.
_GROWTH, _LEAST_GAP = 8, 3
_LEAST_GROWTH = 1.5  # a smaller one would gain too little
_CALLING_WEIGHT = 0.15  # from which a member calls for those that come after it
# Once the blend has this share of the log loss that it started with, no more members are tried.
_NEGLIGIBLE = 0.01
_SHARE_BEFORE_REFIT = 0.6  # of the budget, where the members must then learn the latest rows
# A small table has time for a forest from the start, and for more folds, whose models each learn
# from more rows. On twelve real tables, the two took 1.0% off the test log loss (0.2% at the
# median) in 1.7 times the time. Ten folds took 1.3% off, but are slower to answer. The limits are
# round figures: fewer rows leave a fold too few to stop on, and more bytes, or rows × classes,
# would strain the default budget.
_FEWEST_SMALL_ROWS, _MOST_SMALL_BYTES, _MOST_SMALL_SCORES = 100, 2**22, 40_000
_SMALL_FOLDS, _FEWEST_ROWS_FOR_MORE_FOLDS = 8, 1_000


class Planned(NamedTuple):
    stack: Stack
    entries: list[Entry]  # every member that was tried, on this sample or an earlier one
    cut_short: StopReason | None
    lacked_memory: bool  # for more rows


def _first_size(data: Subset) -> int:
    size = stored_size(data.rows)
    if data.size <= MOST_FOLDED_ROWS and size <= _MOST_BYTES_AT_ONCE:
        return data.size
    rows = int(np.clip(data.size * _FIRST_BYTES / max(1, size), *_FIRST_ROWS))
    rows = max(rows, _FIRST_ROWS_OF_A_CLASS * len(data.targets.classes))
    return data.size if _LEAST_GROWTH * rows > data.size else rows


class _Planner:
    def __init__(
        self, members: dict[str, Member], data: Subset, folds: int, where: Environment
    ) -> None:
        self._members, self._data, self._folds, self._where = members, data, folds, where
        self._seed = next(iter(members.values())).recipe.seed
        self._tried: dict[str, Entry] = {}
        self._lacked_time = self._lacked_memory = False

    def _stack(self, size: int, names: list[str], is_first: bool) -> Stack:
        """Try these members on so many rows."""
        where, is_whole = self._where, size >= self._data.size
        sample = sample_of(self._data, size, self._seed, where.scratch)
        suffix = "" if is_whole else f" on {sample.size:,} rows"
        stack = Stack(sample, self._folds if is_whole else 1, where, suffix)
        stack.add({name: self._members[name].recipe for name in names}, is_first)
        self._lacked_time |= stack.models.was_cut_short
        return stack

    def _seconds_left(self) -> float:
        return self._where.interruption.deadline - time.time()

    def _follow_up(self, stack: Stack) -> None:
        """Try the members that the blend calls for, until there are none."""
        while stack.holds_rows and stack.unexplained > _NEGLIGIBLE:
            calling = {e.name: e for e in stack.members if e.weight >= _CALLING_WEIGHT}
            recipes = {}
            for name, (recipe, after) in self._members.items():
                if after in calling and name not in self._tried:
                    # It takes about as long as the member that it follows, or longer.
                    if calling[after].seconds / self._where.executor.width < self._seconds_left():
                        recipes[name] = recipe
                    else:
                        self._lacked_time = True
            if not recipes:
                return
            stack.add(recipes)
            self._note_tried(stack)

    def _note_tried(self, stack: Stack) -> None:
        self._tried |= {entry.name: entry for entry in stack.board.entries}
        self._lacked_time |= stack.models.was_cut_short

    def _next_size(self, stack: Stack) -> int:
        """The rows of the next sample, as far as the memory and the time allow."""
        rows, whole = stack.sample.size, self._data.size
        most, needed = float(whole), partial(stack.models.memory_needed, stack.members)
        while most > rows and needed(most / rows) > self._where.limits.memory:
            most *= 0.9
        size = most if _LEAST_GAP * _GROWTH * rows > most else _GROWTH * rows
        times = [entry.seconds for entry in stack.members]
        fitting = max(*times, sum(times) / self._where.executor.width)
        seconds = max(stack.models.encoding_seconds + fitting, 1e-3)  # the clock may stand still
        # More rows take more rounds, but spread the fixed costs, so time is taken to be linear in
        # them. A fit that then runs out of time keeps the model that it has.
        affordable = rows * self._seconds_left() / seconds
        if affordable < min(most, _LEAST_GAP * size):
            self._lacked_time = True
            return int(affordable)
        self._lacked_memory = most < whole
        return int(size)

    def run(self) -> Planned:
        first = [name for name, member in self._members.items() if not member.after]
        stack = self._stack(_first_size(self._data), first, is_first=True)
        self._note_tried(stack)
        self._where.keep_sample(take_sample(next(iter(stack.models.encodings.values())).prepared))
        while stack.sample.size < self._data.size and stack.holds_rows:
            size = self._next_size(stack)
            is_worthwhile = size >= min(self._data.size, _LEAST_GROWTH * stack.sample.size)
            if self._where.interruption() or not is_worthwhile:
                break
            larger = self._stack(size, [entry.name for entry in stack.members], is_first=False)
            if not larger.members or (larger.models.was_cut_short and _is_worse(larger, stack)):
                break
            self._note_tried(stack := larger)
        self._follow_up(stack)
        is_cut = self._lacked_time or (stack.sample.size < self._data.size and self._stopped())
        reason: StopReason = "stopped" if self._stopped() else "time_limit"
        entries = list(self._tried.values())
        return Planned(stack, entries, reason if is_cut else None, self._lacked_memory)

    def _stopped(self) -> bool:
        return self._where.interruption() == "stopped"


def _is_worse(one: Stack, other: Stack) -> bool:
    return not one.holds_rows or one.score.log_loss.value > other.score.log_loss.value


def _is_small(data: Subset) -> bool:
    has_few_bytes = stored_size(data.rows) <= _MOST_SMALL_BYTES
    return has_few_bytes and _FEWEST_SMALL_ROWS <= data.size <= MOST_FOLDED_ROWS


def plan(
    members: dict[str, Member], data: Subset, folds: int | None, where: Environment
) -> Planned:
    """Build the best blend that there is time for before `where` interrupts it."""
    if data.splitter.times is None:
        if FOREST in members and _is_small(data):  # text and sparse rows have no forest
            members = members | {FOREST: members[FOREST]._replace(after="")}
            scores = data.size * len(data.targets.classes)
            if data.size >= _FEWEST_ROWS_FOR_MORE_FOLDS and scores <= _MOST_SMALL_SCORES:
                folds = folds or _SMALL_FOLDS
        return _Planner(members, data, folds or DEFAULT_FOLDS, where).run()
    whole, now = where.interruption, time.time()
    early = whole.within(_SHARE_BEFORE_REFIT * (whole.deadline - now), now)
    hurried = where._replace(interruption=early)
    planned = _Planner(members, data, folds or DEFAULT_FOLDS, hurried).run()
    if planned.stack.holds_rows:
        planned.stack.models.refit(planned.stack.members, where)
    if planned.stack.models.was_cut_short:
        return planned._replace(cut_short=whole() or "time_limit")
    return planned
