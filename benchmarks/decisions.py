"""Measures `calibrate`, `decide` and `abstain` on a folder of CSV tables.

    python -m benchmarks.decisions promises FOLDER
    python -m benchmarks.decisions calibration FOLDER
    python -m benchmarks.decisions cost

Each seed draws other rows: two thirds to train on, and the rest to test.
"""

import argparse
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.report import Table
from benchmarks.service import running_server
from separatrix import Client, InvalidArgument, Model
from separatrix.sklearn import RemoteClassifier

_MOST_CATEGORIES = 30  # a column with more is left out, to keep the fits quick
_PARAMS: dict[str, dict[str, Any]] = {
    "logistic": {},
    "naive_bayes": {},
    "linear_svm": {"c": 0.01},
    "knn": {"k": 15},
    "random_forest": {"trees": 30},
    "gradient_boosting": {"rounds": 30},
}
_CALIBRATED = ("logistic", "naive_bayes", "linear_svm", "knn", "random_forest")


def _tables(options: argparse.Namespace) -> Iterator[tuple[str, Any, Any]]:
    """Each as a standardised matrix, so that both sides have the same features."""
    for path in sorted(options.folder.glob(options.tables)):
        frame = pd.read_csv(path)
        y = pd.factorize(frame.pop(options.target), sort=True)[0]
        words = frame.select_dtypes(exclude="number")
        frame = frame.drop(columns=words.columns[words.nunique() > _MOST_CATEGORIES])
        x = pd.get_dummies(frame).astype(float)
        common = np.bincount(y)[y] >= 20  # scikit-learn needs each class in each fold
        x = StandardScaler().fit_transform(x.fillna(x.median())[common])
        yield path.name.partition(".")[0], x, np.unique(y[common], return_inverse=True)[1]


def _draw(x: Any, y: Any, rows: int, seed: int) -> list[Any]:
    third = min(rows, len(y)) // 3
    return list(
        train_test_split(x, y, train_size=2 * third, test_size=third, stratify=y, random_state=seed)
    )


def _targets(client: Client, model: Model) -> dict[str, float]:
    """Targets that bind, from a fit of its own: neither out of reach nor met with no rule."""
    accuracy = client.revise(model, abstain={"below": 0}, promote=False).decisions.expected
    targets = {"accuracy": round((1 + 2 * accuracy["accuracy"]) / 3, 3)}
    if len(model.classes) == 2:
        found = client.revise(model, decide={"recall": 0.5}, promote=False).decisions.expected
        targets |= {"recall": 0.8, "precision": round(found["precision"], 2)}
    return targets


def _outcome(client: Client, model: Model, kind: str, target: float, x: Any, y: Any) -> Any:
    """The promised share on the test rows and how many it is of, or None for a refusal."""
    option = "abstain" if kind == "accuracy" else "decide"
    rule: dict[str, Any] = {option: {kind: target}}
    try:
        child = client.revise(model, promote=False, **rule)
    except InvalidArgument:
        return None
    answer = client.classify(child, x, scores=False)
    among = {
        "accuracy": ~answer.unsure,
        "recall": y == model.positive,
        "precision": answer.labels == model.positive,
    }[kind]
    return ((answer.labels == y)[among].mean(), among.sum()) if among.any() else None


def promises(client: Client, options: argparse.Namespace) -> None:
    results, refused = defaultdict(list), defaultdict[tuple[str, str], int](int)
    for name, x, y in _tables(options):
        for algorithm in options.algorithms or ["logistic", "knn", "gradient_boosting"]:
            for seed in range(options.seeds + 1):
                train_x, test_x, train_y, test_y = _draw(x, y, options.rows, seed)
                model = client.train(
                    name, train_x, train_y, algorithm, _PARAMS[algorithm], calibrate=True, seed=seed
                )
                if not seed:
                    targets = _targets(client, model)
                    continue
                for kind, target in targets.items():
                    if not (found := _outcome(client, model, kind, target, test_x, test_y)):
                        refused[kind, algorithm] += 1
                        continue
                    error = np.sqrt(target * (1 - target) / found[1])
                    results[kind, algorithm].append((found[0] - target, error))
    table = Table(
        "Promise", "Algorithm", "Made", "Refused", "Mean excess", "Met", "Within 2 errors"
    )
    for key, found in sorted(results.items()):
        excess, error = np.array(found).T
        shares = (f"{(excess >= least).mean():.0%}" for least in (0, -2 * error))
        table.row(*key, len(found), refused[key], f"{excess.mean():+.3f}", *shares)


class _ByProbability(RemoteClassifier):
    """scikit-learn calibrates scores where there are any, and its own naive Bayes has none."""

    decision_function = property()  # type: ignore[assignment]


def _peer_loss(model: RemoteClassifier, drawn: list[Any]) -> float:
    """The better of sigmoid and isotonic, on the test rows, with one model as we have."""
    train_x, test_x, train_y, test_y = drawn
    peers = (
        CalibratedClassifierCV(model, method=method, ensemble=False)
        for method in ("sigmoid", "isotonic")
    )
    return min(log_loss(test_y, p.fit(train_x, train_y).predict_proba(test_x)) for p in peers)


def calibration(client: Client, options: argparse.Namespace) -> None:
    """Both sides calibrate our own algorithm, so that only the calibration differs."""
    ratios = defaultdict(list)
    for name, x, y in _tables(options):
        for algorithm in options.algorithms or _CALIBRATED:
            for seed in range(options.seeds):
                train_x, test_x, train_y, test_y = drawn = _draw(x, y, options.rows, seed)
                # With balanced class weights, a logistic regression has something to mend.
                weights: Any = "balanced" if algorithm == "logistic" else None
                params = _PARAMS[algorithm]
                client.train(
                    name, train_x, train_y, algorithm, params, calibrate=True, class_weight=weights
                )
                ours = log_loss(test_y, client.predict_proba(name, test_x))
                kind = (
                    RemoteClassifier if algorithm in ("logistic", "linear_svm") else _ByProbability
                )
                peer = kind(options.address, algorithm, params, class_weight=weights)
                ratio = ours / _peer_loss(peer, drawn)
                ratios[algorithm, "two" if y.max() == 1 else "more"].append(ratio)
                print(f"{name} {algorithm}: {ours:.4f}, {ratio:.3f} of the peer's", flush=True)
    table = Table("Algorithm", "Classes", "Fits", "Median ratio of log losses", "Worst")
    for key, found in sorted(ratios.items()):
        table.row(*key, len(found), f"{np.median(found):.3f}", f"{max(found):.3f}")


def cost(client: Client, options: argparse.Namespace) -> None:
    """The median one-row Predict. The versions take turns, so that they meet the same noise."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=2000)
    x = random.normal(size=(2000, 20)) + y[:, None] / 2
    rules: dict[str, Any] = {"decide": {"recall": 0.9}, "abstain": {"accuracy": 0.95}}
    stages: dict[str, Any] = {"none": {}, "calibrate": {"calibrate": True}, "rules": rules}
    stages["all"] = {"calibrate": True, **rules}
    seconds = defaultdict(list)
    for name, asked in stages.items():
        client.train(name, x, y, **asked)
    for turn in range(4000):
        for name in random.permutation(list(stages)).tolist():
            started = time.perf_counter()
            client.predict(name, x[turn % len(x), None])
            seconds[name].append(time.perf_counter() - started)
    for name in stages:
        median = np.median(seconds[name])
        print(f"{name}: {1e6 * median:.0f} µs, {median / np.median(seconds['none']) - 1:+.1%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (promises, calibration, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    parser.add_argument("--tables", default="*.csv*", help="a pattern for the files' names")
    parser.add_argument("--target", default="label")
    parser.add_argument("--algorithms", nargs="+", choices=_PARAMS)
    parser.add_argument("--rows", type=int, default=4500, help="the most to draw from a table")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with running_server(workers=1) as server, server.client() as connected:
        arguments.address = server.address
        parts[arguments.part](connected, arguments)
