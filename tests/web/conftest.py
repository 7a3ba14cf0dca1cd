import httpx
import pytest

from tests.servers import Server


def connect(server, token=None, **options):
    """An HTTP client that sends what the dashboard's own pages send."""
    headers = {"Origin": server.http_url} | ({"Authorization": f"Bearer {token}"} if token else {})
    return httpx.Client(
        base_url=server.http_url, headers=headers, timeout=60, trust_env=False, **options
    )


@pytest.fixture
def http_of():
    return connect


@pytest.fixture
def http(server):
    with connect(server) as connected:
        yield connected


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A server with no workers, whose token for each scope is "secret-" and the scope's name."""
    tokens = {
        "token": "secret-admin",
        "train_token": "secret-train",
        "predict_token": "secret-predict",
    }
    folder = tmp_path_factory.mktemp("guarded")
    with Server(
        folder, workers=0, max_watchers=2, allowed_hosts="ml.test, Other.test:80", **tokens
    ) as server:
        yield server
    assert "internal error" not in server.log
    assert "secret-" not in server.log
