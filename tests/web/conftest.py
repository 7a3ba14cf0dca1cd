import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import Server

expect.set_options(timeout=60_000)  # a first fit may have to compile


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


# While playwright runs, its thread has an event loop, so it must not outlive its module.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium, as the command `chromium`")
    with sync_playwright() as playwright:
        # Without a graphics card, WebGL has to be asked for.
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--enable-unsafe-swiftshader"]
        )


@pytest.fixture
def page(browser):
    """Fails its test on any uncaught exception, and on any dialog that a script opens."""
    troubles = []
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda failure: troubles.append(failure.error))
        context.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        yield context.new_page()
    assert not troubles
