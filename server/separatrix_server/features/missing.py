"""The caller's own spellings of a gap, which become gaps before anything else reads the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from separatrix.table import Column, Table, renumber
from separatrix_server.errors import InvalidInput
from separatrix_server.features.assembly import unchecked_sparse
from separatrix_server.features.encoder import Cells, Encoded, Encoder, Rows, State
from separatrix_server.features.parsing import gap_dates, gap_numbers, gap_test
from separatrix_server.features.stored import packed
from separatrix_server.numerics.arrays import Array, Matrix, read_only


class GapSpellings:
    """Spellings of a gap. They match in any case, and one such as -999 matches the number too."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words, self._is_gap = list(words), gap_test(words)
        numbers = gap_numbers(words)
        self._values = {"number": numbers, "vector": numbers, "date": gap_dates(words)}

    def blanked(self, rows: Rows) -> Rows:
        """The rows, with a gap wherever they spell one."""
        if not self.words:
            return rows
        if isinstance(rows, Table):
            return self.blanked_table(rows)
        if isinstance(rows, np.ndarray):
            return self._blanked_values(rows, "number")
        if 0 in self._values["number"]:
            raise InvalidInput("`missing` makes 0 a gap, so send dense rows and not sparse ones")
        values = self._blanked_values(rows.data, "number")
        return unchecked_sparse(values, rows.indices, rows.indptr, rows.shape[1])

    def blanked_table(self, table: Table) -> Table:
        return Table(tuple(map(self._blanked_column, table.columns))) if self.words else table

    def _blanked_column(self, column: Column) -> Column:
        if column.kind != "string":
            return replace(column, values=self._blanked_values(column.values, column.kind))
        used, codes = renumber(column.values, len(column.dictionary))
        texts = (column.dictionary[entry] for entry in used.tolist())
        dictionary = tuple("" if self._is_gap(text) else text for text in texts)
        return replace(column, values=codes, dictionary=dictionary)

    def _blanked_values(self, values: Array, kind: str) -> Array:
        with np.errstate(over="ignore"):
            is_gap = np.isin(values, np.array(self._values.get(kind, ()), values.dtype))
        return read_only(np.where(is_gap, np.nan, values)) if is_gap.any() else values


class BlankingEncoder(Encoder):
    """Another encoder, which is given the rows with those spellings blanked."""

    def __init__(self, spellings: GapSpellings, then: Encoder) -> None:
        self._spellings, self._then = spellings, then
        self.inputs, self.features = then.inputs, then.features
        self.schema, self.keeps_gaps = then.schema, then.keeps_gaps
        self.sentence_encoders = then.sentence_encoders

    def encode(self, rows: Rows, first_row: int = 0) -> Encoded:
        return self._then.encode(self._spellings.blanked(rows), first_row)

    def read(self, rows: Rows) -> Matrix | dict[int, Cells]:
        return self._then.read(self._spellings.blanked(rows))

    def extended(self, rows: Rows) -> tuple[Encoder, Array]:
        then, places = self._then.extended(self._spellings.blanked(rows))
        return BlankingEncoder(self._spellings, then), places

    def text_columns(self, rows: Rows) -> dict[int, Column]:
        return self._then.text_columns(rows)

    def row_bytes(self, rows: Rows) -> int:
        return 2 * self._then.row_bytes(rows)

    def state(self) -> State:
        settings, arrays = self._then.state()
        return settings, arrays | {"missing": packed(self._spellings.words)}
