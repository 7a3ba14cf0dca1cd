"""A multi-layer perceptron with a softmax output, trained by Adam.

It minimises Σ w(i) × -log softmax(scores(x(i)))[y(i)] + l2 × |weights|² / 2 within each batch. The
plain network does so on standardised inputs until the loss levels off, as scikit-learn's
MLPClassifier does. The tabular one has inputs that suit a table, dropout, weight decay and a gate
on each input, stops on held rows, and is the mean of a few networks. This module chooses the
settings and runs the epochs. The arithmetic is in `solvers/neural/`.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from separatrix_server.learning.contract import (
    Algorithm,
    Fit,
    HeldProbabilities,
    HeldRows,
    Outcome,
    Problem,
    Report,
    Shape,
    Step,
)
from separatrix_server.learning.divergence import unless_diverged
from separatrix_server.learning.models.network import NetworkModel
from separatrix_server.learning.sampling import Split
from separatrix_server.learning.solvers.holdout import learning_every_class
from separatrix_server.learning.solvers.neural.adam import Rules
from separatrix_server.learning.solvers.neural.inputs import Scaler, Scaling
from separatrix_server.learning.solvers.neural.layers import PASS_ROWS, Layers, padded
from separatrix_server.learning.solvers.neural.schedules import (
    AveragedEarlyStopping,
    ReduceOnPlateau,
    Schedule,
)
from separatrix_server.learning.solvers.neural.table_inputs import table_scaler
from separatrix_server.learning.solvers.neural.trainer import (
    MOST_PASSES,
    Trainer,
    prior_scores,
    row_work,
)
from separatrix_server.numerics.arrays import Array, as_matrix, read_only
from separatrix_server.numerics.threads import in_threads

# The plain network. Its layer, batch and epochs are scikit-learn's; the rest were set by hand.
_HIDDEN, _BATCH, _EPOCHS = [100], 200, 200
_FEWEST_STEPS = 2000  # that the default epochs allow: on few rows, an epoch is a single step
_RATE = 0.006  # six times the usual rate of Adam, for a quick start; the schedule lowers it

# The tabular network, from some thirty trials on twelve real tables. Three narrow layers matched
# two of 128 units in half the time, and a single layer was 2% worse in log loss.
_TABLE_LAYERS, _DROPOUT, _BETA_2 = 3, 0.25, 0.99
_FEWEST_UNITS, _MOST_UNITS = 64, 128  # of a layer. With 26 classes, 96 had 40% less loss than 64
_GATE_SPEED = 10.0  # as a multiple of the rate. Gates took 2.5% off the log loss
_DECAY_EPOCHS, _DECAY_STEPS = 25, 400  # weight decay divides by e in so many, whichever is longer
# The rest are round figures.
_FEWEST_TABLE_ROWS = 10  # fewer cannot spare enough rows to stop on
_HELD_SHARE, _MOST_HELD = 0.15, 20_000
# Up to twice that share is held, to reach so many rows. It took 10% off the log loss from 80 rows.
_ENOUGH_HELD = 30
# Four networks are trained, or two or one, so that an epoch of them all is within this work.
_NETWORKS, _ENSEMBLE_WORK = 4, 2_000_000_000
_WEIGHT_WORK = 500  # what a stored weight counts as, so that many embeddings mean fewer networks


@dataclass(frozen=True)
class Params:
    hidden: list[int] | None
    activation: str
    learning_rate: float | None
    batch_size: int | None
    max_epochs: int | None
    l2: float
    tolerance: float
    tabular: bool | None
    networks: int | None
    dropout: float | None


def _is_tabular(problem: Problem, params: Params) -> bool:
    if params.tabular is not None:
        return params.tabular
    is_table = bool(problem.schema.columns or problem.schema.pieces)
    return is_table and len(problem.y) >= _FEWEST_TABLE_ROWS


def _table_hidden(classes: int) -> list[int]:
    """Whole cache lines of units, and more of them for more classes."""
    units = 16 * round(1.2 * math.sqrt(classes))
    return [min(max(units, _FEWEST_UNITS), _MOST_UNITS)] * _TABLE_LAYERS


class _Plan:
    """The inputs and the settings of a fit: as given, or else chosen for its rows."""

    def __init__(self, problem: Problem, params: Params) -> None:
        self._problem, self._params = problem, params
        self._tabular, (rows, features) = _is_tabular(problem, params), problem.x.shape
        if self._tabular:
            whole = problem.whole or problem
            self._scaler = table_scaler(whole.x, whole.weight, whole.schema)
            hidden = params.hidden or _table_hidden(problem.classes)
            batch = PASS_ROWS * min(1 + rows // 10_000, 10)
            epochs = max(12, round(4500 / math.sqrt(rows)))
        else:
            self._scaler = Scaler(Scaling.fit(problem.x, problem.weight), features)
            hidden = params.hidden or _HIDDEN
            # All the rows if they are few, and otherwise some twenty steps an epoch.
            batch = rows if rows <= _BATCH else min(max(rows // 20, 32), _BATCH)
            epochs = max(_EPOCHS, _FEWEST_STEPS // -(-rows // (params.batch_size or batch)))
        self._batch, self.epochs = params.batch_size or batch, params.max_epochs or epochs
        self._sizes = [self._scaler.width, *hidden, problem.classes]
        self.networks = params.networks or self._default_networks()
        self._held: dict[int, Array] = {}  # the problem's rows that each network stops on

    def _default_networks(self) -> int:
        problem, sizes = self._problem, self._sizes
        count = _NETWORKS if self._tabular and not problem.held else 1
        work = len(problem.y) * row_work(problem, self._scaler, sizes[1:-1])
        while count > 1 and count * (work + _WEIGHT_WORK * sizes[0] * sizes[1]) > _ENSEMBLE_WORK:
            count //= 2
        return count

    def schedule(self, number: int) -> Schedule:
        """One of the networks, ready to train. Each has its own random numbers and held rows."""
        problem, params = self._problem, self._params
        random = np.random.default_rng([problem.seed, number] if number else problem.seed)
        rows, held = self._rows(number, random)
        batch = min(self._batch, len(rows))
        # A small batch has a noisy gradient, unless it is all the rows.
        usual = PASS_ROWS if self._tabular else _BATCH
        share = 1.0 if batch == len(rows) else min(1.0, batch / usual)
        rate = float(params.learning_rate or _RATE * math.sqrt(share))
        if self._tabular:
            scores, prior = self._scaler.common - self._scaler.pieces, prior_scores(problem)
            layers = Layers.for_table(self._sizes, params.activation, random, scores, prior)
        else:
            layers = Layers.initial(self._sizes, params.activation, random)
        rules = self._rules(batch, len(rows))
        trainer = Trainer(problem, rows, self._scaler, layers, rules, random)
        if held:
            return AveragedEarlyStopping(trainer, rate, params.tolerance, held, problem.metric)
        return ReduceOnPlateau(trainer, rate, params.tolerance)

    def _rules(self, batch: int, rows: int) -> Rules:
        params = self._params
        # The penalty's square must fit a float32.
        penalty = min(params.l2 / (batch * float(self._problem.weight.mean())), 1e6)
        if not self._tabular:
            return Rules(batch, penalty, float(params.dropout or 0))
        dropout = _DROPOUT if params.dropout is None else float(params.dropout)
        decay = 1 / max(_DECAY_EPOCHS * rows / batch, _DECAY_STEPS)
        return Rules(batch, penalty, dropout, _BETA_2, decay, _GATE_SPEED, params.dropout is None)

    def _rows(self, number: int, random: np.random.Generator) -> tuple[Array, HeldRows | None]:
        """The rows that a network learns from, and those that tell it when to stop."""
        problem = self._problem
        source, rows = problem.held, np.arange(len(problem.y))
        held = np.arange(len(source.y) if source else 0)
        if self._tabular and not source:
            source = HeldRows(problem.x, problem.y, problem.weight)
            rows, held = self._split(number)
        if not (source and len(held)):
            return rows, None
        if len(held) > _MOST_HELD:
            held = np.sort(random.choice(held, _MOST_HELD, replace=False))
        if not problem.held:
            self._held[number] = held
        return rows, HeldRows(
            as_matrix(source.x[held]), read_only(source.y[held]), source.weight[held]
        )

    def _split(self, number: int) -> Split:
        problem = self._problem
        splitter = problem.splitter.relabelled(problem.y, problem.seed + number)
        rows = len(problem.y)
        share = min(max(_HELD_SHARE, _ENOUGH_HELD / rows), 2 * _HELD_SHARE, _MOST_HELD / rows)
        return learning_every_class(problem.y, splitter.holdout(share))

    def model(self, weights: list[Array]) -> NetworkModel:
        features = self._problem.x.shape[1]
        return NetworkModel.of(
            self._scaler, self._sizes, weights, self._params.activation, features
        )

    def held_probabilities(self, weights: list[Array]) -> HeldProbabilities | None:
        """Each held row's, by the first network that did not learn from it."""
        if not self._held:
            return None
        parts = []
        for number, rows in self._held.items():
            model = self.model([weights[number]])
            parts.append(model.probabilities(model.decide(as_matrix(self._problem.x[rows])).scores))
        rows, firsts = np.unique(np.concatenate(list(self._held.values())), return_index=True)
        return HeldProbabilities(rows, np.concatenate(parts)[firsts])


def _mean(metrics: list[dict[str, float]]) -> dict[str, float]:
    if len(metrics) == 1:
        return metrics[0]
    names = [name for name in metrics[0] if all(name in own for own in metrics)]
    return {name: sum(own[name] for own in metrics) / len(metrics) for name in names}


def fit(problem: Problem, params: Params) -> Fit:
    plan = _Plan(problem, params)
    networks = running = [plan.schedule(number) for number in range(plan.networks)]

    def model() -> NetworkModel:
        return plan.model([network.weights() for network in networks])

    highest = 0.0
    for epoch in range(1, plan.epochs + 1):
        epochs = [network.epoch() for network in running]
        while any(in_threads(lambda pauses: next(pauses, False), epochs)):
            yield Step((), model)
        running = [network for network in running if not network.stop_reason]
        metrics = _mean([network.latest for network in networks])
        highest = max(highest, metrics["loss"])
        report = Report(epoch, metrics, keep=not running or epoch == plan.epochs)
        yield Step([report], model, checkpoint=True)
        if not running:
            break
    reason = None if running else networks[0].stop_reason
    outcome = Outcome(model(), reason or "iteration_limit", _mean([n.metrics for n in networks]))
    held = plan.held_probabilities([network.weights() for network in networks])
    return unless_diverged(outcome._replace(held=held), problem, metrics["loss"], highest)


def memory(shape: Shape, params: Params) -> int:
    """An upper estimate, whichever kind of network the rows turn out to get."""
    inputs = min(shape.features, shape.stored_bytes // 12) if shape.sparse else shape.features
    hidden = params.hidden or [_MOST_UNITS] * _TABLE_LAYERS
    widths = padded([inputs, *hidden, shape.classes])
    values = sum((a + 1) * b for a, b in pairwise(widths))
    activations = 2 * MOST_PASSES * PASS_ROWS * len(widths) * max(widths[1:])
    held = min(shape.rows, _MOST_HELD) * (2 * shape.stored_bytes // max(1, shape.rows) + 2048)
    network = 4 * (8 * values + activations) + held + 24 * shape.rows
    # The default has several networks only if they are small.
    return (params.networks or 1) * network + 150 * shape.features + (128 << 20)


ALGORITHM = Algorithm(Params, fit, memory, takes=("sparse",))
