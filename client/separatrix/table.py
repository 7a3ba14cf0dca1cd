"""Named columns in memory: what file readers produce, the wire carries and encoders consume."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

ColumnKind: TypeAlias = Literal["number", "boolean", "date", "string"]


@dataclass(frozen=True, slots=True)
class Column:
    """One column.

    `values` is float64 with NaN for a gap: numbers, 0 and 1 for booleans, seconds since 1970 UTC
    for dates. For strings it is int32 indices into `dictionary`, with -1 for a gap.
    """

    name: str
    kind: ColumnKind
    values: NDArray[Any]
    dictionary: tuple[str, ...] = ()
    categorical: bool = False  # the caller declared these strings to be categories


@dataclass(frozen=True, slots=True)
class Table:
    """One or more columns of equal length."""

    columns: tuple[Column, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0].values), len(self.columns)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Table":
        return Table(
            tuple(
                Column(c.name, c.kind, c.values[rows], c.dictionary, c.categorical)
                for c in self.columns
            )
        )
