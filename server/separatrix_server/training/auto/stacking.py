"""Cross-validates members on one sample of the rows, and weighs them (Wolpert's stacking, 1992)."""

import math
from collections.abc import Sequence

import numpy as np

from separatrix_server.learning.contract import Report
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.columns import widen
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.training.auto.fits import MemberFit
from separatrix_server.training.auto.fold_models import FoldModels
from separatrix_server.training.auto.work import is_too_slow
from separatrix_server.training.environment import Environment
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.search.leaderboard import Entry, Leaderboard
from separatrix_server.training.search.scores import Score, score_of_probabilities
from separatrix_server.training.search.trials import OUT_OF_TIME, Trial, TrialResult, why_unfinished
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.stages.held_answers import combine_answers

_BLEND = "blend"  # the part of the events that tell of the weights


class Stack:
    """The members that have been tried on a sample, their weights, and the blend's answers."""

    # These three are set once the members are weighed, which is when there are `folds`.
    rows: Array  # those of the sample that have out-of-fold answers
    probabilities: Array  # (rows, learned classes) the blend's
    score: Score

    def __init__(self, sample: Subset, folds: int, where: Environment, suffix: str) -> None:
        """`suffix` is added to the parts of its events."""
        self.sample, self._where, self._suffix = sample, where, suffix
        self.models = FoldModels(sample, folds)
        self.board = Leaderboard({}, sample.targets.metric, where.log, suffix)
        self.unexplained = 1.0  # the blend's log loss, over that of the classes' shares
        self.folds: list[int] = []  # those that every member of the blend has done
        self._weighings = 0

    @property
    def holds_rows(self) -> bool:
        return len(self.models.splits[0].held) > 0

    @property
    def members(self) -> list[Entry]:
        return [entry for entry in self.board.entries if entry.weight]

    def _remaining(self) -> list[Entry]:
        return [entry for entry in self.board.entries if not entry.dropped]

    def _widened(self, probabilities: Array) -> Array:
        classes = len(self.sample.targets.classes)
        return widen(probabilities.astype(np.float64), self.models.learned, classes)

    def _score(self, probabilities: Array, rows: Array) -> Score:
        return score_of_probabilities(self._widened(probabilities), self.sample.targets.of(rows))

    def _cross_validate(self, fits: Sequence[MemberFit]) -> None:
        models = self.models
        for result in models.run(fits, self._where):
            entry, fold = self.board.entries[result.member], result.fold
            if fold and (result.was_cut_short or result.failure):  # it keeps its other folds
                entry.seconds += result.seconds
                continue
            score = None
            if result.probabilities is not None:
                models.fits.setdefault(entry, {})[fold] = result
                if not self.holds_rows:
                    continue
                score = self._score(result.probabilities, models.answered[fold])
            trial, rows = Trial(entry.number, entry.recipe, fold), len(models.splits[fold].train)
            self.board.add_result(TrialResult(trial, score, result.failure, result.seconds, rows))

    def _try_first_fold(self, entries: list[Entry], is_needed: bool) -> None:
        """Each has its share of the time, so that a slow one leaves some for the others."""
        interruption, fits = self._where.interruption, list[MemberFit]()
        for entry in entries:
            if interruption() and (fits or not is_needed):
                self.models.was_cut_short = True
                self.board.drop(entry, why_unfinished(interruption))
            else:
                fits.append(self.models.fit_of(entry, 0)._replace(is_needed=is_needed and not fits))
        width = self._where.executor.width
        shares = (1 / math.ceil((len(fits) - place) / width) for place in range(len(fits)))
        pairs = zip(fits, shares, strict=True)
        self._cross_validate([fit._replace(time_share=share) for fit, share in pairs])

    def _drop_laggards(self, new: Sequence[Entry]) -> None:
        """Drop those that get no weight on the first fold, and are a standard error behind.

        One that only follows up another is also dropped if it is slow, unless it is the best.
        """
        entries = self._remaining()
        pool = self.models.pool(entries, [0])
        weights, losses = pool.weights(self.models.row_costs(entries)), pool.losses_alone()
        best = int(losses.mean(axis=1).argmin())
        for entry, weight, lag in zip(entries, weights, losses - losses[best], strict=True):
            if entry not in new or entry is entries[best]:
                continue
            if not weight and lag.mean() > lag.std() / np.sqrt(len(lag)):
                self.board.drop(entry, f"behind {entries[best].name}")
            elif self.folds and self._is_too_slow(entry):
                self.board.drop(entry, "too slow for what it adds")

    def _is_too_slow(self, entry: Entry) -> bool:
        x = self.models.encoding(entry.recipe).problems[0].x
        return is_too_slow(self.models.fits[entry][0].model, x, len(self.folds) - 1)

    def _try_other_folds(self, new: Sequence[Entry]) -> None:
        """Fold by fold, so that a job which ends early has compared like with like."""
        models, new = self.models, sorted(new, key=lambda entry: -entry.seconds)
        self._cross_validate(
            [
                models.fit_of(entry, fold)._replace(expected_seconds=entry.seconds)
                for fold in (self.folds or range(len(models.splits)))[1:]
                for entry in new
                if not models.fits[entry][0].was_cut_short
            ]
        )
        if not self.folds:
            done = [set(models.fits[entry]) for entry in self._remaining()]
            self.folds = sorted(set.intersection(*done)) if done else []
        for entry in new:
            if not models.fits[entry].keys() >= set(self.folds):
                self.board.drop(entry, OUT_OF_TIME)

    def add(self, recipes: dict[str, Recipe], is_needed: bool = False) -> None:
        """Try more members, and weigh them all again. With `is_needed`, the first gives a model."""
        new = [self.board.add_entry(name, recipe) for name, recipe in recipes.items()]
        self._try_first_fold(new if self.holds_rows else new[:1], is_needed)
        if not self.holds_rows:
            new[0].weight = float(new[0] in self.models.fits)
            for entry in new[1:]:
                self.board.drop(entry, "too few rows to compare it")
        elif self._remaining():
            self._drop_laggards(new)
            self._try_other_folds([entry for entry in new if not entry.dropped])
            if self.folds:
                self._weigh()

    def _weigh(self) -> None:
        entries, targets = self._remaining(), self.sample.targets
        pool, self.rows = self.models.pool(entries, self.folds), self.models.rows_of(self.folds)
        weights = pool.weights(self.models.row_costs(entries))
        if targets.metric.name != "log_loss":
            weights = pool.by_metric(weights, targets.metric, targets.sample_weight[self.rows])
        for entry, weight in zip(entries, weights.tolist(), strict=True):
            entry.weight = weight
        self.unexplained = pool.losses(weights).sum() / pool.losses(0 * weights).sum()
        self.set_answers(pool.probabilities(weights))

    def set_answers(self, probabilities: Array) -> None:
        """Take these as the blend's out-of-fold answers to `rows`, and tell of them."""
        self.probabilities, self.score = probabilities, self._score(probabilities, self.rows)
        self._weighings += 1
        weights = {f"weight of {entry.name}": entry.weight for entry in self._remaining()}
        self._where.log([Report(self._weighings, self.figures() | weights, _BLEND + self._suffix)])

    def figures(self) -> dict[str, float]:
        """The blend's metric on the held rows, where that is defined."""
        if not self.folds or np.isnan(value := self.score.metric.value):
            return {}
        return {f"out_of_fold_{self.sample.targets.metric.name}": value}

    def held_answers(self, seed: int) -> HeldAnswers | None:
        """The blend's out-of-fold answers."""
        if not self.folds:
            return None
        held = self.sample.targets.of(self.rows)
        truth, weight = held.y.astype(np.int32), held.sample_weight.astype(np.float64)
        answers = HeldAnswers(self._widened(self.probabilities), truth, weight)
        return combine_answers([answers], seed)
