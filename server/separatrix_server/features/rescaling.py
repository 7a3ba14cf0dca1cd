"""Numbers to features: fill or mark the gaps, subtract a shift, multiply by a factor."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, Self

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.features.assembly import unchecked_sparse
from separatrix_server.features.column_reader import BadCell
from separatrix_server.features.encoder import Encoded, State, Training, densified
from separatrix_server.features.medians import medians
from separatrix_server.features.stored import Stored
from separatrix_server.numerics.arrays import Array, Matrix, read_only
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.moments import column_statistics, row_blocks
from separatrix_server.numerics.threads import blocks, in_threads

STEPS = ("fill", "shift", "factor")  # a rescaler's arrays, by the names that they are stored under
_BLOCK = 1 << 18  # values for one thread. A round figure: 2 MiB outweighs handing them over


class Marks(NamedTuple):
    """How the gaps of some columns show in the features. Any other gap is only filled."""

    columns: Array = np.empty(0, np.int64)  # those that had a gap in training, ascending
    kept: bool = False  # a gap stays NaN. Otherwise it is filled, and sets a flag

    @classmethod
    def fit(cls, x: Matrix, training: Training) -> Self:
        if training.weight is not None and not training.weight.all():
            x = x[training.weight > 0]
        if isinstance(x, np.ndarray):
            columns = np.flatnonzero(np.isnan(x.min(axis=0)))  # the minimum is NaN if any value is
        else:
            columns = np.unique(x.indices[np.isnan(x.data)]).astype(np.int64)
        return cls(columns, "gaps" in training.options.takes and len(columns) > 0)

    @classmethod
    def restore(cls, stored: Stored, width: int) -> Self:
        if not stored.has("gaps"):
            return cls()
        return cls(stored.positions("gaps", width), stored.value("keeps_gaps", bool))

    def state(self) -> State:
        if not len(self.columns):
            return {}, {}
        return {"keeps_gaps": self.kept}, {"gaps": self.columns}


class Rescaler:
    """value ↦ (value − shift) · factor, column by column. A `fill` of NaN refuses gaps.

    The flags of gaps follow the last column: one for each marked column, or with `one_flag` one
    for them all.
    """

    def __init__(
        self,
        fill: Array,
        shift: Array,
        factor: Array,
        marks: Marks,
        names: Sequence[str] = (),
        single: bool = False,
        one_flag: bool = False,
    ) -> None:
        self.fill, self.shift, self.factor = read_only(fill), read_only(shift), read_only(factor)
        self.marks, self._names = marks, names
        self.single = single  # trained on float32, so scaled features are float32 too
        self.shifts = bool(shift.any())
        self._scales = self.shifts or bool((factor != 1).any())
        # A gap writes the mark to its column's target feature, if it has one.
        self._mark, self._targets = np.nan if marks.kept else 1.0, np.full(len(fill), -1)
        flags = 0 if marks.kept else len(marks.columns[:1] if one_flag else marks.columns)
        self.features = len(fill) + flags
        self.flags = range(len(fill), self.features)
        if len(marks.columns):
            self._targets[marks.columns] = marks.columns if marks.kept else self.flags

    @classmethod
    def fit(
        cls, x: Matrix, training: Training, scale: str, fills: bool, names: Sequence[str] = ()
    ) -> Self:
        fill, marks = np.full(x.shape[1], np.nan), Marks()
        if fills:
            refuse_infinity(x, names)
            fill = medians(x, training.weight).astype(x.dtype).astype(np.float64)
            marks = Marks.fit(x, training)
        shift, factor = scaling(x, training.weight, read_only(fill), scale)
        return cls(fill, shift, factor, marks, names, x.dtype == np.float32)

    def apply(self, x: Matrix) -> Encoded:
        if not (self._scales or self.flags) and is_finite(x):
            return Encoded(x, 0, 0)
        if not isinstance(x, np.ndarray):
            if not self.shifts:
                return self._apply_sparse(x)
            x = densified(x)
        x = read_only(x)
        single = self.single and (self._scales or x.dtype == np.float32)
        out = np.empty((x.shape[0], self.features), np.float32 if single else np.float64)
        steps = self.fill, self.shift, self.factor, self._targets, self._mark
        if x.size <= _BLOCK:
            gaps, fault = _rescale_dense(x, *steps, out)
            if fault >= 0:
                self._refuse(x, fault)
        else:
            parts = row_blocks(x)
            found = in_threads(lambda at: _rescale_dense(x[at], *steps, out[at]), parts)
            for part, (_, fault) in zip(parts, found, strict=True):
                if fault >= 0:
                    self._refuse(x, part.start * x.shape[1] + fault)
            gaps = sum(count for count, _ in found)
        out.setflags(write=False)
        return Encoded(out, gaps, 0)

    def _apply_sparse(self, x: csr_array) -> Encoded:
        values = np.empty(len(x.data))
        gaps, fault = _rescale_sparse(x.data, x.indices, self.fill, self.factor, values)
        if fault >= 0:
            self._refuse(x, fault)
        indices, starts = x.indices, x.indptr
        if gaps:
            marked = np.flatnonzero(np.isnan(x.data))
            marked = marked[self._targets[indices[marked]] >= 0]
            if self.marks.kept:
                values[marked] = np.nan
            else:
                ends = starts[starts.searchsorted(marked, "right")]  # of each gap's row
                values = np.insert(values, ends, 1.0)
                indices = np.insert(indices, ends, self._targets[indices[marked]])
                starts = (starts + marked.searchsorted(starts)).astype(starts.dtype)
        values, indices, starts = map(read_only, (values, indices, starts))
        return Encoded(unchecked_sparse(values, indices, starts, self.features), gaps, 0)

    def _refuse(self, x: Matrix, entry: int) -> NoReturn:
        _refuse(x, _cell(x, entry), self._names)


def scaling(x: Matrix, weight: Array | None, fill: Array, scale: str) -> tuple[Array, Array]:
    """The shifts and the factors. Sparse columns are not shifted, so that they stay sparse."""
    if scale == "none":
        return np.zeros(len(fill)), np.ones(len(fill))
    low, high, mean, deviation, _ = column_statistics(x, weight, fill)
    dense = isinstance(x, np.ndarray)
    if scale == "standard":
        shift, half_spread = mean, deviation / 2
    else:
        shift, half_spread = low, high / 2 - low / 2 if dense else np.maximum(-low, high) / 2
    # A constant column's deviation is rounding noise. It gets no say, now or in later rows.
    factor = np.where(low == high, 0.0, 0.5 / np.maximum(half_spread, 1e-308))
    return shift if dense else np.zeros(len(fill)), factor


def _values(x: Matrix) -> Array:
    return x.ravel() if isinstance(x, np.ndarray) else x.data


def is_finite(x: Matrix) -> bool:
    values = _values(x)
    if len(values) <= _BLOCK:
        return not _count_non_finite(values)
    parts = [values[at] for at in blocks(len(values), _BLOCK)]
    return not any(in_threads(_count_non_finite, parts))


def refuse_unless_finite(x: Matrix) -> None:
    if not is_finite(x) and (cell := first_cell(x, lambda values: ~np.isfinite(values))):
        _refuse(x, cell, ())


def refuse_infinity(x: Matrix, names: Sequence[str]) -> None:
    if cell := first_cell(x, np.isinf):
        _refuse(x, cell, names)


def first_cell(x: Matrix, test: Callable[[Array], Array]) -> tuple[int, int] | None:
    """The row and column of the first stored value that passes the test, if any does."""
    values = _values(x)
    for block in blocks(len(values), _BLOCK):
        if (passed := test(values[block])).any():
            return _cell(x, block.start + int(passed.argmax()))
    return None


def _cell(x: Matrix, entry: int) -> tuple[int, int]:
    """The row and column of a stored value."""
    if isinstance(x, np.ndarray):
        return divmod(entry, x.shape[1])
    return int(x.indptr.searchsorted(entry, "right")) - 1, int(x.indices[entry])


def _refuse(x: Matrix, cell: tuple[int, int], names: Sequence[str]) -> NoReturn:
    row, column = cell
    raise BadCell.at(row, names[column] if names else column, _fault(x[row, column]))


def _fault(value: float) -> str:
    if np.isnan(value):
        return "the value is missing (NaN), and this model, trained without gaps, fills none"
    return "the value is infinite" if np.isinf(value) else f"{value:g} is too large to scale"


@jit
def _count_non_finite(values: Array) -> int:
    count = 0
    for entry in range(len(values)):
        count += not abs(values[entry]) < np.inf
    return count


@jit
def _rescale_dense(
    x: Array, fill: Array, shift: Array, factor: Array, targets: Array, mark: float, out: Array
) -> tuple[int, int]:
    """Returns the number of gaps, and the first entry whose result is not finite, or -1."""
    width, all_gaps = x.shape[1], 0
    for row in range(len(x)):
        gaps = faults = 0
        for column in range(width):
            gap = np.isnan(x[row, column])
            value = fill[column] if gap else x[row, column]
            out[row, column] = (value - shift[column]) * factor[column]
            gaps += gap
            faults += not abs(out[row, column]) < np.inf
        for flag in range(width, out.shape[1]):
            out[row, flag] = 0.0
        if gaps or faults:
            all_gaps += gaps
            for column in range(width):
                if not abs(out[row, column]) < np.inf:
                    return all_gaps, row * width + column
                if np.isnan(x[row, column]) and targets[column] >= 0:
                    out[row, targets[column]] = mark
    return all_gaps, -1


@jit
def _rescale_sparse(
    values: Array, columns: Array, fill: Array, factor: Array, out: Array
) -> tuple[int, int]:
    """Fills every gap, and returns what `_rescale_dense` does."""
    gaps = 0
    for entry in range(len(values)):
        gap = np.isnan(values[entry])
        out[entry] = (fill[columns[entry]] if gap else values[entry]) * factor[columns[entry]]
        gaps += gap
        if not abs(out[entry]) < np.inf:
            return gaps, entry
    return gaps, -1
