"""One tree, forests and boosting."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.boosting import SAME_AS_LIGHTGBM
from benchmarks.case import Case
from benchmarks.datasets import Split, fashion, overlapping, uci

REAL: dict[str, Callable[[], Split]] = {
    "Letter 16,000 x 16": partial(uci, "letter"),
    "Satimage 5,148 x 36": partial(uci, "satimage"),
    "Spambase 3,677 x 57": partial(uci, "spambase"),
    "MAGIC 15,216 x 10": partial(uci, "magic"),
    "Fashion 10,000 x 784": partial(fashion, 10_000),
}


def _intelex_forest() -> Any:
    return import_module("sklearnex.ensemble").RandomForestClassifier(n_jobs=-1, random_state=0)


def _lightgbm(rounds: int) -> Any:
    return import_module("lightgbm").LGBMClassifier(n_estimators=rounds, verbose=-1)


def _forest(name: str, data: Callable[[], Split]) -> Case:
    peer = partial(RandomForestClassifier, n_jobs=-1, random_state=0)
    return Case("random_forest", name, data, peer, others={"intelex": _intelex_forest})


def _boosting(name: str, data: Callable[[], Split], rounds: int) -> Case:
    peer = partial(HistGradientBoostingClassifier, max_iter=rounds, early_stopping=False)
    others = {"LightGBM": partial(_lightgbm, rounds)}
    params, defaults = {"rounds": rounds}, SAME_AS_LIGHTGBM  # scikit-learn's are the same
    return Case(
        "gradient_boosting", name, data, peer, params, others=others, peer_defaults=defaults
    )


CASES = [
    *(
        Case("decision_tree", name, data, partial(DecisionTreeClassifier, random_state=0))
        for name, data in REAL.items()
    ),
    *(_forest(name, data) for name, data in REAL.items()),
    _forest("wide 500 x 5,000", partial(overlapping, 500, 5_000, 3)),
    *(_boosting(name, data, 10 if "Fashion" in name else 100) for name, data in REAL.items()),
    _boosting("tall 300,000 x 28", partial(overlapping, 300_000, 28, 2), 100),
]
