"""Numbers and booleans: the value, and a flag if training saw a gap."""

import math
from contextlib import suppress
from dataclasses import asdict
from typing import ClassVar, Self

import numpy as np

from separatrix.table import Column, ColumnKind
from separatrix_server.features.assembly import FeatureLists
from separatrix_server.features.codecs.codec import Codec, EncodedColumn
from separatrix_server.features.column_reader import ColumnReader, text_at
from separatrix_server.features.encoder import Cells, State, Training
from separatrix_server.features.parsing import Spelling, Unreadable, read_cell
from separatrix_server.features.rescaling import STEPS, Marks, Rescaler
from separatrix_server.features.stored import Stored
from separatrix_server.learning.schema import FLAG
from separatrix_server.numerics.arrays import Array


def read_numbers(reader: ColumnReader, kind: ColumnKind) -> Array:
    """A column's numbers, booleans or dates, as (rows,) float64, however it spells them."""
    return reader.numbers(kind, reader.spelling(kind)).ravel()


class NumberCodec(Codec):
    kind: ClassVar[ColumnKind] = "number"

    def __init__(self, spelling: Spelling, rescaler: Rescaler) -> None:
        self.spelling, self._rescaler = spelling, rescaler
        self.steps = rescaler.fill.item(), rescaler.shift.item(), rescaler.factor.item()
        self.scaling = rescaler.shift, rescaler.factor
        self.gaps, self.keeps_gaps = rescaler.marks.columns.tolist(), rescaler.marks.kept
        self.width = rescaler.features
        self.parts: tuple[str, ...] = ("", FLAG)[: self.width]

    @classmethod
    def fit(cls, reader: ColumnReader, training: Training) -> Self:
        spelling, scale = reader.spelling(cls.kind), training.options.scale
        numbers = reader.numbers(cls.kind, spelling)
        return cls(spelling, Rescaler.fit(numbers, training, scale, True, [reader.column.name]))

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        spelling = Spelling(
            stored.choice("decimal", (None, ".", ",")),
            stored.choice("day_first", (None, False, True)),
            stored.value("unit", str),
        )
        steps = np.array([[stored.value(step, float)] for step in STEPS])
        stored.require(np.isfinite(steps).all(), "scale")
        fill, shift, factor = steps
        names = [stored.value("name", str)]
        return cls(spelling, Rescaler(fill, shift, factor, Marks.restore(stored, 1), names))

    def state(self) -> State:
        marks, arrays = self._rescaler.marks.state()
        return asdict(self.spelling) | dict(zip(STEPS, self.steps, strict=True)) | marks, arrays

    def read(self, reader: ColumnReader) -> Cells:
        return Cells(reader.numbers(self.kind, self.spelling).ravel())

    def encode(self, reader: ColumnReader) -> EncodedColumn:
        x, filled, *_ = self._rescaler.apply(reader.numbers(self.kind, self.spelling))
        return EncodedColumn(x, filled)

    def encode_one(self, column: Column, row: int, offset: int, lists: FeatureLists) -> None:
        value = column.values.item(row) if column.kind == self.kind else self._read_one(column, row)
        if not self._add_one(value, offset, lists):
            self.encode(ColumnReader(column))  # refuses it, and says why

    def _add_one(self, value: float, offset: int, lists: FeatureLists) -> bool:
        """False if the value has no finite feature."""
        fill, shift, factor = self.steps
        if value == value:
            value = (value - shift) * factor
            if value:
                lists.features.append(offset)
                lists.values.append(value)
            return math.isfinite(value)
        lists.filled += 1
        value = (fill - shift) * factor
        features = [math.nan] if self._rescaler.marks.kept else [value, 1.0]
        lists.add_run(offset, np.array(features[: self._rescaler.features]))
        return math.isfinite(value)

    def _read_one(self, column: Column, row: int) -> float:
        if column.kind == "string" or (
            column.kind != "vector" and math.isnan(column.values.item(row))
        ):
            with suppress(Unreadable):  # the general way refuses it too, and says where it is
                return read_cell(text_at(column, row), self.kind, self.spelling)
        return ColumnReader(column).numbers(self.kind, self.spelling).item(row)


class BooleanCodec(NumberCodec):
    kind = "boolean"
