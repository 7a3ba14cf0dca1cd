"""One-vs-rest and one-vs-one, for any binary learner.

It lists the planes of a problem, carries a parent's planes over to more classes, and trains planes
side by side on an executor.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from separatrix_server.errors import NotPossible
from separatrix_server.learning.contract import Parent, Problem, Report, Step, StopReason, Work
from separatrix_server.learning.model import Model
from separatrix_server.numerics.arrays import Array, Matrix, read_only, stacked
from separatrix_server.numerics.threads import Executor

M = TypeVar("M", bound=Model)

# A model is as unfinished as its least finished plane.
_WORST_FIRST: tuple[StopReason, ...] = ("not_separable", "iteration_limit", "no_progress")


class Plane(NamedTuple):
    """One binary problem."""

    name: str  # its `Report.part`
    positive: int
    members: tuple[Array, Array] | None  # the rows of its two classes; None if it takes every row

    def row_count(self, y: Array) -> int:
        return len(y) if self.members is None else sum(map(len, self.members))

    def rows(self, y: Array) -> Array:
        """Its rows as int64 indices, in their given order."""
        if self.members is None:
            return np.arange(len(y))
        return np.sort(np.concatenate(self.members), kind="stable")

    def signs(self, y: Array) -> Array:
        """+1.0 or -1.0 for each of these labels."""
        return np.where(y == self.positive, 1.0, -1.0)


def _sides(multiclass: str, classes: int) -> list[tuple[int | None, int]]:
    """The negative class (None for the rest) and the positive class of each plane."""
    if multiclass == "ovo" or classes == 2:
        return list(combinations(range(classes), 2))
    return [(None, own) for own in range(classes)]


def class_rows(y: Array, classes: int) -> list[Array]:
    """The rows of each class, in their given order."""
    order = read_only(np.argsort(y, kind="stable"))
    return np.split(order, np.cumsum(np.bincount(y, minlength=classes))[:-1])


def planes_of(problem: Problem, multiclass: str) -> list[Plane]:
    """The planes of "ovr" or "ovo", in the order in which models hold them."""
    names = problem.class_names
    rows = class_rows(problem.y, len(names)) if multiclass == "ovo" and len(names) > 2 else []
    return [
        Plane(f"{names[high]} vs rest", high, None)
        if low is None
        else Plane(
            f"{names[low]} vs {names[high]}", high, (rows[low], rows[high]) if rows else None
        )
        for low, high in _sides(multiclass, len(names))
    ]


def parent_model(parent: Parent, kind: type[M], multiclass: str) -> M:
    """The parent's model, checked, since an imported one need not be what its parameters say."""
    if not isinstance(parent.model, kind) or parent.model.settings["rule"] != multiclass:
        raise NotPossible("the model was not made with its parameters, so it cannot be updated")
    return parent.model


def inherited(values: Array, parent: Parent, multiclass: str, classes: int) -> Array:
    """A parent's (planes, ...) coefficients, moved to the planes of a class list that has grown.

    A plane of a new class starts at zero.
    """
    known = parent.positions.tolist()
    if len(known) == classes:
        return values
    source = {
        (None if low is None else known[low], known[high]): values[index]
        for index, (low, high) in enumerate(_sides(multiclass, len(known)))
    }
    if len(known) == 2:
        source |= {(None, known[0]): -values[0], (None, known[1]): values[0]}
    zero = np.zeros_like(values[0])
    return np.stack([source.get(sides, zero) for sides in _sides(multiclass, classes)])


def with_rows(problem: Problem, x: Matrix, y: Array, weight: Array) -> Problem:
    """The problem with some of a parent's rows after its own."""
    return replace(
        problem,
        x=stacked(problem.x, x),
        y=read_only(np.concatenate([problem.y, y], dtype=np.int32)),
        weight=read_only(np.concatenate([problem.weight, weight])),
    )


def overall_reason(reasons: Iterable[StopReason | None]) -> StopReason:
    """The stop reason of a model, which has converged only if every plane has."""
    found = set(reasons)
    return next((reason for reason in _WORST_FIRST if reason in found), "converged")


class Trainer(Protocol):
    """The picklable state of one plane, or of several that are trained together.

    It trains as a `copy.copy`, since an executor may run a task twice and a snapshot may read the
    original. So what the two share must be replaced and not changed, or be only a cache.
    """

    @property
    def stop_reason(self) -> StopReason | None:
        """None until it has finished."""


T = TypeVar("T", bound=Trainer)
# A trainer at work. After each piece of work it yields the events, and the share of a turn that
# the piece took. It may be abandoned after any piece, and begun again where it was.
Pieces: TypeAlias = Iterator[tuple[list[Report], float]]


def _take_turn(train: Callable[[T], Pieces], trainer: T) -> tuple[T, list[Report]]:
    reports: list[Report] = []
    trainer, taken = copy.copy(trainer), 0.0
    for new_reports, share in train(trainer):
        reports += new_reports
        if (taken := taken + share) >= 1:
            break
    return trainer, reports


def train_in_turns(
    executor: Executor,
    train: Callable[[T], Pieces],
    trainers: list[T],
    snapshot: Callable[[], Model],
    most_open: int,
) -> Work[None]:
    """Give the trainers turns of a fraction of a second, until all have finished.

    `train` is an executor's task, so the data goes in a `functools.partial` and not in a trainer.
    At most `most_open` trainers are begun and unfinished at once. The list is kept current, for
    `snapshot` to read, which must accept trainers that have not begun.
    """
    if len(trainers) == 1:  # it needs no turns, and each of its events can be validated
        for reports, _ in train(trainers[0]):
            yield Step(reports, snapshot, checkpoint=bool(reports))
        return
    waiting = iter(range(len(trainers)))
    running = list(islice(waiting, most_open))
    while running:
        turns = executor.map(partial(_take_turn, train), [trainers[index] for index in running])
        # Until every trainer has begun, a validation score says nothing of the finished model.
        all_begun = running[-1] == len(trainers) - 1 or len(running) < most_open
        for index, (trainer, reports) in zip(running, turns, strict=True):
            trainers[index] = trainer
            checkpoint = all_begun and index == running[-1] and bool(reports)
            yield Step(reports, snapshot, checkpoint)
        running = [index for index in running if trainers[index].stop_reason is None]
        running += islice(waiting, most_open - len(running))
