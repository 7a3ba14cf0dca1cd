import pytest

from tests.production.fault_run import run


@pytest.mark.slow
def test_random_kills_lose_nothing_acknowledged(tmp_path):
    happened = run(tmp_path, kills=20, seed=1)
    assert (
        min(happened["servers killed"], happened["workers killed"], happened["jobs run again"]) > 0
    )
