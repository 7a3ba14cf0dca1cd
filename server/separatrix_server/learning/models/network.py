"""A multi-layer perceptron with a softmax output."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count, pairwise
from typing import Self

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.decisions import label_by_scores
from separatrix_server.learning.model import Decision, Model
from separatrix_server.learning.solvers.neural.inputs import DerivedInputs, Scaler, Scaling
from separatrix_server.learning.solvers.neural.layers import Layers, score
from separatrix_server.numerics.arrays import Array, Matrix, are_within


def _prefix(network: int) -> str:
    return f"network_{network}_" if network else ""


class NetworkModel(Model):
    """One or more networks of one shape, on the same inputs. Their scores are averaged.

    It holds the arrays of a `Scaling`, perhaps those of `DerivedInputs`, and `weights_N` (inputs,
    units) and `bias_N` of each layer. The names of a later network's arrays have a prefix.
    The settings are `activation`, and `features`, the width of the rows that it takes.
    """

    kind = "network"
    has_probabilities = True

    @classmethod
    def of(
        cls, scaler: Scaler, sizes: list[int], weights: list[Array], activation: str, features: int
    ) -> Self:
        """`weights` has the `Layers.values` of each network, which must not change."""
        arrays, shape = dict(scaler.arrays), Layers.zeros(sizes, activation)
        for network, values in enumerate(weights):
            views = shape._replace(values=values).views(sizes)
            arrays |= {_prefix(network) + name: view for name, view in views.items()}
        return cls(arrays, {"activation": activation, "features": features})

    @classmethod
    def mean(cls, models: Sequence[Self]) -> "NetworkModel":
        """The model whose scores are the mean of these models', which have one `form`."""
        first = models[0]
        weights = [own for m in models for own in m._layers.values.reshape(m._networks, -1)]
        activation, features = str(first.settings["activation"]), first.settings["features"]
        return cls.of(first._scaler, first._sizes, weights, activation, int(features or 0))

    @property
    def form(self) -> object:
        """Equal for models that differ only in their weights."""
        inputs = (array.tobytes() for array in self._scaler.arrays.values())
        return *inputs, *self._sizes, self._networks, *self.settings.values()

    @cached_property
    def _networks(self) -> int:
        return next(n for n in count(1) if f"{_prefix(n)}bias_0" not in self.arrays)

    @cached_property
    def _sizes(self) -> list[int]:
        """The number of inputs, and then each layer's units."""
        sizes = [self._scaler.width]
        while (bias := self.arrays.get(f"bias_{len(sizes) - 1}")) is not None:
            sizes.append(bias.size)
        return sizes

    @cached_property
    def _scaler(self) -> Scaler:
        scaling, derived = Scaling(*(self.arrays[name] for name in Scaling._fields)), None
        if "mixing" in self.arrays:
            derived = DerivedInputs(*(self.arrays[name] for name in DerivedInputs._fields))
        return Scaler(scaling, int(self.settings["features"] or 0), derived)

    @cached_property
    def _layers(self) -> Layers:
        shape = Layers.zeros(self._sizes, str(self.settings["activation"]))
        values = np.zeros((self._networks, len(shape.values)), np.float32)
        for network, own in enumerate(values):
            for name, view in shape._replace(values=own).views(self._sizes).items():
                view[:] = self.arrays[_prefix(network) + name]
        return shape._replace(values=values.ravel())

    def check(self, features: int, classes: int) -> None:
        if self.settings.get("activation") not in ("relu", "tanh"):
            raise InvalidInput('the activation of a network must be "relu" or "tanh"')
        self._check_inputs(features)
        sizes = self._sizes
        if len(sizes) < 2 or sizes[-1] != classes or classes < 2 or 0 in sizes[1:]:
            raise InvalidInput("the network's layers do not lead to one output for each class")
        for prefix in map(_prefix, range(self._networks)):
            for layer, units in enumerate(sizes[1:]):
                self.expect(f"{prefix}weights_{layer}", (sizes[layer], units), np.float32)
                self.expect(f"{prefix}bias_{layer}", (units,), np.float32)

    def _check_inputs(self, features: int) -> None:
        columns = self.expect("columns", (None,), np.int32)
        common = len(self.expect("centers", (None,)))
        self.expect("scales", columns.shape)
        if (
            self.settings.get("features") != features
            or common > len(columns)
            or not are_within(columns, 0, features - 1)
            or np.bincount(columns).max(initial=0) > 1
        ):
            raise InvalidInput("the network's inputs do not match its features")
        if "mixing" in self.arrays:
            contrasts, terms = self.expect("mixing", (None, None), np.float32).shape
            sources = self.expect("sources", (None,), np.int32)
            self.expect("pieces", (3, len(sources)), np.float32)
            if not (1 <= terms <= common + 1 and are_within(sources, 0, common + contrasts - 1)):
                raise InvalidInput("the network's contrasts and pieces do not match its inputs")

    @cached_property
    def score_count(self) -> int:
        return self._sizes[-1]

    def row_cost(self, values: int) -> int:
        widths = [self.row_scratch(values), *self._sizes[1:]]
        return self._networks * sum(inputs * units for inputs, units in pairwise(widths))

    def row_scratch(self, values: int) -> int:
        return max(values, self._scaler.common)

    def decide_block(self, x: Matrix, out: Decision) -> None:
        activations = self._layers.empty_activations(len(out.scores))
        score(self._layers, self._scaler.inputs(x), activations, out.scores)
        label_by_scores(out)


MODEL = NetworkModel
