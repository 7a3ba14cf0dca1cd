"""Fits one candidate on one fold, and scores it. Trials run wherever the crew puts them."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from separatrix_server.errors import InvalidInput, OverLimit
from separatrix_server.features.encoder import Rows
from separatrix_server.learning.driver import Supervision, drive
from separatrix_server.learning.fitting import StopReason
from separatrix_server.learning.model import Array
from separatrix_server.learning.sampling import folds, holdout
from separatrix_server.learning.threads import ThreadCrew
from separatrix_server.workers.fit.evaluation import headline
from separatrix_server.workers.fit.interruption import Interruption
from separatrix_server.workers.fit.preparation import prepare, take_rows
from separatrix_server.workers.fit.recipe import Recipe
from separatrix_server.workers.fit.targets import Targets

OUT_OF_TIME = "out of time"
_LEAST_HELD_ROWS = 4_000


class Trial(NamedTuple):
    candidate: int
    recipe: Recipe
    fold: int
    most_rows: int | None = None  # learn from a sample of the fold's training rows


class Verdict(NamedTuple):
    trial: Trial
    score: float | None  # accuracy or R²; None where there is a `failure`
    failure: str
    seconds: float
    trained_rows: int
    held_rows: int


class _Interrupted(Exception):
    pass


@dataclass(frozen=True)
class Bench:
    """What all the trials of a job share."""

    rows: Rows
    targets: Targets
    folds: int
    seed: int
    interruption: Interruption
    memory_limit: int  # for each trial

    def _sample(self, rows: Array, most: int) -> Array:
        if len(rows) <= most:
            return rows
        return rows[holdout(self.targets.y[rows], 1 - most / len(rows), self.seed, True)[0]]

    def _split(self, trial: Trial) -> tuple[Array, Array]:
        stratify = len(self.targets.classes) > 0
        train, held = folds(self.targets.y, self.folds, self.seed, stratify)[trial.fold]
        if trial.most_rows is None:
            return train, held
        most_held = max(_LEAST_HELD_ROWS, trial.most_rows // 4)
        return self._sample(train, trial.most_rows), self._sample(held, most_held)

    def _carry_on(self) -> StopReason | None:
        """A half-finished fit says nothing of its candidate, so it is dropped and not scored."""
        if self.interruption():
            raise _Interrupted
        return None

    def _score(self, recipe: Recipe, train: Array, held: Array) -> float:
        taught, tested = self.targets.of(train), self.targets.of(held)
        if len(taught.classes) and taught.y.min() == taught.y.max():
            # The only row of the other class is held out, and any model would answer alike.
            return float(np.average(tested.y == taught.y[0], weights=tested.weight))
        scratch = self.interruption.keep_signal.parent
        prepared = prepare(recipe, take_rows(self.rows, train, scratch), taught, ThreadCrew())
        outcome = drive(prepared.start(self.memory_limit), Supervision(interruption=self._carry_on))
        x = prepared.encoder.encode(take_rows(self.rows, held, scratch)).x
        # Class weights count here: a caller who asks for balance wants the search to seek it.
        figures = headline(prepared.pipeline(outcome.model), x, tested.y, tested.weight, False)
        return figures.get("accuracy", figures.get("r2", 0.0))

    def run(self, trial: Trial) -> Verdict:
        started = time.perf_counter()
        if self.interruption():
            return Verdict(trial, None, OUT_OF_TIME, 0.0, 0, 0)
        train, held = self._split(trial)
        score, failure = None, ""
        try:
            score = self._score(trial.recipe, train, held)
        except (InvalidInput, OverLimit) as refusal:
            failure = str(refusal)
        except _Interrupted:
            failure = OUT_OF_TIME
        return Verdict(trial, score, failure, time.perf_counter() - started, len(train), len(held))
