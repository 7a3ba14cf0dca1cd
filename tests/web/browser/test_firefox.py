"""One walk through the pages in Firefox. The other tests of them use Chromium."""

import os
import shutil

import pandas as pd
import pytest
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.textbook import blobs

# Firefox is to talk to the test's server alone. It looks up no name, and starts nothing by itself.
OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
} | dict.fromkeys(
    [
        "app.normandy.enabled",
        "app.update.auto",
        "browser.region.update.enabled",
        "browser.safebrowsing.malware.enabled",
        "browser.safebrowsing.phishing.enabled",
        "datareporting.healthreport.uploadEnabled",
        "datareporting.policy.dataSubmissionEnabled",
        "dom.push.connection.enabled",
        "extensions.update.enabled",
        "media.gmp-manager.updateEnabled",
        "network.captive-portal-service.enabled",
        "network.connectivity-service.enabled",
        "toolkit.telemetry.enabled",
    ],
    False,
)
CATCH_ERRORS = "window.errors = []; onerror = (message) => window.errors.push(message)"


@pytest.fixture
def firefox():
    browser, driver = shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (browser and driver):
        pytest.skip("needs the commands `firefox-esr` and `geckodriver`")
    options = FirefoxOptions()
    options.binary_location = browser
    options.add_argument("-headless")
    options.preferences.update(OFFLINE)
    # With the driver's path given, Selenium downloads nothing.
    variables = os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    with Firefox(options, FirefoxService(driver, env=variables)) as started:
        yield started


@pytest.mark.slow
def test_a_model_is_checked_tried_revised_and_promoted(server, client, firefox, name):
    def find(selector, text=""):
        def found(_):
            elements = firefox.find_elements(By.CSS_SELECTOR, selector)
            return next((each for each in elements if text in each.text), None)

        waiting = WebDriverWait(firefox, 60, 0.05, [StaleElementReferenceException])
        return waiting.until(found, f"no {selector} with {text!r}")

    x, y = blobs(600, features=2, classes=2, distance=0.5)
    table = pd.DataFrame(x, columns=["u", "v"])
    client.train(name, table, y, validation=0.3)
    client.predict(name, table.assign(u=table.u + 50))
    firefox.get(server.http_url)
    firefox.execute_script(CATCH_ERRORS)
    find("input[type=search]").send_keys(name)
    find("td a", name).click()
    find(".panel", "drifted")
    assert find(".layer").rect["height"] > 50

    find(".tabs a", "Try a record").click()
    find(".fields input").send_keys("0.5", Keys.TAB, "-1", Keys.ENTER)
    find(".amount", f"{100 * client.predict_proba(name, [[0.5, -1]]).max():.1f}".rstrip("0."))
    find(".sides")

    find(".tabs a", "Threshold").click()
    find("input[type=range]").send_keys(Keys.LEFT * 10)
    find("[aria-busy=false] .tiles", "as stored")
    find("button", "Store as a new version").click()
    find("main button", "Promote").send_keys(Keys.ENTER)
    find("dialog[open] button", "Make version 2 live").click()
    find(".toast", "Version 2 is now live")
    assert client.model(name).decisions.threshold == 0.4

    find("main a", "Its jobs").click()
    find("td a", f"{name}:1").click()
    assert find(".picture image").rect["width"] > 100 and find(".crowd") and find(".curve")
    assert firefox.execute_script("return window.errors") == []
