"""What can be known, before a fit starts, of how its version will have to be called."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from separatrix.names import ColumnNames
from separatrix.table import Column, Table
from separatrix.v1.data_pb2 import ColumnType
from separatrix.v1.model_pb2 import ColumnInfo, ModelVersion
from separatrix.wire.enums import enum_words
from separatrix.wire.labels import encode_labels
from separatrix_server.features.factory import column_types
from separatrix_server.learning.contract import Shape
from separatrix_server.numerics.arrays import Array
from separatrix_server.training.metric_choice import has_probabilities
from separatrix_server.training.recipe import Recipe

# Round figures for the sample from which the serving process infers the types of the columns.
_MOST_CELLS, _FEWEST_ROWS = 200_000, 100
_TYPE_NUMBERS: dict[str, Any] = {word: n for n, word in enum_words(ColumnType.DESCRIPTOR).items()}


def _may_count_rows(column: Column) -> bool:
    """Whether a column may number the rows. In a shuffled table, only all of them can show it."""
    values = column.values
    is_whole = column.kind == "number" and bool((np.rint(values) == values).all())
    return is_whole and len(np.unique(values)) == len(values)


def _info(column: Column, word: str) -> ColumnInfo:
    length = column.values.shape[1] if column.kind == "vector" else 0  # 0: not known
    return ColumnInfo(name=column.name, type=_TYPE_NUMBERS[word], length=length)


def _assumed(column: Column, known: ColumnInfo | None, is_part: bool) -> ColumnInfo | None:
    """A column's type, where inferring it is needless, or could mislead on a part of the rows.

    `known` is the live version's column of that name.
    """
    if known and known.type == _TYPE_NUMBERS.get(column.kind):
        return _info(column, column.kind)
    if is_part and _may_count_rows(column):
        return known or _info(column, "ignore")
    # Later rows can change how strings are read, and can fill a column that starts empty.
    return known if is_part and (column.kind == "string" or column.gaps().all()) else None


class Forecast(NamedTuple):
    """Predicts a fit's record. Where it cannot tell, it assumes one like the live version's."""

    recipe: Recipe
    candidates: Iterable[Recipe]  # one of which will be fitted
    classes: Array
    shape: Shape
    first_rows: Callable[[], Table] | None  # None for a matrix

    def record(self, live: ModelVersion) -> ModelVersion:
        """The fields of the version's record that matter to callers."""
        columns = self._columns(self.first_rows(), live) if self.first_rows else []
        return ModelVersion(
            algorithm=self.recipe.message,
            classes=encode_labels(self.classes) if len(self.classes) else None,
            inputs=len(columns) or self.shape.features,
            columns=columns,
            has_probabilities=any(map(has_probabilities, self.candidates)),
        )

    def _columns(self, table: Table, live: ModelVersion) -> list[ColumnInfo]:
        sample = table[: max(_FEWEST_ROWS, _MOST_CELLS // table.shape[1])]
        options, is_part = self.recipe.encoding, sample.shape[0] < self.shape.rows
        given = ColumnNames(list(options.columns))
        live_names = ColumnNames([column.name for column in live.columns])
        found: dict[int, ColumnInfo] = {}
        for at, column in enumerate(sample.columns):
            known = next((live.columns[i] for i in live_names.matching(column.name)), None)
            if not given.matching(column.name) and (assumed := _assumed(column, known, is_part)):
                found[at] = assumed
        if others := {at: c for at, c in enumerate(sample.columns) if at not in found}:
            # A column that counts the rows is left out only if there is another to learn from.
            used = [at for at, info in found.items() if info.type != _TYPE_NUMBERS["ignore"]]
            columns = (*others.values(), *(sample.columns[at] for at in used[:1]))
            words = column_types(Table(columns), options)[: len(others)]
            found |= {at: _info(others[at], word) for at, word in zip(others, words, strict=True)}
        return [found[at] for at in range(sample.shape[1])]
