"""The gradient of a network's log loss (Rumelhart, Hinton and Williams, 1986).

With δ(l) the loss's derivative by the sums of layer l, before its activation f:

    δ(last) = p - onehot(y),    δ(l - 1) = δ(l) W(l)ᵀ × f′,    gradient of W(l) = a(l - 1)ᵀ δ(l)
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.learning.solvers.neural.inputs import Inputs
from separatrix_server.learning.solvers.neural.layers import (
    PASS_ROWS,
    Layers,
    forward,
    layer_matrix,
    layer_rows,
)
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.intrinsics import TILE_ROWS, line_length, tile
from separatrix_server.numerics.jit import jit, jit_inlined
from separatrix_server.numerics.products import add_scaled, product
from separatrix_server.numerics.softmax import cross_entropy


class Scratch(NamedTuple):
    """The arrays that take up to PASS_ROWS rows forward and back."""

    activations: Array
    deltas: Array  # laid out as `activations`
    transposed: Array  # one layer's weights
    probabilities: Array  # (classes, PASS_ROWS)
    losses: Array  # (PASS_ROWS,)

    @staticmethod
    def empty(layers: Layers, classes: int, batch: int) -> "Scratch":
        return Scratch(
            layers.empty_activations(batch),
            layers.empty_activations(batch),
            np.empty(np.diff(layers.offsets)[1:].max(initial=0), np.float32),
            np.empty((classes, PASS_ROWS)),
            np.empty(PASS_ROWS),
        )


@jit
def backpropagate(
    layers: Layers, scratch: Scratch, x: Inputs, first: int, y: Array, weight: Array, mask: Array
) -> float:
    """Find every δ of len(y) rows of `x`, from `first` on. Return their weighted loss."""
    forward(layers, x, first, len(y), scratch.activations, mask)
    loss = _last_deltas(layers, scratch, y, weight)
    for layer in range(len(scratch.deltas) - 1, 0, -1):
        _earlier_deltas(layers, scratch, layer, len(y))
    return loss


@jit_inlined
def share_of(count: int, part: int, parts: int) -> tuple[int, int]:
    """Where one of so many equal parts of range(count) starts and ends. They are whole tiles."""
    tiles = -(-count // TILE_ROWS)
    start, end = tiles * part // parts, tiles * (part + 1) // parts
    return min(start * TILE_ROWS, count), min(end * TILE_ROWS, count)


@jit
def add_gradient(
    layers: Layers,
    scratch: Scratch,
    x: Inputs,
    rows: tuple[int, int],
    gradient: Array,
    part: int,
    parts: int,
) -> None:
    """Add a pass's gradient, for one part of each layer's inputs. Part 0 has the biases too."""
    count, rare = rows[1] - rows[0], x.rare
    for layer in range(len(scratch.deltas)):
        out = layer_matrix(gradient, layers, layer)
        deltas = layer_rows(scratch.deltas, layers, layer, count)
        if layer:
            source = layer_rows(scratch.activations, layers, layer - 1, count)
        else:
            source = x.common[rows[0] : rows[1]]
        transposed, (start, end) = source.T, share_of(source.shape[1], part, parts)
        # As `product` does. A slice of the transpose would lose its layout, and be slower.
        for column in range(0, out.shape[1], line_length(out)):
            for top in range(start, end, TILE_ROWS):
                tile(transposed, deltas, out, out, (top, column, column), False)
        for row in range(count if part == 0 else 0):
            add_scaled(out[len(out) - 1], deltas[row], 1.0)
        for row in range(count if layer == 0 else 0):
            for at in range(rare.starts[rows[0] + row], rare.starts[rows[0] + row + 1]):
                if parts == 1 or rare.columns[at] % parts == part:
                    add_scaled(out[rare.columns[at]], deltas[row], rare.values[at])


@jit
def _last_deltas(layers: Layers, scratch: Scratch, y: Array, weight: Array) -> float:
    """Find the last layer's δ from its scores, and return the weighted loss."""
    rows, last, p = len(y), len(scratch.deltas) - 1, scratch.probabilities
    scores = layer_rows(scratch.activations, layers, last, rows)
    for label in range(len(p)):
        for row in range(rows):
            p[label, row] = scores[row, label]
    cross_entropy(p, y, slice(0, rows), scratch.losses)
    deltas, loss = layer_rows(scratch.deltas, layers, last, rows), 0.0
    for row in range(rows):
        p[y[row], row] -= 1
        for label in range(deltas.shape[1]):
            deltas[row, label] = p[label, row] * weight[row] if label < len(p) else 0.0
        loss += weight[row] * scratch.losses[row]
    return loss


@jit
def _earlier_deltas(layers: Layers, scratch: Scratch, layer: int, rows: int) -> None:
    """Find δ(layer - 1) from δ(layer)."""
    weights = layer_matrix(layers.values, layers, layer)
    out = layer_rows(scratch.deltas, layers, layer - 1, rows)
    inputs, units = out.shape[1], weights.shape[1]
    transposed = scratch.transposed[: units * inputs].reshape(units, inputs)
    for unit in range(units):
        for i in range(inputs):
            transposed[unit, i] = weights[i, unit]
    deltas, a, one = scratch.deltas[layer - 1], scratch.activations[layer - 1], np.float32(1)
    for i in range(out.size):
        deltas[i] = 0
    product(layer_rows(scratch.deltas, layers, layer, rows), transposed, out, out)
    for i in range(out.size):
        slope = one - a[i] * a[i] if layers.tanh else one
        deltas[i] *= slope * np.float32(a[i] != 0)  # 0 if ReLU is off, or the unit dropped out
