"""Keeps a store of a format and an export of each model, which every later release must open.

Run this once for each new format, with a new folder. Never write over a released one.
"""

import argparse
import gzip
import io
import json
import shutil
import tarfile
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from separatrix import InvalidArgument
from tests.production.sample_models import PARTIES, SAMPLES, X, Y, train_samples
from tests.servers import Server
from tests.waiting import eventually

FIXTURES = Path(__file__).parent / "fixtures"
WATCHED = "watched"  # the name that has traffic, kept answers, feedback and a rollout
ROWS = np.c_[np.arange(400) % 17, np.arange(400) % 23].astype(float)
TRUTH = np.where(ROWS.sum(axis=1) + np.arange(400) % 7 > 22, "high", "low")
IDS = [f"order-{n}" if n % 2 else n for n in range(400)]
LABELLED = 300  # of those rows. The answers to the others still wait for their labels


def unpacked(number, target):
    """A copy of a format's folder, with the data directory `store` and the exports `NAME.sepx`."""
    shutil.copytree(FIXTURES / f"format-{number}", target, dirs_exist_ok=True)
    for path in target.glob("*.tar.*"):
        with tarfile.open(path) as archive:
            archive.extractall(target / "store" if "store" in path.name else target, filter="data")
    return target


def answers(client, model, rows):
    answer = client.classify(model, rows)
    scores = [] if answer.scores is None else answer.scores[:4].ravel().tolist()
    return {"labels": answer.labels.tolist(), "scores": scores}


def monitoring(client):
    """What the stored traffic, feedback and rollout of the watched name add up to."""
    report = client.monitor(WATCHED)
    rollout, observed = report.rollout, report.observed
    return {
        "calls": report.calls,
        "answers": report.answers,
        "errors": report.errors,
        "columns": {name: [round(v, 6) for v in c.window] for name, c in report.columns.items()},
        "rows": [report.versions[number].rows for number in (1, 2)],
        "observed": [observed.rows, observed.accuracy, round(observed.log_loss, 6)],
        "classes": observed.classes,
        "rollout": [rollout.state.share, rollout.compared_rows, rollout.agreement, rollout.verdict],
        "history": [move.cause for move in client.history(WATCHED)],
    }


def watch(client):
    client.train(WATCHED, ROWS * [1, 0], TRUTH)
    client.rollout(client.train(WATCHED, ROWS, TRUTH, promote="never"), share=0.5)
    versions = client.classify(WATCHED, ROWS, ids=IDS).versions
    with suppress(InvalidArgument):
        client.predict(f"{WATCHED}:1", ROWS[:, :1])
    client.feedback(WATCHED, IDS[:LABELLED], TRUTH[:LABELLED])
    client.feedback(WATCHED, IDS[:2], ["high", "neither"])  # corrections, and one is no class
    return {"report": monitoring(client), "versions": versions.tolist(), "time": time.time()}


def keep_exports(client, path, scratch):
    with tarfile.open(path, "w:xz") as archive:
        for name in SAMPLES:
            export = client.export_model(name, scratch / f"{name}.sepx").read_bytes()
            entry = tarfile.TarInfo(f"{name}.sepx")
            entry.size = len(export)
            archive.addfile(entry, io.BytesIO(export))


def keep(folder):
    folder.mkdir(parents=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(Path(scratch)) as server,
        server.client() as client,
    ):
        train_samples(client, Path(scratch))
        client.update("logistic", SAMPLES["logistic"][0], Y, promote="never")
        client.update("table", SAMPLES["table"][0], Y, promote="never")  # it shares the encoder
        # Enough rows of two classes for a profile that can estimate the accuracy of a revision.
        client.train("lda", PARTIES, PARTIES[:, 0] > 3, "lda", promote="never")
        client.set_alias("logistic:2", "canary")
        expected = {name: answers(client, name, rows) for name, (rows, *_) in SAMPLES.items()}
        (folder / "answers.json").write_text(json.dumps(expected) + "\n")
        client.rollout("logistic:2", shadow=True)
        client.predict("logistic", X)
        eventually(lambda: client.monitor("logistic").rollout.compared_rows)
        keep_exports(client, folder / "exports.tar.xz", Path(scratch))
        state = watch(client) | {"dataset": client.upload(X, Y).id}
        (folder / "monitoring.json").write_text(json.dumps(state) + "\n")
        archive = client.backup(Path(scratch) / "store.tar")
        (folder / "store.tar.gz").write_bytes(gzip.compress(archive.read_bytes(), mtime=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as format-2")
    keep(FIXTURES / parser.parse_args().name)
