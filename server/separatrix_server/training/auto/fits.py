"""Fits one member on one fold, wherever the executor puts it."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput, OverLimit
from separatrix_server.learning.contract import HeldRows, Outcome, Problem, StopReason
from separatrix_server.learning.driver import Supervision, drive
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.model import Model
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.learning.models.trees import TreesModel
from separatrix_server.learning.sampling import Split
from separatrix_server.numerics.arrays import Array, as_matrix, read_only
from separatrix_server.numerics.compile_time import work_clock
from separatrix_server.training.environment import Interruption
from separatrix_server.training.preparation import shape_of
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.search.side_by_side import require_share
from separatrix_server.training.search.trials import (
    OUT_OF_TIME,
    STOPPED,
    Interrupted,
    why_unfinished,
)
from separatrix_server.training.splits.subset import take_rows

# A round figure: the fit that has to give a model may take this long, even once it is told to end.
_LEAST_SECONDS = 0.5
_SMOOTHING = 0.03  # the part of a forest's vote that goes to the shares. A round figure


def _smoothed(forest: TreesModel, problem: Problem) -> TreesModel:
    """A forest whose votes include the classes' shares, so that it rules no class out."""
    shares = np.bincount(problem.y, problem.weight) / problem.weight.sum()
    votes = {
        "vote_values": (1 - _SMOOTHING) * forest.trees.vote_values,
        "bias": _SMOOTHING * len(forest.trees.roots) * shares,
    }
    return TreesModel(forest.arrays | votes, forest.settings)


def _for_blending(model: Model, problem: Problem) -> Model:
    if isinstance(model, LinearModel):  # without the summaries that only an update needs
        planes = {name: model.arrays[name] for name in ("weights", "bias")}
        return LinearModel(planes, {"rule": "logistic", "classes": problem.classes})
    if isinstance(model, TreesModel) and model.settings["rule"] == "mean":
        return _smoothed(model, problem)
    return model


class MemberFit(NamedTuple):
    """One fit to do."""

    member: int
    fold: int
    recipe: Recipe
    problem: Problem  # of all the sample's rows
    split: Split
    answered: Array  # those of the held rows whose answers are wanted
    expected_seconds: float = 0.0  # it is not started with less time left
    time_share: float = 1.0  # of what is left when it starts; it then keeps the model that it has
    is_needed: bool = False  # it gives a model even if the job is stopped or out of time


class MemberResult(NamedTuple):
    """What came of a `MemberFit`."""

    member: int
    fold: int
    seconds: float = 0.0
    failure: str = ""  # why there is no model
    outcome: Outcome | None = None
    probabilities: Array | None = None  # (answered rows, learned classes) float32

    @property
    def model(self) -> Model:
        assert self.outcome
        return self.outcome.model

    @property
    def was_cut_short(self) -> bool:
        reason = self.outcome.stop_reason if self.outcome else ""
        return reason in ("time_limit", "stopped") or self.failure in (OUT_OF_TIME, STOPPED)


@dataclass(frozen=True)
class Fitter:
    """What all the fits of a sample share."""

    scratch: Path
    interruption: Interruption
    memory_limit: int

    def _rows(self, problem: Problem, chosen: Array) -> HeldRows:
        if len(chosen) == len(problem.y):
            return HeldRows(problem.x, problem.y, problem.weight)
        x = as_matrix(take_rows(problem.x, chosen, self.scratch))
        return HeldRows(x, read_only(problem.y[chosen]), read_only(problem.weight[chosen]))

    def _problem(self, fit: MemberFit) -> Problem:
        """A member stops by its log loss, which is steadier than any other metric of one fold."""
        whole, (train, held) = fit.problem, fit.split
        x, y, weight = self._rows(whole, train)
        return replace(
            whole,
            x=x,
            y=y,
            weight=weight,
            metric=Metric("log_loss"),
            given_splitter=whole.splitter.of(train),
            held=self._rows(whole, held) if len(held) else None,
            whole=whole if whole.splitter.times is None else None,  # later rows are yet to come
        )

    def _supervision(self, fit: MemberFit) -> Supervision:
        interruption, started = self.interruption, work_clock()
        most_seconds = fit.time_share * (interruption.deadline - time.time())

        def reason_to_end() -> StopReason | None:
            reason, seconds = interruption(), work_clock() - started
            if fit.is_needed and seconds < _LEAST_SECONDS:
                return None
            if reason == "stopped" and not fit.is_needed:
                raise Interrupted
            return "time_limit" if reason or seconds > most_seconds else None

        return Supervision(interruption=reason_to_end)

    def _fit(self, fit: MemberFit, share: float) -> tuple[Outcome, Array]:
        recipe, whole = fit.recipe, fit.problem
        is_late = time.time() + fit.expected_seconds > self.interruption.deadline
        if (self.interruption() or is_late) and not fit.is_needed:
            raise Interrupted
        recipe.check(shape := shape_of(whole.x, whole.classes), self.memory_limit)
        require_share(recipe, shape, share)
        work = recipe.algorithm.fit(self._problem(fit), recipe.typed_params())
        outcome = drive(work, self._supervision(fit))
        model = _for_blending(outcome.model, whole)
        scores = model.decide(self._rows(whole, fit.answered).x).scores
        if not np.isfinite(scores).all():
            raise InvalidInput("its scores of the held rows overflow", "NOT_FINITE")
        probabilities = model.probabilities(scores).astype(np.float32)
        bare = type(model)(model.stored_arrays, model.settings)  # without what it derived to answer
        return outcome._replace(model=bare), probabilities

    def run(self, fit: MemberFit, share: float) -> MemberResult:
        """Do one fit within its share of the memory, as `side_by_side` asks."""
        started, outcome, probabilities, failure = work_clock(), None, None, ""
        try:
            outcome, probabilities = self._fit(fit, share)
        except (InvalidInput, OverLimit) as refusal:
            if fit.is_needed:
                raise
            failure = str(refusal)
        except Interrupted:
            failure = why_unfinished(self.interruption)
        seconds = work_clock() - started
        return MemberResult(fit.member, fit.fold, seconds, failure, outcome, probabilities)
