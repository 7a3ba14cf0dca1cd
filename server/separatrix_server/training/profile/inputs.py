"""Profiles the columns of a trained or updated version, from a bounded sample of its rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from separatrix.table import Column, Table
from separatrix_server.features.encoder import Rows
from separatrix_server.learning.schema import ColumnSchema
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.profile.histograms import GAPS
from separatrix_server.predictor.profile.inputs import MOST_SERIES, InputProfile
from separatrix_server.predictor.profile.measures import OTHER, UNSEEN
from separatrix_server.training.preparation import ParentVersion
from separatrix_server.training.splits.subset import Subset, take_rows

# Round figures, which trade the noise of a profile for the time of a fit. From 2,048 rows, a share
# has a standard error of 0.011 at most. Wide rows get fewer, so that only so many values are
# counted, and only so many are read.
_MOST_ROWS, _FEWEST_ROWS = 2048, 64
_COUNTED_VALUES, _READ_VALUES = 2**18, 2**21
# An update leaves its parent's histograms as they are, unless it brings so many rows and such a
# share of all. A parent that had fewer rows than the last figure has too rough a set of bins.
_FEW_NEW_ROWS, _FEW_NEW_SHARE, _ROWS_FOR_BINS = 20, 0.01, 200


class WeightedSample(NamedTuple):
    """Rows that were drawn in proportion to their weights."""

    rows: Array  # indices that never fall
    effective: float  # how many independent rows they are worth, by Kish's formula


def draw(weight: Array, most: int, seed: int) -> WeightedSample:
    """One row from each of `most` stretches of equal weight, or all if they are few and equal."""
    count, is_even = len(weight), weight.min() == weight.max()
    if is_even and count <= most:
        return WeightedSample(np.arange(count), float(count))
    places = (np.arange(most) + np.random.default_rng(seed).random(most)) / most
    if is_even:
        return WeightedSample(np.minimum(places * count, count - 1).astype(np.int64), float(most))
    ends = np.cumsum(weight / weight.max())
    rows = ends[:-1].searchsorted(places * ends[-1], "right")
    copies = np.unique(rows, return_counts=True)[1]
    return WeightedSample(rows, most**2 / float(copies @ copies))


def values_in_a_row(rows: Rows) -> int:
    """How many values a row stores on average, and at least 1."""
    if isinstance(rows, Table):
        return sum(column.values[:1].size for column in rows.columns)
    return max(1, rows.size // rows.shape[0])


class RowSample(NamedTuple):
    """What a profile needs of a job's rows, which can then be freed."""

    rows: Rows  # two halves, each a fair sample, which share no row
    half: int
    effective: float
    total: int  # how many rows it stands for
    # For each column that may be a category, the share of all rows whose value is in no other.
    # By Good and Turing's rule, that share of new rows will have a value that training never saw.
    lone_shares: dict[int, float]


def _lone_share(column: Column, sample: Column) -> float:
    """The share of values seen once. A long column is counted only if its sample has one."""
    if len(column.values) > 16 * _MOST_ROWS and not _lone_share(sample, sample):
        return 0.0
    values = column.values[~column.gaps()]
    is_coded = column.kind == "string"
    counts = np.bincount(values) if is_coded else np.unique(values, return_counts=True)[1]
    return np.count_nonzero(counts == 1) / max(1, len(values))


def sample_rows(
    data: Subset, columns: Sequence[ColumnSchema], seed: int, scratch: Path
) -> RowSample:
    """Draw the sample. `columns` describes the rows' own, if an encoder was fitted to them."""
    width = values_in_a_row(data.rows)
    most = min(_MOST_ROWS, _COUNTED_VALUES // min(width, MOST_SERIES), _READ_VALUES // width)
    drawn = draw(data.targets.sample_weight, max(most, _FEWEST_ROWS), seed)
    # Of each two rows in turn, one at random goes to each half, so that no period in them shows.
    distinct = np.cumsum(np.diff(drawn.rows, prepend=drawn.rows[0]) > 0)
    coins = np.random.default_rng(seed).integers(2, size=len(distinct))
    sides = (distinct + coins[distinct // 2]) % 2
    sides ^= sides[0]  # the first half is never empty
    rows, half = data.rows, len(sides) - int(sides.sum())
    if isinstance(rows, Table):
        sample = rows[drawn.rows[np.argsort(sides, kind="stable")]]
        categories = [at for at, column in enumerate(columns) if column.type == "category"]
        lone = {at: _lone_share(rows.columns[at], sample.columns[at]) for at in categories}
        return RowSample(sample, half, drawn.effective, data.size, lone)
    x = take_rows(rows, drawn.rows, scratch)  # a matrix has no measure that learns
    return RowSample(x, half, drawn.effective, data.size, {})


def _fitted(predictor: Predictor, sample: RowSample) -> InputProfile:
    inputs = InputProfile.fit(predictor, sample.rows, sample.half)
    training = inputs.training * np.float32(sample.effective / sample.rows.shape[0])
    for at, share in sample.lone_shares.items():
        for series in inputs.series_of.get(at, [])[:1]:
            counts = training[series]
            lone = share * counts[:GAPS].sum()
            counts[OTHER], counts[UNSEEN] = max(0, counts[OTHER] - lone), counts[UNSEEN] + lone
    return replace(inputs, training=training)


def _mixed(old: InputProfile, new: Array, new_rows: float, share: float) -> InputProfile:
    """The old profile mixed with an update's histograms, whose rows are that share of all."""
    old_rows, counted = (
        np.maximum(own[:, : GAPS + 1].sum(axis=1, keepdims=True), 1) for own in (old.training, new)
    )
    shares = (1 - share) * old.training / old_rows + share * new / counted
    rows = 1 / ((1 - share) ** 2 / old_rows + share**2 / new_rows)
    return replace(old, training=(shares * rows).astype(np.float32))


def profile_inputs(
    predictor: Predictor, sample: RowSample, parent: ParentVersion | None = None
) -> InputProfile | None:
    """The profile of the columns, or None for a small update of a version that had none."""
    old, new = parent and parent.predictor.profile, sample.total
    with np.errstate(all="ignore"):  # the length of a row of huge values is infinite
        if not parent:
            return _fitted(predictor, sample)
        if not old:
            return _fitted(predictor, sample) if new >= _ROWS_FOR_BINS else None
        if parent.record.rows < min(new, _ROWS_FOR_BINS):
            return _fitted(predictor, sample)
        share = new / (new + parent.record.rows)
        if new < _FEW_NEW_ROWS or share < _FEW_NEW_SHARE:
            return old.inputs
        return _mixed(old.inputs, old.inputs.count(predictor, sample.rows), sample.effective, share)
