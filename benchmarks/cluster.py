"""What more machines buy and cost: `python -m benchmarks.cluster [search] [replica] [job]`.

It needs PostgreSQL and two cores. Everything runs on loopback.
"""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import psycopg

from benchmarks.datasets import overlapping
from benchmarks.report import Table, duration, timed
from benchmarks.service import running_server
from separatrix import Client
from tests.cluster.programs import Dask
from tests.cluster.replication import answer, train_constant
from tests.postgresql import PostgreSQL

Sql = psycopg.Connection[Any]

GRID = {"c": [0.5, 1, 2, 4], "gamma": [0.02, 0.05]}
SEARCH_ROWS = 3_000, 8_000
IDLE_SECONDS = 5
JOBS = 40
_OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


def number(sql: Sql, query: str) -> float:
    return float(sql.execute(query).fetchall()[0][0])


@contextmanager
def dask_cluster() -> Iterator[Dask]:
    with TemporaryDirectory() as folder, Dask(Path(folder)) as dask:
        yield dask


def search() -> None:
    """An SVM with 8 candidates and 5 folds, from Train to the model. Each worker has one core."""
    with (
        dask_cluster() as dask,
        running_server("--scheduler", dask.address) as server,
        server.client() as client,
    ):
        fits = {
            rows: partial(client.train, "m", client.upload(*overlapping(rows, 20, 4)[:2]), None)
            for rows in SEARCH_ROWS
        }
        seconds = []
        for core in sorted(os.sched_getaffinity(0))[:2]:
            dask.add_workers(f"core-{core}", wrapper=["taskset", "--cpu-list", core])
            fits[SEARCH_ROWS[0]]("svm", search=GRID)  # loads the kernels
            seconds.append([timed(partial(fit, "svm", search=GRID), 3) for fit in fits.values()])
    table = Table("Rows", "One worker", "Two workers", "Speed-up")
    for rows, one, two in zip(SEARCH_ROWS, *seconds, strict=True):
        table.row(f"{rows:,}", duration(one), duration(two), f"{one / two:.2f}x")


def processor_seconds(processes: Iterable[psutil.Process]) -> list[float]:
    return [sum(process.cpu_times()[:2]) for process in processes]


def idle_cost(serving: psutil.Process, sql: Sql) -> None:
    transactions = (
        "SELECT xact_commit + xact_rollback FROM pg_stat_database "
        "WHERE datname = current_database()"
    )
    time.sleep(2)  # PostgreSQL's counters lag by a second
    backends = [psutil.Process(pid) for (pid,) in sql.execute(f"SELECT pid {_OTHERS}")]
    count, before = number(sql, transactions), processor_seconds([serving, *backends])
    time.sleep(IDLE_SECONDS)
    rate = (number(sql, transactions) - count) / IDLE_SECONDS
    after = processor_seconds([serving, *backends])
    own, *others = ((end - start) / IDLE_SECONDS for start, end in zip(before, after, strict=True))
    print(f"Idle replica: {serving.memory_info().rss / 1e6:.0f} MB, {own:.1%} of a core")
    print(
        f"Its load on PostgreSQL: {len(backends)} connections, {rate:.0f} transactions/s, "
        f"{sum(others):.1%} of a core"
    )


def promotion_delay(writer: Client, reader: Client, version: int) -> float:
    time.sleep(0.013 * version)  # so that promotions do not keep step with the polling
    writer.promote(f"m:{version}")
    started = time.perf_counter()
    while answer(reader, "m") != version:
        time.sleep(0.002)
    return time.perf_counter() - started


def replica() -> None:
    with PostgreSQL() as postgresql:
        url = postgresql.new_database()
        with (
            running_server(database=url, workers=1) as first,
            first.client() as writer,
            psycopg.connect(url, autocommit=True) as sql,
        ):
            for version in range(1, 21):
                train_constant(writer, "m", version)
            answer(writer, "m")
            idle_cost(psutil.Process(first.process.pid), sql)
            print(f"Each local worker: {first.workers()[0].memory_info().rss / 1e6:.0f} MB")
            started = time.perf_counter()
            with (
                running_server(database=url, data_dir=first.data_dir, workers=0) as second,
                second.client() as reader,
            ):
                answer(reader, "m")
                print(f"New replica to first Predict: {time.perf_counter() - started:.1f} s")
                delays = [promotion_delay(writer, reader, version) for version in range(1, 21)]
    print(f"Promotion to another replica: median {median(delays):.2f} s, worst {max(delays):.2f} s")


def tiny_jobs(client: Client) -> list[float]:
    return [timed(partial(train_constant, client, "m", 1), most=1) for _ in range(JOBS)]


def write_lock_seconds(client: Client, sql: Sql) -> float:
    """For each job, from the share of many looks that find the lock held."""
    held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"
    with ThreadPoolExecutor(1) as pool:
        jobs, looks = pool.submit(tiny_jobs, client), []
        while not jobs.done():
            looks.append(number(sql, held))
            time.sleep(0.001)
    return fmean(looks) * fmean(jobs.result())


@contextmanager
def timed_jobs(where: str, **settings: Any) -> Iterator[Client]:
    with running_server(workers=1, **settings) as server, server.client() as client:
        tiny_jobs(client)
        print(f"Tiny job on {where}: {median(tiny_jobs(client)) * 1000:.0f} ms")
        yield client


def job() -> None:
    with timed_jobs("SQLite"), PostgreSQL() as postgresql:
        url = postgresql.new_database()
        with (
            timed_jobs("PostgreSQL", database=url) as client,
            psycopg.connect(url, autocommit=True) as sql,
        ):
            print(f"It holds the write lock for {write_lock_seconds(client, sql) * 1000:.0f} ms")
        with dask_cluster() as dask:
            dask.add_workers("only")
            url = postgresql.new_database()
            with timed_jobs("PostgreSQL and Dask", database=url, scheduler=dask.address):
                pass


if __name__ == "__main__":
    parts = {part.__name__: part for part in (search, replica, job)}
    for name in sys.argv[1:] or parts:
        parts[name]()
