"""Runs fits on folds side by side, as many at once as the memory of a fit allows.

What a fit needs is known only once its rows are encoded. So each starts with an equal share of the
memory. Those that find it too small are run again afterwards, fewer at a time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from separatrix_server.learning.contract import Shape
from separatrix_server.machine import core_count
from separatrix_server.numerics.threads import blocks
from separatrix_server.training.environment import Environment
from separatrix_server.training.recipe import Recipe

T = TypeVar("T")
R = TypeVar("R")


class _ShareTooSmall(Exception):
    """Its argument is the bytes that are needed."""


class _PutOff(NamedTuple):
    number: int
    needed: int  # bytes


def fold_bytes(recipe: Recipe, shape: Shape) -> int:
    """The memory of a fit on a fold, which copies its rows."""
    return shape.stored_bytes + recipe.memory_needed(shape)


def require_share(recipe: Recipe, shape: Shape, share: float) -> None:
    """Put off the calling fit, unless its share of the memory is enough."""
    if (needed := fold_bytes(recipe, shape)) > share:
        raise _ShareTooSmall(needed)


def _attempt(fit: Callable[[T, float], R], share: float, task: tuple[int, T]) -> R | _PutOff:
    number, item = task
    try:
        return fit(item, share)
    except _ShareTooSmall as error:
        return _PutOff(number, *error.args)


def _unshared(fit: Callable[[T, float], R], item: T) -> R:
    return fit(item, math.inf)


def side_by_side(
    fit: Callable[[T, float], R], items: Sequence[T], where: Environment, taken: int = 0
) -> Iterator[R]:
    """Each `fit(item, share)`, in any order. It calls `require_share` before it takes memory.

    `taken` is the bytes that the job holds meanwhile.
    """
    executor, free = where.executor, where.limits.memory - taken
    at_once = min(executor.width, core_count(), len(items))
    share, needs = free / at_once if at_once > 1 else math.inf, dict[int, int]()
    for attempt in executor.as_finished(partial(_attempt, fit, share), list(enumerate(items))):
        if isinstance(attempt, _PutOff):
            needs[attempt.number] = attempt.needed
        else:
            yield attempt
    waiting = [items[number] for number in sorted(needs)]
    for batch in blocks(len(waiting), free // max(needs.values(), default=1)):
        yield from executor.as_finished(partial(_unshared, fit), waiting[batch])
