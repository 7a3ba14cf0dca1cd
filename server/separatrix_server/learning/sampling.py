"""Seeded splits of the rows into a part to learn from and a part to score on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit


class Split(NamedTuple):
    """The rows to learn from and the held rows, as rising indices."""

    train: Array
    held: Array


@dataclass(frozen=True, eq=False)
class Splitter:
    """Makes every split of one set of rows.

    Without groups or times, a split is random and stratified by class. With groups, no group is on
    both sides. With times, every held row is later than every training row, so the training rows
    may lack a class. With both, both hold: a group that has rows before and after the cut goes to
    one side, and its rows on the other side of the cut are in neither part.
    """

    y: Array  # (rows,) class indices, or float targets, which are not stratified
    seed: int = 0
    # (rows,) each row's group, from 0; or a function that finds them when a split first needs them.
    grouping: Array | Callable[[], Array | None] | None = None
    times: Array | None = None  # (rows,) float64
    fixed_holdout: Split | None = None  # what `holdout` gives, whatever the share
    _assignments: dict[tuple[float, ...], Array] = field(default_factory=dict, init=False)

    @cached_property
    def groups(self) -> Array | None:
        return self.grouping() if callable(self.grouping) else self.grouping

    @property
    def is_pending(self) -> bool:
        """Whether the groups have yet to be found."""
        return callable(self.grouping) and "groups" not in vars(self)

    @property
    def is_plain(self) -> bool:
        """Whether each row may go to either side, whatever the others do."""
        return self.groups is None and self.times is None

    def relabelled(self, y: Array, seed: int) -> "Splitter":
        """The splitter of the same rows, with their classes numbered otherwise."""
        grouping = self.grouping if self.is_pending else self.groups
        return Splitter(y, seed, grouping, self.times, self.fixed_holdout)

    def holding(self, split: Split) -> "Splitter":
        """The same, with this holdout. An encoding keeps its held labels out of all features."""
        return Splitter(self.y, self.seed, self.groups, self.times, split)

    def of(self, rows: Array) -> "Splitter":
        """The splitter of some of the rows, whose splits index into `rows`."""
        groups, times = (None if a is None else a[rows] for a in (self.groups, self.times))
        return Splitter(self.y[rows], self.seed, groups, times)

    def holdout(self, share: float) -> Split:
        """Hold about `share` of the rows, or none if there are too few rows, groups or times."""
        if self.fixed_holdout:
            return self.fixed_holdout
        if self.times is not None:
            late = self._periods((1 - share, share)) == 1
            return self._forward(~late, late, self._held_groups(share))
        if (held := self._held_groups(share)) is not None:
            return _split(held)
        return _plain_holdout(self.y, share, self.seed, self._stratified)

    def folds(self, count: int) -> list[Split]:
        """`count` folds, or fewer if there are too few rows, groups or times. No part is empty.

        Without times, each row is held once. With them, the rows are cut into `count` + 1 periods,
        and each fold holds one period and learns from those before, so the first is never held.
        """
        return self._folds(count, every_group=False)

    def covering_folds(self, count: int) -> list[Split]:
        """Folds that hold each row once, but for the first period: those for cross-fitting.

        They differ from `folds` only with both groups and times, when there are up to `count`².
        """
        return self._folds(count, every_group=True)

    @property
    def _stratified(self) -> bool:
        return self.y.dtype.kind != "f"

    def _folds(self, count: int, every_group: bool) -> list[Split]:
        if self.is_plain:
            splits = _plain_folds(self.y, count, self.seed, self._stratified)
        elif self.times is None:
            part = self._group_parts((1 / count,) * count)
            splits = [_split(part == fold) for fold in range(count)]
        else:
            period, splits = self._periods((1 / (count + 1),) * (count + 1)), []
            for fold in range(period.max()):
                early, late = period <= fold, period == fold + 1
                if self.groups is None:
                    splits.append(self._forward(early, late, None))
                    continue
                part = self._group_parts((1 / count,) * count)
                if not every_group:
                    splits.append(self._forward(early, late, part == fold))
                    continue
                for chosen in range(count):
                    held = part == chosen
                    splits.append(Split(np.flatnonzero(early & ~held), np.flatnonzero(late & held)))
        return [split for split in splits if len(split.train) and len(split.held)]

    def _periods(self, shares: tuple[float, ...]) -> Array:
        """Each row's period, from 0. Cuts fall between distinct times, nearest to `shares`."""
        assert self.times is not None
        times, sizes = self._distinct_times
        cuts = min(len(shares), len(times)) - 1
        before = np.cumsum(sizes)[:-1] / len(self.y)  # the share before each possible cut
        starts, least = [], 0
        for number, wanted in enumerate(np.cumsum(shares)[:cuts]):
            # Each period has a distinct time, and leaves one for each of the later periods.
            allowed = before[least : len(before) - (cuts - 1 - number)]
            least += int(np.abs(allowed - wanted).argmin()) + 1
            starts.append(times[least])
        return np.searchsorted(starts, self.times, side="right")

    @cached_property
    def _distinct_times(self) -> tuple[Array, Array]:
        assert self.times is not None
        return np.unique(self.times, return_counts=True)

    def _forward(self, early: Array, late: Array, chosen: Array | None) -> Split:
        """Learn from early rows and hold late ones. `chosen` marks the groups that are held."""
        if self.groups is not None and chosen is not None:
            in_early, in_late = (np.bincount(self.groups, side) > 0 for side in (early, late))
            spans = (in_early & in_late)[self.groups]
            early, late = early & ~(spans & chosen), late & ~(spans & ~chosen)
        return Split(np.flatnonzero(early), np.flatnonzero(late))

    def _held_groups(self, share: float) -> Array | None:
        """Whether each row's group is held. Every class keeps a group to learn from."""
        if (groups := self.groups) is None:
            return None
        held: Array = self._group_parts((1 - share, share)) == 1
        classes = self._classes
        for lost in np.setdiff1d(classes[held], np.flatnonzero(np.bincount(classes[~held]))):
            if held[own := classes == lost].all():
                held &= groups != groups[own.argmax()]
        if not held.any():  # no group is as small as the share: take the smallest that can go
            counts = self._class_counts
            only_groups = (counts > 0) @ ((counts > 0).sum(0) == 1)
            sizes = np.where(only_groups, 0, counts.sum(1))
            if sizes.any():
                held = groups == np.where(sizes > 0, sizes, np.inf).argmin()
        return held

    @property
    def _classes(self) -> Array:
        return self.y if self._stratified else np.zeros(len(self.y), np.int32)

    @cached_property
    def _class_counts(self) -> csr_array:
        """(groups, classes) how many rows each group has of each class."""
        return csr_array((np.ones(len(self.y)), (self.groups, self._classes)))

    def _group_parts(self, shares: tuple[float, ...]) -> Array:
        """Each row's part, where the parts are whole groups with about `shares` of each class."""
        if shares not in self._assignments:
            counts = self._class_counts
            sizes = counts.sum(1)
            # Large groups go first, so that small ones can even the parts out. Those within a
            # factor of two of each other go in a random order.
            order = np.random.default_rng(self.seed).permutation(np.flatnonzero(sizes))
            order = order[np.argsort(-np.log2(sizes[order]).astype(np.int8), kind="stable")]
            # All the rows count as one more class, so that the parts' sizes are evened out too.
            counts = hstack([counts, csr_array(sizes[:, None])], "csr")
            starts, classes = counts.indptr.astype(np.int64), counts.indices.astype(np.int64)
            portions = counts.data / counts.sum(0)[classes]
            filled = np.zeros((len(shares), counts.shape[1]))
            parts = np.zeros(len(sizes), np.int16)
            _assign_groups(order, starts, classes, portions, np.array(shares), filled, parts)
            self._assignments[shares] = parts[self.groups]
        return self._assignments[shares]


@jit
def _assign_groups(
    order: Array,
    starts: Array,
    classes: Array,
    portions: Array,
    shares: Array,
    filled: Array,
    parts: Array,
) -> None:
    """Give each group in turn to the part where it adds least to Σ filled² / share.

    `filled[part, class]` is the portion of the class's rows that the part has so far. The sum is
    least when every part has its share of every class. `starts`, `classes` and `portions` are a
    CSR matrix of the portion of each class that each group has.
    """
    for group in order:
        best, least = 0, np.inf
        for part in range(len(shares)):
            added = 0.0
            for at in range(starts[group], starts[group + 1]):
                added += portions[at] * (2 * filled[part, classes[at]] + portions[at])
            if added / shares[part] < least:
                best, least = part, added / shares[part]
        parts[group] = best
        for at in range(starts[group], starts[group + 1]):
            filled[best, classes[at]] += portions[at]


def _shuffled_by_class(y: Array, seed: int, stratify: bool) -> tuple[Array, Array]:
    """The rows class by class, shuffled within each, and the size of each class."""
    order = np.random.default_rng(seed).permutation(len(y))
    if not stratify:
        return order, np.array([len(y)])
    return order[np.argsort(y[order], kind="stable")], np.unique(y, return_counts=True)[1]


def _split(held: Array) -> Split:
    return Split(np.flatnonzero(~held), np.flatnonzero(held))


def _plain_holdout(y: Array, share: float, seed: int, stratify: bool) -> Split:
    """The sorted training rows and held rows, with about `share` of each class held.

    Every class keeps a training row, and at least one row is held where any can be.
    """
    order, sizes = _shuffled_by_class(y, seed, stratify)
    quota = share * sizes
    taken = np.minimum(quota.astype(np.int64), sizes - 1)
    # Rounding each class alone would hold nothing of many small classes, so the rows still missing
    # go to the largest remainders.
    missing = max(1, round(share * len(y))) - int(taken.sum())
    by_remainder = np.argsort(taken - quota, kind="stable")
    taken[by_remainder[(taken < sizes - 1)[by_remainder]][:missing]] += 1
    held = np.empty(len(y), bool)
    held[order] = np.arange(len(y)) < np.repeat(np.cumsum(sizes) - sizes + taken, sizes)
    return _split(held)


def _plain_folds(y: Array, count: int, seed: int, stratify: bool) -> list[Split]:
    """The sorted training rows and held rows of each fold. Every row is held exactly once.

    Rows go to the folds in turn, so folds differ by at most one row, in all and in each class.
    """
    fold = np.empty(len(y), np.int64)
    fold[_shuffled_by_class(y, seed, stratify)[0]] = np.arange(len(y)) % count
    return [_split(fold == index) for index in range(count)]
