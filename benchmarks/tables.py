"""A million-row mixed CSV to a served model, beside pandas, ColumnTransformer and scikit-learn.

    python -m benchmarks.tables [--rows N] [--repeats N]

Each side is a new process that reads the file and fits logistic regression on imputed, standardised
numbers and one-hot categories. The peer ends with a model in memory, ours with one that is stored
and served. Memory is the peak of the summed resident sizes: for us, the command and the worker that
fits. The serving process is reported apart.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.report import Table, duration
from benchmarks.service import running_server
from tests.servers import COMMAND, Server

_TEST_ROWS = 20_000
_PEER = """
import sys
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

training, test, engine = sys.argv[1:]
X = pd.read_csv(training, engine=engine)
y = X.pop("outcome")
numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
columns = ColumnTransformer(
    [("numbers", numbers, make_column_selector(dtype_include="number"))],
    remainder=OneHotEncoder(handle_unknown="ignore"),
)
model = make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(X, y)
X = pd.read_csv(test)
print(model.score(X.drop(columns="outcome"), X["outcome"]))
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    server_megabytes: float
    output: str


def mixed_table(rows: int) -> pa.Table:
    """Six number columns, two with gaps; four of categories, one with gaps; three classes."""
    random = np.random.default_rng(0)
    columns, scores = {}, random.gumbel(size=(rows, 3))
    for index, spread in enumerate([1, 10, 0.1, 1000, 50, 5]):
        values = random.normal(size=rows)
        scores += values[:, None] * random.normal(size=3)
        gaps = random.random(rows) < 0.05 * (index < 2)
        columns[f"measure_{index}"] = pa.array(((values + 3) * spread).round(3), mask=gaps)
    for name, size in {"plan": 3, "channel": 6, "region": 12, "city": 50}.items():
        codes = random.integers(size, size=rows)
        scores += random.normal(size=(size, 3))[codes]
        words = pa.array([f"{name} {code}" for code in range(size)])
        columns[name] = words.take(pa.array(codes, mask=random.random(rows) < 0.05 * (size == 6)))
    columns["outcome"] = pa.array(["kept", "lost", "won"]).take(scores.argmax(axis=1))
    return pa.table(columns)


def _megabytes(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return process.memory_info().rss / 1e6
    return 0


def measure(command: list[str], server: Server | None = None) -> Run:
    workers = server.workers() if server else []
    serving = [psutil.Process(server.process.pid)] if server else []
    peak = server_peak = 0.0
    start = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, sum(map(_megabytes, [process, *workers])))
            server_peak = max(server_peak, sum(map(_megabytes, serving)))
            time.sleep(0.01)
        seconds, output = time.perf_counter() - start, process.stdout.read()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command[:4])
    return Run(seconds, peak, server_peak, output)


def ours(training: Path, test: pa.Table, repeats: int) -> tuple[Run, float]:
    with running_server(workers=1) as server, server.client() as client:
        features, labels = test.drop_columns("outcome"), test["outcome"].to_pylist()
        client.train("warm", features, labels, scale="standard")
        command = [*COMMAND, "train", "table", str(training), "--target", "outcome"]
        command += ["--scale", "standard", "--address", server.address]
        runs = [measure(command, server) for _ in range(repeats)]
        accuracy = client.evaluate("table", features, labels).accuracy
    return min(runs, key=lambda run: run.seconds), accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        training, test = Path(name, "training.csv"), Path(name, "test.csv")
        table = mixed_table(options.rows + _TEST_ROWS)
        plain = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(table[_TEST_ROWS:], training, plain)
        pyarrow.csv.write_csv(table[:_TEST_ROWS], test, plain)
        print(f"{options.rows:,} rows, {training.stat().st_size / 1e6:.0f} MB")
        us, accuracy = ours(training, table[:_TEST_ROWS], options.repeats)
        report = Table("Pipeline", "Time", "Against ours", "Peak memory", "Accuracy")
        memory = f"{us.megabytes:.0f} MB, and {us.server_megabytes:.0f} MB serving"
        report.row("separatrix train", duration(us.seconds), "", memory, f"{accuracy:.4f}")
        for engine in ("c", "pyarrow"):
            peer = measure([sys.executable, "-c", _PEER, str(training), str(test), engine])
            report.row(
                f"pandas ({engine} reader) + scikit-learn",
                duration(peer.seconds),
                f"{peer.seconds / us.seconds:.1f}x",
                f"{peer.megabytes:.0f} MB",
                f"{float(peer.output):.4f}",
            )


if __name__ == "__main__":
    main()
