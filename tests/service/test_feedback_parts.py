"""What a running server cannot be made to show at will: samples, intervals and a busy shadow."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

from separatrix_server.app.monitoring.feedback import labelled, shadow
from separatrix_server.app.monitoring.feedback.ids import id_keys
from separatrix_server.learning.metrics.figures import ClassFigures
from separatrix_server.learning.metrics.uncertainty import unpaired_difference
from separatrix_server.storage import segments
from separatrix_server.storage.sql.rollouts import Agreement, Rollout


def segment_of(folder, ids, label_time=0.0):
    records = np.zeros(len(ids), segments.record_type(2, labelled=True))
    records["key"], records["time"], records["label_time"] = id_keys(ids, len(ids)), ids, label_time
    return segments.write_segment(folder, "name", 1, segments.latest(records))


def test_a_segment_finds_exactly_the_keys_that_it_has(tmp_path):
    segment, random = segment_of(tmp_path, np.arange(5000)), np.random.default_rng(0)
    for count in (0, 1, 3, 50, 10_000):
        ids = random.permutation(10_000)[:count]
        found = segments.look_up(tmp_path, segment, np.sort(id_keys(ids, count)))
        assert sorted(found["time"]) == sorted(ids[ids < 5000])


@pytest.mark.parametrize(("since", "is_whole"), [(0, False), (19_700, True)])
def test_only_a_window_of_many_rows_is_sampled_and_each_id_counts_once(tmp_path, since, is_whole):
    stored = [segment_of(tmp_path, np.arange(20_000), label_time) for label_time in (2.0, 1.0)]
    found, share = labelled._scan(SimpleNamespace(folder=tmp_path), stored, since, 2000)
    times = found[1]["time"]
    assert (share == 1) == is_whole and (found[1]["label_time"] == 2).all()
    assert len(set(times)) == len(times) <= 3000
    assert len(times) / share == pytest.approx(20_000 - since, rel=0.1)
    assert times.mean() == pytest.approx((20_000 + since) / 2, rel=0.1)


@pytest.mark.parametrize(("first", "second"), [((560, 700), (480, 800)), ((60, 60), (950, 1000))])
def test_an_unpaired_difference_of_accuracies_has_newcombes_interval(first, second):
    def figures(right, rows):
        truth = (np.arange(rows) >= right).astype(int)
        block = np.zeros(rows, int), np.ones((rows, 2)) / 2
        return ClassFigures(truth, np.ones(rows), 2, 1, lambda: [block], True)

    (p, a), (q, b) = (
        (k / n, binomtest(k, n).proportion_ci(0.95, "wilson")) for k, n in (first, second)
    )
    expected = p - q - np.hypot(p - a.low, b.high - q), p - q + np.hypot(a.high - p, q - b.low)
    found = unpaired_difference(figures(*first), figures(*second), "accuracy")
    assert found == pytest.approx(expected, abs=0.003)


def test_a_shadow_drops_what_finds_no_room_and_what_grows_stale_while_callers_wait(monkeypatch):
    monkeypatch.setattr(shadow, "_STALE_SECONDS", 0)
    budget, rollout = SimpleNamespace(is_contended=True), Rollout("name", 1, 2, 0, time.time())
    shadows, labels = shadow.Shadows(None, budget), np.zeros(10)
    repeat = shadow.Repeat(rollout, np.empty((10, 2**18)), None, False, 0, np.empty(0), labels)

    def answering(repeat, take_turn):
        take_turn()
        return None, labels

    for _ in range(5):  # of 20 MiB each
        shadows.offer(repeat)
    assert shadows._counts[rollout] == Agreement(dropped=20)
    shadows.work(answering)
    budget.is_contended = False
    shadows.offer(repeat)
    shadows.work(answering)
    assert shadows._counts[rollout] == Agreement(compared=10, agreed=10, dropped=50)
