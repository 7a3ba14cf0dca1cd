"""A bounded random sample of the rows that a version answers between two writes.

A row is drawn with the chance quota / (the rows so far, with those of its call). That is every row
until the quota is reached, and about quota × (1 + ln(rows / quota)) rows in all. At the end each is
kept with the chance that brings it down to quota / rows, so all rows were equally likely to be in
the sample, however they were batched. It is reservoir sampling, with the evictions put off.
"""

from collections.abc import Sequence
from random import random
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64

from separatrix.table import Column, Table, renumber
from separatrix_server.app.monitoring.traffic.tally import Tally
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array, as_matrix
from separatrix_server.predictor.predictor import Answer, Predictor
from separatrix_server.predictor.profile.counting import count
from separatrix_server.predictor.profile.profile import Profile
from separatrix_server.storage.examples import stored_size

# Round figures. The quota trades the time that counting takes against the noise of a short window.
# Rows of over 8 KB get a lower one.
_QUOTA_ROWS, _QUOTA_BYTES = 1000, 2**23
# The cost is mostly for each call that is drawn from, so past the first figure the quota falls, to
# the second's share of it. That still samples 3,000 rows in a minute.
_MANY_CALLS, _BUSY_SHARE = 1000, 0.25
_FEWEST_FROM_A_CALL = 16  # copying so many rows costs little more than copying one
_BYTES_FOR_EACH_ARRAY = 250  # of the Python objects around its values
_generator = np.random.default_rng()


class Draw:
    """The rows of one call that are in the sample. They are chosen before it is answered."""

    __slots__ = ("chance", "positions", "scores")

    def __init__(self, chance: float, positions: Array | None) -> None:
        self.chance = chance  # that each of the call's rows had
        self.positions = positions  # rising; None for all the rows
        self.scores: list[Array] = []

    def keep_scores(self, scores: Array, start: int) -> None:
        """Take its part of the scores of a block of rows, which begins at `start`."""
        if self.positions is not None:
            first, last = self.positions.searchsorted((start, start + len(scores)))
            scores = scores.take(self.positions[first:last] - start, axis=0)
        self.scores.append(scores)


class Drawn(NamedTuple):
    """Some rows of one call, with their answers."""

    chance: float
    rows: Rows
    labels: Array
    scores: Array
    size: int  # in bytes, as it was drawn

    def at(self, positions: Array) -> "Drawn":
        rows = _copy(self.rows, positions)
        return self._replace(
            rows=rows, labels=self.labels[positions], scores=self.scores[positions]
        )


def quota_for(predictor: Predictor, rows: Rows) -> int:
    """How many rows like these a sample is to have."""
    row_bytes = stored_size(rows) // rows.shape[0] + 8 * len(predictor.classes)
    return max(1, min(_QUOTA_ROWS, _QUOTA_BYTES // max(1, row_bytes)))


def chance_after(calls: int, rows: int, quota: int) -> float:
    """The chance for a row once there have been so many calls and rows. It never rises."""
    share = 1.0 if calls <= _MANY_CALLS else max(_BUSY_SHARE, _MANY_CALLS / calls)
    return min(1.0, share * quota / rows)


def draw_from(rows: int, chance: float) -> Draw | None:
    """Choose among a call's rows, each with this chance. None if none is chosen."""
    if chance >= 1:
        return Draw(1.0, None)
    size = rows if rows < _FEWEST_FROM_A_CALL else _FEWEST_FROM_A_CALL
    if chance * rows > size:
        size = round(chance * rows)
        chance = size / rows
    elif random() * size >= chance * rows:
        return None
    if size == rows:
        return Draw(chance, None)
    # One from each of equal stretches, so a sorted batch is covered and a periodic one not misread.
    places = (np.arange(size) + _generator.random(size)) * (rows / size)
    return Draw(chance, np.minimum(places.astype(np.intp), rows - 1))


def _copy_column(column: Column, positions: Array) -> Column:
    part = column[positions]
    if len(column.dictionary) <= 2 * len(positions):
        return part
    used, codes = renumber(part.values, len(column.dictionary))
    dictionary = tuple([column.dictionary[entry] for entry in used.tolist()])
    return Column(column.name, "string", codes, dictionary, column.categorical, part.absent)


def _copy(rows: Rows, positions: Array) -> Rows:
    """Some rows, which hold on to none of the request's buffers."""
    if isinstance(rows, Table):
        return Table(tuple([_copy_column(column, positions) for column in rows.columns]))
    return as_matrix(rows[positions])


def take(draw: Draw, rows: Rows, labels: Array) -> Drawn:
    scores = draw.scores[0] if len(draw.scores) == 1 else np.concatenate(draw.scores)
    if len(labels) > 1:  # even all of them are copied, since they may be part of a larger request
        positions = np.arange(len(labels)) if draw.positions is None else draw.positions
        rows, labels = _copy(rows, positions), labels[positions]
    arrays = 2 + (len(rows.columns) if isinstance(rows, Table) else 1)
    size = stored_size(rows) + scores.nbytes + arrays * _BYTES_FOR_EACH_ARRAY
    return Drawn(draw.chance, rows, labels, scores, size)


def thinned(drawn: Sequence[Drawn], chance: float) -> list[Drawn]:
    """What is left when no row has had more than this chance."""
    kept = []
    for part in drawn:
        if (share := chance / part.chance) >= 1:
            kept.append(part)
        elif len(part.labels) == 1:
            if random() < share:
                kept.append(part)
        elif len(positions := np.flatnonzero(_generator.random(len(part.labels)) < share)):
            kept.append(part.at(positions))
    return kept


def _layout(profile: Profile) -> str:
    """A digest of a profile's bins. An update keeps them, and changes only the training counts."""
    digest = xxh3_64(seed=profile.size)
    for name, array in profile.inputs.arrays().items():
        if name != "training":
            digest.update(array.tobytes())
    return digest.hexdigest()


def tally_of(predictor: Predictor, sample: Sequence[Drawn], rows: int) -> Tally:
    """The sums of a sample that stands for so many rows."""
    labels = np.concatenate([part.labels for part in sample])
    scores = np.concatenate([part.scores for part in sample])
    weight, probabilities = rows / len(labels), None
    tally = Tally(weight=rows, squared_weight=rows * weight)
    if predictor.has_probabilities:
        probabilities = predictor.probabilities_of(scores)
        tally.confidence = weight * float(probabilities[np.arange(len(labels)), labels].sum())
    if predictor.profile:
        answer = Answer(labels, np.zeros(len(labels), bool), scores, probabilities)
        tally.histograms = weight * count(predictor, [part.rows for part in sample], [answer])
        tally.layout = _layout(predictor.profile)
    return tally
