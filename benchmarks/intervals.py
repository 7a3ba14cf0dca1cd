"""How often the 95% intervals hold the true value, by simulation.

python -m benchmarks.intervals [REPEATS]
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from separatrix_server.learning.metrics.figures import ClassFigures, Figures, NumberFigures
from separatrix_server.learning.metrics.uncertainty import chance_of_luck, difference, interval

_POPULATION = 400_000  # rows, whose figures stand for the true ones


class Case(NamedTuple):
    rows: int
    shares: tuple[float, ...]  # of the classes; none for a regression
    signal: float  # in standard deviations of the noise
    group: int = 1  # rows in each, which share their label and most of their noise

    @property
    def metrics(self) -> list[str]:
        if not self.shares:
            return ["r2", "rmse", "mae"]
        f1 = "f1" if len(self.shares) == 2 else "macro_f1"
        return ["auc", "pr_auc", "log_loss", "accuracy", "balanced_accuracy", f1]


CASES = {
    "even, 50 rows": Case(50, (0.5, 0.5), 1.0),
    "even, 1,000 rows": Case(1000, (0.5, 0.5), 1.0),
    "5% positive, 400 rows": Case(400, (0.95, 0.05), 1.5),
    "5% positive and easy, 400 rows": Case(400, (0.95, 0.05), 2.5),
    "10 classes, 300 rows": Case(300, (0.1,) * 10, 2.0),
    "60 groups of 10 rows": Case(600, (0.7, 0.3), 1.0, 10),
    "regression, 100 rows": Case(100, (), 2.0),
}


def _two_models(case: Case, rows: int, rng: np.random.Generator) -> Iterator[Figures]:
    """The figures of two models on the same rows. The second has more noise."""
    classes, units, weight = len(case.shares), rows // case.group, np.ones(rows)
    shape = rows, max(1, classes)
    noise = 0.9 * rng.normal(size=(units, shape[1])).repeat(case.group, 0)
    if not classes:
        values = case.signal * rng.normal(size=rows)
        for own in (0.4, 0.7):
            yield NumberFigures(values + noise[:, 0], weight, values + own * rng.normal(size=rows))
        return
    truth = rng.choice(classes, units, p=case.shares).repeat(case.group)
    for own in (0.4, 0.7):
        seen = case.signal * np.eye(classes)[truth] + noise + own * rng.normal(size=shape)
        chances = softmax(case.signal * seen + np.log(case.shares), 1)
        blocks = [(chances.argmax(1), chances)]
        yield ClassFigures(truth, weight, classes, 1 if classes == 2 else None, blocks.copy, True)


def coverage(case: Case, repeats: int) -> dict[str, np.ndarray]:
    """For each metric, how often its own interval holds, and that of a difference."""
    rng, groups = np.random.default_rng(0), np.arange(case.rows) // case.group
    first, second = (model.defined(case.metrics) for model in _two_models(case, _POPULATION, rng))
    held: dict[str, list[tuple[bool, bool]]] = {name: [] for name in case.metrics}
    for _ in range(repeats):
        one, other = _two_models(case, case.rows, rng)
        for name in case.metrics:
            own, paired = interval(one, name, groups), difference(one, other, name, groups)
            assert own and paired
            gap = first[name] - second[name]
            held[name].append((own[0] <= first[name] <= own[1], paired.low <= gap <= paired.high))
    return {name: np.mean(outcomes, 0) for name, outcomes in held.items()}


def luck(case: Case, repeats: int) -> list[float]:
    """The p-values of models that know nothing."""
    rng, blind = np.random.default_rng(0), case._replace(signal=1e-6, group=1)
    return [chance_of_luck(next(_two_models(blind, case.rows, rng))) for _ in range(repeats)]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for title, each in CASES.items():
        cells = (f"{name} {a:.0%}/{b:.0%}" for name, (a, b) in coverage(each, count).items())
        lucky = np.mean(np.array(luck(each, count)) < 0.05)
        print(f"{title}: {', '.join(cells)}; p < 0.05 by luck {lucky:.1%}")
