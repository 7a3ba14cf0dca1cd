"""The encoder of a model whose columns have no names."""

from typing import Self

import numpy as np
from scipy.sparse import csr_array

from separatrix.table import Table
from separatrix_server.errors import InvalidInput
from separatrix_server.features.column_reader import BadCell, ColumnReader, refuse_absent
from separatrix_server.features.encoder import Encoded, Encoder, Rows, State, Training
from separatrix_server.features.parsing import Spelling
from separatrix_server.features.rescaling import Marks, Rescaler, is_finite, refuse_unless_finite
from separatrix_server.features.stored import Stored
from separatrix_server.learning.schema import Schema
from separatrix_server.numerics.arrays import Matrix, read_only


class MatrixEncoder(Encoder):
    """Fills and scales a matrix. With no rescaler, it only checks the rows and passes them on."""

    def __init__(self, width: int, rescaler: Rescaler | None, scaled: bool) -> None:
        self.inputs = self.features = width
        self._rescaler, self._scaled, self.schema = rescaler, scaled, Schema()
        self.keeps_gaps = False
        if rescaler is not None:
            gaps, self.keeps_gaps = rescaler.marks.columns.tolist(), rescaler.marks.kept
            flags = dict(zip(rescaler.flags, gaps, strict=False))
            self.features = rescaler.features
            self.schema = Schema((), gaps, (rescaler.shift, rescaler.factor), flags)

    @classmethod
    def fit(cls, x: Matrix, training: Training) -> tuple[Self, Matrix, list[str]]:
        options = training.options
        if options.columns:
            raise InvalidInput("`columns` gives types to named columns, but the rows have no names")
        has_gaps = not is_finite(x) if options.has_gaps is None else options.has_gaps
        scaled = options.scale != "none"
        if not (has_gaps or scaled):
            return cls(x.shape[1], None, scaled), x, []
        encoder = cls(x.shape[1], Rescaler.fit(x, training, options.scale, has_gaps), scaled)
        encoded = encoder.encode(x)
        return encoder, encoded.x, encoded.notes()

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        width = stored.value("inputs", int)
        stored.require(0 < width < 2**31, "inputs")
        fills, scaled = stored.value("fills", bool), stored.value("scaled", bool)
        if not (fills or scaled):
            return cls(width, None, scaled)
        shift, factor = (stored.array(name, np.float64, width) for name in ("shift", "factor"))
        fill = stored.array("fill", np.float64, width) if fills else np.full(width, np.nan)
        marks, single = Marks.restore(stored, width), stored.value("single", bool)
        return cls(width, Rescaler(fill, shift, factor, marks, (), single), scaled)

    def state(self) -> State:
        settings = {"form": "matrix", "inputs": self.inputs, "scaled": self._scaled, "fills": False}
        if (rescaler := self._rescaler) is None:
            return settings, {}
        marks, arrays = rescaler.marks.state()
        arrays |= {"shift": rescaler.shift, "factor": rescaler.factor}
        if np.isfinite(rescaler.fill).all():
            arrays["fill"] = rescaler.fill
        return settings | marks | {"fills": "fill" in arrays, "single": rescaler.single}, arrays

    def encode(self, rows: Rows, first_row: int = 0) -> Encoded:
        self.check_width(rows)
        try:
            rows = self.read(rows)
            if self._rescaler is not None:
                return self._rescaler.apply(rows)
            refuse_unless_finite(rows)
        except BadCell as error:
            raise error.after(first_row) from None
        return Encoded(rows, 0, 0)

    def read(self, rows: Rows) -> Matrix:
        if not isinstance(rows, Table):
            return rows
        for column in rows.columns:
            refuse_absent(column)
        columns = [ColumnReader(column).numbers("number", Spelling()) for column in rows.columns]
        return read_only(np.hstack(columns))

    def row_bytes(self, rows: Rows) -> int:
        values = self.features
        if isinstance(rows, csr_array) and not (self._rescaler and self._rescaler.shifts):
            values = int(np.diff(rows.indptr).max(initial=1))
            values += min(values, len(self.schema.flags))
        return 24 * values  # as float64: read from a table, side by side, and rescaled
