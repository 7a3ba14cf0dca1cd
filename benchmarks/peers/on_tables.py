"""Fits one peer on a table, and writes its test log loss and its times as JSON.

    python on_tables.py PEER TRAIN.parquet TEST.parquet RESULT.json OPTIONS

OPTIONS is a JSON object of what the peer is given beyond its defaults.

It runs in `.tools/autogluon`, whose packages conflict with ours.
"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat

import pandas as pd
from sklearn.metrics import log_loss


def _words(x: pd.DataFrame) -> list[str]:
    return list(x.select_dtypes("object"))


def autogluon(x, y, folder, **options):
    from autogluon.tabular import TabularPredictor

    def fit():
        model = TabularPredictor("label", eval_metric="log_loss", path=folder, verbosity=0)
        model.fit(x.assign(label=y), **options)
        model.persist()  # or else each prediction loads the models from disk
        return model.class_labels, lambda rows: model.predict_proba(rows).to_numpy()

    return fit


def catboost(x, y, folder):
    from catboost import CatBoostClassifier

    gaps = dict.fromkeys(_words(x), "")

    def fit():
        model = CatBoostClassifier(cat_features=list(gaps), verbose=False, train_dir=folder)
        model.fit(x.fillna(gaps), y)
        return list(model.classes_), lambda rows: model.predict_proba(rows.fillna(gaps))

    return fit


def lightgbm(x, y, folder):
    from lightgbm import LGBMClassifier

    types = {name: pd.CategoricalDtype(x[name].dropna().unique()) for name in _words(x)}

    def fit():
        model = LGBMClassifier(verbose=-1).fit(x.astype(types), y)
        return list(model.classes_), lambda rows: model.predict_proba(rows.astype(types))

    return fit


def _read(path: str) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_parquet(path)
    table = table.astype(dict.fromkeys(table.select_dtypes("string"), object))
    return table.drop(columns="label"), table["label"]


def main(peer: str, train: str, test: str, result: str, options: str) -> None:
    (x, y), (test_x, test_y) = _read(train), _read(test)
    with TemporaryDirectory() as folder:
        fit = {"autogluon": autogluon, "catboost": catboost, "lightgbm": lightgbm}[peer](
            x, y, folder, **json.loads(options)
        )
        started, worked = time.perf_counter(), time.process_time()
        classes, predict = fit()
        figures = {
            "seconds": time.perf_counter() - started,
            "processor_seconds": time.process_time() - worked,
        }
        probabilities = pd.DataFrame(predict(test_x), columns=classes).sort_index(axis=1)
        figures["log_loss"] = log_loss(test_y, probabilities, labels=list(probabilities))
        figures["row_seconds"] = median(repeat(lambda: predict(test_x[:1]), number=1, repeat=9))
    Path(result).write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
