"""What the tests of several serving processes share."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.waiting import eventually

_MOST_CALLS = 20_000


def train_constant(client, name, label, **options):
    """A version that answers `label` for the row [0]."""
    return client.train(name, [[0], [9]], [label, -1], "nearest_centroid", **options)


def answer(client, model):
    return client.predict(model, [[0]]).item()


def rows_predicted(server, token="none"):
    headers = {"authorization": f"Bearer {token}"}
    text = httpx.get(f"{server.http_url}/metrics", headers=headers, trust_env=False).text
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return next(s.value for s in samples if s.name == "separatrix_predicted_rows_total")


def running_the_fit(replicas):
    """The one replica whose worker is busy with a fit, and then the other."""

    def busy():
        found = [r for r in replicas if any(w.cpu_percent(0.1) > 5 for w in r.workers())]
        return found if len(found) == 1 else None

    (owner,) = eventually(busy)
    return owner, next(replica for replica in replicas if replica is not owner)


def assert_unbroken(steps, attempts):
    """Numbered without a gap or a repeat, and no attempt writes once the next has begun."""
    assert [step.sequence for step in steps] == list(range(1, len(steps) + 1))
    numbers = [step.attempt for step in steps]
    assert numbers == sorted(numbers)
    assert set(numbers) == set(attempts)


@contextmanager
def under_load(*calls):
    """Repeat each call on a thread of its own during the block. None may fail."""
    enough = threading.Event()

    def repeat(call):
        for count in range(_MOST_CALLS):
            call()
            if enough.wait(0.001):
                return count
        return _MOST_CALLS

    with ThreadPoolExecutor(len(calls)) as pool:
        loads = [pool.submit(repeat, call) for call in calls]
        try:
            yield
        finally:
            enough.set()
    assert all(load.result() > 10 for load in loads)
