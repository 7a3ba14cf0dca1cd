"""Explaining trees, beside the shap library and LightGBM's `pred_contrib`, all in this process.

shap is given our very trees, and its values must equal ours. LightGBM explains trees of its own,
grown on the same rows to the same number of trees and leaves. Every problem has two classes, so
that all three work out one score for a row.
"""

import sys
import time
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import shap

from benchmarks.report import Table, duration, timed
from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.learning.driver import Supervision, drive
from separatrix_server.learning.solvers.trees.structure import Trees
from separatrix_server.machine import core_count
from separatrix_server.numerics.arrays import Array, as_matrix
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.reasons.explainer import Explainer
from separatrix_server.training.preparation import prepare
from separatrix_server.training.recipe import make_recipe
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import Targets

_ROWS, _COLUMNS = 10_000, 30
_CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "Boosting, 100 trees of 31 leaves": ("gradient_boosting", {"rounds": 100, "max_leaves": 31}),
    "Boosting, 50 trees of 255 leaves": ("gradient_boosting", {"rounds": 50, "max_leaves": 255}),
    "A forest of 10 unpruned trees": ("random_forest", {"trees": 10}),
    "One unpruned tree": ("decision_tree", {}),
    "One tree of 16 leaves": ("decision_tree", {"max_depth": 4}),
}


def _fit(algorithm: str, params: dict[str, Any], x: Array, y: Array) -> Predictor:
    ones, recipe = np.ones(len(y)), make_recipe(algorithm, params, EncodingOptions(), 0)
    prepared = prepare(recipe, Subset(x, Targets(np.arange(2), y, ones, ones)), ThreadExecutor())
    model = drive(prepared.start(sys.maxsize), Supervision()).model
    return prepared.predictor(model, prepared.background())


def _as_shap_tree(trees: Trees, root: int, worth: Array) -> dict[str, Array]:
    """One tree in shap's form, where a vote for class k counts `worth[k]`."""
    nodes, fields = [(root, 1.0)], []
    for link, cover in nodes:  # it grows as the children are found
        if link < 0:
            votes = slice(*trees.leaf_starts[~link : ~link + 2])
            value = trees.vote_values[votes] @ worth[trees.vote_classes[votes]]
            fields.append((-1, -1, -1, -1, 0.0, [value], cover))
            continue
        left, covers = len(nodes), trees.covers[link].astype(float)
        children = left, left + 1, left + int(trees.gaps_right[link])
        fields.append((*children, trees.splits[link, 0], trees.thresholds[link], [0.0], cover))
        nodes += zip(trees.splits[link, 1:], cover * covers / covers.sum(), strict=True)
    names = ["children_left", "children_right", "children_default", "features", "thresholds"]
    names += ["values", "node_sample_weight"]
    return dict(zip(names, map(np.array, zip(*fields, strict=True)), strict=True))


def _shap_values(model: Any) -> Any:
    """A function of rows that gives shap's values for the second class."""
    trees = model.trees
    is_forest = model.settings["rule"] == "mean"
    worth = np.array([0, 1 / len(trees.roots)] if is_forest else [-1.0, 1.0])
    described = {"trees": [_as_shap_tree(trees, root, worth) for root in trees.roots]}
    explainer = shap.TreeExplainer(described | {"input_dtype": np.float64})
    return partial(explainer.shap_values, check_additivity=False)


def _lightgbm_values(params: dict[str, Any], x: Array, y: Array) -> Any:
    options = {"objective": "binary", "num_leaves": params["max_leaves"], "verbose": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(x, y), params["rounds"])
    return partial(booster.predict, pred_contrib=True, num_threads=core_count())


def main() -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(_ROWS + 1000, _COLUMNS))
    signal = x[:, :10].sum(axis=1) / 2 + x[:, 10] * x[:, 11] + np.sin(3 * x[:, 12])
    y = (signal + random.normal(size=len(x)) > 0).astype(np.int32)[:_ROWS]
    x, unseen = as_matrix(x[:_ROWS]), as_matrix(x[_ROWS:])
    table = Table("Trees", "Rows", "Ours", "shap", "LightGBM", "Ratio", "Largest difference")
    for title, (algorithm, params) in _CASES.items():
        predictor = _fit(algorithm, params, x, y)
        ours, peers = Explainer(predictor).explain, [_shap_values(predictor.leaves()[0].model)]
        if algorithm == "gradient_boosting":
            peers.append(_lightgbm_values(params, x, y))
        reasons = ours(unseen[:50])
        toward_second = reasons.contributions * (2 * reasons.labels[:, None] - 1)
        difference = np.abs(toward_second - peers[0](unseen[:50])).max()
        assert difference < 1e-8
        for rows in (unseen[:1], unseen):
            seconds = []
            for each in (ours, *peers):
                time.sleep(0.05)  # LightGBM's threads spin for a while after a call
                seconds.append(timed(partial(each, rows), budget=0.5, most=200))
            shown = [*map(duration, seconds), ""][:3]
            ratio = min(seconds[1:]) / seconds[0]
            table.row(title, f"{len(rows):,}", *shown, f"{ratio:.1f}x", f"{difference:.0e}")


if __name__ == "__main__":
    main()
