"""Trains a group of perceptron planes: it runs the passes, applies the stops, and reports."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.contract import StopReason, next_report
from separatrix_server.learning.multiclass import Pieces, Plane, overall_reason
from separatrix_server.learning.solvers.kernel_cache import CacheHolder
from separatrix_server.learning.solvers.perceptron.events import Events
from separatrix_server.learning.solvers.perceptron.passes import TURN_WORK, Passes
from separatrix_server.learning.solvers.perceptron.state import Setup, State
from separatrix_server.learning.solvers.perceptron.stopping import Stopping
from separatrix_server.numerics.arrays import Array

# Python's time for a plane's step and for an event, as a number of products. Both are rough.
_STEP_WORK, _EVENT_WORK = 1e4, 1e3


class Trainer:
    """Planes that learn from the same rows: one of one-vs-one, or all those of one-vs-rest."""

    def __init__(
        self, setup: Setup, planes: Sequence[Plane], places: slice, start: Array | None
    ) -> None:
        """`places` are those of its planes in the model. `start` is a parent's planes, if any."""
        self.planes, self.places = planes, places
        self.stopping = Stopping(setup, planes)
        self.events = Events(setup, [plane.name for plane in planes])
        self.updates = self.epochs = 0.0  # summed over its planes, once they have finished
        self._result = start  # while there is no state: the first planes, and later the last
        self._state: State | None = None  # only while it is training
        self._gram = CacheHolder()

    def __copy__(self) -> "Trainer":
        """A trainer that can advance while this one stays as it is."""
        twin = object.__new__(Trainer)
        vars(twin).update(vars(self))
        twin.stopping, twin.events = copy.copy(self.stopping), copy.copy(self.events)
        twin._state = self._state and State._make(map(copy.copy, self._state))
        return twin

    @property
    def stop_reason(self) -> StopReason | None:
        return None if None in self.stopping.reasons else overall_reason(self.stopping.reasons)

    def result(self, setup: Setup) -> Array | None:
        """The best planes so far, laid out as `state.py` describes. None stands for zeros."""
        if (state := self._state) is None:
            return self._result
        if setup.average:
            return setup.rate * (state.current - state.counters["lag_share"][:, None] * state.lag)
        latest = self.stop_reason == "converged" or state.progress["pocket_errors"][0] == np.inf
        return setup.rate * (state.current if latest else state.pocket)

    def train(self, setup: Setup) -> Pieces:
        """Run epochs until every plane has stopped."""
        if not self.planes[0].row_count(setup.y):  # an update that lacks both its classes
            self.stopping.reasons = ["converged"]
            return
        state = self._state = self._state or self._first_state(setup)
        passes = Passes(setup, state, self._gram)
        while self.stop_reason is None:
            active, epoch = self.stopping.active, int(state.progress["epoch"][0])
            until = min(next_report(epoch, setup.plane_count), self.stopping.next_check)
            work, epoch_ended = passes.run(active, until)
            reports = self.events.of_updates(setup, state)
            if epoch_ended:
                self.stopping.after_epoch(setup, state)
                self._refuse_overflow(setup, state)
                reports += self.events.of_epoch(setup, state, active, self.stopping.reasons)
            if self.stop_reason:
                self.updates = state.counters["updates"].sum()
                self.epochs = state.counters["epochs"].sum()
                self._result, self._state, self._gram = self.result(setup), None, CacheHolder()
            work += _STEP_WORK * len(active) + _EVENT_WORK * len(reports)
            yield reports, work / TURN_WORK

    def _first_state(self, setup: Setup) -> State:
        positives = [plane.positive for plane in self.planes]
        state = State.at_zero(setup, self.planes[0].rows(setup.y), positives)
        if self._result is not None:
            # The parent goes in the pocket, which gives way to a tie, and stands in the mean for
            # the rows that it saw.
            state.current[:] = state.pocket[:] = self._result / setup.rate
            state.counters["visits"] = setup.parent_visits * state.current.any(axis=1)
            passes = Passes(setup, state, self._gram)
            errors = passes.count_errors(state.current, 0, len(state.rows))
            state.progress["pocket_errors"] = np.nextafter(errors, np.inf)
        return state

    def _refuse_overflow(self, setup: Setup, state: State) -> None:
        total = state.counters["last_loss"].sum()
        if self.stop_reason and setup.kernel is None:  # an infinite margin can look right
            total += np.einsum("ij,ij", state.current, state.current)
        if not math.isfinite(total):
            raise InvalidInput('the margins overflowed; use scale="standard"', "NOT_FINITE")
