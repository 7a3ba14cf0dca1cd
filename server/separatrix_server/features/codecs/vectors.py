"""Vectors, such as embeddings: a feature for each number in a list of one length.

A missing number gets the training mean, which for a whole vector is a more typical one than the
medians make. One flag serves them all.
"""

from typing import Self

import numpy as np

from separatrix.table import Column
from separatrix_server.errors import InvalidInput
from separatrix_server.features.assembly import FeatureLists
from separatrix_server.features.codecs.codec import Codec, EncodedColumn
from separatrix_server.features.column_reader import BadCell, ColumnReader
from separatrix_server.features.encoder import MAX_VALUES, Cells, State, Training
from separatrix_server.features.rescaling import STEPS, Marks, Rescaler, refuse_infinity, scaling
from separatrix_server.features.stored import Stored
from separatrix_server.learning.schema import FLAG
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.moments import row_blocks


def _means(x: Array, weight: Array | None) -> Array:
    """Each column's weighted mean, gaps aside; 0 for a column of nothing but gaps."""
    shares = np.full(len(x), 1 / len(x)) if weight is None else weight / weight.sum()
    sums, known = np.zeros(x.shape[1]), np.zeros(x.shape[1])
    for rows in row_blocks(x):
        is_known = ~np.isnan(x[rows])
        is_whole = is_known.all()
        sums += shares[rows] @ (x[rows] if is_whole else np.where(is_known, x[rows], 0))
        known += shares[rows].sum() if is_whole else shares[rows] @ is_known
    return read_only(sums / np.where(known > 0, known, 1))


class VectorCodec(Codec):
    def __init__(self, name: str, fill: Array, shift: Array, factor: Array, marks: Marks) -> None:
        self._length = len(fill)
        self._rescaler = Rescaler(fill, shift, factor, marks, [name] * len(fill), one_flag=True)
        self.width, self.scaling = self._rescaler.features, (shift, factor)
        self.gaps, self.keeps_gaps = marks.columns.tolist(), marks.kept
        self.parts = [*(f"[{index}]" for index in range(self._length)), FLAG][: self.width]

    @classmethod
    def fit(cls, reader: ColumnReader, training: Training) -> Self:
        name, rows, length = reader.column.name, len(reader.column.values), reader.vector_length()
        if not length:
            raise InvalidInput(f"column {name!r} holds no list of numbers, such as [0.25, 1.0]")
        # One long list in every row is a small table and a vast matrix.
        given = reader.column.values.size + sum(map(len, reader.column.dictionary))
        if rows * length > max(MAX_VALUES, 4 * given):
            raise InvalidInput(
                f"column {name!r} would make {rows * length:,} values, over the limit of "
                f"{MAX_VALUES:,}. Send fewer rows"
            )
        x = reader.vectors(length)
        refuse_infinity(x, [name] * length)
        fill = _means(x, training.weight)
        shift, factor = scaling(x, training.weight, fill, training.options.scale)
        return cls(name, fill, shift, factor, Marks.fit(x, training))

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        length = len(stored.array("fill", np.float64))
        stored.require(length, "fill")
        fill, shift, factor = (stored.array(step, np.float64, length) for step in STEPS)
        return cls(stored.value("name", str), fill, shift, factor, Marks.restore(stored, length))

    def state(self) -> State:
        settings, arrays = self._rescaler.marks.state()
        return settings, arrays | {step: getattr(self._rescaler, step) for step in STEPS}

    def read(self, reader: ColumnReader) -> Cells:
        return Cells(reader.vectors(self._length))

    def encode(self, reader: ColumnReader) -> EncodedColumn:
        """A vector with gaps counts as one missing value."""
        vectors = reader.vectors(self._length)
        x, filled, *_ = self._rescaler.apply(vectors)
        return EncodedColumn(x, filled and int(np.isnan(vectors).any(axis=1).sum()))

    def encode_one(self, column: Column, row: int, offset: int, lists: FeatureLists) -> None:
        try:
            x, filled, *_ = self.encode(ColumnReader(column[row : row + 1]))
        except BadCell as error:
            raise error.after(row) from None
        lists.add_run(offset, x[0])
        lists.filled += filled
