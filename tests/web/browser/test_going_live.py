"""Promoting, rolling back and rolling out, in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.textbook import THREE_POINTS, blobs
from tests.waiting import eventually
from tests.web.browser.steps import button, card, confirm, share_in, tile, train_versions

pytestmark = pytest.mark.slow


@pytest.fixture
def open_tab(server, page, name):
    return lambda tab: page.goto(f"{server.http_url}/#/models/{name}/{tab}")


def second_click(page, target):
    """The second half of a double click, which lands on whatever the first has put there."""
    target.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_a_double_click_moves_nothing_unasked_and_nothing_twice(client, page, name, open_tab):
    train_versions(client, name, 4)
    open_tab("versions")
    top = card(page, "Versions").bounding_box()["y"]
    button(page, "Promote version 2").dblclick()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(f"every call to {name} at once, in place of version 4")
    second_click(page, button(dialog, "Make version 2 live"))
    button(dialog, "Go back").click()
    assert len(client.history(name)) == 4

    button(page, "Promote version 2").click()
    button(dialog, "Make version 2 live").dblclick()
    expect(page.locator(".toast")).to_contain_text("Version 2 is now live")
    assert card(page, "Versions").bounding_box()["y"] + page.evaluate("scrollY") == top
    button(page, "Roll back to version 4").dblclick()
    button(dialog, "Make version 4 live").dblclick()
    expect(page.locator(".toast")).to_contain_text("Version 4 is now live")
    assert [move.to_version for move in client.history(name)] == [4, 2, 4, 3, 2, 1]


def test_what_another_has_done_ends_a_notice_and_a_question(client, page, name, open_tab):
    train_versions(client, name, 3)
    open_tab("versions")
    button(page, "Promote version 2").press("Enter")
    expect(button(page, "Go back")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".toast")).to_be_visible()
    expect(page.get_by_role("link", name="Version 2", exact=True)).to_be_focused()

    button(page, "Promote version 3").click()
    client.promote(f"{name}:1")
    expect(page.get_by_role("dialog")).to_contain_text("Meanwhile, version 1 has been made live")
    expect(page.get_by_role("dialog").get_by_role("button")).to_have_text(["Close"])
    expect(page.locator(".toast")).to_have_count(0)
    confirm(page, "Close")
    button(page, "Promote version 3").click()
    client.rollout(f"{name}:2", shadow=True)
    expect(page.get_by_role("dialog")).to_contain_text("Meanwhile, a rollout has started")


def test_a_page_that_has_not_yet_heard_of_a_move_cannot_undo_it(client, page, name, open_tab):
    train_versions(client, name, 3)
    open_tab("versions")
    button(page, "Promote version 2").click()
    page.route("**/Promote", lambda route: (client.promote(f"{name}:1"), route.continue_()))
    confirm(page, "Make version 2 live")
    expect(page.get_by_role("dialog")).to_contain_text("Meanwhile, version 1")
    assert client.model(name).version == 1


@pytest.mark.parametrize(
    ("opener", "action", "method"),
    [
        ("End the rollout", "End the rollout", "EndRollout"),
        ("Change the share", "Change the rollout", "Rollout"),
        ("Roll out version 2", "Start the rollout", "Rollout"),
    ],
)
@pytest.mark.parametrize("live_moves", [False, True])
def test_a_page_that_has_not_yet_heard_of_a_rollout_leaves_it_alone(
    client, page, name, open_tab, opener, action, method, live_moves
):
    def overtake(route):
        if live_moves:
            client.promote(f"{name}:3")
        client.rollout(f"{name}:{candidate}", share=0.25)
        route.continue_()

    candidate = 1 if live_moves else 3
    train_versions(client, name, 4)
    client.rollout(f"{name}:1", share=0.5)
    open_tab("versions")
    button(page, opener).click()
    page.route(f"**/{method}", overtake)
    confirm(page, action)
    expect(page.get_by_role("dialog").get_by_role("button")).to_have_text(["Close"])
    latest = client.history(name)[0]
    assert (latest.cause, latest.to_version, latest.share) == ("rollout", candidate, 0.25)


def test_the_guards_refusal_names_the_harm_and_has_a_way_on(client, page, name, open_tab):
    train_versions(client, name, 1)
    client.train(name, THREE_POINTS[0], ["a", "a", "b"], "perceptron", promote="never")
    client.predict(name, THREE_POINTS[0])
    open_tab("versions")
    button(page, "Promote version 2").click()
    confirm(page, "Make version 2 live")
    expect(page.get_by_role("alert")).to_contain_text("calls get classes that are integers")
    expect(page.get_by_role("alert")).not_to_contain_text("force")
    expect(button(page, "Go back")).to_be_focused()
    assert client.model(name).version == 1
    confirm(page, "Make it live regardless")
    expect(page.locator(".toast")).to_contain_text("Version 2 is now live")
    assert client.model(name).version == 2


def test_versions_that_went_by_different_metrics_have_intervals_on_each(
    client, call, page, name, open_tab
):
    x, y = blobs(classes=2, distance=0.5)
    for metric in ("auc", "log_loss"):
        client.train(name, x, y, validation=0.3, metric=metric)
    stored = [call("GetModel", model=f"{name}:{version}").model.validation for version in (2, 1)]
    open_tab("versions")
    for metric in ("auc", "log_loss", "accuracy"):
        page.get_by_label("Metric").select_option(metric)
        intervals = [validation.intervals[metric] for validation in stored]
        expect(page.locator(".score .faint")).to_have_text(
            [f"{each.low:.3g} to {each.high:.3g}" for each in intervals]
        )


def test_a_rollout_is_started_judged_and_ended(client, page, name, open_tab):
    x, y = blobs(2000, classes=2, distance=0.6)
    shuffled = np.random.default_rng(0).permutation(y[:600])
    live = client.train(name, x[:600], y[:600], validation=0.3)
    client.train(name, x[:600], shuffled, validation=0.3, promote="if_better")
    open_tab("versions")
    rows = card(page, "Versions").get_by_role("row")
    expect(rows.nth(1)).to_contain_text(f"{live.validation.interval[0]:.3g} to ")
    expect(rows.nth(2)).to_contain_text("because it did not beat version 1")

    button(page, "Roll out version 2").click()
    page.get_by_role("dialog").get_by_role("combobox").select_option("50%")
    expect(page.get_by_role("dialog")).to_contain_text(f"answer 50% of the calls to {name}")
    confirm(page, "Start the rollout")
    expect(card(page, "Rollout of version 2")).to_contain_text("too early to tell")
    ids = np.arange(600, 2000)
    answered = client.classify(name, x[600:], ids=ids).versions
    client.feedback(name, ids, y[600:])
    assert 0.4 < np.mean(answered == 2) < 0.6
    expect(card(page, "Rollout of version 2").locator(".badge")).to_have_text("worse")
    expect(page.get_by_role("row", name="Rows with feedback").locator(".number")).to_have_text(
        [str(np.sum(answered == version)) for version in (1, 2)]
    )

    button(page, "End the rollout").click()
    confirm(page, "End the rollout")
    expect(card(page, "Rollout of version 2")).to_have_count(0)
    assert (client.history(name)[0].cause, client.model(name).version) == ("end_rollout", 1)


def test_a_report_that_fails_leaves_the_ways_back(client, page, name, open_tab):
    train_versions(client, name, 2)
    client.rollout(f"{name}:1", share=0.5)
    damage = {"message": "a file is damaged", "reason": "DAMAGED"}
    page.route("**/Monitor", lambda route: route.fulfill(status=500, json=damage))
    for tab, way_back in (("health", "Roll back to version 1"), ("versions", "End the rollout")):
        open_tab(tab)
        expect(button(page, way_back)).to_be_visible()
        expect(page.get_by_role("alert")).to_have_text("A file is damaged.")


def test_a_report_that_is_slow_does_not_hold_up_a_rollback(client, page, name, open_tab):
    train_versions(client, name, 2)
    page.route("**/Monitor", lambda route: None)  # it is never answered
    open_tab("health")
    button(page, "Roll back to version 1").click()
    expect(page.get_by_text("Loading…")).to_be_visible()
    confirm(page, "Make version 1 live")
    eventually(lambda: page.title() and client.model(name).version == 1)


def test_the_slider_shows_what_the_stored_version_then_does(client, page, name, open_tab):
    x, y = blobs(1500, classes=2, distance=0.4)
    y, held = np.where(y, "yes", "no"), slice(1000, None)
    client.train(name, x[:1000], y[:1000], validation=(x[held], y[held]), positive="yes")
    open_tab("threshold")
    threshold, below = (page.get_by_role("slider").nth(at) for at in (0, 1))
    threshold.fill("0.31")
    threshold.press("ArrowLeft")
    below.fill("0.6")
    expect(page.locator("[aria-busy]")).to_have_attribute("aria-busy", "false")

    probability, truth = client.predict_proba(name, x[held])[:, 1], y[held] == "yes"
    flagged = probability >= 0.3
    assert flagged[truth].mean() == share_in(tile(page, "Recall"))
    assert truth[flagged].mean() == share_in(tile(page, "Precision"))
    sure = np.where(flagged, probability, 1 - probability) >= 0.6
    assert sure.mean() == share_in(tile(page, "Answered"))

    button(page, "Store as a new version").dblclick()
    expect(page).to_have_url(re.compile("version=2"))
    expect(page.locator(".toast")).to_contain_text("stored as version 2, and is not live")
    assert [model.live for model in client.versions(name)] == [True, False]
    answer = client.classify(f"{name}:2", x[held])
    assert np.array_equal(answer.labels == "yes", flagged) and np.array_equal(answer.unsure, ~sure)
