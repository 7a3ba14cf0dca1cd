"""Counting in memory: exact under threads, unbiased, bounded, and harmless when it fails."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from separatrix.table import Column, Table
from separatrix.v1.model_pb2 import ModelVersion
from separatrix_server.app.model_cache import Loaded
from separatrix_server.app.monitoring.traffic import counting, sampling
from separatrix_server.app.monitoring.traffic.history import History
from separatrix_server.app.monitoring.traffic.tally import Tally
from separatrix_server.app.monitoring.traffic.window import TIERS, Window
from separatrix_server.errors import Unavailable
from separatrix_server.predictor.predictor import Answer


class Given:
    """A predictor whose rows are their own probabilities, and whose answer is the first class."""

    classes, has_probabilities, profile = np.arange(2), True, None

    def probabilities_of(self, scores):
        return scores


def version(number=1):
    return Loaded(ModelVersion(name="m", version=number), Given(), 1, 0)


def answer(counter, model, rows, seconds=1e-4):
    if len(rows) == 1 and (singles := counter.unsampled(model)):
        return singles.add(Answer(np.zeros(1, np.int64), None, None, None), seconds)
    if draw := counter.draw(model, rows, len(rows)):
        draw.keep_scores(rows, 0)
    return counter.note(model, rows, np.zeros(len(rows), np.int64), None, seconds, draw)


def counted(counter):
    counter.flush()
    return Tally.sum(each.tally for each in counter.take_unwritten(None, 10**6).values())


@pytest.fixture
def counter(monkeypatch):
    generator = np.random.default_rng(0)
    monkeypatch.setattr(sampling, "_generator", generator)
    monkeypatch.setattr(sampling, "random", generator.random)
    monkeypatch.setattr(counting, "random", generator.random)
    return counting.Traffic(2**30)


@pytest.mark.parametrize("sizes", [[1], [7], [1000], [20_000], [1, 1, 3000], [5000, *[1] * 5000]])
def test_every_row_is_as_likely_to_be_sampled_however_they_are_batched(counter, sizes):
    model, rising, start = version(), np.linspace(0, 1, 20_000)[:, None].repeat(2, 1), 0
    while start < len(rising):
        for size in sizes:
            if len(rows := rising[start : start + size]):
                answer(counter, model, rows)
            start += size
    tally = counted(counter)
    assert tally.rows == tally.weight == tally.answers[0] == 20_000
    assert 200 < tally.effective_rows < 1300
    assert tally.confidence / tally.weight == pytest.approx(0.5, abs=0.05)


def test_at_low_traffic_every_row_is_in_the_sample(counter):
    model, rows = version(), np.random.default_rng(0).random((900, 2))
    counter.draw(model, np.ones((50_000, 2)), 50_000)  # a large call, which is then refused
    for part in np.split(rows, [1, 2, 10, 500]):
        answer(counter, model, part)
    tally = counted(counter)
    assert (tally.effective_rows, tally.confidence) == pytest.approx((900, rows[:, 0].sum()))


def test_no_call_is_lost_between_threads_and_flushes(counter):
    model, row = version(), np.ones((1, 2))

    def work(_):
        for call in range(4000):
            answer(counter, model, row)
            if call % 3000 == 0:
                counter.flush()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    tally = counted(counter)
    assert tally.calls == tally.answers[0] == sum(tally.latency.values()) == 16_000


def test_a_call_that_is_under_way_during_a_flush_is_counted_in_the_next(counter):
    model = version()
    while not (singles := counter.unsampled(model)):
        counter.note(model, None, np.zeros(100, int), None, 1, None)
        counter.draw(model, np.ones((1, 2)), 1)
    counted(counter)
    singles.add(Answer(np.ones(1, int), None, None, None, unsure=np.ones(1, bool)), 0.01)
    tally = counted(counter)
    assert (tally.calls, tally.unsure, tally.answers) == (1, 1, {1: 1})
    assert tally.latency_quantiles(0.5) == pytest.approx([0.01], rel=0.11)


def test_a_large_request_is_not_held(counter):
    model, rows = version(), np.ones((50_000, 2))
    answer(counter, model, rows)
    request = weakref.ref(rows)
    del rows
    gc.collect()
    assert request() is None

    texts = tuple(map(str, range(50_000)))
    table = Table((Column("text", "string", np.arange(50_000, dtype=np.int32), texts),))
    draw = sampling.draw_from(50_000, 0.002)
    draw.keep_scores(np.ones((50_000, 2)), 0)
    (kept,) = sampling.take(draw, table, np.zeros(50_000, int)).rows.columns
    assert [kept.dictionary[code] for code in kept.values] == [*map(str, draw.positions)]
    assert len(kept.dictionary) <= 100


def test_memory_is_bounded_while_the_database_is_down(counter, monkeypatch):
    def down():
        raise Unavailable("down")

    monkeypatch.setattr(counting, "_MOST_UNWRITTEN_BYTES", 20_000)
    history = History(SimpleNamespace(read=down, write=down), [counter], 2**30)
    for number in range(100):
        answer(counter, version(number), np.ones((1, 2)))
        with pytest.raises(Unavailable):
            history.keep_up()
    assert 10 < counted(counter).calls <= 20


def test_samples_are_bounded_if_nothing_flushes_them(counter, monkeypatch):
    monkeypatch.setattr(counting, "_MOST_SAMPLE_BYTES", 50_000)
    model = version()
    for _ in range(500):
        answer(counter, model, np.ones((1, 2)))
    assert counter.crowded.is_set()
    tally = counted(counter)
    assert tally.effective_rows < 100 and tally.weight == tally.rows == 500


def test_with_no_calls_the_database_is_not_touched(counter):
    History(None, [counter], 2**30).keep_up()


def test_a_fault_in_sampling_loses_no_count(counter, caplog):
    model = version()
    model.predictor.probabilities_of = None
    answer(counter, model, np.ones((3, 2)))
    assert counted(counter).rows == 3 and "internal error" in caplog.text


@given(st.lists(st.floats(1e-6, 100), min_size=1, max_size=50), st.integers(0, 50))
def test_merged_latencies_have_their_quantiles_to_within_a_bucket(seconds, cut):
    counter, model, parts = counting.Traffic(2**30), version(), []
    for part in (seconds[:cut], seconds[cut:]):
        for each in part:
            answer(counter, model, np.ones((1, 2)), each)
        parts.append(Tally.unpack(counted(counter).pack()))
    exact = np.quantile(seconds, [0.5, 0.99], method="inverted_cdf")
    assert Tally.sum(parts).latency_quantiles(0.5, 0.99) == pytest.approx(exact, rel=0.11)


@given(st.floats(1e-6, 1e6), st.floats(1.7e9, 2e9))
def test_a_window_covers_its_hours_in_few_periods(hours, now):
    window = Window.of_last(hours, now)
    assert window.start <= now - min(hours * 3600, TIERS[-1].kept_seconds)
    assert window.period_of(now + 100) == len(window.period_starts) - 1 <= 130
