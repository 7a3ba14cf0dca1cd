"""The candidates of a search, their scores so far, and the events that tell of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from separatrix.v1.data_pb2 import Scale
from separatrix.v1.model_pb2 import Candidate
from separatrix.wire.enums import enum_number
from separatrix_server.learning.contract import Report
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.search.scores import Score, best, mean_score, order
from separatrix_server.training.search.trials import Trial, TrialResult


@dataclass(eq=False)
class Entry:
    """One candidate."""

    number: int
    name: str
    recipe: Recipe
    results: list[TrialResult] = field(default_factory=list)  # those with a score, as they came
    dropped: str = ""  # why, if it takes no more trials
    seconds: float = 0.0
    weight: float = 0.0  # in a blend

    def trial(self, fold: int) -> Trial:
        return Trial(self.number, self.recipe, fold)

    @property
    def fold_scores(self) -> list[Score]:
        results = sorted(self.results, key=lambda result: result.trial.fold)
        return [result.score for result in results if result.score is not None]

    @property
    def score(self) -> Score:
        return mean_score(self.fold_scores)


def _defined(**values: float) -> dict[str, float]:
    return {name: value for name, value in values.items() if not math.isnan(value)}


class Leaderboard:
    def __init__(
        self,
        recipes: dict[str, Recipe],
        metric: Metric,
        log: Callable[[Sequence[Report]], None],
        suffix: str = "",
    ) -> None:
        """The part of a candidate's events is its name and the `suffix`."""
        self.entries = [Entry(n, name, recipe) for n, (name, recipe) in enumerate(recipes.items())]
        self.metric, self._log, self._suffix = metric, log, suffix

    def add_entry(self, name: str, recipe: Recipe) -> Entry:
        self.entries.append(Entry(len(self.entries), name, recipe))
        return self.entries[-1]

    def ranked(self) -> list[Entry]:
        """The best first. One that lasted longer is ahead."""
        scored = [entry for entry in self.entries if entry.results]
        ranked = [scored[index] for index in order([e.score for e in scored], self.metric)]
        ranked += [entry for entry in self.entries if not entry.results]
        return sorted(ranked, key=lambda entry: (bool(entry.dropped), -len(entry.results)))

    def best(self, entries: Sequence[Entry], folds: int | None = None) -> Entry:
        """The one to choose, by its first so many folds or by all."""
        return entries[best([mean_score(e.fold_scores[:folds]) for e in entries], self.metric)]

    def remaining(self) -> list[Entry]:
        return [entry for entry in self.ranked() if not entry.dropped]

    def add_result(self, result: TrialResult) -> None:
        """A candidate that fails a trial is dropped."""
        entry = self.entries[result.trial.candidate]
        entry.seconds += result.seconds
        if result.score is None:
            self.drop(entry, result.failure)
            return
        entry.results.append(result)
        value = result.score.metric.value
        metrics = _defined(**{self.metric.name: value}, score=value) | self._standing(entry)
        metrics |= {"fold": result.trial.fold + 1, "rows": result.trained_rows}
        self._log([Report(len(entry.results), metrics, entry.name + self._suffix)])

    def _standing(self, entry: Entry) -> dict[str, float]:
        direction = {"lower_is_better": 1.0} if self.metric.lower_is_better else {}
        return _defined(mean_score=entry.score.metric.value) | direction

    def drop(self, entry: Entry, why: str) -> None:
        if not entry.dropped:
            entry.dropped = why
            metrics = {"dropped": 1.0} | self._standing(entry)
            self._log([Report(len(entry.results) + 1, metrics, entry.name + self._suffix)])

    def messages(self, winner: Entry) -> list[Candidate]:
        for entry in takewhile(lambda entry: entry is not winner, self.remaining()):
            if not winner.dropped and len(entry.results) == len(winner.results):
                self.drop(entry, "ahead within the noise, and its answers are worse")
        winner.dropped = ""
        ranked = sorted(self.ranked(), key=lambda entry: entry is not winner)
        return [candidate_message(entry) for entry in ranked]


def candidate_message(entry: Entry) -> Candidate:
    return Candidate(
        name=entry.name,
        algorithm=entry.recipe.message,
        scale=enum_number(Scale.DESCRIPTOR, entry.recipe.encoding.scale, "scale"),
        score=_defined(score=entry.score.metric.value).get("score"),
        fold_scores=[v for s in entry.fold_scores if not math.isnan(v := s.metric.value)],
        seconds=entry.seconds,
        dropped=entry.dropped,
        weight=entry.weight,
    )
