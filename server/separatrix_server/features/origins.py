"""Traces arrays of features back to the caller's columns, and terms to the words of a text."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from separatrix.table import Column
from separatrix_server.features.column_reader import text_at
from separatrix_server.features.terms import TextWords
from separatrix_server.learning.schema import Schema
from separatrix_server.numerics.arrays import Array

_layouts: WeakKeyDictionary[Schema, tuple[Array, Array]] = WeakKeyDictionary()


def _layout(schema: Schema) -> tuple[Array, Array]:
    """Each named column's first feature, and the end of its terms; 0 if it is not a text."""
    if schema not in _layouts:
        pairs = zip(schema.starts, schema.columns, strict=True)
        ends = [start + len(c.values) if c.kind == "term" else 0 for start, c in pairs]
        _layouts[schema] = np.array(schema.starts, np.int64), np.array(ends, np.int64)
    return _layouts[schema]


def columns_of(schema: Schema, features: Array) -> Array:
    """`Schema.column_of` for each feature, as int64."""
    if schema.pieces:
        first, numbers = min(schema.pieces), np.array(list(schema.pieces.values()))
        features = np.where(
            features < first, features, numbers.take(features.astype(np.int64) - first, mode="clip")
        )
    if schema.columns:
        return _layout(schema)[0].searchsorted(features, "right") - 1
    columns = features.astype(np.int64)
    if schema.flags:  # they follow the last column
        flags, flagged = np.array(sorted(schema.flags.items())).T
        is_flag = columns >= flags[0]
        columns[is_flag] = flagged[flags.searchsorted(columns[is_flag])]
    return columns


def has_terms(schema: Schema) -> bool:
    return bool(schema.columns) and bool(_layout(schema)[1].any())


def is_term(schema: Schema, features: Array) -> Array:
    if not has_terms(schema):
        return np.zeros(len(features), bool)
    return features < _layout(schema)[1][columns_of(schema, features)]


class RowWords:
    """The words of one row that its terms came from. `texts` are the text columns, by position."""

    def __init__(self, texts: Mapping[int, Column], row: int) -> None:
        self._words = {at: TextWords(text_at(column, row)) for at, column in texts.items()}

    def of(self, schema: Schema, term: int) -> list[tuple[int, str]]:
        """A term's words, each with the position of its column."""
        column = schema.column_of(term)
        name = schema.columns[column].values[term - schema.starts[column]]
        words = self._words.get(column) or TextWords("")  # a synthetic row has no text
        return [(column, word) for word in words.of(name)]
