"""The members' encodings of one sample, and their models and answers on its folds."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from separatrix_server.learning.contract import Problem
from separatrix_server.learning.model import Model
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.compile_time import work_clock
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.storage.examples import stored_size
from separatrix_server.training.auto.fits import Fitter, MemberFit, MemberResult
from separatrix_server.training.auto.folds import Encoding, splits_of, whole_split
from separatrix_server.training.auto.members import encoding_key
from separatrix_server.training.auto.weights import Pool
from separatrix_server.training.environment import Environment
from separatrix_server.training.preparation import prepare, shape_of
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.search.leaderboard import Entry
from separatrix_server.training.search.side_by_side import fold_bytes, side_by_side
from separatrix_server.training.splits.subset import Subset

_MOST_OUTPUTS = 2**20  # out-of-fold probabilities of one member: a bound on memory and time


class FoldModels:
    """The encodings of one sample, and each member's result on each of its folds."""

    def __init__(self, sample: Subset, folds: int) -> None:
        self.sample, self.splits = sample, splits_of(sample.splitter, folds)
        self.encodings: dict[object, Encoding] = {}
        self.encoding_seconds, self.was_cut_short = 0.0, False
        self.fits: dict[Entry, dict[int, MemberResult]] = {}  # by fold
        self._refits: dict[Entry, Model] = {}
        totals = np.bincount(sample.targets.y, sample.targets.weight)
        self.learned = np.flatnonzero(totals)
        self.shares = totals[self.learned] / totals.sum()
        most = max(1, _MOST_OUTPUTS // (len(self.learned) * len(self.splits)))
        self.answered = [
            np.sort(np.random.default_rng(0).permutation(held)[:most]) for _, held in self.splits
        ]

    def encoding(self, recipe: Recipe) -> Encoding:
        if (key := encoding_key(recipe)) not in self.encodings:
            started = work_clock()
            self.encodings[key] = Encoding.fit(recipe, self.sample, self.splits)
            self.encoding_seconds += work_clock() - started
        return self.encodings[key]

    def fit_of(self, entry: Entry, fold: int) -> MemberFit:
        problem, split = self.encoding(entry.recipe).problems[fold], self.splits[fold]
        return MemberFit(entry.number, fold, entry.recipe, problem, split, self.answered[fold])

    def run(self, fits: Sequence[MemberFit], where: Environment) -> Iterator[MemberResult]:
        fitter = Fitter(where.scratch, where.interruption, where.limits.memory)
        taken = sum(encoding.stored_bytes for encoding in self.encodings.values())
        for result in side_by_side(fitter.run, fits, where, taken):
            self.was_cut_short |= result.was_cut_short
            yield result

    def refit(self, entries: Iterable[Entry], where: Environment) -> None:
        """Fit each member on all the rows. Those that stop early hold out rows for themselves."""
        split, fits, problems = whole_split(self.sample.size), [], dict[object, Problem]()
        by_number = {entry.number: entry for entry in entries}
        for number, entry in by_number.items():
            if (key := encoding_key(entry.recipe)) not in problems:
                problems[key] = prepare(entry.recipe, self.sample, ThreadExecutor()).problem
            fits.append(MemberFit(number, 0, entry.recipe, problems[key], split, split.held))
        for result in self.run(fits, where):
            entry = by_number[result.member]
            entry.seconds += result.seconds
            if result.outcome and not result.was_cut_short:
                self._refits[entry] = result.model

    def memory_needed(self, entries: Sequence[Entry], growth: float) -> float:
        """For these members, one at a time, on so many times the sample's rows."""
        encodings = {encoding_key(e.recipe): self.encoding(e.recipe) for e in entries}
        shared = stored_size(self.sample.rows) + sum(e.stored_bytes for e in encodings.values())

        def fit_bytes(entry: Entry) -> int:
            problem = self.encoding(entry.recipe).problems[0]
            shape = shape_of(problem.x, problem.classes)
            rows, size = int(growth * shape.rows), int(growth * shape.stored_bytes)
            return fold_bytes(entry.recipe, shape._replace(rows=rows, stored_bytes=size))

        return growth * shared + max(map(fit_bytes, entries))

    def rows_of(self, folds: Sequence[int]) -> Array:
        """The rows that these folds answer."""
        return np.concatenate([self.answered[fold] for fold in folds])

    def pool(self, entries: Sequence[Entry], folds: Sequence[int]) -> Pool:
        """The answers of some members on some folds."""
        rows, targets = self.rows_of(folds), self.sample.targets
        answers = [
            np.concatenate([self.fits[entry][fold].probabilities for fold in folds])
            for entry in entries
        ]
        y = self.learned.searchsorted(targets.y[rows])
        return Pool(answers, y, targets.weight[rows], self.shares)

    def models(self, entry: Entry) -> list[Model]:
        """The member's models. Of folds that move forward in time, only the latest's serves."""
        if self.sample.splitter.times is not None:
            return [self._refits.get(entry, self.fits[entry][0].model)]
        return [result.model for _, result in sorted(self.fits[entry].items())]

    def row_costs(self, entries: Sequence[Entry]) -> Array:
        """What each will add to a prediction once it has all its folds. Planes are merged."""
        costs, is_timed = [], self.sample.splitter.times is not None
        for entry in entries:
            x = self.encoding(entry.recipe).problems[0].x
            models = 1 if is_timed or entry.recipe.name == "logistic" else len(self.splits)
            costs.append(models * self.fits[entry][0].model.row_cost(x.size // x.shape[0]))
        return np.array(costs)
