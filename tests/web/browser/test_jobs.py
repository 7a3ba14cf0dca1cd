"""What the pages say of jobs, in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.textbook import blobs, running
from tests.waiting import eventually
from tests.web.browser.steps import button, card, confirm, pixels_of, tile
from tests.web.fits import submit_restless_line

pytestmark = pytest.mark.slow


def show_job(server, page, job):
    job.result()
    page.goto(f"{server.http_url}/#/jobs/{job.id}")


def test_a_crowd_is_darkest_where_it_is_densest_and_hides_no_class(server, client, page, name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2))
    y = np.repeat([0, 1, 2], [15, 490, 495])  # in the order that buries the first two
    x[:15] = rng.normal(size=(15, 2)) / 20 + [0.6, 0]
    x[-3:] = [[900, 0], [0, -900], [-900, 900]]
    show_job(server, page, client.submit(name, x, y, "nearest_centroid"))
    expect(page.get_by_text("The axes leave out 3 rows far from the rest")).to_be_visible()
    page.locator(".picture image").evaluate("regions => regions.remove()")
    plot = page.locator(".picture > svg svg").evaluate("plot => plot.getAttribute('viewBox')")
    left, top, width, height = (int(float(each)) for each in plot.split())
    image = pixels_of(page, page.locator(".picture"))[top : top + height, left : left + width]

    axes = client.jobs(name)[0].picture()["axes"]
    across = np.linspace(*axes[0]["range"], width)[None, :]
    up = np.linspace(*axes[1]["range"][::-1], height)[:, None]
    assert max(abs(across).max(), abs(up).max()) < 6
    darkness, radius = 255 - image.mean(axis=2), np.hypot(across, up)
    rings = [darkness[(radius >= low) & (radius < low + 0.5)].mean() for low in (0, 1, 2, 3)]
    assert rings == sorted(rings, reverse=True) and rings[0] > 60  # a solid mark has about 120
    assert page.locator(".crowd").first.evaluate("mark => getComputedStyle(mark).stroke") == "none"

    inks = 255.0 - np.array([[76, 130, 230], [232, 131, 58], [34, 168, 132]])
    likeness = (255 - image) @ (inks.T / np.linalg.norm(inks, axis=1))  # of hue, however pale
    nearest = np.where(darkness > 30, likeness.argmax(axis=2), -1)
    assert np.mean(nearest[np.hypot(across - 0.6, up) < 0.05] == 0) > 0.9
    assert min(np.mean(nearest[radius < 0.5] == own) for own in (1, 2)) > 0.2


def test_three_axes_fit_on_a_phone(server, client, page, name):
    page.set_viewport_size({"width": 320, "height": 700})
    show_job(server, page, client.submit(name, *blobs(features=3, classes=2), "lda"))
    expect(page.locator(".picture canvas")).to_be_attached()

    def inked_columns():
        return np.flatnonzero(pixels_of(page, page.locator(".picture")).min(axis=(0, 2)) < 230)

    eventually(lambda: inked_columns().size, 60)
    inked, width = inked_columns(), page.locator(".picture").bounding_box()["width"]
    assert page.evaluate("document.getElementById('plotly.js-style-global').sheet.cssRules.length")
    # Nothing touches an edge. Only the upright axis's title reaches so far to the left.
    assert 0 < inked[0] < width / 12 and inked[-1] < width - 1


def test_the_arrow_keys_turn_three_axes(server, client, page, name):
    show_job(server, page, client.submit(name, *blobs(features=3, classes=2), "lda"))
    picture = page.locator(".picture")
    expect(picture.locator("canvas")).to_be_attached()
    picture.focus()
    eventually(lambda: pixels_of(page, picture)[20:-20, 20:-20].min() < 230, 60)
    first = pixels_of(page, picture).astype(int)

    def has_moved():
        return np.mean(np.abs(pixels_of(page, picture) - first) > 40) > 0.002

    for there, back in (("ArrowLeft", "ArrowRight"), ("ArrowUp", "ArrowDown")):
        page.keyboard.press(there)
        eventually(has_moved, 60)
        page.keyboard.press(back)
        eventually(lambda: not has_moved(), 60)


def test_a_running_job_shows_its_time_and_asks_before_it_is_cancelled(server, client, page, name):
    job = running(submit_restless_line(client, name))
    page.goto(f"{server.http_url}/#/jobs/{job.id}")
    expect(tile(page, "Mistakes")).to_have_text(re.compile(r"\d"))
    expect(tile(page, "Elapsed")).not_to_have_text(tile(page, "Elapsed").inner_text())
    button(page, "Cancel").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("no version is stored")
    assert job.refresh().state == "running"

    page.route("**/CancelJob", lambda route: (job.cancel(keep=True), route.continue_()))
    confirm(page, "Cancel the fit")
    expect(page.locator(".toast")).to_contain_text("had already finished. Version 1 went live")


def test_least_squares_shows_its_slope_and_intercept_in_the_callers_units(
    server, client, page, name
):
    x, y = [[1], [2], [3], [4], [5]], [2.5, 4.8, 6.9, 9.1, 11.2]
    show_job(server, page, client.submit(name, x, y, "linear_regression", scale="standard"))
    expect(page.locator(".replay")).to_have_text("Fitted · slope 2.17, intercept 0.39")


def test_the_ring_is_on_the_callers_row_when_others_are_held_out(server, client, page, name):
    x, y = blobs(30, features=2, classes=2, distance=0.7)
    x = x.round(2)
    params = {"trace": "update", "max_epochs": 2}
    job = client.submit(name, x, y, "perceptron", params, validation=0.3)
    show_job(server, page, job)
    updates = [event for event in job.iterations() if event.weights is not None]
    position = max(range(len(updates)), key=lambda at: updates[at].row or 0)
    page.get_by_role("slider").fill(str(position))
    page.locator(".ring").hover(force=True)
    expect(page.locator(".tip")).to_contain_text("{:g} · {:g}".format(*x[updates[position].row]))


def test_a_long_search_marks_its_winner_and_draws_its_line(server, client, page, name):
    grid = {"k": list(range(1, 61))}
    job = client.submit(name, *blobs(200, classes=2, distance=0.4), "knn", search=grid, folds=2)
    show_job(server, page, job)
    board, winner = card(page, "Leaderboard"), job.result().leaderboard[0].name
    expect(board.get_by_role("columnheader", name="Mean AUC")).to_be_visible()
    expect(board.locator("td.main:has(.badge)")).to_have_text(f"{winner}winner")
    expect(page.get_by_label("The curve of AUC by fold").locator(".winner")).to_have_count(1)
    expect(card(page, "Curves").locator(".legend li").first).to_have_text(f"{winner} (winner)")


def test_a_filling_leaderboard_keeps_its_scroll_and_focus(server, client, page, name):
    x, y = blobs(3000, features=30, classes=2, distance=0.1)
    grid = {"max_epochs": list(range(300, 1200))}
    job = client.submit(name, x, y, "perceptron", search=grid)
    page.goto(f"{server.http_url}/#/jobs/{job.id}")
    board = page.get_by_role("region", name="The candidates")
    expect(board.get_by_role("row").nth(20)).to_be_attached()
    board.focus()
    board.evaluate("board => { board.scrollTop = 200 }")
    expect(board).not_to_have_text(board.text_content())
    job.cancel()
    expect(board).to_be_focused()
    assert board.evaluate("board => board.scrollTop") == 200


def test_a_comparison_shows_what_differs_and_survives_an_unknown_id(server, client, page, name):
    name += "-with-a-name-that-is-too-long-for-any-legend" * 2
    x, y = blobs(classes=2, distance=0.5)
    options = [{"scale": "none"}, {"scale": "standard"}, {"search": {"c": [0.01, 0.02]}}]
    models = [client.train(name, x, y, validation=0.3, **each) for each in options]
    page.goto(f"{server.http_url}/#/compare/{','.join(m.job_id for m in models)},unknown")
    expect(page.get_by_text("There is no job unknown")).to_be_visible()
    expect(page.locator(".legend li")).to_have_text(["Version 1", "Version 2", "Version 3"])
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["scale=none", "scale=standard", "c=0.0"])
    scores = [f"{model.metrics['validation_auc']:.3g}" for model in models]
    expect(rows.locator(".score strong")).to_have_text(scores)
    expect(page.get_by_label("The curve of validation AUC").locator(".curve")).to_have_count(3)
    expect(page.get_by_label("The curve of loss")).to_have_count(0)
