"""`auto`: a race of algorithms and scalings, first on samples of the rows and then fold by fold."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.table import Table
from separatrix_server.features.encoder import Rows
from separatrix_server.learning.threads import Crew
from separatrix_server.workers.fit.leaderboard import Entry, Leaderboard
from separatrix_server.workers.fit.recipe import Recipe
from separatrix_server.workers.fit.search import varied
from separatrix_server.workers.fit.trials import OUT_OF_TIME, Bench

# Those most likely to win come first, since a short budget ends the list early; and a tie goes to
# the earlier, so the plainest model leads.
_PORTFOLIO: list[tuple[str, dict[str, Any]]] = [
    ("logistic", {"scale": "standard"}),
    ("random_forest", {}),
    ("svm", {"c": 10, "scale": "standard"}),
    ("svm", {"c": 10, "scale": "none"}),
    ("gradient_boosting", {}),
    ("logistic", {"scale": "none"}),
    ("lda", {}),
    ("svm", {"c": 1, "scale": "standard"}),
    ("knn", {"weights": "distance", "scale": "standard"}),
    ("knn", {"weights": "distance", "scale": "none"}),
    ("naive_bayes", {}),
    ("naive_bayes", {"distribution": "multinomial", "scale": "none"}),
    ("logistic", {"c": 30, "scale": "none"}),
    ("linear_svm", {"scale": "none"}),
    ("decision_tree", {}),
    ("decision_tree", {"max_depth": 4}),
    ("mlp", {}),
    ("svm", {"c": 100, "scale": "minmax"}),
]
_FIRST_SAMPLE_CELLS = 1_000_000
_GROWTH = 4
_MOST_STANDING = 6  # after a round on a sample
# Learners gain unequally from more rows, so one must be this much further behind on a sample.
_SAMPLE_MARGIN = 0.02
_STANDARD_ERRORS = 2.0


def portfolio(base: Recipe, rows: Rows, scale_is_given: bool) -> dict[str, Recipe]:
    sparse = not isinstance(rows, np.ndarray | Table)
    candidates = (
        varied(base, name, {k: v for k, v in changes.items() if k != "scale" or not scale_is_given})
        for name, changes in _PORTFOLIO
    )
    return {name: r for name, r in candidates if r.algorithm.takes_sparse or not sparse}


def _sample_sizes(bench: Bench) -> list[int]:
    rows, columns = bench.rows.shape
    size = max(
        int(np.clip(_FIRST_SAMPLE_CELLS / columns, 1000, 2500)), 10 * len(bench.targets.classes)
    )
    sizes = []
    while 2.5 * size < rows:
        sizes.append(size)
        size *= _GROWTH
    return sizes


def _seconds(entry: Entry, rows: float) -> float:
    """What a fit on so many rows would take on one core, from the fits so far."""
    if not entry.verdicts:
        return 0.0
    last = entry.verdicts[-1]
    # A kernel machine's time grows almost with the square of the rows.
    power = 1.8 if entry.recipe.name == "svm" else 1.0
    return float(last.seconds * (rows / last.trained_rows) ** power)


def _drop_laggards(board: Leaderboard, on_sample: bool) -> None:
    leader, *others = board.standing()
    held = leader.verdicts[-1].held_rows * len(leader.fold_scores)
    # The standard error of an accuracy, kept above 0 where the leader has made no mistake.
    error = math.sqrt((leader.score * (1 - leader.score) + 1 / held) / held)
    margin = _STANDARD_ERRORS * error + (_SAMPLE_MARGIN if on_sample else 0)
    for place, entry in enumerate(others, 2):
        if entry.score < leader.score - margin or (on_sample and place > _MOST_STANDING):
            board.drop(entry, f"behind {leader.name}")


class _Race:
    def __init__(self, board: Leaderboard, bench: Bench, crew: Crew) -> None:
        self._board, self._bench, self._crew = board, bench, crew
        self._rows = len(bench.targets.y)

    def _left(self) -> float:
        return self._bench.interruption.deadline - time.time()

    def _refit_seconds(self, entry: Entry) -> float:
        """The refit has every core, and uses them imperfectly."""
        return _seconds(entry, self._rows) / min(self._crew.width, 4) ** 0.6

    def _affordable(self, rows: float) -> tuple[list[Entry], float]:
        """Who can run in the next round, the best first, and the time to keep for a refit."""
        chosen: list[Entry] = []
        work = reserve = 0.0
        for entry in self._board.standing():
            seconds = _seconds(entry, rows)
            refit = max(reserve, self._refit_seconds(entry))
            if max(seconds, (work + seconds) / self._crew.width) + refit < 0.9 * self._left():
                chosen.append(entry)
                work, reserve = work + seconds, refit
        return chosen, reserve

    def _round(self, fold: int, sample: int | None) -> bool:
        """Returns whether the race goes on."""
        board, bench = self._board, self._bench
        leader = board.standing()[0]
        rows = sample or self._rows * (1 - 1 / bench.folds)
        chosen, reserve = self._affordable(rows)
        # Where the leader can be refitted but not tried again, more trials cannot unseat it.
        if len(chosen) < 2 or (leader not in chosen and self._refit_seconds(leader) < self._left()):
            return False
        for entry in board.standing():
            if entry not in chosen:
                board.drop(entry, "too slow for the time budget")
        deadline = bench.interruption.deadline - (reserve or self._left() / 2)
        timed = replace(bench, interruption=bench.interruption._replace(deadline=deadline))
        chosen.sort(key=lambda entry: -_seconds(entry, rows))  # so that the cores end together
        board.record(self._crew.as_finished(timed.run, [e.trial(fold, sample) for e in chosen]))
        if not board.standing() or (fold and leader.dropped == OUT_OF_TIME):
            return False
        _drop_laggards(board, sample is not None)
        return not bench.interruption()

    def run(self) -> Entry:
        rounds: list[tuple[int, int | None]] = [(0, size) for size in _sample_sizes(self._bench)]
        for fold, sample in [*rounds, *((fold, None) for fold in range(self._bench.folds))]:
            before = self._board.standing()
            if not self._round(fold, sample):
                break
        standing = self._board.standing()
        if not standing or (fold and before[0].dropped == OUT_OF_TIME):
            standing = [entry for entry in before if entry.dropped in ("", OUT_OF_TIME)] or before
        return self._choose(standing)

    def _choose(self, standing: list[Entry]) -> Entry:
        """The best that can be refitted in time. Only an SVM is useless if it is cut short."""
        tried = [entry for entry in self._board.ranked() if entry.verdicts]
        for entry in (*standing, *tried):
            if entry.recipe.name != "svm" or self._refit_seconds(entry) < self._left():
                return entry
        return self._board.entries[0]


def race(board: Leaderboard, bench: Bench, crew: Crew) -> Entry:
    """The winner. The bench's deadline is that of the whole job."""
    return _Race(board, replace(bench, folds=min(bench.folds, len(bench.targets.y))), crew).run()
