"""The counts of calls: written, merged, thinned and deleted."""

import time
from collections import Counter

import numpy as np
import pytest
from sqlalchemy import select

import separatrix
from separatrix_server.app.monitoring.traffic.history import thin
from separatrix_server.app.monitoring.traffic.tally import Tally
from separatrix_server.app.monitoring.traffic.window import TIERS
from separatrix_server.storage.sql import schema
from separatrix_server.storage.sql.traffic import PeriodKey, add_period
from tests.storage.stores import store_of

X = np.random.default_rng(0).normal(size=(600, 3))
Y = np.where(X[:, 0] + X[:, 1] > 0, "yes", "no")


def test_a_report_has_the_calls_that_came_just_before_it(client, call, name):
    client.train(name, X, Y, "lda")
    answer = client.classify(name, X, probabilities=True)
    singles = [client.predict(name, X[row : row + 1])[0] for row in range(5)]
    with pytest.raises(separatrix.InvalidArgument) as refused:
        client.predict(name, X[:, :2])
    call.refusal("Predict", model=name, features={"matrix": {"rows": 2, "columns": 3}})

    report = client.monitor(name)
    assert (report.calls, report.rows) == (8, 605)
    assert report.errors == Counter([refused.value.reason, "INVALID_INPUT"])
    assert report.answers == Counter([*answer.labels, *singles])
    best = answer.probabilities.max(axis=1)
    assert report.confidence == pytest.approx(np.r_[best, best[:5]].mean())
    assert 0 < report.latency.median <= report.latency.p95 <= report.latency.p99
    assert sum(period.rows for period in report.periods) == report.versions[1].rows == 605
    (health,) = call("ListHealth", names=[name]).health
    assert (health.version, health.calls, health.rows, health.errors) == (1, 8, 605, 2)
    assert sum(health.hourly_rows) == 605


def test_a_deleted_version_takes_its_counts_and_a_late_write_brings_none_back(
    server, client, call, name
):
    for _ in range(2):
        client.train(name, X, Y, "lda")
        client.predict(name, X)
    assert client.monitor(name).rows == 1200
    client.predict(f"{name}:1", X)  # which is still in memory when its version goes
    client.delete(f"{name}:1")
    report = client.monitor(name)
    assert (report.rows, list(report.versions)) == (600, [2])
    client.predict(name, X)
    client.delete(name)
    with pytest.raises(separatrix.NotFound):
        client.monitor(name)
    assert not call("ListHealth", names=[name]).health[0].calls
    with store_of(server) as store, store.database.read() as sql:
        for table in (schema.traffic, schema.traffic_totals):
            assert not sql.execute(select(table).where(table.c.name == name)).all()


def test_old_periods_are_merged_with_nothing_lost_and_then_dropped(server, client, name):
    client.train(name, X, Y, "lda")
    now = int(time.time()) // 60 * 60
    minutes_ago = [0, 1, 200, 201, 202, 3 * 1440, 3 * 1440 + 1, 40 * 1440, 500 * 1440]
    one = Tally(calls=1, rows=10)
    with store_of(server) as store:
        database = store.database

        def lengths():
            with database.read() as sql:
                own = select(schema.traffic.c.seconds).where(schema.traffic.c.name == name)
                return set(sql.scalars(own))

        with database.write() as sql:
            for ago in minutes_ago:
                key = PeriodKey(name, 1, False, now - 60 * ago, 60)
                add_period(sql, key, one.pack(), one.calls, one.rows, 0)
        thin(database, now, most_bytes=2**30)
        assert lengths() == {tier.seconds for tier in TIERS}
        calls = {hours: client.monitor(name, hours).calls for hours in (1, 24, 240, 2400, 1e9)}
        assert list(calls.values()) == [2, 5, 7, 8, 8]
        thin(database, now, most_bytes=1)
        assert lengths() <= {60}
