"""Fits on folds share the memory of a fit."""

import threading
from types import SimpleNamespace

import pytest

from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.training.search.side_by_side import require_share, side_by_side


@pytest.mark.parametrize("taken", [0, 30])
def test_every_fit_runs_once_and_those_at_once_stay_within_the_memory(taken):
    lock, held, peaks = threading.Lock(), [], []

    def fit(needed, share):
        recipe = SimpleNamespace(memory_needed=lambda shape: needed)
        require_share(recipe, SimpleNamespace(stored_bytes=0), share)
        with lock:
            held.append(needed)
            peaks.append(sum(held))
        threading.Event().wait(0.005)
        with lock:
            held.remove(needed)
        return needed

    where = SimpleNamespace(executor=ThreadExecutor(), limits=SimpleNamespace(memory=100))
    needs = [70, 60, 1, 2, 45, 40, 3]
    assert sorted(side_by_side(fit, needs, where, taken)) == sorted(needs)
    assert max(peaks) <= 100 - taken
