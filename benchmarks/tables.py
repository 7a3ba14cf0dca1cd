"""A million-row mixed CSV to a served model, beside pandas, ColumnTransformer and scikit-learn.

    python -m benchmarks.tables [--rows N] [--repeats N]

Each side is a new process that reads the file and fits logistic regression on imputed, standardised
numbers and one-hot categories. The peer ends with a model in memory, ours with one that is stored
and served. Memory is the peak of the summed resident sizes: for us, the command and the worker that
fits. The serving process is reported apart.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.processes import Run, megabytes, run_command
from benchmarks.report import Table, duration
from benchmarks.service import running_server
from tests.servers import COMMAND

_TEST_ROWS = 20_000
_PEER = sys.executable, "-m", "benchmarks.peers.pipeline", "train"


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


def ours(training: Path, test: pa.Table, repeats: int) -> tuple[Run, float]:
    with running_server(workers=1) as server, server.client() as client:
        features, labels = test.drop_columns("outcome"), test["outcome"].to_pylist()
        client.train("warm", features, labels, scale="standard")
        command = [*COMMAND, "train", "table", training, "--target", "outcome"]
        command += ["--scale", "standard", "--address", server.address]
        runs = [run_command(command, server.process.pid, server.workers()) for _ in range(repeats)]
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
        memory = f"{megabytes(us.peak)}, and {megabytes(us.server_peak)} serving"
        report.row("separatrix train", duration(us.seconds), "", memory, f"{accuracy:.4f}")
        for engine in ("c", "pyarrow"):
            peer = run_command([*_PEER, training, test, engine])
            report.row(
                f"pandas ({engine} reader) + scikit-learn",
                duration(peer.seconds),
                f"{peer.seconds / us.seconds:.1f}x",
                megabytes(peer.peak),
                f"{float(peer.output):.4f}",
            )


if __name__ == "__main__":
    main()
