"""Logistic regression on text, in a form that an update only adds to.

    W = `base` + Σ x αᵀ   over the kept rows x

W is (basis, planes); see `solvers.sdca.basis`. The kept rows are a sample of those that `base` was
fitted to, and then those of the updates since. Each update adds its rows and its changes to α, so
the store holds little more than those. Planes too are in their order of arrival.

Callers see `weights` and `bias`, as for any logistic model, and no kept row.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.decisions import plane_count
from separatrix_server.learning.model import Setting
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.learning.solvers.sdca.basis import CONSTANT, Basis
from separatrix_server.numerics.arrays import Array, are_within, read_only
from separatrix_server.numerics.jit import jit

# A small file must not unfold into vast arrays. So neither W nor α may be over so many times the
# size of `base`, or of a small one. An update starts a new `base` well before that.
_MOST_GROWTH, _SMALL = 64, 1 << 20


class Kept(NamedTuple):
    """The kept rows, in the basis."""

    values: Array  # float32, in CSR form with the next two
    columns: Array  # int32
    starts: Array  # int32
    planes: Array  # (rows,) int32: that of the row's class, or -1 if `base` gives its target
    row_weights: Array

    @classmethod
    def of(cls, x: csr_array, planes: Array, weight: Array) -> "Kept":
        indices = (array.astype(np.int32, copy=False) for array in (x.indices, x.indptr, planes))
        return cls._make((x.data, *indices, weight))

    def matrix(self, size: int) -> csr_array:
        return csr_array((self.values, self.columns, self.starts), (len(self.planes), size))


class Moves(NamedTuple):
    """α[moved_rows, moved_planes] += moves, where a cell may come several times."""

    moved_rows: Array = np.empty(0, np.int32)
    moved_planes: Array = np.empty(0, np.int32)
    moves: Array = np.empty(0, np.float32)


@jit
def _add_rows(values: Array, columns: Array, starts: Array, alpha: Array, weights: Array) -> None:
    for row in range(len(alpha)):
        if alpha[row].any():
            for at in range(starts[row], starts[row + 1]):
                column, value = np.uint32(columns[at]), values[at]
                for plane in range(alpha.shape[1]):
                    weights[column, plane] += value * alpha[row, plane]


@jit
def _arrange(weights: Array, places: Array, classes: Array, out: Array) -> None:
    for arrival in range(len(places)):
        for plane in range(len(classes)):
            out[places[arrival], classes[plane]] = weights[arrival, plane]


class CorrectableModel(LinearModel):
    """Stores `base`, `class_of_plane`, and the fields of a `Basis`, of `Kept` and of `Moves`.

    Beside a linear model's settings it has `c`, and `most_kept`, the rows that a sample may have.
    """

    kind = "correctable"
    takes_new_features = True

    def __init__(self, arrays: Mapping[str, Array], settings: Mapping[str, Setting]) -> None:
        self._stored, self.settings = LinearModel(arrays, settings), dict(settings)

    @classmethod
    def of(
        cls,
        base: Array,
        classes: Array,
        parts: tuple[Basis, Kept, Moves],
        c: float,
        most_kept: int,
    ) -> "CorrectableModel":
        arrays = {name: array for part in parts for name, array in part._asdict().items()}
        settings: dict[str, Setting] = {"c": c, "most_kept": most_kept}
        return cls(
            arrays | {"base": base, "class_of_plane": classes},
            settings | {"rule": "logistic", "classes": len(classes)},
        )

    @property
    def stored_arrays(self) -> dict[str, Array]:
        return self._stored.arrays

    @property
    def basis(self) -> Basis:
        return Basis._make(self.stored_arrays[name] for name in Basis._fields)

    @property
    def kept(self) -> Kept:
        return Kept._make(self.stored_arrays[name] for name in Kept._fields)

    @property
    def moves(self) -> Moves:
        return Moves._make(self.stored_arrays[name] for name in Moves._fields)

    @cached_property
    def non_finite(self) -> list[str]:
        return self._stored.non_finite

    def check(self, features: int, classes: int) -> None:
        expect, settings = self._stored.expect, self.settings
        places, large = expect("places", (features,), np.int64), expect("large", (None,), np.int64)
        expect("centres", large.shape)
        factors, size = expect("factors", large.shape), 1 + len(large) + features
        base = expect("base", (None, None), np.float32)
        class_of_plane = expect("class_of_plane", (classes,), np.int64)
        planes, values = expect("planes", (None,), np.int32), expect("values", (None,), np.float32)
        starts = expect("starts", (len(planes) + 1,), np.int32)
        moves = expect("moves", (None,), np.float32)
        c, most_kept = settings.get("c"), settings.get("most_kept")
        if not (
            (settings.get("rule"), settings.get("classes")) == ("logistic", classes)
            and type(settings["classes"]) is type(most_kept) is int
            and type(c) is float
            and 0 < c < np.inf
            and np.array_equal(np.sort(places), np.arange(features))
            and np.array_equal(np.sort(class_of_plane), np.arange(classes))
            and are_within(large, 0, features - 1)
            and ((factors > 0) & (factors <= 1)).all()
            and len(large) < len(base) <= size
            and 2 <= base.shape[1] <= classes
            and max(size, len(planes)) * classes <= _MOST_GROWTH * max(base.size, _SMALL)
            and (starts[0], starts[-1]) == (0, len(values))
            and are_within(starts, 0, len(values))
            and (np.diff(starts) > 0).all()
            and are_within(expect("columns", values.shape, np.int32), 0, size - 1)
            and are_within(planes, -1, classes - 1)
            and (expect("row_weights", planes.shape) > 0).all()
            and are_within(expect("moved_rows", moves.shape, np.int32), 0, len(planes) - 1)
            and are_within(expect("moved_planes", moves.shape, np.int32), 0, classes - 1)
        ):
            raise InvalidInput("the model's settings, features and kept rows do not fit together")

    @property
    def _shape(self) -> tuple[int, int]:
        """From the stored arrays, since an update never needs its parent's `weights`."""
        return plane_count("logistic", self.score_count), len(self.stored_arrays["places"])

    def alpha(self, rows: int, planes: int) -> Array:
        """α, with zeros for any further rows and planes."""
        alpha = np.zeros((rows, planes), np.float32)
        moved_rows, moved_planes, moves = self.moves
        np.add.at(alpha.ravel(), moved_rows.astype(np.int64) * planes + moved_planes, moves)
        return alpha

    def padded_base(self, size: int, planes: int) -> Array:
        """A copy of `base`, with zeros for any further features and planes."""
        base, weights = self.stored_arrays["base"], np.zeros((size, planes), np.float32)
        weights[: len(base), : base.shape[1]] = base
        return weights

    def add_moves(self, weights: Array) -> None:
        """Turn a `padded_base` into W."""
        alpha = self.alpha(len(self.kept.planes), weights.shape[1])
        _add_rows(*self.kept[:3], alpha, weights)

    @cached_property
    def arrays(self) -> dict[str, Array]:  # type: ignore[override]
        basis, classes = self.basis, self.stored_arrays["class_of_plane"]
        in_basis = self.stored_arrays["base"]
        if len(self.moves.moves) or in_basis.shape != (basis.size, len(classes)):
            self.add_moves(in_basis := self.padded_base(basis.size, len(classes)))
        weights, bias = np.empty((len(basis.places), len(classes))), np.empty(len(classes))
        _arrange(read_only(in_basis[basis.leading :]), basis.places, classes, weights)
        large = in_basis[1 : basis.leading] * basis.factors[:, None]
        weights[np.ix_(basis.places[basis.large], classes)] = large
        bias[classes] = in_basis[0] * np.float64(CONSTANT) - basis.centres @ large
        bias -= bias.mean()
        if len(classes) == 2:
            weights, bias = np.diff(weights), np.diff(bias)
        # A sparse row reads many planes fastest where those of one feature lie together.
        weights = weights.T if len(bias) >= 4 else np.ascontiguousarray(weights.T)
        return {"weights": read_only(weights), "bias": read_only(bias)}


MODEL = CorrectableModel
