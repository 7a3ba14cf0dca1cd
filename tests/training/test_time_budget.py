"""A budget leaves out the time in which code is compiled. The server's limit does not."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from numba.core.compiler_lock import global_compiler_lock

from separatrix_server.blocking import WouldBlock, without_blocking
from separatrix_server.numerics.compile_time import work_clock
from separatrix_server.numerics.jit import start_compiler
from separatrix_server.training.environment import Interruption


def test_compiling_extends_a_budget_but_not_the_limit(tmp_path):
    with global_compiler_lock:  # an earlier wait, which is not this budget's
        time.sleep(0.01)
    start = time.time() + 1e-3
    loose, tight = (
        Interruption(tmp_path / "keep", start + limit).within(100, start) for limit in (200, 100)
    )
    time.sleep(2e-3)
    assert loose.deadline == start + 100

    with global_compiler_lock:
        time.sleep(0.05)
        assert loose.deadline >= start + 100.049
    assert start + 100.049 <= loose.deadline <= time.time() + 100
    assert tight.deadline == start + 100


def test_the_clock_of_a_fit_stands_still_while_any_thread_compiles():
    with ThreadPoolExecutor(1) as other, global_compiler_lock:
        before = other.submit(work_clock).result()
        time.sleep(0.01)
        assert other.submit(work_clock).result() == before
    time.sleep(0.01)
    assert work_clock() > before


def test_the_clock_runs_on_after_an_event_loop_declines_to_compile():
    with pytest.raises(WouldBlock):
        without_blocking(start_compiler)
    before = work_clock()
    time.sleep(0.01)
    assert work_clock() > before
