"""Sampled Shapley values, for any version.

The players are a row's columns, and the words of its texts. A walk starts from a background row,
and puts in the row's own values one player at a time, in a random order. Each player is credited
with the change in the score at its step. So the credits of every walk add up to the row's score
less the background row's, however few the walks. Each is also made in reverse, which cancels the
error from interactions between pairs of players.

The orders are seeded by the number of players alone, so a row's reasons never depend on its batch.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.features.encoder import Encoder
from separatrix_server.features.origins import RowWords, columns_of, has_terms, is_term
from separatrix_server.numerics.arrays import Array, Matrix, csr_view, dense, read_only
from separatrix_server.numerics.threads import blocks
from separatrix_server.predictor.background import MOST_ROWS, Background
from separatrix_server.predictor.predictor import EncodedRows, Predictor
from separatrix_server.predictor.reasons.method import Attribution, Entries, Method, Words

# These trade the sampling error for time, and are round figures. A row gets so much work, in the
# unit of `row_cost`: some hundredths of a second. It gets fewer steps if they are enough, and at
# least a few however slow the model is.
_ROW_WORK, _ENOUGH_STEPS, _LEAST_STEPS = 500_000_000, 2048, 32
_VALUE_COST = 30  # of putting one value into a step's row
_VALUES_AT_ONCE = 2**19
# So few background rows would not stand for the training rows. Their mean does it better.
_LEAST_STARTS = 8


class _Encoding(NamedTuple):
    """One of a version's encodings, and the background rows in it."""

    encoder: Encoder
    features: Array  # those in which a background row may differ from 0, ascending
    rows: Array  # (background rows, those features)
    mean: Array

    @classmethod
    def of(cls, encoder: Encoder, background: Background) -> "_Encoding":
        features = np.intersect1d(background.features, Entries.of(background.rows).columns)
        rows = dense(background.rows[:, features]).astype(np.float64)
        known = np.maximum((~np.isnan(rows)).sum(axis=0), 1)
        return cls(encoder, features, rows, np.nansum(rows / known, axis=0))


class _Row:
    """One row in one encoding, over the features in which it or the background is not 0."""

    def __init__(self, encoding: _Encoding, stored: Array, values: Array, is_dense: bool) -> None:
        self._encoding, self._is_dense = encoding, is_dense
        self.features = np.union1d(encoding.features, stored)
        self._values = np.zeros(len(self.features))
        self._values[self.features.searchsorted(stored)] = values
        self.width = encoding.encoder.features if is_dense else len(self.features)

    def players(self, source: RowWords, words: dict[tuple[int, str], int]) -> Array:
        """(features, longest term): the players that a feature needs, the last one repeated.

        A column's number is its position. Words come after those, and are added to `words`.
        """
        encoder = self._encoding.encoder
        terms = np.flatnonzero(is_term(encoder.schema, self.features))
        of_terms = [
            [words.setdefault(word, encoder.inputs + len(words)) for word in own]
            for own in (source.of(encoder.schema, term) for term in self.features[terms].tolist())
        ]
        longest = max(map(len, of_terms), default=1)
        players = np.repeat(columns_of(encoder.schema, self.features)[:, None], longest, axis=1)
        for term, own in zip(terms, of_terms, strict=True):
            players[term] = own + own[-1:] * (longest - len(own))
        return players

    def starts(self, count: int) -> Array:
        """(count, features) background rows, spread evenly over the classes."""
        _, features, rows, mean = self._encoding
        starts = np.zeros((count, len(self.features)))
        chosen = (2 * np.arange(count) + 1) * len(rows) // (2 * count)
        enough = min(count, len(rows)) >= _LEAST_STARTS
        starts[:, self.features.searchsorted(features)] = rows[chosen] if enough else mean
        return starts

    def mixed(self, is_own: Array, starts: Array) -> Matrix:
        """A row for each of `starts`, with this row's values wherever `is_own` is true."""
        values, count = np.where(is_own, self._values, starts), len(starts)
        width = self._encoding.encoder.features
        if not self._is_dense:
            cells = np.flatnonzero(values != 0)
            features = self.features[cells % max(1, len(self.features))].astype(np.int32)
            row_starts = cells.searchsorted(np.arange(count + 1) * len(self.features))
            return csr_view(values.ravel()[cells], features, row_starts.astype(np.int32), width)
        if len(self.features) < width:
            values, narrow = np.zeros((count, width)), values
            values[:, self.features] = narrow
        return read_only(np.ascontiguousarray(values))


def _rows_of(encoding: _Encoding, x: Matrix) -> Iterator[_Row]:
    entries = Entries.of(x)
    rows, features, values = (part[entries.values != 0] for part in entries)
    edges = rows.searchsorted(np.arange(x.shape[0] + 1))
    is_dense = not isinstance(x, csr_array)
    return (_Row(encoding, features[a:b], values[a:b], is_dense) for a, b in pairwise(edges))


def _turns(players: int, step_cost: int) -> Array:
    """(walks, players): the step at which each player is put in. Walk 2n + 1 reverses walk 2n.

    Where there is no time for a step for each player, several go in together.
    """
    affordable = max(_LEAST_STEPS, _ROW_WORK // step_cost)
    steps = min(players, affordable // 2)
    pairs = min(max(1, min(affordable, _ENOUGH_STEPS) // (2 * steps)), MOST_ROWS)
    orders = np.random.default_rng(players).random((pairs, players)).argsort(axis=1)
    turns = (orders * steps // players).astype(np.int32)
    return np.stack([turns, steps - 1 - turns], axis=1).reshape(-1, players)


class SampledMethod(Method):
    """Credits players along random walks. `backgrounds` has one for each leaf's encoder."""

    row_cost = _ROW_WORK

    def __init__(self, core: Predictor, backgrounds: dict[Encoder, Background]) -> None:
        super().__init__(core)
        self._encodings = [_Encoding.of(*pair) for pair in backgrounds.items()]
        self._has_terms = any(has_terms(encoder.schema) for encoder in backgrounds)
        self.row_entries = sum(len(encoding.features) for encoding in self._encodings)

    def attribute(
        self, core: Predictor, rows: EncodedRows, labels: Array, scores: Array
    ) -> Attribution:
        base = np.empty(len(labels))
        each = [_rows_of(encoding, rows.features[encoding.encoder]) for encoding in self._encodings]
        entries, words = [], list[Words]()
        for at, forms in enumerate(zip(*each, strict=True)):
            numbers: dict[tuple[int, str], int] = {}
            source = RowWords(rows.texts, at)
            needs = [form.players(source, numbers) for form in forms]
            players = np.unique(np.concatenate([need.ravel() for need in needs]))
            needs = [players.searchsorted(need) for need in needs]
            base[at], credits = self._walk(core, forms, needs, labels[at], scores[at])
            first_word = len(players) - len(numbers)
            players[first_word:] = [column for column, _ in numbers]
            entries.append((np.full(len(players), at), players, credits))
            if self._has_terms:
                words.append(dict(zip(numbers, credits[first_word:].tolist(), strict=True)))
        contributions = Entries(*map(np.concatenate, zip(*entries, strict=True)))
        return Attribution(base, contributions, words)

    def _walk(
        self, core: Predictor, forms: Sequence[_Row], needs: list[Array], label: int, score: float
    ) -> tuple[float, Array]:
        """One row's base, and each player's mean credit. `needs` numbers the players from 0."""
        players = 1 + max(int(need.max(initial=-1)) for need in needs)
        if not players:
            return score, np.empty(0)
        width = max(form.width for form in forms)
        cost = sum(leaf.model.row_cost(width) for leaf in self._leaves)
        turns = _turns(players, cost + _VALUE_COST * sum(form.width for form in forms))
        walks, steps = len(turns), int(turns.max()) + 1
        # A term is there once all its words are, or all those that hold it.
        arrivals = [turns[:, need].max(axis=2) for need in needs]
        starts = [form.starts(walks // 2) for form in forms]
        before = np.empty(walks * steps)
        for part in blocks(len(before), _VALUES_AT_ONCE // (width + len(core.classes))):
            walk, step = np.divmod(np.arange(part.start, part.stop, dtype=np.int32), steps)
            features = {
                encoding.encoder: form.mixed(arrival[walk] < step[:, None], start[walk // 2])
                for encoding, form, arrival, start in zip(
                    self._encodings, forms, arrivals, starts, strict=True
                )
            }
            answer = core.answer(EncodedRows((len(walk), core.inputs), features).as_rows(), True)
            before[part] = self.explained(core, answer, np.full(len(walk), label))
        changes = np.diff(before.reshape(walks, steps), append=score, axis=1)
        taken = turns + steps * np.arange(walks)[:, None]
        credits = changes.ravel()[taken] / np.bincount(taken.ravel())[taken]
        return before[::steps].mean(), credits.mean(axis=0)
