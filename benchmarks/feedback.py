"""Ten million kept answers: their size, and Predict, Feedback and the report beside them.

`cost` and `rollouts` are what ids and rollouts add to calls through the client. `large` sends the
ids in calls of 1,000 rows. `small` stands for 83 minutes of small calls: it hands them to the
server's own log in this process, and writes as often as the server would, without the waits.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count
from statistics import median
from typing import Any

import numpy as np
import psutil

from benchmarks.report import Table, duration, timed
from benchmarks.service import running_server
from separatrix import Client
from separatrix_server.app.model_cache import ModelCache
from separatrix_server.app.monitoring.feedback.answer_log import AnswerLog
from separatrix_server.app.monitoring.feedback.answer_store import AnswerStore
from separatrix_server.app.monitoring.feedback.ids import id_keys
from separatrix_server.numerics.arrays import Array, as_matrix
from separatrix_server.settings import Settings
from separatrix_server.storage.sql import answers
from separatrix_server.storage.store import open_store
from tests.servers import Server

_RANDOM = np.random.default_rng(0)
_X = _RANDOM.normal(size=(1000, 64))
_Y = (_X[:, 0] + _RANDOM.normal(size=len(_X)) > 0).astype(int)
_NAME, _IDS = "model", 10_000_000
_IDS_IN_A_SECOND, _ROWS_IN_A_SMALL_CALL = 2000, 10


def _run(server: Server, client: Client, call: Callable[[], Any], calls: int) -> Array:
    """Seconds, and the server's processor seconds. Whatever it has yet to write is included."""
    process = psutil.Process(server.process.pid)
    before = time.perf_counter(), sum(process.cpu_times()[:2])
    for _ in range(calls):
        call()
    client.feedback(_NAME, [], [])
    return np.subtract((time.perf_counter(), sum(process.cpu_times()[:2])), before) / calls


def _with_ids(client: Client, rows: Array, ids: Iterator[Any]) -> None:
    client.classify(_NAME, rows, scores=False, ids=next(ids))


def cost(server: Server, client: Client) -> None:
    table = Table("Rows", "Ids", "Unmonitored", "Longer with ids", "More of the server's processor")
    for rows, calls in ((_X[:1], 3000), (_X, 1000)):
        starts = range(0, calls * len(rows), len(rows))
        integers = [np.arange(start, start + len(rows)) for start in starts]
        strings = [[f"order-{n:010}" for n in ids.tolist()] for ids in integers]
        unmonitored = partial(client.classify, _NAME, rows, scores=False, monitored=False)
        plain = partial(_run, server, client, unmonitored, calls)
        _with_ids(client, rows, iter(integers))
        _with_ids(client, rows, iter(strings))
        for title, ids in (("Integers", integers), ("Strings", strings)):
            without, ratios = [plain()], []
            for _ in range(3):
                spent = _run(server, client, partial(_with_ids, client, rows, iter(ids)), calls)
                without.append(plain())
                ratios.append(2 * spent / (without[-2] + without[-1]) - 1)
            usual = duration(median(seconds for seconds, _ in without))
            table.row(len(rows), title, usual, *(f"{r:.0%}" for r in np.median(ratios, axis=0)))


def rollouts(server: Server, client: Client) -> None:
    candidate = client.train(_NAME, _X, _Y, promote="never")
    table = Table("Rows", "Rollout", "Longer than with ids alone", "More processor", "Dropped")
    for rows, calls in ((_X[:1], 2000), (_X, 1000)):
        ids = np.arange(calls * len(rows)).reshape(calls, -1)

        def run(rows: Array = rows, ids: Array = ids) -> Array:
            return _run(server, client, partial(_with_ids, client, rows, iter(ids)), len(ids))

        run()
        for title, share in (("A share of 10%", 0.1), ("A shadow", None)):
            before = run()
            client.rollout(candidate, share=share, shadow=not share)
            client.predict(_NAME, rows, ids=ids[0])
            during, found = run(), client.monitor(_NAME).rollout
            assert found
            client.end_rollout(_NAME)
            ratios = 2 * during / (before + run()) - 1
            table.row(len(rows), title, *(f"{r:.0%}" for r in ratios), found.dropped_rows)


def _send_large(server: Server, client: Client) -> None:
    for start in range(0, _IDS, len(_X)):
        client.predict(_NAME, _X, ids=np.arange(start, start + len(_X)))


def _send_small(server: Server, client: Client) -> None:
    store, size = open_store(server.data_dir), _ROWS_IN_A_SMALL_CALL
    with closing(store.database):
        model, kept = ModelCache(store, 2**30).get(_NAME), AnswerStore(store, Settings())
        log, starts = AnswerLog(kept, Settings()), range(0, len(_X), size)
        given = [model.predictor.answer(as_matrix(_X[at : at + size]), True) for at in starts]
        for start in range(0, _IDS, _IDS_IN_A_SECOND):
            keys = id_keys(np.arange(start, start + _IDS_IN_A_SECOND), _IDS_IN_A_SECOND)
            for call, own in enumerate(keys.reshape(-1, size)):
                log.keep(model, own, given[call % len(given)])
            log.write()
            kept.tidy()


def _stored(server: Server) -> str:
    with closing(open_store(server.data_dir).database) as database, database.read() as sql:
        return f"{answers.stored_bytes(sql) / 1e6:,.0f} MB in {len(answers.segments_of(sql))} files"


def _give(client: Client, ids: Array) -> None:
    assert client.feedback(_NAME, ids, _Y[ids % len(_Y)]).matched == len(ids)


def beside_ten_million(
    server: Server, client: Client, send: Callable[[Server, Client], None], label_all: bool
) -> None:
    fresh, shuffled = count(_IDS), _RANDOM.permutation(_IDS)
    one_row = partial(timed, lambda: client.predict(_NAME, _X[:1], ids=next(fresh)), most=1000)
    table = Table("With ten million ids", "")
    table.row("Predict of one row, before them", duration(one_row()))
    send(server, client)
    client.feedback(_NAME, [], [])
    table.row("The store", _stored(server))
    table.row("Predict of one row", duration(one_row()))
    ones, batches = iter(shuffled[-100:, None]), iter(shuffled.reshape(-1, 100_000))
    table.row("Feedback of 1 id", duration(timed(lambda: _give(client, next(ones)), most=50)))
    seconds = timed(lambda: _give(client, next(batches)), budget=60, most=5)
    table.row("Feedback of 100,000 ids", duration(seconds))
    table.row("The report, with 500,000 labels", duration(timed(lambda: client.monitor(_NAME))))
    if not label_all:
        return
    later = [timed(partial(_give, client, ids), most=1) for ids in batches]
    table.row("Feedback of the last 100,000", duration(median(later[-5:])))
    table.row("The report, with 10,000,000", duration(timed(lambda: client.monitor(_NAME), 2)))
    table.row("The store, with those", _stored(server))


def main() -> None:
    parts: dict[str, Callable[[Server, Client], None]] = {
        "cost": cost,
        "rollouts": rollouts,
        "large": partial(beside_ten_million, send=_send_large, label_all=False),
        "small": partial(beside_ten_million, send=_send_small, label_all=True),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for part in parser.parse_args().parts:
        with running_server(workers=1) as server, server.client() as client:
            client.train(_NAME, _X, _Y)
            parts[part](server, client)


if __name__ == "__main__":
    main()
