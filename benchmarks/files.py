"""Scoring a CSV file with `separatrix predict`, beside pandas and scikit-learn.

Each side is a new process that reads the file, predicts with a logistic model that was fitted to
the same rows, and writes each row's id, label and probabilities as CSV. Our server shares the same
cores, and is already running. The peer reads in chunks, so that its memory is flat too.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd

from benchmarks.peers.pipeline import logistic_pipeline
from benchmarks.processes import megabytes, run_command
from benchmarks.report import Table, duration
from benchmarks.service import running_server
from tests.servers import COMMAND

_ROWS, _TRAINING_ROWS = 50_000, 10_000  # the first are written again until the file is full
_PEER = sys.executable, "-m", "benchmarks.peers.pipeline", "predict"


def _numbers(random: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(_ROWS, 40)).round(6)).add_prefix("x")


def _mixed(random: np.random.Generator) -> pd.DataFrame:
    frame = _numbers(random).iloc[:, :4].copy()
    for at, values in enumerate((3, 8, 20, 50, 200)):
        frame[f"kind{at}"] = np.char.add("kind ", random.integers(values, size=_ROWS).astype(str))
    frame["count"] = random.poisson(30, _ROWS)
    frame["price"] = np.where(
        random.random(_ROWS) < 0.1, np.nan, random.gamma(2, 40, _ROWS).round(2)
    )
    frame["member"] = random.random(_ROWS) < 0.3
    return frame


_CASES: dict[str, Callable[[np.random.Generator], pd.DataFrame]] = {
    "40 numbers": _numbers,
    "12 mixed columns": _mixed,
}


def _write(frame: pd.DataFrame, path: Path, size: float) -> None:
    header, rows = frame.to_csv(index_label="id").encode().split(b"\n", 1)
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < size:
            file.write(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--engine", choices=["c", "pyarrow"], default="c", help="that of pandas")
    options = parser.parse_args()
    table = Table(
        "File", "Rows", "Ours", "Its memory", "The server's", "Peer", "Its memory", "Ratio"
    )
    with running_server() as server, server.client() as client, TemporaryDirectory() as folder:
        rows, model, ours, theirs = (Path(folder, f"{name}.csv") for name in "abcd")
        for name, make in _CASES.items():
            frame = make(random := np.random.default_rng(0))
            known = frame[:_TRAINING_ROWS]
            labels = np.where(known.x0 + random.normal(size=len(known)) > 0, "yes", "no")
            client.train("scored", known, labels, force=True)
            client.predict_proba("scored", frame)
            joblib.dump(logistic_pipeline().fit(known, labels), model)
            _write(frame, rows, options.megabytes * 1e6)
            flags = "--address", server.address, "--carry", "id", "--probabilities", "-o", ours
            us = run_command([*COMMAND, "predict", "scored", rows, *flags], server.process.pid)
            peer = run_command([*_PEER, model, rows, theirs, options.engine])
            one, other = (
                pd.read_csv(path, usecols=[1], dtype="category") for path in (ours, theirs)
            )
            assert (one == other).to_numpy().mean() > 0.95
            cells = [duration(us.seconds), megabytes(us.peak), megabytes(us.server_peak)]
            cells += [duration(peer.seconds), megabytes(peer.peak)]
            table.row(name, f"{len(one):,}", *cells, f"{peer.seconds / us.seconds:.1f}x")


if __name__ == "__main__":
    main()
