"""Moves a network's weights by Adam (Kingma and Ba, 2015), after each batch of rows.

    m += (1 - β₁) (g - m),    v += (1 - β₂) (g² - v),    weights -= rate(t) × m / (√v + ε)

At step t, rate(t) is the rate × √(1 - β₂ᵗ) / (1 - β₁ᵗ), as at the end of the paper's section 2.
The weights of a rare input move only in the batches that have it, so a step costs what its rows
hold, however many features there are.

A common input may have a gate: a learned factor, which moves and decays faster than the weights, so
that the network soon ignores the inputs that do not help (the scaling layer of RealMLP). Its row of
weights is stored as gate × V. Then the gate's gradient is V · g, which costs the rows nothing.
"""

from typing import NamedTuple

import numpy as np

from separatrix_server.learning.solvers.neural.backpropagation import (
    Scratch,
    add_gradient,
    backpropagate,
    share_of,
)
from separatrix_server.learning.solvers.neural.inputs import Inputs
from separatrix_server.learning.solvers.neural.layers import PASS_ROWS, Layers
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit, jit_inlined, jit_vectorised
from separatrix_server.numerics.random import draw

_BETA_1, _EPSILON = 0.9, 1e-8  # the paper's
# What decays below this is made zero, since arithmetic on subnormal floats is very slow.
_NEGLIGIBLE = np.float32(1e-15)
# The steps taken, how many rows and distinct rare inputs the open batch has, and the state of the
# random numbers.
_PROGRESS = np.dtype([(name, np.int64) for name in ("steps", "rows", "rare", "random")])
# Dropout reads its masks from one random sequence, starting at any of so many places. Drawing
# a number for each unit would cost as much as the layer.
_MASK_STARTS = 1 << 15
_LEAST_GATE = 0.02  # a round figure; from 0, the weights of an input could never come back


class Rules(NamedTuple):
    """The settings of one network's training."""

    batch: int  # rows
    penalty: float  # the factor of the weights in the gradient
    dropout: float  # the chance that a hidden unit is 0 for a row (Srivastava and others, 2014)
    beta_2: float = 0.999  # the paper's
    decay: float = 0.0  # the share that a step takes off each weight (Loshchilov and Hutter, 2019)
    gate_speed: float = 0.0  # the gates' rate and decay, as multiples of the weights'; 0 for none
    dropout_may_fall: bool = False


class Adam(NamedTuple):
    """The optimiser's state. The open batch is the one whose gradient is being summed."""

    rules: Rules
    gradient: Array  # of the open batch, laid out as `Layers.values`
    means: Array  # m, likewise
    squares: Array  # v
    progress: Array  # one _PROGRESS record
    rare: Array  # (inputs,) begins with the rare inputs of the open batch
    is_listed: Array  # (inputs,) whether each is among those
    masks: Array  # uint8: the sequence of dropout's masks, or empty
    gates: Array  # (common inputs, 3): each one's gate, with its m and v

    @staticmethod
    def start(layers: Layers, common: int, rules: Rules) -> "Adam":
        masks = _MASK_STARTS + layers.empty_activations(rules.batch).size if rules.dropout else 0
        return Adam(
            rules,
            np.zeros(len(layers.values), np.float32),
            np.zeros(len(layers.values), np.float32),
            np.zeros(len(layers.values), np.float32),
            np.zeros(1, _PROGRESS),
            np.empty(layers.widths[0], np.int64),
            np.zeros(layers.widths[0], np.bool_),
            np.ones(masks, np.uint8),
            np.tile([1.0, 0.0, 0.0], (common, 1)),
        )


class ScaledRows(NamedTuple):
    """One chunk of an epoch's rows, as the network takes them."""

    x: Inputs
    y: Array
    weight: Array  # divided by the mean weight of a batch
    ends_epoch: bool


@jit
def learn(layers: Layers, adam: Adam, scratch: Scratch, chunk: ScaledRows, rate: float) -> float:
    """Go through some rows, stepping after each full batch. Return their weighted loss."""
    (x, y, weight, ends_epoch), first, loss = chunk, 0, 0.0
    # With literals here, numba would compile the callees once more.
    part, parts = int(np.int64(0)), int(np.int64(1))
    while first < len(y):
        end, mask, is_last = next_pass(adam, x, first, ends_epoch)
        loss += backpropagate(layers, scratch, x, first, y[first:end], weight[first:end], mask)
        add_gradient(layers, scratch, x, (first, end), adam.gradient, part, parts)
        if is_last:
            step(layers, adam, rate, part, parts)
        first = end
    return loss


@jit
def next_pass(adam: Adam, x: Inputs, first: int, ends_epoch: bool) -> tuple[int, Array, bool]:
    """Add a pass to the open batch. Return its end, its mask, and whether it ends the batch."""
    progress, count = adam.progress[0], len(x.common)
    if progress["rows"] == 0:
        for i in adam.rare[: progress["rare"]]:
            adam.is_listed[i] = False
        progress["rare"] = 0
        progress["steps"] += 1
    end = min(first + PASS_ROWS, count, first + adam.rules.batch - progress["rows"])
    for i in x.rare.columns[x.rare.starts[first] : x.rare.starts[end]]:
        if not adam.is_listed[i]:
            adam.is_listed[i], adam.rare[progress["rare"]] = True, i
            progress["rare"] += 1
    progress["rows"] += end - first
    if is_last := progress["rows"] == adam.rules.batch or (ends_epoch and end == count):
        progress["rows"] = 0
    progress["random"], start = draw(progress["random"], _MASK_STARTS)
    return end, adam.masks[start:], is_last


@jit
def step(layers: Layers, adam: Adam, rate: float, part: int, parts: int) -> None:
    """Move the weights of one part of each layer's inputs, as `add_gradient` divides them."""
    progress, rules, values = adam.progress[0], adam.rules, layers.values
    rate *= np.sqrt(1 - rules.beta_2 ** progress["steps"]) / (1 - _BETA_1 ** progress["steps"])
    shrink = 1 - rules.decay
    for layer in range(len(layers.widths) - 1):
        units, offset = layers.widths[layer + 1], layers.offsets[layer]
        first, last = share_of(layers.widths[layer] if layer else len(adam.gates), part, parts)
        if layer == 0 and rules.gate_speed:
            for i in range(first, last):
                _update_gated(values, adam, i, units, rate)
        else:
            start, end = offset + first * units, offset + last * units
            _update(values, adam, start, end, rate, rules.penalty, shrink)
        if part == 0:  # the bias, which has no penalty
            end = layers.offsets[layer + 1]
            _update(values, adam, end - units, end, rate, 0.0, 1.0)
    units = layers.widths[1]
    for i in adam.rare[: progress["rare"]]:
        if parts == 1 or i % parts == part:
            _update(values, adam, i * units, (i + 1) * units, rate, rules.penalty, shrink)


@jit_inlined
def _update_gated(values: Array, adam: Adam, i: int, units: int, rate: float) -> None:
    """Move common input i's gate and its V, and leave their product as its weights."""
    rules, state, start, end = adam.rules, adam.gates[i], i * units, (i + 1) * units
    gate = state[0]
    gradient = _dot(values[start:end], adam.gradient[start:end]) / gate
    state[1] += (1 - _BETA_1) * (gradient - state[1])
    state[2] += (1 - rules.beta_2) * (gradient * gradient - state[2])
    move = rules.decay * gate + rate * state[1] / (np.sqrt(state[2]) + _EPSILON)
    state[0] = max(gate - rules.gate_speed * move, _LEAST_GATE)
    shrink = (1 - rules.decay) * state[0] / gate
    _update(values, adam, start, end, rate * state[0], rules.penalty, shrink)


@jit_vectorised
def _dot(a: Array, b: Array) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit_inlined
def _flushed(value: np.float32) -> np.float32:
    return value if not abs(value) < _NEGLIGIBLE else np.float32(0)


@jit_inlined
def _update(
    values: Array, adam: Adam, start: int, end: int, rate: float, penalty: float, shrink: float
) -> None:
    """Apply Adam's rule to values[start:end], and clear their gradient for the next batch."""
    weights, gradients = values[start:end], adam.gradient[start:end]
    means, squares = adam.means[start:end], adam.squares[start:end]
    newest = np.float32(1 - adam.rules.beta_2)
    for i in range(len(weights)):
        gradient = _flushed(gradients[i] + np.float32(penalty) * weights[i])
        mean = means[i] + np.float32(1 - _BETA_1) * (gradient - means[i])
        square = gradient * gradient + _NEGLIGIBLE * _NEGLIGIBLE
        square = squares[i] + newest * (square - squares[i])
        step = np.float32(rate) * mean / (np.sqrt(square) + np.float32(_EPSILON))
        weights[i], gradients[i] = _flushed(np.float32(shrink) * weights[i] - step), 0
        means[i], squares[i] = _flushed(mean), square
