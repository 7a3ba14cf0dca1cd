"""Cross-validation, as trials: each fits one candidate on one split, and scores it.

Trials run wherever the executor puts them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from separatrix_server.errors import InvalidInput, OverLimit
from separatrix_server.learning.driver import Supervision, drive
from separatrix_server.learning.sampling import Split
from separatrix_server.numerics.compile_time import work_clock
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.predictor.calibrate import Calibrate
from separatrix_server.predictor.couple import coupled
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.training.environment import Interruption
from separatrix_server.training.preparation import ParentVersion, prepare, shape_of
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.search.scores import Score, score, score_of_constant
from separatrix_server.training.search.side_by_side import require_share
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.stages.calibration import fit_curves
from separatrix_server.training.stages.held_answers import answer_held, most_kept

OUT_OF_TIME, STOPPED = "out of time", "stopped"
# A model from under this share of the rows scores too differently to stand for the final one. That
# leaves out the earliest of the folds that move forward in time.
LEAST_TRAINED_SHARE = 0.5


class Trial(NamedTuple):
    """One candidate on one fold."""

    candidate: int
    recipe: Recipe
    fold: int


class TrialResult(NamedTuple):
    trial: Trial
    score: Score | None  # None where there is a `failure`
    failure: str
    seconds: float
    trained_rows: int
    answers: HeldAnswers | None = None  # if they are kept, and there was a model to give them


class Interrupted(Exception):
    """Abandons a fit on a fold."""


def why_unfinished(interruption: Interruption) -> str:
    """The failure of a fit that was abandoned, or never started, because the job has to end."""
    return STOPPED if interruption() == "stopped" else OUT_OF_TIME


def representative(splits: Sequence[Split]) -> list[int]:
    """The folds whose models can stand for the final one, the last first."""
    least = LEAST_TRAINED_SHARE * max((len(split.train) for split in splits), default=0)
    return [fold for fold in reversed(range(len(splits))) if len(splits[fold].train) >= least]


@dataclass(frozen=True)
class CrossValidation:
    """What all the trials of a job share."""

    data: Subset
    folds: int
    scratch: Path
    interruption: Interruption
    memory_limit: int
    kept_rows: int = 0  # the most out-of-fold answers that a trial keeps
    scored: bool = True  # if not, those answers are all that is wanted, and there is no score
    last_checkpoint: int | None = None  # at which every fit ends
    parent: ParentVersion | None = None  # which every fit continues

    def _abandon_if_late(self) -> None:
        """A half-finished fit says nothing of its candidate, so it is dropped and not scored."""
        if self.interruption():
            raise Interrupted

    def _answers(self, predictor: Predictor, held: Subset, most: int) -> HeldAnswers | None:
        return answer_held(predictor, held, most, held.splitter.seed, self.scratch)

    def _as_served(self, recipe: Recipe, predictor: Predictor, held: Subset) -> Predictor:
        """Log loss is that of the probabilities which the version will have.

        They are fitted to the held rows themselves, which flatters every candidate a little.
        """
        calibrated = recipe.needs_folds and held.targets.metric.name == "log_loss"
        most = most_kept(len(predictor.classes) or 1)
        if calibrated and (answers := self._answers(predictor, held, most)):
            curves = fit_curves(answers, predictor.learned, predictor.has_probabilities)
            return Calibrate(predictor, curves)
        return predictor

    def _score(
        self, recipe: Recipe, split: Split, share: float
    ) -> tuple[Score | None, HeldAnswers | None]:
        """The score, and the answers that are kept."""
        targets = self.data.targets
        y = targets.y[split.train]
        if len(targets.classes) and y.min() == y.max():
            # No row of another class is left to learn from, and any model would answer alike.
            return score_of_constant(y[0], targets.of(split.held)), None
        prepared = prepare(
            recipe, self.data.take(split.train, self.scratch), ThreadExecutor(), self.parent
        )
        require_share(recipe, shape_of(prepared.problem.x, prepared.problem.classes), share)
        supervision = Supervision(
            interruption=self._abandon_if_late, last_checkpoint=self.last_checkpoint
        )
        model = drive(prepared.start(self.memory_limit), supervision).model
        held = self.data.take(split.held, self.scratch)
        predictor = prepared.predictor(model)
        predictor = coupled(predictor) if recipe.needs_folds else predictor
        answers = self._answers(predictor, held, self.kept_rows) if self.kept_rows else None
        if not self.scored:
            return None, answers
        return score(self._as_served(recipe, predictor, held), held), answers

    def run(self, trial: Trial, share: float) -> TrialResult:
        """Run one trial within its share of the memory, as `side_by_side` asks."""
        started = work_clock()
        if self.interruption():
            return TrialResult(trial, None, why_unfinished(self.interruption), 0.0, 0)
        split = self.data.splitter.folds(self.folds)[trial.fold]
        found, answers, failure = None, None, ""
        try:
            found, answers = self._score(trial.recipe, split, share)
        except (InvalidInput, OverLimit) as refusal:
            failure = str(refusal)
        except Interrupted:
            failure = why_unfinished(self.interruption)
        seconds = work_clock() - started
        return TrialResult(trial, found, failure, seconds, len(split.train), answers)
