"""Trees on tables with categories and gaps, beside LightGBM with its native categories.

    python -m benchmarks.categories [--tables FOLDER] [--rows N] [--values N]

With --tables, it gives the test log loss on each CSV file of the folder. The target is `label`, and
the first three quarters of the rows train. Then it times boosting on a large generated table with
one category of many values; --rows 0 leaves that out. Both sides start from a pandas frame.

Boosting has 100 rounds of 31 leaves at rate 0.1 on both sides, with no early stopping. The forests
have 100 trees, the square root of the columns at each split, and 5 rows or more in a leaf. Ours
draws a bootstrap, and LightGBM's the 63.2% of the rows that a bootstrap holds.
"""

import argparse
import math
import os
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from benchmarks.boosting import SAME_AS_LIGHTGBM
from benchmarks.processes import growth, in_fresh_process, megabytes
from benchmarks.report import Table, duration, with_seconds
from benchmarks.service import running_server

_TEST_ROWS = 50_000
_OURS: dict[str, dict[str, Any]] = {
    "gradient_boosting": SAME_AS_LIGHTGBM,
    "random_forest": {"trees": 100, "min_samples_leaf": 5},
}


def _lightgbm(algorithm: str, columns: int) -> Any:
    forest = {
        "boosting_type": "rf",
        "subsample": 0.632,
        "subsample_freq": 1,
        "feature_fraction_bynode": math.isqrt(columns) / columns,
        "num_leaves": 2048,
        "min_child_samples": 5,
    }
    settings = forest if algorithm == "random_forest" else {}
    return import_module("lightgbm").LGBMClassifier(verbose=-1, **settings)


def compare_answers(folder: Path) -> None:
    report = Table("Table", "Our boosting", "LightGBM", "Our forest", "LightGBM's forest")
    losses = []
    with running_server() as server, server.client() as client:
        for path in sorted(folder.glob("*.csv*")):
            x = pd.read_csv(path)
            y, cut = pd.factorize(x.pop("label"), sort=True)[0], 3 * len(x) // 4
            x = x.astype(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "category"))
            name, found = path.name.split(".")[0], []
            for algorithm, params in _OURS.items():
                client.train(name, x[:cut], y[:cut], algorithm, params)
                peer = _lightgbm(algorithm, x.shape[1]).fit(x[:cut], y[:cut])
                answers = client.predict_proba(name, x[cut:]), peer.predict_proba(x[cut:])
                found += [log_loss(y[cut:], p, labels=peer.classes_) for p in answers]
            losses.append(found)
            report.row(name, *(f"{loss:.3f}" for loss in found))
    boosting, forest = np.median(np.array(losses)[:, ::2] / np.array(losses)[:, 1::2], axis=0)
    report.row("Median over LightGBM", f"{boosting:.3f}", 1, f"{forest:.3f}", 1)


def large_table(rows: int, values: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Ten numbers and a category, each of whose values has an effect of its own. Two classes."""
    random = np.random.default_rng(0)
    numbers, codes = random.normal(size=(rows, 10)), random.integers(values, size=rows)
    score = numbers @ random.normal(size=10) / 3 + numbers[:, 0] * numbers[:, 1]
    score += random.normal(size=values)[codes] + random.logistic(size=rows)
    x = pd.DataFrame(numbers, columns=[f"measure_{index}" for index in range(10)])
    x["shop"] = pd.Categorical.from_codes(codes, [f"s{code}" for code in range(values)])
    return x, (score > 0).astype(np.int64)


def _time_ours(rows: int, values: int) -> tuple[float, int, float]:
    x, y = large_table(rows + _TEST_ROWS, values)
    with running_server(workers=1) as server, server.client() as client:
        settings = {"algorithm": "gradient_boosting", "params": _OURS["gradient_boosting"]}
        train = partial(client.train, "large", **settings)
        train(x[:1000], y[:1000])
        pids = [server.process.pid, *(worker.pid for worker in server.workers())]
        grown, seconds = with_seconds(growth, pids, partial(train, x[:rows], y[:rows]))
        return seconds, grown, log_loss(y[rows:], client.predict_proba("large", x[rows:]))


def _time_lightgbm(rows: int, values: int) -> tuple[float, int, float]:
    x, y = large_table(rows + _TEST_ROWS, values)
    peer = _lightgbm("gradient_boosting", x.shape[1])
    grown, seconds = with_seconds(growth, [os.getpid()], partial(peer.fit, x[:rows], y[:rows]))
    # Our worker has to take in the rows, so LightGBM is charged for the frame that it reads.
    grown += int(x[:rows].memory_usage(deep=True).sum())
    return seconds, grown, log_loss(y[rows:], peer.predict_proba(x[rows:]))


def compare_costs(rows: int, values: int) -> None:
    report = Table("Boosting", "Time", "Memory, with the rows", "Test log loss")
    for name, run in {"Ours, through the client": _time_ours, "LightGBM": _time_lightgbm}.items():
        seconds, grown, loss = in_fresh_process(run, rows, values)
        report.row(name, duration(seconds), megabytes(grown), f"{loss:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--values", type=int, default=100_000)
    options = parser.parse_args()
    if options.tables:
        compare_answers(options.tables)
    if options.rows:
        compare_costs(options.rows, options.values)


if __name__ == "__main__":
    main()
