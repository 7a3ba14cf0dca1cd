"""False alarms, the faults that are named, and the error of the estimated accuracy.

    python -m benchmarks.drift [--tables FOLDER] [--only NAME...] [--texts FOLDER] [--fits NAME...]

The tables are those for tuning in `real_tables`, or the CSV files of a folder. --texts names a
folder with banking77-train.csv.gz and banking77-test.csv.gz. The first three quarters of a table
train, in this process, and each window is drawn from the other rows. A window that is larger than
those are is all of them, taken for ten million.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.datasets import Split
from benchmarks.real_tables import TUNING, divided, in_folder, labelled_texts
from benchmarks.report import Table
from separatrix.options import train_request
from separatrix.wire.chunks import to_rows
from separatrix.wire.examples import to_examples
from separatrix_server.app.monitoring.drift.assessment import Assessment, assess
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.profile.counting import count
from separatrix_server.predictor.reasons.explainer import Explainer
from separatrix_server.storage.examples import LabelledRows
from separatrix_server.training.environment import Environment, Interruption
from separatrix_server.training.recipe import requested_recipe
from separatrix_server.training.task import FitLimits
from separatrix_server.training.train import train

_WINDOWS, _FAULT_ROWS, _COLUMNS_TRIED = 100, 500, 8
_FACTORS = {"x100": 100, "/100": 0.01, "x2.2": 2.2}
_FAULTS = (*_FACTORS, "New category", "Empty", "Swap")
_FITS: dict[str, tuple[str, dict[str, Any] | None, dict[str, Any]]] = {
    "logistic": ("logistic", None, {}),
    "balanced": ("logistic", None, {"class_weight": "balanced"}),
    "forest": ("random_forest", None, {}),
    "boosting": ("gradient_boosting", None, {}),
    "auto": ("auto", {"time_budget": 10}, {}),
}
_TEXTS = "Banking77"
# A forest refuses that many features, and boosting takes minutes over that many classes.
_FITS_OF_TEXT = ("logistic", "balanced", "auto")


def trained(data: Split, fit: str) -> Predictor:
    request, examples = train_request("drift", *_FITS[fit]), to_examples(data.x, data.y)
    with TemporaryDirectory() as folder:
        never = Interruption(Path(folder, "keep"), time.time() + 3600)
        limits = FitLimits(2**32, 3600, 1000)
        where = Environment(
            ThreadExecutor(),
            limits,
            Path(folder),
            time.time(),
            never,
            lambda _: None,
            lambda _: None,
        )
        sent = LabelledRows(examples.rows, examples.labels, None)
        return train(requested_recipe(request), request, sent, where).predictor


def judged(predictor: Predictor, rows: Any, sampled: float | None = None) -> Assessment:
    importances = Explainer(predictor).importances()
    return assess(predictor, count(predictor, [rows]), sampled or rows.shape[0], importances)


def is_alarm(found: Assessment) -> bool:
    return bool(found.drifted or (found.answer_drift and found.answer_drift.drifted))


def false_alarms(
    predictor: Predictor, test: pd.DataFrame, random: np.random.Generator
) -> list[str]:
    rows, cells = to_rows(test), []
    for size in (200, 1000):
        windows = (random.choice(len(test), size, size > len(test)) for _ in range(_WINDOWS))
        cells.append(str(sum(is_alarm(judged(predictor, rows[chosen])) for chosen in windows)))
    return [*cells, "yes" if is_alarm(judged(predictor, rows, 1e7)) else "no"]


def faults(
    predictor: Predictor, x: pd.DataFrame, random: np.random.Generator
) -> Iterator[tuple[str, list[str], pd.DataFrame]]:
    """Each fault, its columns and the rows. Columns are drawn at random, however little used."""

    def some(kind: str | None) -> list[str]:
        types = (kind,) if kind else ("number", "boolean", "category", "date", "text")
        names = [column.name for column in predictor.columns if column.type in types]
        return random.permutation(names)[:_COLUMNS_TRIED].tolist()

    numbers = [name for name in some("number") if pd.api.types.is_numeric_dtype(x[name])]
    categories = some("category")
    for name in numbers:
        for fault, factor in _FACTORS.items():
            yield fault, [name], x.assign(**{name: x[name] * factor})
    for name in categories:
        changed = x[name].astype(object).mask(random.random(len(x)) < 0.1, "something new")
        yield "New category", [name], x.assign(**{name: changed})
    for name in some(None):
        yield "Empty", [name], x.assign(**{name: np.nan})
    for names in (numbers, categories):
        for one, other in zip(names[::2], names[1::2], strict=False):
            yield "Swap", [one, other], x.assign(**{one: x[other], other: x[one]})


def named(
    predictor: Predictor, test: pd.DataFrame, random: np.random.Generator
) -> Counter[tuple[str, bool]]:
    """How often each fault was named, and how often it was not."""
    window, tally = test.iloc[random.permutation(len(test))[:_FAULT_ROWS]], Counter()
    for fault, columns, rows in faults(predictor, window, random):
        tally[fault, set(columns) <= set(judged(predictor, to_rows(rows)).drifted)] += 1
    return tally


def _out_of(tally: Counter[tuple[str, bool]]) -> list[str]:
    return [f"{tally[f, True]}/{tally[f, True] + tally[f, False]}" for f in _FAULTS]


def estimate_error(predictor: Predictor, data: Split) -> tuple[float | None, float]:
    """In points, with the standard error of the test rows' own accuracy."""
    rows = to_rows(data.test_x)
    accuracy = np.mean(predictor.labels_of(predictor.answer(rows).labels) == data.test_y)
    estimate = judged(predictor, rows).estimated_accuracy
    noise = 100 * np.sqrt(accuracy * (1 - accuracy) / len(data.test_y))
    return None if estimate is None else 100 * (estimate - accuracy), noise


def data_sets(options: argparse.Namespace) -> Iterator[tuple[str, Split]]:
    sources = in_folder(options.tables) if options.tables else TUNING
    for name in sources if options.only is None else options.only:
        yield name, divided(sources[name]())
    if options.texts:
        parts = labelled_texts(options.texts)
        yield (
            _TEXTS,
            Split(*(own for t in parts for own in (t[["text"]], t["label"].to_numpy(str)))),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--texts", type=Path)
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--fits", nargs="+", choices=_FITS, default=list(_FITS))
    options, total = parser.parse_args(), Counter()
    alarms, errors = [], Table("Table", "Test noise", *options.fits)
    for name, data in data_sets(options):
        cells = []
        for fit in options.fits:
            if name == _TEXTS and fit not in _FITS_OF_TEXT:
                cells.append("")
                continue
            predictor, random = trained(data, fit), np.random.default_rng(0)
            error, noise = estimate_error(predictor, data)
            alarm = " (alarm)" * is_alarm(judged(predictor, to_rows(data.test_x), 1e7))
            cells.append(("withheld" if error is None else f"{error:+.1f}") + alarm)
            if fit == "logistic":
                total.update(tally := named(predictor, data.test_x, random))
                alarms.append(
                    [name, *false_alarms(predictor, data.test_x, random), *_out_of(tally)]
                )
        errors.row(name, f"{noise:.1f}", *cells)
    report = Table("Table", "Alarms in 100, 200 rows", "1,000 rows", "Ten million", *_FAULTS)
    for row in (*alarms, ["All", "", "", "", *_out_of(total)]):
        report.row(*row)


if __name__ == "__main__":
    main()
