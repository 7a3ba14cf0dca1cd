"""Linear, polynomial and RBF kernels between rows."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.compiled import kernel as compiled
from separatrix_server.learning.compiled import vector_kernel
from separatrix_server.learning.model import Array, Matrix, Setting, read_only
from separatrix_server.learning.panels import empty_panels, pack, sweep
from separatrix_server.learning.rows import (
    SparseIndex,
    SparseRows,
    dense_rows,
    sparse_products,
    sparse_rows,
    squared_distance,
)
from separatrix_server.learning.threads import blocks, in_threads

_CHUNK_CELLS = 65_536  # of the data, packed or summed at a time
_KEPT_BYTES = 32 << 20  # a larger basis is packed afresh for each use
_THREAD_WORK = 4_000_000  # products that repay a hand-off to another thread
# 2^f for |f| <= 1/2, highest power first, to the last bit.
_POWER_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(12, -1, -1))


class Kernel(NamedTuple):
    name: str  # "linear", "polynomial" or "rbf"
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    @property
    def settings(self) -> dict[str, Setting]:
        return dict(zip(("kernel", "gamma", "degree", "coef0"), self, strict=True))

    @classmethod
    def restore(cls, settings: Mapping[str, Setting]) -> "Kernel":
        match [settings.get(key) for key in ("kernel", "gamma", "degree", "coef0")]:
            case ["linear" | "polynomial" | "rbf" as name, float(gamma), int(degree), float(coef0)]:
                if 0 < gamma < math.inf and 1 <= degree <= 20 and math.isfinite(coef0):
                    return cls(str(name), gamma, degree, coef0)
        raise InvalidInput("the model's kernel, gamma, degree or coef0 is not valid")


class KernelParams(Protocol):
    @property
    def kernel(self) -> str: ...
    @property
    def gamma(self) -> float | None: ...
    @property
    def degree(self) -> int: ...
    @property
    def coef0(self) -> float: ...


def choose_kernel(params: KernelParams, x: Matrix, weight: Array) -> Kernel:
    """The kernel that the parameters ask for, with gamma taken from the data if it is unset."""
    if params.kernel == "linear":
        return Kernel("linear")
    gamma = params.gamma or _default_gamma(params.kernel, x, weight)
    return Kernel(params.kernel, float(gamma), params.degree, float(params.coef0))


def _default_gamma(name: str, x: Matrix, weight: Array) -> float:
    """1 / (features × the variance of all the numbers), as in scikit-learn."""
    means, variances = _column_moments(x, weight / weight.sum())
    within, between = variances.mean(), means.var()
    # A column far from the others, such as a timestamp, would flatten an RBF kernel to a constant,
    # although no distance depends on where a column lies.
    variance = within if name == "rbf" and between > 100 * within else within + between
    gamma = 1 / (x.shape[1] * variance) if variance else 1.0
    if not 0 < gamma < math.inf:
        raise InvalidInput('the features are out of range for a kernel; use scale="standard"')
    # Rounded, so that neither the container nor the order of the sums shows in the model.
    return float(f"{gamma:.10g}")


def _column_moments(x: Matrix, share: Array) -> tuple[Array, Array]:
    rows, features = x.shape
    if isinstance(x, np.ndarray):
        parts = blocks(rows, _CHUNK_CELLS // features)
        # Measured from the first row, a constant column has a variance of exactly 0.
        first = x[0].astype(np.float64)
        means = first + sum(share[part] @ (x[part] - first) for part in parts)
        return means, np.sum([share[part] @ (x[part] - means) ** 2 for part in parts], axis=0)
    shares = np.repeat(share, np.diff(x.indptr))
    means = np.bincount(x.indices, shares * x.data, features)
    stored = np.bincount(x.indices, shares * (x.data - means[x.indices]) ** 2, features)
    has_zeros = np.bincount(x.indices, minlength=features) < rows
    return means, stored + has_zeros * (1 - np.bincount(x.indices, shares, features)) * means**2


@vector_kernel
def _decay(out: Array, start: int, stop: int, gamma: float) -> None:
    """exp(-gamma d) in place, as 2^whole × 2^fraction: the library's exp does not vectorise."""
    rate = -gamma / math.log(2)
    for i in range(len(out)):
        row = out[i, start:stop]
        for j in range(len(row)):
            exponent = max(row[j] * rate, -1023.0)
            whole = np.rint(exponent)
            fraction, power = exponent - whole, 0.0
            for term in _POWER_SERIES:
                power = power * fraction + term
            bits = np.int64(np.int32(whole) + 1023) << 52
            row[j] = power * np.int64(bits).view(np.float64) if whole > -1000 else 0.0


@compiled
def _raise(out: Array, start: int, stop: int, gamma: float, degree: int, coef0: float) -> None:
    """(gamma p + coef0)^degree in place."""
    base = np.empty(stop - start)
    for i in range(len(out)):
        row = out[i, start:stop]
        for j in range(len(row)):
            base[j] = row[j] = gamma * row[j] + coef0
        for _ in range(degree - 1):
            for j in range(len(row)):
                row[j] *= base[j]


@compiled
def _sweep_sparse(a: SparseRows, top: int, index: SparseIndex, squared: bool, out: Array) -> None:
    for i in range(len(out)):
        norm = sparse_products(a, top + i, index.transposed, out[i])
        if squared:
            for j in range(out.shape[1]):
                size = norm + index.norms[j]
                distance = size - 2 * out[i, j]
                if not distance > 1e-3 * size:  # the subtraction lost digits, or overflowed
                    distance = squared_distance(a, top + i, index.rows, j, 1.0, np.inf)
                out[i, j] = distance


class Basis:
    """Fixed rows, x[rows], against which the kernel is evaluated again and again."""

    def __init__(
        self, kernel: Kernel, x: Matrix, rows: Array | None = None, kept_bytes: float = _KEPT_BYTES
    ) -> None:
        self._kernel = kernel
        self._rows = np.arange(x.shape[0]) if rows is None else np.array(rows, np.int64)
        if not isinstance(x, np.ndarray):
            self._index: SparseIndex | None = SparseIndex.of(x if rows is None else x[rows])
            return
        self._index, self._x = None, read_only(x)
        count, features = len(self._rows), x.shape[1]
        self._chunks = blocks(count, 8 * max(1, _CHUNK_CELLS // (8 * max(16, features))))
        fits = 8 * count * features <= kept_bytes
        self._kept = [self._packed(chunk) if fits else None for chunk in self._chunks]

    def values(self, a: Matrix) -> Array:
        """(rows of a, rows of the basis). No entry depends on the other rows of `a`."""
        return self.padded_values(a)[:, : len(self._rows)]

    def padded_values(self, a: Matrix) -> Array:
        """The same, but contiguous for compiled loops, with spare columns at the end."""
        if self._index is None:
            return self._dense_values(dense_rows(a))
        return self._sparse_values(sparse_rows(a), self._index)

    def _packed(self, chunk: slice) -> Array:
        panels = empty_panels(chunk.stop - chunk.start, self._x.shape[1], np.float64)
        pack(self._x, self._rows[chunk], panels)
        return panels

    def _dense_values(self, a: Array) -> Array:
        count = len(self._rows)
        out = np.empty((len(a), count + -count % 8))

        def fill(number: int) -> None:
            chunk, kept = self._chunks[number], self._kept[number]
            panels = self._packed(chunk) if kept is None else kept
            sweep(a, panels, self._kernel.name == "rbf", out, chunk.start)
            self._finish(out, chunk.start, chunk.stop)

        if out.size * (a.shape[1] + 16) > _THREAD_WORK and len(a) > 1:
            in_threads(fill, range(len(self._chunks)))
        else:
            for number in range(len(self._chunks)):
                fill(number)
        return out

    def _sparse_values(self, a: SparseRows, index: SparseIndex) -> Array:
        count = len(self._rows)
        out = np.empty((len(a.starts) - 1, count))

        def fill(part: slice) -> None:
            _sweep_sparse(a, part.start, index, self._kernel.name == "rbf", out[part])
            self._finish(out[part], 0, count)

        in_threads(fill, blocks(len(out), _THREAD_WORK // (32 * count + 1)))
        return out

    def _finish(self, out: Array, start: int, stop: int) -> None:
        """Turn squared distances or products into kernel values."""
        name, gamma, degree, coef0 = self._kernel
        if name == "rbf":
            _decay(out, start, stop, gamma)
        elif name == "polynomial":
            _raise(out, start, stop, gamma, degree, coef0)
