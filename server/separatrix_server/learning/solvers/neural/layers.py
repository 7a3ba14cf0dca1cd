"""A network's weights as compiled code reads them, and the forward pass.

Layer l gives a(l) = f(a(l - 1) W(l) + b(l)), where f is ReLU or tanh and a(-1) is the inputs. The
last layer has no f, and gives the classes' scores.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from separatrix_server.learning.solvers.neural.inputs import Inputs
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.intrinsics import TILE_ROWS
from separatrix_server.numerics.jit import jit, jit_inlined
from separatrix_server.numerics.products import add_scaled, lanes, product
from separatrix_server.numerics.softmax import exp

# The rows that go through the layers together: whole tiles, and two passes for a batch of 200.
PASS_ROWS = 17 * TILE_ROWS
_LANES = lanes(np.float32)


class Layers(NamedTuple):
    """The weights of all the layers, each padded to whole cache lines with units that stay 0."""

    values: Array  # float32: each layer's (inputs + 1, units) matrix, whose last row is its bias
    offsets: Array  # (layers + 1,) where each begins
    widths: Array  # (layers + 1,) the inputs, then each layer's padded units
    tanh: bool

    @staticmethod
    def zeros(sizes: Sequence[int], activation: str) -> "Layers":
        """Layers of zeros. `sizes` has the number of inputs, and then each layer's units."""
        widths = padded(sizes)
        offsets = np.cumsum([0, *((inputs + 1) * units for inputs, units in pairwise(widths))])
        values = np.zeros(offsets[-1], np.float32)
        return Layers(values, offsets, np.array(widths), activation == "tanh")

    @staticmethod
    def initial(sizes: Sequence[int], activation: str, random: np.random.Generator) -> "Layers":
        """Weights uniform within ±√(6 / (inputs + units)), after Glorot and Bengio (2010)."""
        layers = Layers.zeros(sizes, activation)
        views = layers.views(sizes)
        for layer, (inputs, units) in enumerate(pairwise(sizes)):
            for view in views[f"weights_{layer}"], views[f"bias_{layer}"]:
                view[:] = random.random(view.shape, np.float32)
                view -= 0.5
                view *= 2 * math.sqrt(6 / (inputs + units))
        return layers

    @staticmethod
    def for_table(
        sizes: Sequence[int],
        activation: str,
        random: np.random.Generator,
        scores: int,
        prior: Array,
    ) -> "Layers":
        """Weights uniform within ±3 / √inputs, and `prior` as the last layer's bias.

        Only the first `scores` inputs start with weights. Pieces and embeddings start at 0, so they
        add only what is learned. On twelve real tables, 3.5 did better than the usual √3.
        """
        layers = Layers.zeros(sizes, activation)
        views, last = layers.views(sizes), len(sizes) - 2
        for layer in range(last + 1):
            view = views[f"weights_{layer}"][: None if layer else scores]
            view[:] = random.uniform(-3, 3, view.shape) / math.sqrt(max(1, len(view)))
        views["bias_0"][:] = random.uniform(-0.3, 0.3, sizes[1])
        views[f"bias_{last}"][:] = prior
        return layers

    def views(self, sizes: Sequence[int]) -> dict[str, Array]:
        """Each layer's weights and bias without the padding, by the names that a model stores."""
        views = {}
        for layer, (inputs, units) in enumerate(pairwise(sizes)):
            flat = self.values[self.offsets[layer] : self.offsets[layer + 1]]
            matrix = flat.reshape(-1, self.widths[layer + 1])[:, :units]
            views[f"weights_{layer}"], views[f"bias_{layer}"] = matrix[:inputs], matrix[-1]
        return views

    def empty_activations(self, rows: int) -> Array:
        """Room for a number for each unit of each layer, and each row of a pass."""
        shape = len(self.widths) - 1, min(rows, PASS_ROWS) * max(self.widths[1:])
        return np.empty(shape, np.float32)


def padded(sizes: Sequence[int]) -> list[int]:
    """The sizes, with each layer's units rounded up to whole cache lines."""
    return [sizes[0], *(-(-units // _LANES) * _LANES for units in sizes[1:])]


@jit
def layer_matrix(values: Array, layers: Layers, layer: int) -> Array:
    """One layer's (inputs + 1, units) part of an array that is laid out as `layers.values`."""
    flat = values[layers.offsets[layer] : layers.offsets[layer + 1]]
    return flat.reshape(layers.widths[layer] + 1, layers.widths[layer + 1])


@jit
def layer_rows(activations: Array, layers: Layers, layer: int, rows: int) -> Array:
    """One layer's (rows, units) part of an array from `empty_activations`."""
    units = layers.widths[layer + 1]
    return activations[layer][: rows * units].reshape(rows, units)


@jit_inlined
def _activate(values: Array, tanh: bool) -> None:
    if tanh:
        for unit in range(len(values)):
            small = exp(-2.0 * abs(values[unit]))
            values[unit] = np.copysign((1 - small) / (1 + small), values[unit])
    else:
        for unit in range(len(values)):
            values[unit] = max(values[unit], np.float32(0))


@jit
def forward(
    layers: Layers, x: Inputs, first: int, rows: int, activations: Array, mask: Array
) -> None:
    """Fill every layer's activations for up to PASS_ROWS rows of `x`, from `first` on.

    `mask` is empty, or has a 0 for each activation that drops out and a 1 for each other.
    """
    source, rare = x.common[first : first + rows], x.rare
    for layer in range(len(activations)):
        weights = layer_matrix(layers.values, layers, layer)
        out = layer_rows(activations, layers, layer, rows)
        product(source, weights, weights[len(weights) - 1 :], out)
        for row in range(rows if layer == 0 else 0):
            for at in range(rare.starts[first + row], rare.starts[first + row + 1]):
                add_scaled(out[row], weights[rare.columns[at]], rare.values[at])
        if layer < len(activations) - 1:
            hidden, kept = activations[layer][: out.size], mask[layer * activations.shape[1] :]
            _activate(hidden, layers.tanh)
            for unit in range(min(len(hidden), len(kept))):
                hidden[unit] *= np.float32(kept[unit])
        source = out


@jit
def score(layers: Layers, x: Inputs, activations: Array, scores: Array) -> None:
    """Fill (rows, classes) scores for all the rows of `x`.

    `layers.values` may hold several networks, one after another. Their scores are averaged.
    """
    size, no_dropout = layers.offsets[-1], np.empty(0, np.uint8)
    networks = len(layers.values) // size
    scores[:] = 0
    for network in range(networks):
        own = Layers(layers.values[network * size :], layers.offsets, layers.widths, layers.tanh)
        for first in range(0, len(scores), PASS_ROWS):
            rows = min(PASS_ROWS, len(scores) - first)
            forward(own, x, first, rows, activations, no_dropout)
            out = layer_rows(activations, own, len(activations) - 1, rows)
            for row in range(rows):
                for label in range(scores.shape[1]):
                    scores[first + row, label] += out[row, label] / networks
