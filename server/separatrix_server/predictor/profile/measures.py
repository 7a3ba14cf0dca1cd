"""How each type of column becomes a few series of numbers, one number for each row.

A measure that learns from rows fits them better than it will fit new ones. So it learns from the
first half of the sample, and its training histograms are those of the second half.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, Self, TypeAlias
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array

from separatrix.names import fold_letters, normal_name
from separatrix_server.features.encoder import Cells
from separatrix_server.features.stored import Stored, packed
from separatrix_server.features.terms import OPENING, frequent_terms, scan
from separatrix_server.learning.schema import ColumnSchema
from separatrix_server.numerics.arrays import Array, Matrix, are_within, dense
from separatrix_server.predictor.profile.histograms import BINS

Role: TypeAlias = Literal[
    "number",
    "boolean",
    "date",
    "category",  # one of the commonest values, OTHER or UNSEEN
    "hash",  # of a category, which tells rare and unseen values apart
    "length",  # of a text, in characters
    "unknown",  # the tenths of a text's words that are not among the common ones
    "keyword",  # a text's rarest keyword, or NO_KEYWORD
    "norm",  # of a vector, or of a matrix's row
    "direction",  # the cosine of a vector with an axis
    "nonzeros",  # how many a matrix's row has
]
CODED_ROLES: tuple[Role, ...] = ("boolean", "category", "hash", "unknown", "keyword")
OTHER, UNSEEN, NO_KEYWORD = BINS - 2, BINS - 1, BINS - 1

# All are round figures, which trade the changes that can be seen for time and for a file's size.
_COMMON_WORDS, _AXES = 2048, 4
_MOST_KEYWORD_SHARE = 0.15  # of the texts. A commoner word says little of their topic
_LONG_WORD = 8  # letters. Up to here, a longer word is taken to say more


class Measure(ABC):
    roles: ClassVar[tuple[Role, ...]]  # of its series
    learns = False
    names: Sequence[str] = ()  # of the values or keywords that have bins of their own

    @classmethod
    @abstractmethod
    def fit(cls, column: ColumnSchema, cells: Cells) -> Self: ...

    @classmethod
    @abstractmethod
    def restore(cls, column: ColumnSchema, stored: Stored) -> Self: ...

    @abstractmethod
    def arrays(self) -> dict[str, Array]: ...

    @abstractmethod
    def series(self, cells: Cells) -> Array:
        """(roles, rows), with NaN for a gap."""


class CategoryMeasure(Measure):
    roles = ("category", "hash")

    def __init__(self, column: ColumnSchema, common: Array) -> None:
        """`common` has indices among the column's values."""
        self._values, self._common = column.values, common
        self.learns = len(column.values) > OTHER
        self._bins = {value: place for place, value in enumerate(common.tolist())} | {-1: UNSEEN}
        self.names = [column.values[value] for value in common.tolist()]

    @classmethod
    def fit(cls, column: ColumnSchema, cells: Cells) -> Self:
        assert cells.known is not None
        chosen = np.arange(len(column.values))
        if len(chosen) > OTHER:
            chosen, counts = np.unique(cells.known[cells.values], return_counts=True)
            chosen = chosen[np.argsort(-counts, kind="stable")]
        named = (value for value in chosen.tolist() if value >= 0 and column.values[value])
        return cls(column, np.fromiter(named, np.int32)[:OTHER])

    @classmethod
    def restore(cls, column: ColumnSchema, stored: Stored) -> Self:
        common = stored.array("common", np.int32)
        is_known = are_within(common, 0, len(column.values) - 1)
        stored.require(len(common) <= OTHER and is_known, "common")
        return cls(column, common)

    def arrays(self) -> dict[str, Array]:
        return {"common": self._common}

    def series(self, cells: Cells) -> Array:
        assert cells.known is not None
        by_text = np.full((2, len(cells.texts)), np.nan)
        for at, (text, value) in enumerate(zip(cells.texts, cells.known.tolist(), strict=True)):
            if text.strip():
                by_text[0, at] = self._bins.get(value, OTHER)
                # A known value is hashed as training spelled it, so that 4.0 is still 4.
                spelled = self._values[value] if value >= 0 else text
                by_text[1, at] = crc32(normal_name(spelled).encode()) % BINS
        return by_text[:, cells.values]


def _openings(texts: Sequence[str]) -> list[str]:
    return [fold_letters(text[:OPENING]) for text in texts]


def _short(hashes: Array) -> Array:
    """The leading bits of terms' hashes, which are enough to tell a few thousand apart."""
    return (hashes >> 32).astype(np.int32)


class TextMeasure(Measure):
    roles, learns = ("length", "unknown", "keyword"), True

    def __init__(self, words: Array, keywords: Array, names: list[str]) -> None:
        """`words` are rising hashes. `keywords` are indices among them, the rarest first."""
        self._words, self._keywords, self.names = words, keywords, names
        self._bins = np.full(len(words) + 1, NO_KEYWORD)
        self._bins[keywords] = np.arange(len(keywords))

    @classmethod
    def fit(cls, column: ColumnSchema, cells: Cells) -> Self:
        used, counts = np.unique(cells.values, return_counts=True)
        folded, none = _openings([cells.texts[at] for at in used.tolist()]), np.empty(0, np.int64)
        hashes, names, texts = frequent_terms(folded, counts * 1.0, 1, 0, _COMMON_WORDS, none)
        merit = texts * np.minimum([len(name) for name in names], _LONG_WORD) ** 2
        merit[(texts > _MOST_KEYWORD_SHARE * len(cells.values)) | (texts < 2)] = 0
        chosen = np.argsort(-merit, kind="stable")[: min(NO_KEYWORD, np.count_nonzero(merit))]
        chosen = chosen[np.argsort(texts[chosen], kind="stable")].astype(np.int32)
        return cls(_short(hashes), chosen, [names[at] for at in chosen.tolist()])

    @classmethod
    def restore(cls, column: ColumnSchema, stored: Stored) -> Self:
        words, names = stored.array("words", np.int32), stored.words("names")
        keywords = stored.array("keywords", np.int32, len(names))
        is_known = are_within(keywords, 0, len(words) - 1)
        stored.require(len(names) <= NO_KEYWORD and is_known, "keywords")
        return cls(words, keywords, names)

    def arrays(self) -> dict[str, Array]:
        return {"words": self._words, "keywords": self._keywords, "names": packed(self.names)}

    def series(self, cells: Cells) -> Array:
        hashes, _, starts = scan(_openings(cells.texts), 1, 0)
        hashes, sizes, count = _short(hashes), np.diff(starts), len(cells.texts)
        places = self._words.searchsorted(hashes)
        is_known = np.append(self._words, -1)[places] == hashes
        text_of_word, keywords = np.arange(count).repeat(sizes), np.full(count, NO_KEYWORD)
        np.minimum.at(keywords, text_of_word[is_known], self._bins[places[is_known]])
        known = np.bincount(text_of_word[is_known], minlength=count)
        lengths = np.array([len(text.strip()) for text in cells.texts])
        by_text = np.array([lengths, 10 - np.ceil(10 * known / np.maximum(sizes, 1)), keywords])
        by_text[:, lengths == 0] = np.nan
        return by_text[:, cells.values]


def _unit_rows(x: Array) -> tuple[Array, Array]:
    """The rows at length 1, and their lengths. Gaps count as 0, and a row of them has NaN."""
    is_gap = np.isnan(x)
    x = np.where(is_gap, 0.0, x)
    norms = np.sqrt(np.einsum("ij,ij->i", x, x))
    x /= np.where(norms > 0, norms, 1)[:, None]
    return x, np.where(is_gap.all(axis=1), np.nan, norms)


class VectorMeasure(Measure):
    """A vector's length, and its cosines with the mean direction and near-principal axes."""

    roles, learns = ("norm", "direction", "direction", "direction", "direction"), True

    def __init__(self, axes: Array) -> None:
        self._axes = axes  # (_AXES, length) float32

    @classmethod
    def fit(cls, column: ColumnSchema, cells: Cells) -> Self:
        x = _unit_rows(cells.values)[0]
        mean = x.mean(axis=0)
        x -= mean
        axes = np.random.default_rng(0).normal(size=(_AXES - 1, column.length))
        for _ in range(2):  # power iterations: too few to bring the axes together
            axes = axes @ x.T @ x
        return cls(_unit_rows(np.vstack([mean, axes]))[0].astype(np.float32))

    @classmethod
    def restore(cls, column: ColumnSchema, stored: Stored) -> Self:
        return cls(stored.array("axes", np.float32, _AXES * column.length).reshape(_AXES, -1))

    def arrays(self) -> dict[str, Array]:
        return {"axes": self._axes.ravel()}

    def series(self, cells: Cells) -> Array:
        x, norms = _unit_rows(cells.values)
        # Rounded, since the last bits of a product depend on the other rows of its batch.
        return np.vstack([norms, np.where(np.isnan(norms), np.nan, (x @ self._axes.T).T.round(6))])


# A number, a boolean or a date is its own series, and needs none.
MEASURES: dict[str, type[Measure]] = {
    "category": CategoryMeasure,
    "text": TextMeasure,
    "vector": VectorMeasure,
}
WHOLE_ROW_ROLES: tuple[Role, ...] = ("norm", "nonzeros")


def matrix_series(x: Matrix, columns: Array) -> Array:
    """These rising columns. If they are not all, the WHOLE_ROW_ROLES follow them."""
    if len(columns) == x.shape[1]:
        return dense(x).T.astype(np.float64, order="C")
    series = np.zeros((len(columns) + len(WHOLE_ROW_ROLES), x.shape[0]))
    if isinstance(x, csr_array):  # by hand, since scipy's indexing takes time in the width
        rows, values = np.arange(x.shape[0]).repeat(np.diff(x.indptr)), np.nan_to_num(x.data)
        places = columns.searchsorted(x.indices)
        is_wanted = np.append(columns, -1)[places] == x.indices
        series[places[is_wanted], rows[is_wanted]] = x.data[is_wanted]
        squares, nonzeros = (np.bincount(rows, v, x.shape[0]) for v in (values**2, values != 0))
    else:
        series[: len(columns)], values = x[:, columns].T, np.where(np.isnan(x), 0, x)
        squares = np.einsum("ij,ij->i", values, values, dtype=np.float64)
        nonzeros = np.count_nonzero(values, axis=1)
    series[len(columns) :] = np.sqrt(squares), nonzeros
    return series
