"""Steps that the tests of the pages share."""

import base64

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.textbook import THREE_POINTS

# The browser decodes its own screenshot.
PIXELS = """async (png) => {
  const image = new Image();
  image.src = `data:image/png;base64,${png}`;
  await image.decode();
  const pen = new OffscreenCanvas(image.width, image.height).getContext("2d");
  pen.drawImage(image, 0, 0);
  const { data } = pen.getImageData(0, 0, image.width, image.height);
  return [image.height, new Uint8Array(data).toBase64()];
}"""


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


def pixels_of(page, element):
    """(height, width, 3) from 0 to 255."""
    height, values = page.evaluate(PIXELS, base64.b64encode(element.screenshot()).decode())
    return np.frombuffer(base64.b64decode(values), np.uint8).reshape(height, -1, 4)[..., :3] * 1.0


def train_versions(client, name, count, **options):
    for _ in range(count):
        client.train(name, *THREE_POINTS, "perceptron", **options)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    button(page, "Sign in").click()
