"""Boosting on large tables, beside LightGBM with the same rounds, leaves, rate and bins.

    python -m benchmarks.boosting [--rows N ...] [--rounds N] [--kinds numbers categories]

"numbers" is a matrix of 28 correlated features. "categories" is a frame of ten numbers and six
categories, of 3 to 3,000 values, which LightGBM takes natively. There are two classes. Both sides
fit in a fresh process, on all its cores, and the time includes encoding and binning. The memory is
what that process grows by, beyond the rows.
"""

import argparse
import os
from collections.abc import Callable
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from benchmarks.datasets import Split, overlapping
from benchmarks.processes import growth, in_fresh_process, megabytes
from benchmarks.report import Table, duration, with_seconds
from separatrix.wire.frames import to_table
from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.learning.driver import drive
from separatrix_server.machine import release_freed_memory
from separatrix_server.numerics.arrays import as_matrix
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.training.preparation import prepare
from separatrix_server.training.recipe import make_recipe
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import Targets

# LightGBM's defaults, in our words.
SAME_AS_LIGHTGBM = {
    "rounds": 100,
    "learning_rate": 0.1,
    "max_leaves": 31,
    "min_samples_leaf": 20,
    "l2": 0,
    "bins": 255,
    "early_stopping": False,
}
_TEST_ROWS = 50_000

Answerer = Callable[[Any], np.ndarray]


def _numbers(rows: int) -> Split:
    return overlapping(rows, 28, 2)


def _categories(rows: int) -> Split:
    random, total = np.random.default_rng(0), rows + _TEST_ROWS
    numbers = random.normal(size=(total, 10))
    score = numbers @ random.normal(size=10) / 3 + numbers[:, 0] * numbers[:, 1]
    x = pd.DataFrame(numbers, columns=[f"measure_{index}" for index in range(10)])
    for values in (3, 8, 14, 50, 400, 3_000):
        codes = (values * random.random(total) ** 2).astype(np.int32)  # some values are commoner
        score += random.normal(size=values)[codes] / 2
        x[f"of_{values}"] = pd.Categorical.from_codes(codes, [f"v{n}" for n in range(values)])
    y = (score + random.logistic(size=total) > 0).astype(np.int64)
    return Split(x[:rows], y[:rows], x[rows:], y[rows:])


_KINDS = {"numbers": _numbers, "categories": _categories}


def _ours(x: Any, y: np.ndarray, rounds: int) -> Answerer:
    def as_rows(x: Any) -> Any:
        return to_table(x) or as_matrix(x)

    params, ones = SAME_AS_LIGHTGBM | {"rounds": rounds}, np.ones(len(y))
    recipe = make_recipe("gradient_boosting", params, EncodingOptions(), seed=0)
    targets = Targets(np.arange(2), y.astype(np.int32), ones, ones)
    ready = prepare(recipe, Subset(as_rows(x), targets), ThreadExecutor(), for_one_fit=True)
    predictor = ready.predictor(drive(ready.start(2**40)).model)
    return lambda x: predictor.answer(as_rows(x), True, True).probabilities


def _lightgbm(x: Any, y: np.ndarray, rounds: int) -> Answerer:
    peer = import_module("lightgbm").LGBMClassifier(n_estimators=rounds, verbose=-1)
    return peer.fit(x, y).predict_proba


def _measure(fit: Callable[..., Answerer], kind: str, rows: int, rounds: int) -> tuple[float, ...]:
    """The seconds, the bytes and the test log loss."""
    x, y, test_x, test_y = _KINDS[kind](rows)
    fit(x[:150_000], y[:150_000], 1)  # loads the machine code
    release_freed_memory()  # or the fit would reuse what that one freed, unseen
    fitted = list[Answerer]()
    grown, seconds = with_seconds(growth, [os.getpid()], lambda: fitted.append(fit(x, y, rounds)))
    return seconds, grown, log_loss(test_y[:_TEST_ROWS], fitted[0](test_x[:_TEST_ROWS]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[300_000, 1_000_000, 3_000_000])
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--kinds", nargs="+", choices=_KINDS, default=list(_KINDS))
    options = parser.parse_args()
    report = Table("Rows", "Ours", "LightGBM", "Ratio", "Memory, ours / its", "Test log loss")
    for kind, rows in product(options.kinds, options.rows):
        results = [
            in_fresh_process(_measure, fit, kind, rows, options.rounds)
            for fit in (_ours, _lightgbm)
        ]
        seconds, grown, losses = zip(*results, strict=True)
        report.row(
            f"{rows:,} of {kind}",
            *map(duration, seconds),
            f"{seconds[1] / seconds[0]:.1f}x",
            " / ".join(map(megabytes, grown)),
            " / ".join(f"{loss:.4f}" for loss in losses),
        )


if __name__ == "__main__":
    main()
