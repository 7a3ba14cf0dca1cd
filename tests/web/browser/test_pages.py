"""The dashboard in a real browser."""

import json
import math
import re
import signal
from collections import Counter

import grpc
import pandas as pd
import pytest
from playwright.sync_api import expect

from separatrix.v1.training_pb2 import StreamIterationsRequest
from separatrix.v1.training_pb2_grpc import TrainingServiceStub
from separatrix_server.web.dashboard.documents import document
from separatrix_server.web.dashboard.standalone import render_page
from tests.textbook import THREE_POINTS, blobs, running
from tests.waiting import eventually
from tests.web.browser.steps import button, card, confirm, sign_in
from tests.web.fits import MARKUP, submit_long_trace, submit_restless_line


def point_counts(page, selector):
    lines = page.get_by_label("The curve of mistakes").locator(selector)
    return lines.evaluate_all("lines => lines.map(line => line.points.length)")


def leaves(value, path=""):
    """Each plain value of a document, by its path."""
    if not (value and isinstance(value, dict | list)):
        spelled = {"Infinity": math.inf, "-Infinity": -math.inf, "[]": "empty", "{}": "empty"}
        return {path: spelled.get(str(value), value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, each in items for k, v in leaves(each, f"{path}.{key}").items()}


def wait_until_changed(page, selector):
    line = page.locator(selector).first
    expect(line).not_to_have_attribute("points", line.get_attribute("points"))


@pytest.mark.slow
def test_a_fit_is_watched_through_a_restart(start_server, page):
    server = start_server()
    page.goto(f"{server.http_url}/#/jobs")
    expect(page.locator("pre").first).to_contain_text(server.address)
    with server.client() as client:
        client.train("slow", *THREE_POINTS, "perceptron")
        expect(page.get_by_role("link", name="slow:1")).to_be_visible()
        job = submit_restless_line(client, "slow", [MARKUP, "plain"])
        page.get_by_role("link", name="slow", exact=True).click()
        expect(page.locator(".legend").first).to_contain_text(MARKUP)
        wait_until_changed(page, ".plane")
        wait_until_changed(page, ".curve")

        server.stop(signal.SIGKILL)
        expect(page.locator(".offline")).to_be_visible()
        button(page, "Stop and keep").click()
        confirm(page, "Stop and keep the model")
        expect(page.get_by_role("alert")).to_have_text("The server does not answer.")
        server.settings["workers"] = 0  # so that no new event can be what tells the page
        server.start()
        expect(page.locator(".offline, [role=alert]")).to_have_count(0)
        expect(page.get_by_text("The fit was interrupted. It will begin again")).to_be_visible()
        eventually(
            lambda: point_counts(page, ".curve") == point_counts(page, ".curve.earlier") != []
        )
        server.stop()
        server.settings["workers"] = 1
        server.start()
        expect(page.get_by_text("began again. This is attempt 2")).to_be_visible()
        expect(page.locator(".curve:not(.earlier)").first).to_be_attached()
        confirm(page, "Stop and keep the model")
        expect(page.get_by_text("did not go live, because its fit was stopped")).to_be_visible()
        logged = Counter(step.attempt for step in job.iterations())
        eventually(lambda: point_counts(page, ".curve.earlier") == [logged[1]])
        eventually(lambda: point_counts(page, ".curve:not(.earlier)") == [logged[2]])
        assert page.locator("main img").count() == 0

        page.get_by_role("link", name="Open version 2").click()
        expect(page.get_by_text("Version 2 · perceptron")).to_be_visible()
    assert server.stop(signal.SIGINT) == 0


def test_one_button_trains_the_textbook_examples(start_server, page):
    page.goto(start_server().http_url)
    button(page, "Train the textbook examples").click()
    expect(page.locator(".badge", has_text="succeeded")).to_have_count(7, timeout=180_000)
    page.get_by_role("link", name="textbook-nine-points-ovr:1").click()
    expect(page.locator(".legend").first).to_contain_text("ambiguous")
    expect(page.locator(".plane")).to_have_count(3)


def test_the_slider_replays_each_update(server, client, page, name):
    job = client.submit(name, *THREE_POINTS, "perceptron", {"trace": "update"})
    job.result()
    page.goto(f"{server.http_url}/#/jobs/{job.id}")
    expect(page.locator(".replay")).to_contain_text("Fitted · -1 vs 1: w = (1, 1), b = -3")
    slider = page.get_by_role("slider")
    for text in [
        "(1, 1), b = -3",
        "(2, 2), b = -2",
        "(3, 3), b = -1",
        "(0, 0), b = -2",
        "(1, 1), b = -1",
    ]:
        slider.press("ArrowLeft")
        expect(page.locator(".replay")).to_contain_text(text)
    expect(page.locator(".ring")).to_be_attached()


def test_a_long_log_is_drawn_before_all_of_it_has_come(server, client, page, name):
    job, held = submit_long_trace(client, name), []
    page.route(re.compile(r"/log\?after=[1-9]"), lambda route: held.append(route), times=1)
    page.goto(f"{server.http_url}/#/jobs/{job.id}")
    expect(page.get_by_text(f"of {job.status.last_sequence:,} read")).to_be_visible()
    expect(page.locator(".curve").first).to_be_attached()
    eventually(lambda: page.title() and held)[0].continue_()  # asking the page runs its handlers
    expect(page.get_by_role("slider")).to_have_attribute("max", str(job.status.last_sequence))


def test_a_plane_is_drawn_where_its_margin_is_zero(server, page):
    page.goto(f"{server.http_url}/health")
    axes = [
        {"range": [0, 10], "shift": 5, "factor": 0.5},
        {"range": [0, 100], "shift": 0, "factor": 0.1},
    ]
    plane = {"weights": [2, -1], "bias": 3}  # (x - 5) - y / 10 + 3
    script = "async given => (await import('/static/charts/geometry.js')).section(...given)"
    assert page.evaluate(script, [plane, axes]) == [[2, 0], [10, 80]]


def test_a_chart_reads_out_points_and_zooms(server, client, page, name):
    job = client.submit(name, [[0, 0], [5, 5], [9, 9]], ["a", MARKUP, "a"], "knn", {"k": 1})
    job.result()
    page.goto(f"{server.http_url}/#/jobs/{job.id}")
    marker = page.locator(".picture .markers").nth(1)
    marker.hover()
    expect(page.locator(".tip")).to_have_text(f"{MARKUP}5 · 5")
    box = marker.bounding_box()
    page.mouse.move(box["x"] - 30, box["y"] - 30)
    page.mouse.down()
    page.mouse.move(box["x"] + 40, box["y"] + 40)
    page.mouse.up()
    zero = page.locator(".picture").get_by_text("0", exact=True)
    expect(zero).to_have_count(0)
    page.locator(".picture").dblclick()
    expect(zero).to_have_count(2)


def test_a_model_shows_names_as_text_and_answers_a_record(server, client, page, name):
    table = pd.DataFrame(
        {MARKUP: [1.0, 2, 8, 9] * 5, "<b>town": ["<i>", "<i>", "Oslo", "Oslo"] * 5}
    )
    client.train(name, table, [MARKUP, MARKUP, "far", "far"] * 5, "perceptron", validation=0.2)
    page.goto(f"{server.http_url}/#/models/{name}/details")
    expect(page.locator(".confusion")).to_contain_text(MARKUP)
    expect(card(page, "Heaviest features")).to_contain_text("<b>town=<i>")
    assert page.locator("main img, main b, main i").count() == 0
    page.get_by_role("link", name="Try a record").click()
    page.get_by_role("textbox", name=MARKUP).fill("1")
    page.get_by_label("<b>town").fill("<i>")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_have_text(MARKUP)
    expect(card(page, "The answer")).to_contain_text("<b>town = <i>")
    assert page.locator("main img, main b, main i").count() == 0


def test_a_page_reads_a_reply_as_the_event_stream_spells_it(server, client, call, page, name):
    x, y = blobs(classes=2)
    options = {"validation": 0.3, "search": {"c": [1, 2]}, "decide": {"threshold": 0.4}}
    job_id = client.train(name, x, y == 1, tags={"a": "b"}, **options).job_id
    page.goto(server.http_url)
    expect(page.get_by_role("heading", name="Models")).to_be_visible()
    script = "async job_id => (await import('/static/server/calls.js')).call('GetJob', { job_id })"
    read = page.evaluate(script, job_id)["job"]
    expected = document(call("GetJob", job_id=job_id).job)
    read, expected = leaves(read), leaves(expected)
    assert read.keys() == expected.keys()
    assert not {k: (v, read[k]) for k, v in expected.items() if read[k] != pytest.approx(v)}


@pytest.mark.slow
def test_ten_tabs_follow_one_job(server, client, page, name):
    job = running(submit_restless_line(client, name))
    tabs = [page, *(page.context.new_page() for _ in range(9))]
    for tab in tabs:
        tab.goto(f"{server.http_url}/#/jobs/{job.id}")
    button(tabs[-1], "Cancel").click()
    confirm(tabs[-1], "Cancel the fit")
    for tab in tabs:
        expect(tab.get_by_text("No model was kept")).to_be_visible()


def test_signing_in_once_serves_every_tab_and_keeps_the_token_out_of_addresses(guarded, page):
    addresses = []
    page.context.on("request", lambda request: addresses.append(request.url))
    page.goto(guarded.http_url)
    for token, shown in [
        ("wrong", "does not know this token"),
        ("secret-predict", "no models here"),
    ]:
        sign_in(page, token)
        expect(page.get_by_text(shown)).to_be_visible()
    other = page.context.new_page()
    other.goto(f"{guarded.http_url}/#/jobs")
    expect(other.get_by_role("alert")).to_contain_text("needs a token with a wider scope")
    button(other, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert not any("secret" in address for address in [*addresses, page.url])


@pytest.mark.parametrize(
    ("features", "drawn"),
    [(2, ".picture .plane"), pytest.param(3, ".picture canvas", marks=pytest.mark.slow)],
)
def test_the_standalone_file_draws_with_no_server(
    server, client, page, name, tmp_path, features, drawn
):
    x, y = blobs(features=features, classes=2)
    label = f"</script>{MARKUP}"
    job = client.submit(name, x, [["a", label][each] for each in y], "perceptron")
    job.result()
    with grpc.insecure_channel(server.address) as channel:
        *replies, last = TrainingServiceStub(channel).StreamIterations(
            StreamIterationsRequest(job_id=job.id)
        )
    path = tmp_path / "plot.html"
    text = render_page(
        last.outcome, [reply.iteration for reply in replies], json.dumps(job.picture())
    )
    path.write_text(text, "utf-8")
    page.context.set_offline(True)
    page.goto(path.as_uri())
    expect(page.locator(drawn).first).to_be_attached()
    expect(page.locator(".legend").first).to_contain_text(label)
    eventually(lambda: point_counts(page, ".curve") == [len(replies)])
