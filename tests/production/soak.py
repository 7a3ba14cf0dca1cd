"""A mixed load on one server, with its memory, threads and file descriptors over time."""

import argparse
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from separatrix import NotFound
from tests.production.unruly import Nuisances, http_status
from tests.servers import Server
from tests.textbook import blobs, running, submit_endless
from tests.web.rpcs import PREDICT

X, Y = blobs(400, 16)
LARGE = blobs(40_000, 16)
TABLE = {"wood": ["oak", "pine", None, "elm"] * 25, "mass": list(range(100))}, ["a", "b"] * 50


def _predict(client, server):
    for _ in range(50):
        client.predict("live", X[:1])
    client.classify("live", LARGE[0])
    with suppress(NotFound):
        client.predict("missing", X[:1])


def _train(client, server):
    for algorithm in ("logistic", "perceptron", "knn", "random_forest"):
        list(client.submit("live", X, Y, algorithm).iterations())
    client.train("large", *LARGE, "lda")
    client.update("large", X, Y)
    client.evaluate(client.train("table", *TABLE), *TABLE)
    client.prune(keep_versions=3, older_than_days=10 / 86_400)


def _watch(client, server):
    job = running(submit_endless(client, "endless"))
    for _ in range(5):
        running(client.job(job.id))  # a watcher that hangs up
    job.cancel()
    assert {http_status(f"{server.http_url}/{page}") for page in ("metrics", "health")} == {200}


def _roll_out(client, server):
    """Both kinds of rollout, with ids and feedback, through gRPC and HTTP."""
    for how in ({"shadow": True}, {"share": 0.5}):
        client.train("tried", X, Y)
        client.rollout(client.train("tried", X, Y, "naive_bayes", promote=False).ref, **how)
        ids = [uuid.uuid4().hex for _ in Y]
        client.predict("tried", X[1:], ids=ids[1:])
        request = {"model": "tried", "features": {"rows": X[:1].tolist()}, "ids": ids[:1]}
        httpx.post(server.http_url + PREDICT, json=request, trust_env=False).raise_for_status()
        assert client.feedback("tried", ids, Y).matched == len(ids)
        assert client.monitor("tried").rollout
        client.end_rollout("tried")


def _usage(processes):
    memory = sum(process.memory_info().rss for process in processes) / 2**20
    threads, files = (
        sum(getattr(p, what)() for p in processes) for what in ("num_threads", "num_fds")
    )
    return f"{memory:5.0f} MB {threads:3} threads {files:3} files"


def run(folder, minutes):
    deadline = time.monotonic() + 60 * minutes
    with (
        Server(folder, silence_seconds=2) as server,
        server.client() as client,
        ThreadPoolExecutor(9) as pool,
    ):
        client.train("live", X, Y)

        def repeat(action, *arguments):
            rounds = 0
            while time.monotonic() < deadline:
                action(*arguments)
                rounds += 1
                time.sleep(0.3)
            return action.__name__, rounds

        actions = _predict, _train, _watch, _roll_out
        callers = [pool.submit(repeat, action, client, server) for action in actions]
        nuisances = Nuisances(server, client)
        callers += [
            pool.submit(repeat, kind) for kind in (*nuisances.kinds, *[nuisances.watch_health] * 2)
        ]
        for tenth in range(1, 11):
            time.sleep(6 * minutes)
            serving, workers = (
                _usage([psutil.Process(server.process.pid)]),
                _usage(server.workers()),
            )
            print(
                f"{tenth * minutes / 10:4.1f} min  server {serving}  workers {workers}", flush=True
            )
        print(*(caller.result() for caller in callers))
        assert server.stop() == 0 and "internal error" not in server.log, server.log


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    with tempfile.TemporaryDirectory() as temporary:
        run(Path(temporary), parser.parse_args().minutes)
