"""Long lists, scopes and signing out, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.servers import Server
from tests.textbook import THREE_POINTS, blobs
from tests.waiting import eventually
from tests.web.browser.steps import button, card, sign_in, train_versions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """179 jobs of 60 names. "many" has 120 versions, of which 50 is live and 7 is the canary."""
    tokens = {f"{scope}_token": scope for scope in ("predict", "explain", "train")}
    folder = tmp_path_factory.mktemp("crowded")
    with Server(folder, workers=1, token="admin", **tokens) as server:
        with server.client(token="admin") as client:
            for number in range(1, 121):
                client.train("many", *THREE_POINTS, tags={"run": f"r{number}x"})
            for number in range(58):
                train_versions(client, f"name-{number:02}", 1)
            client.train("measured", *blobs(classes=2), "perceptron", validation=0.3)
            client.promote("many:50")
            client.set_alias("many:7", "canary")
        yield server
    assert "internal error" not in server.log


def visit(page, server, path, token="admin"):
    page.goto(f"{server.http_url}/#{path}")
    sign_in(page, token)


def test_jobs_are_paged_searched_and_sorted_with_their_ticks_kept(crowded, page):
    visit(page, crowded, "/jobs")
    names, place = page.locator("tbody a"), page.locator(".pager [role=status]")
    page.get_by_role("checkbox").first.check()
    names.last.scroll_into_view_if_needed()
    button(page, "Next page").press("Enter")
    expect(names.first).to_have_text("name-33:1")
    expect(names.first).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(place).to_have_text("51–75 of 179")
    page.go_back()
    expect(names.first).to_have_text("name-33:1")
    button(page, "Last page").click()
    expect(names.last).to_have_text("many:1")

    page.get_by_role("searchbox").press_sequentially("run=r17x")
    expect(names).to_have_text(["many:17"])
    page.get_by_role("checkbox").check()
    page.get_by_role("searchbox").fill("")
    button(page, "Model").click()
    expect(names.first).to_have_text("many:1")
    button(page, "Rows").click()
    expect(names.first).to_have_text("measured:1")
    expect(page.get_by_role("checkbox").first).to_be_checked()
    button(page, "Compare").click()
    expect(names).to_have_text(["measured:1", "many:17"])


def test_models_are_paged_searched_and_sorted(crowded, page):
    visit(page, crowded, "/models")
    names = page.locator("tbody a")
    button(page, "Last page").click()
    expect(page.locator(".pager")).to_contain_text("51–60 of 60")
    page.get_by_role("searchbox").fill("CANARY")
    expect(names).to_have_text(["many"])
    page.get_by_role("searchbox").fill("")
    for first in ("many", "name-57"):
        button(page, "Model").click()
        expect(names.first).to_have_text(first)


def test_every_version_and_move_is_reached_and_the_place_stays(crowded, page):
    visit(page, crowded, "/models/many/versions")
    versions, history = card(page, "Versions"), card(page, "History")
    links, pinned = versions.locator("tbody a"), ["Version 50", "Version 7"]
    button(versions, "Last page").click()
    expect(links).to_have_text(pinned + [f"Version {n}" for n in range(10, 0, -1) if n != 7])
    versions.get_by_role("searchbox").fill("r99x")
    expect(links).to_have_text([*pinned, "Version 99"])
    button(history, "Last page").click()
    expect(history.get_by_role("row").last).to_contain_text("Version 1 became live")
    expect(button(page, "Roll back to version 120")).to_be_visible()

    button(history, "Previous page").press("Enter")
    expect(history.get_by_role("row")).to_have_count(11)
    button(history, "Previous page").scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    with crowded.client(token="admin") as client:
        client.set_alias("many:7", "spare")
        expect(history).to_contain_text("of 123")
        client.delete_alias("many", "spare")
    expect(history).to_contain_text("of 124")
    expect(button(history, "Previous page")).to_be_focused()
    eventually(lambda: page.evaluate("scrollY") == scrolled > 0)


@pytest.mark.parametrize(
    ("token", "offered"),
    [
        ("predict", []),
        ("train", ["Jobs", "Store as a new version"]),
        ("admin", ["Jobs", "Store as a new version", "Promote", "Roll out", "Roll back to"]),
    ],
)
def test_a_token_is_offered_only_what_it_may_use(crowded, page, token, offered):
    refused, controls = [], set()
    page.on("response", lambda reply: reply.status == 403 and refused.append(reply.url))
    visit(page, crowded, "", token)
    page.get_by_role("link", name="Separatrix").click()
    page.get_by_role("link", name="many", exact=True).click()
    for tab, question in {
        "Health": "healthy",
        "Versions": "should be live",
        "Details": "in this version",
        "Threshold": "threshold be",
        "Try a record": "this answer",
    }.items():
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator("h2")).to_contain_text(question)
        controls |= {*page.locator("a, button").all_inner_texts()}
        assert (page.locator("a[href*=jobs]").count() > 0) == ("Jobs" in offered)
    for column in ("column 0", "column 1"):
        page.get_by_label(column).fill("1")
    button(page, "Predict").click()
    shown = "need a token with the explain scope" if token == "predict" else "A typical row"
    expect(card(page, "The answer")).to_contain_text(shown)
    guarded = ["Jobs", "Store as a new version", "Promote", "Roll out", "Roll back to"]
    assert [each for each in guarded if any(c.startswith(each) for c in controls)] == offered
    assert not refused


def test_signing_out_holds_for_a_tab_that_was_on_another_site(crowded, page):
    visit(page, crowded, "/jobs")
    expect(page.get_by_role("searchbox")).to_be_visible()
    other = page.context.new_page()
    other.goto(f"{crowded.http_url}/#/jobs")
    expect(other.get_by_role("searchbox")).to_be_visible()
    other.goto(f"{crowded.http_url.replace('127.0.0.1', 'localhost')}/health")
    button(page, "Sign out").click()
    other.go_back()
    for tab in (other, page):
        expect(tab.get_by_label("Token")).to_be_visible()
        assert "admin" not in tab.evaluate("JSON.stringify([sessionStorage, localStorage])")
    sign_in(other, "predict")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("wider scope"))
