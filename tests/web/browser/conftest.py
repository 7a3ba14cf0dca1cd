import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)  # a first fit may have to compile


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
