"""Trying a record, in a real browser."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from separatrix import InvalidArgument
from tests.servers import environment
from tests.textbook import blobs
from tests.web.browser.steps import button, card, share_in

pytestmark = pytest.mark.slow

TYPED = {"rate": "5%", "height": "112,5", "mass": "12kg", "seen": "2024-03-05 14:30", "town": "O'B"}


@pytest.fixture(scope="module")
def spelled(client):
    """A model that was trained on text as people type it."""
    rng = np.random.default_rng(0)
    rate, height, mass, hour = rng.integers(1, 24, (4, 400))
    table = {
        "rate": [f"{each}%" for each in rate],
        "height": [f"{100 + each},5" for each in height],
        "mass": [f"{each}kg" for each in mass],
        "seen": [f"2024-03-{1 + at % 9:02} {each:02}:30" for at, each in enumerate(hour)],
        "town": rng.choice(["O'B", "Oslo"], 400).tolist(),
    }
    noisy = rate + height + mass + hour + rng.normal(size=400) * 15
    labels = np.where(noisy > 48, "high", "low")
    client.train("spelled", table, labels, scale="standard", abstain={"below": 0.999})
    return "spelled"


def type_record(page, record):
    for column, text in record.items():
        page.get_by_label(column, exact=True).fill(text)
    page.keyboard.press("Enter")


def best_probability(page):
    return share_in(card(page, "The answer").locator(".amount").first)


def test_what_is_typed_gets_the_clients_answer_and_reasons(server, client, page, spelled):
    page.goto(f"{server.http_url}/#/models/{spelled}/record")
    type_record(page, TYPED)
    answer, why = client.classify(spelled, [TYPED], top=2), client.explain(spelled, [TYPED])
    expect(page.locator(".answer")).to_have_text(answer.labels[0])
    assert answer.top_probabilities[0, 0] == best_probability(page)
    expect(card(page, "The answer").locator(".badge")).to_have_text("unsure")
    reasons = sorted(zip(why.columns, why.contributions[0], strict=True), key=lambda r: -abs(r[1]))
    expect(page.locator(".bars:has(.sides) li")).to_have_text(
        [f"{column} = {TYPED[column]}{value:+.3g}" for column, value in reasons]
    )

    page.get_by_label("mass").fill("abc")
    expect(page.locator(".answer")).to_have_count(0)
    page.keyboard.press("Enter")
    with pytest.raises(InvalidArgument, match="'abc' is not a number"):
        client.predict(spelled, [TYPED | {"mass": "abc"}])
    expect(page.get_by_role("alert")).to_contain_text("'abc' is not a number")
    page.get_by_label("mass").fill("3")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_calls_to_copy_give_the_same_answer_and_a_trial_is_not_traffic(
    server, client, page, spelled
):
    calls = client.monitor(spelled).calls
    page.goto(f"{server.http_url}/#/models/{spelled}/record")
    type_record(page, TYPED)
    label, shown = page.locator(".answer").inner_text(), best_probability(page)
    assert client.monitor(spelled).calls == calls

    def run(program, block):
        command = [program, "-c", page.get_by_label(block, exact=True).inner_text()]
        variables = environment() | {"no_proxy": "*"}
        return subprocess.run(command, env=variables, capture_output=True, check=True).stdout

    assert json.loads(run("sh", "With curl"))["topProbabilities"][0] == shown
    assert run(sys.executable, "In Python").decode().splitlines()[0] == label


def test_text_and_focus_outlast_a_promotion_and_a_change_of_version(server, client, page, name):
    table = {"size": [1.0, 2, 8, 9], "age": [3.0, 4, 3, 4]}
    client.train(name, table, list("aabb"))
    page.goto(f"{server.http_url}/#/models/{name}/record")
    type_record(page, {"age": "3", "size": "19"})
    expect(page.locator(".answer")).to_have_text("b")
    page.keyboard.press("ArrowLeft")
    client.train(name, {"town": list("xyxy")} | table, list("bbaa"))
    expect(page.get_by_label("town")).to_be_visible()
    expect(page.locator(".answer")).to_have_count(0)
    page.keyboard.type("5")
    expect(page.get_by_label("size")).to_have_value("159")

    page.get_by_label("Version", exact=True).select_option("1")
    expect(page.get_by_label("town")).to_have_count(0)
    for tab in ("Details", "Try a record"):
        page.get_by_role("link", name=tab).click()
    expect(page.get_by_label("size")).to_have_value("159")


@pytest.mark.parametrize("named", [True, False])
def test_a_wide_row_is_pasted_in_any_usual_form(server, client, page, name, named):
    x, y = blobs(400, features=180, classes=2, distance=0.1)
    x = x.round(2)
    table = pd.DataFrame(x).add_prefix("f, ")
    client.train(name, table if named else x, y, params={"c": 0.01})
    forms = [
        lambda row: json.dumps(x[row].tolist()),
        lambda row: json.dumps(x[[row]].tolist()),
        lambda row: str(x[row]),
        lambda row: table[row : row + 1].to_csv(index=False, header=False),
        lambda row: table[row : row + 1].to_csv(index=False, header=False, sep="\t"),
        lambda row: table[row : row + 1].to_csv(index=False, sep=";"),
    ]
    if named:
        forms += [
            lambda row: table.iloc[row].to_json(),
            lambda row: table.iloc[[row], ::-1].assign(label="x").to_csv(index=False),
        ]
    page.goto(f"{server.http_url}/#/models/{name}/record")
    for row, form in enumerate(forms):
        page.get_by_role("textbox").fill(form(row))
        button(page, "Predict").click()
        assert client.predict_proba(name, x[[row]]).max() == best_probability(page)
    page.get_by_role("textbox").fill("1, 2, 3")
    button(page, "Predict").click()
    expect(page.get_by_role("alert")).to_contain_text("3 values, and this version takes 180")


def test_what_is_pasted_is_sent_as_it_was_written(server, client, page, name):
    shops = [2**53, 2**53 + 1]  # one number to JavaScript
    table = {"note": ["[new] a", "b"] * 10, "shop": shops * 10}
    client.train(name, table, ["even", "odd"] * 10, columns={"shop": "category"})
    page.goto(f"{server.http_url}/#/models/{name}/record")
    button(page, "Paste").click()

    def paste(text):
        page.get_by_role("textbox").fill(text)
        button(page, "Predict").click()

    record = {"note": "[new] a", "shop": shops[1]}
    for text in (json.dumps(record), json.dumps([*record.values()]), f"[new] a,{shops[1]}"):
        paste(text)
        assert client.predict_proba(name, [record]).max() == best_probability(page)
        for block in ("With curl", "In Python"):
            pattern = re.compile(rf'"\[new\] a", ?"shop": ?"?{shops[1]}')
            expect(page.get_by_label(block, exact=True)).to_contain_text(pattern)
    paste("['b', 1]")
    expect(page.get_by_role("alert")).to_contain_text("This is not JSON")
