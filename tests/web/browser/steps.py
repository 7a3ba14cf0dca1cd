"""Steps that the tests of the pages share."""

import pytest
from playwright.sync_api import expect

from tests.textbook import THREE_POINTS


def button(page, text):
    return page.get_by_role("button", name=text, exact=True)


def confirm(page, text):
    button(page.get_by_role("dialog"), text).click()


def card(page, title):
    return page.locator("section.card", has=page.get_by_role("heading", name=title))


def tile(page, title):
    """The large figure under a title."""
    return page.locator(f".tiles dt:text-is('{title}') + dd")


def share_in(locator):
    """The percentage that an element shows, as a share to compare with."""
    expect(locator).to_contain_text("%")
    return pytest.approx(float(locator.inner_text().removesuffix("%")) / 100, abs=5.1e-4)


def train_versions(client, name, count, **options):
    for _ in range(count):
        client.train(name, *THREE_POINTS, "perceptron", **options)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    button(page, "Sign in").click()
