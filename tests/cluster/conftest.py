import pytest

from tests.servers import Server


@pytest.fixture(scope="package")
def replicas(postgresql, tmp_path_factory):
    """Two replicas that started at the same moment, on an empty database and directory."""
    folder = tmp_path_factory.mktemp("replicas")
    shared = {"database": postgresql.new_database(), "data_dir": folder / "data"}
    pair = [
        Server(folder / each, workers=1, lease_seconds=2, drain_seconds=0, **shared).launch()
        for each in "ab"
    ]
    try:
        yield [replica.wait_until_serving() for replica in pair]
    finally:
        for replica in pair:
            replica.kill()
    for replica in pair:
        assert "internal error" not in replica.log, replica.log
