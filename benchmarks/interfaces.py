"""Every algorithm through every interface, and at ten times the rows, beside scikit-learn.

The peer here is scikit-learn inside the caller's own process, so it pays for no call at all.
The part `features` has no peer, and takes about a minute.
"""

import argparse
import asyncio
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import grpc
import joblib
import pandas as pd
from sklearn import (
    discriminant_analysis,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    svm,
    tree,
)

from benchmarks.boosting import SAME_AS_LIGHTGBM
from benchmarks.datasets import overlapping
from benchmarks.features import features
from benchmarks.processes import growth
from benchmarks.report import Table, duration, timed
from benchmarks.service import running_server
from benchmarks.serving import infer_call, predict_call
from separatrix import AsyncClient, Client
from separatrix_server.learning.catalog import find_algorithm
from tests.servers import COMMAND, Server

PEERS: dict[str, Callable[[], Any]] = {
    "perceptron": partial(linear_model.Perceptron, n_jobs=-1),
    "nearest_centroid": neighbors.NearestCentroid,
    "knn": partial(neighbors.KNeighborsClassifier, n_jobs=-1),
    "logistic": linear_model.LogisticRegression,
    "ordinal_logistic": linear_model.LogisticRegression,
    "lda": partial(discriminant_analysis.LinearDiscriminantAnalysis, solver="lsqr"),
    "linear_svm": svm.LinearSVC,
    "naive_bayes": naive_bayes.GaussianNB,
    "linear_regression": linear_model.LinearRegression,
    "svm": svm.SVC,
    "decision_tree": tree.DecisionTreeClassifier,
    "random_forest": partial(ensemble.RandomForestClassifier, n_jobs=-1),
    "gradient_boosting": ensemble.HistGradientBoostingClassifier,
    "mlp": neural_network.MLPClassifier,
}
ROWS, FEATURES, CLASSES = 3_000, 30, 5
DATA = overlapping(ROWS, FEATURES, CLASSES, seed=7)
PARAMS = {"gradient_boosting": SAME_AS_LIGHTGBM}  # which are scikit-learn's defaults too
BATCH = overlapping(10_000, FEATURES, CLASSES, seed=7).x
_PEER_SCRIPT = """
import sys, joblib, pandas
rows = pandas.read_csv(sys.argv[2]).to_numpy()
pandas.DataFrame({"prediction": joblib.load(sys.argv[1]).predict(rows)}).to_csv(sys.argv[3])
"""


def _quick(action: Callable[[], Any]) -> str:
    action()
    return duration(timed(action, 0.15, 100))


def _predictions(server: Server, client: Client, name: str, rows: Any) -> list[str]:
    cells = []
    with grpc.insecure_channel(server.address) as channel:
        for call in (
            predict_call(server.address, name, rows),
            infer_call(server.address, name, rows),
        ):
            cells.append(_quick(partial(channel.unary_unary(call.method), call.request)))
    cells.append(_quick(partial(client.predict, name, rows)))
    with asyncio.Runner() as loop:
        waiting = AsyncClient(server.address)
        cells.append(_quick(lambda: loop.run(waiting.predict(name, rows))))
        loop.run(waiting.close())
    return [" / ".join(cells)]


def calls(server: Server, client: Client, folder: Path) -> None:
    rows_file, peer_file, output = folder / "rows.csv", folder / "peer", folder / "out.csv"
    pd.DataFrame(BATCH).add_prefix("x").to_csv(rows_file, index=False)
    run = partial(subprocess.run, check=True, capture_output=True)
    ways = "Predict / ModelInfer / Client / AsyncClient"
    table = Table(
        "Algorithm",
        "Train",
        "Peer",
        "Update, 20 rows",
        f"1 row: {ways}",
        "Peer",
        "10,000 rows: the same",
        "Peer",
        "`predict` a CSV",
        "Peer",
    )
    for name, build in PEERS.items():
        peer = build()
        cells = [
            _quick(partial(client.train, name, DATA.x, DATA.y, name, PARAMS.get(name))),
            duration(timed(partial(peer.fit, DATA.x, DATA.y), 0.15)),
        ]
        update = partial(client.update, name, DATA.test_x[:20], DATA.test_y[:20], promote="never")
        cells.append(_quick(update) if find_algorithm(name).updatable else "")
        for rows in (BATCH[:1], BATCH):
            cells += [
                *_predictions(server, client, name, rows),
                _quick(partial(peer.predict, rows)),
            ]
        joblib.dump(peer, peer_file)
        ours = [*COMMAND, "predict", name, rows_file, "-o", output, "--address", server.address]
        theirs = [sys.executable, "-c", _PEER_SCRIPT, peer_file, rows_file, output]
        table.row(name, *cells, *(duration(timed(partial(run, c), most=1)) for c in (ours, theirs)))


def _fit_cost(server: Server, client: Client, name: str, rows: int) -> tuple[float, str]:
    """The seconds, and the peak memory beside the data's size."""
    data = overlapping(rows, FEATURES, CLASSES, seed=8)
    uploaded = client.upload(data.x, data.y)
    train = partial(client.train, name, uploaded, algorithm=name)
    seconds: list[float] = []
    memory = growth([w.pid for w in server.workers()], lambda: seconds.append(timed(train, 0.5, 3)))
    client.delete_dataset(uploaded)
    return seconds[0], f"{memory / 2**20:,.0f} / {data.x.nbytes / 2**20:,.0f}"


def scaling(server: Server, client: Client, folder: Path) -> None:
    table = Table("Algorithm", "Rows", "Train", "Ten times the rows", "Growth", "Peak / data, MB")
    for name in PEERS:
        rows = 3_000 if name in ("svm", "mlp") else 20_000
        (usual, _), (tenfold, peak) = (_fit_cost(server, client, name, n * rows) for n in (1, 10))
        table.row(
            name, f"{rows:,}", duration(usual), duration(tenfold), f"{tenfold / usual:.1f}x", peak
        )


def main() -> None:
    parts = {part.__name__: part for part in (calls, scaling, features)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    warnings.simplefilter("ignore")
    with (
        running_server(workers=1) as server,
        server.client() as client,
        TemporaryDirectory() as folder,
    ):
        for name in parser.parse_args().parts:
            parts[name](server, client, Path(folder))


if __name__ == "__main__":
    main()
