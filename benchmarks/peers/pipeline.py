"""The scikit-learn pipeline that stands beside our default model of a table.

    python -m benchmarks.peers.pipeline train TRAINING.csv TEST.csv ENGINE
    python -m benchmarks.peers.pipeline predict MODEL ROWS.csv OUTPUT.csv ENGINE

ENGINE is the reader that pandas uses, `c` or `pyarrow`.
"""

import sys
from pathlib import Path

import joblib
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

_NUMBERS = ["number", "bool"]


def logistic_pipeline() -> Pipeline:
    """Logistic regression on imputed, standardised numbers and one-hot categories."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include=_NUMBERS)),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude=_NUMBERS)),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000))


def train(training: str, test: str, engine: str) -> None:
    """Prints the test accuracy. The labels are in the column `outcome`."""
    x, test_x = pd.read_csv(training, engine=engine), pd.read_csv(test)
    y, test_y = x.pop("outcome"), test_x.pop("outcome")
    print(logistic_pipeline().fit(x, y).score(test_x, test_y))


def predict(model: str, rows: str, output: str, engine: str) -> None:
    pipeline = joblib.load(model)
    whole = engine == "pyarrow"  # which cannot read in chunks
    chunks = [pd.read_csv(rows, engine=engine)] if whole else pd.read_csv(rows, chunksize=100_000)
    with Path(output).open("w") as file:
        for at, chunk in enumerate(chunks):
            probabilities = pipeline.predict_proba(chunk)
            answers = pd.DataFrame(probabilities, chunk.index, pipeline.classes_)
            answers.insert(0, "prediction", pipeline.classes_[probabilities.argmax(1)])
            answers.insert(0, "id", chunk["id"])
            answers.to_csv(file, index=False, header=not at)


if __name__ == "__main__":
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
