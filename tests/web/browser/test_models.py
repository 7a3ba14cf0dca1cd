"""What the pages say of a model, in a real browser."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.servers import Server
from tests.textbook import blobs
from tests.waiting import eventually
from tests.web.browser.steps import button, card, pixels_of, share_in, sign_in, tile, train_versions
from tests.web.fits import MARKUP

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).parents[2] / "production/fixtures/format-1"
LONG = "a_label_that_is_very_long_and_has_no_space_in_it_at_all_number_"
# What sticks out of the window or of its card, or has its text cut off.
OUT_OF_REACH = """() => [...document.querySelectorAll("body *:not(svg *, .unseen, plotly-chart *)")]
  .filter((each) => {
    const box = (each.parentElement.closest(".card") ?? document.body).getBoundingClientRect();
    const { right, width } = each.getBoundingClientRect();
    return width && (right > box.right + 1 || getComputedStyle(each).textOverflow == "ellipsis");
  })
  .map((each) => each.outerHTML.slice(0, 120))"""
# Text with less than the contrast of 4.5 that WCAG 2 asks for. A canvas lays the colours over each
# other, as the page does.
ILLEGIBLE = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (colours) => {
    for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((value) =>
      value <= 10 ? value / 255 / 12.92 : ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (each) =>
    each ? [...behind(each.parentElement), getComputedStyle(each).backgroundColor] : [];
  return [...document.querySelectorAll("body *:not(noscript, option)")]
    .filter((each) => [...each.childNodes].some((node) => node.data?.trim()))
    .filter((each) => {
      const ink = getComputedStyle(each)[each instanceof SVGElement ? "fill" : "color"];
      const ratio = luminance(behind(each)) / luminance([ink]);
      return Math.max(ratio, 1 / ratio) < 4.5;
    })
    .map((each) => each.outerHTML.slice(0, 120));
}"""
CONTROLS = ":is(a, button, input, select, textarea, summary, .chart, .scroll):not(:disabled)"
HAS_OUTLINED_FOCUS = (
    "c => c === document.activeElement && getComputedStyle(c).outlineStyle != 'none'"
)


def test_drift_and_a_fall_in_accuracy_show_in_the_list_and_on_the_page(server, client, page, name):
    x, y = blobs(3000, classes=2, distance=0.8)
    table = pd.DataFrame(x, columns=[MARKUP, "b", "c", "d"])
    client.train(name, table[:2000], y[:2000], validation=0.3)
    page.goto(f"{server.http_url}/#/models/{name}")
    expect(page.get_by_text("No calls in the last 24 hours")).to_be_visible()

    sent, ids = table[2000:].assign(**{MARKUP: x[2000:, 0] + 30}), np.arange(1000)
    accuracy = np.mean(client.predict(name, sent, ids=ids) == y[2000:])
    client.feedback(name, ids, y[2000:])
    assert accuracy == share_in(tile(page, "Observed accuracy"))
    expect(tile(page, "Rows answered")).to_have_text("1,000")
    drifted = card(page, "1 of 4 columns drifted").locator(".panel").first
    expect(drifted.get_by_role("heading")).to_have_text(MARKUP)
    expect(drifted.locator("li").last).to_contain_text("→ 100%")
    expect(page.get_by_label("Rows over time").locator(".layer")).to_be_attached()
    page.get_by_label("Rows over time").press("ArrowRight")
    expect(page.locator(".tip")).to_contain_text("1,000")
    assert page.locator("main img").count() == 0

    page.goto(f"{server.http_url}/#/models?search={name}")
    row = page.get_by_role("row").nth(1)
    expect(row.locator(".badge")).to_contain_text(["Accuracy has fallen", "Inputs have drifted"])
    expect(row).to_contain_text("1,000")


def test_drift_that_only_a_candidate_sees_is_said_to_be_the_candidates(server, client, page, name):
    x, y = blobs(2000, classes=2)
    client.train(name, x, y)
    client.train(name, x + np.array([30, 0, 0, 0]), y, promote="never")
    client.rollout(f"{name}:2", share=0.5)
    client.predict(name, x, ids=np.arange(2000))
    page.goto(f"{server.http_url}/#/models?search={name}")
    expect(page.locator(".warning").first).to_have_text("Inputs have driftedcolumn 0, in version 2")
    page.get_by_role("link", name=name).click()
    expect(page.locator(".notice")).to_contain_text("Inputs have drifted: column 0")
    page.get_by_label("Versions").select_option("1")
    expect(page.locator(".notice")).to_contain_text("No warnings")


def test_the_worst_pair_of_nineteen_classes_is_seen_at_a_glance(server, client, page, name):
    y = np.arange(760) % 19
    x = np.column_stack([np.where(y == 17, 3, y), np.arange(760) / 1e6])  # 17 looks like 3
    client.train(name, x, [f"class {each:02}" for each in y], "lda", validation=0.5)
    page.goto(f"{server.http_url}/#/models/{name}/details")
    worst = card(page, "Commonest mistakes").get_by_role("row").nth(1).get_by_role("cell")
    truth, answer = worst.nth(0).inner_text(), worst.nth(1).inner_text()
    assert {truth, answer} == {"class 03", "class 17"}
    assert f"{truth}, answered as {answer}" in page.locator(".worst").get_attribute("title")
    assert page.locator(".confusion td").count() == 19 * 19
    assert not page.evaluate(OUT_OF_REACH)


@pytest.mark.parametrize(("classes", "multiclass"), [(2, "ovr"), (60, "ovr"), (4, "ovo")])
def test_a_weight_says_which_class_it_favours(server, client, page, name, classes, multiclass):
    names = [f"c{each:02}" for each in range(classes)]
    table = pd.DataFrame(np.tile(np.eye(classes), (3, 1)), columns=names).add_prefix("sign of ")
    client.train(name, table, names * 3, "perceptron", {"multiclass": multiclass})
    page.goto(f"{server.http_url}/#/models/{name}/details")
    heaviest = card(page, "Heaviest features")
    if classes > 2:
        heaviest.get_by_label("Class", exact=True).select_option(names[-1])
    expect(heaviest.locator(".legend li:has(.positive)")).to_have_text(f"Towards “{names[-1]}”")
    expect(heaviest.locator(".bars li", has_text="+")).to_contain_text([f"sign of {names[-1]}"])
    if multiclass == "ovo":
        heaviest.get_by_label("Against class").select_option("c02")
        expect(heaviest.locator(".legend li:has(.negative)")).to_have_text("Towards “c02”")
        expect(heaviest.locator(".bars li", has_text="-")).to_contain_text(["sign of c02"])


def test_what_auto_built_is_listed_with_its_weights(server, client, page, name):
    model = client.train(name, *blobs(200, classes=2, distance=0.5), "auto", time_budget=2)
    page.goto(f"{server.http_url}/#/models/{name}/details")
    built = card(page, "What did auto build?")
    expect(built.locator("td.main .row")).to_have_text([each.name for each in model.leaderboard])
    weights = [float(text) for text in built.locator(".weight").all_inner_texts()]
    assert weights == pytest.approx([m.weight for m in model.leaderboard if m.weight], rel=0.05)
    assert not built.locator(".scroll").count()  # it would hide the last members
    page.goto(f"{server.http_url}/#/compare/{model.job_id}")
    expect(card(page, "Curves")).to_be_visible()
    expect(card(page, "Curves")).not_to_contain_text("by fold")  # those are a member's curves


def test_a_link_to_what_was_deleted_says_so_and_leads_on(server, client, page, name):
    job = client.submit(name, *blobs(), "lda")
    job.result()
    train_versions(client, name, 1)
    page.goto(f"{server.http_url}/#/models/{name}?version=1")
    expect(card(page, "About")).to_be_visible()
    client.delete(f"{name}:1")
    expect(page.get_by_text("has no version 1. It may have been deleted")).to_be_visible()
    page.get_by_role("link", name="See the versions that it has").click()
    expect(card(page, "Versions").locator("tbody a")).to_have_text(["Version 2"])
    page.goto(f"{server.http_url}/#/jobs/{job.id}")
    expect(page.get_by_text(f"Version 1 of {name} has since been deleted")).to_be_visible()
    expect(page.get_by_role("link", name="Open version")).to_have_count(0)
    client.delete(name)
    expect(page.get_by_role("alert")).to_contain_text("deleted with its model")
    expect(page.get_by_role("link", name="All jobs")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name=f"There is no model {name}")).to_be_visible()


@pytest.fixture
def long_named(client, name):
    """A drifting model in a rollout, all of whose names are long."""
    name += f"-{LONG}"
    x, y = blobs(300, features=1, classes=3)
    table, labels = {LONG: x[:, 0]}, [f"{LONG}{each}" for each in y]
    for _ in range(2):
        client.train(name, table, labels, validation=0.3, tags={LONG: LONG})
    client.rollout(f"{name}:1", shadow=True)
    client.predict(name, {LONG: x[:, 0] + 100})
    return name


def each_page(server, client, page, name):
    """Opens each page about a model in turn, and yields its path once it is drawn."""
    first, second = (version.job_id for version in client.versions(name))
    pages = {
        f"models?search={name}": ".spark",
        f"jobs?name={name}": ".tags",
        f"compare/{first},{second}": ".curve",
        f"models/{name}": ".layer",
        f"models/{name}/versions": ".score",
        f"models/{name}/details": ".sides",
        f"models/{name}/threshold": ".curve",
        f"models/{name}/record": ".fields",
        f"jobs/{first}": ".crowd",
    }
    for path, last_to_come in pages.items():
        page.goto(f"{server.http_url}/#/{path}")
        expect(page.locator(last_to_come).first).to_be_attached()
        yield path


@pytest.mark.parametrize(("theme", "is_dark"), [("light", False), ("dark", True)])
def test_all_text_is_legible_in_either_theme(server, client, page, long_named, theme, is_dark):
    page.emulate_media(color_scheme=theme)
    for path in each_page(server, client, page, long_named):
        assert not page.evaluate(ILLEGIBLE), path
    assert (pixels_of(page, page.locator("body")).mean() < 128) == is_dark


def test_the_tab_key_reaches_and_outlines_every_control(server, client, page, long_named):
    for path in each_page(server, client, page, long_named):
        controls = page.locator("main").locator(CONTROLS)
        page.locator("main").focus()
        for control in controls.all():
            page.keyboard.press("Tab")
            assert control.evaluate(HAS_OUTLINED_FOCUS), (
                path,
                control.evaluate("c => c.outerHTML"),
            )


def test_everything_is_within_reach_on_a_phone(server, client, guarded, page, long_named):
    name = long_named
    for _ in each_page(server, client, page, name):
        for width in (390, 320):
            page.set_viewport_size({"width": width, "height": 700})
            eventually(lambda: not page.evaluate(OUT_OF_REACH))  # a chart follows a frame later
    expect(page.locator(".picture text.end")).to_have_text(["…0", "…1", "…2"])

    page.goto(f"{server.http_url}/#/models/{name}/versions")
    page.get_by_role("link", name="Version 1", exact=True).click()
    expect(page.get_by_text("Version 1 · logistic")).to_be_in_viewport()
    page.goto(guarded.http_url)
    sign_in(page, "secret-admin")
    for width in (390, 320):
        page.set_viewport_size({"width": width, "height": 700})
        expect(button(page, "Sign out")).to_be_in_viewport(ratio=1)


def test_every_page_opens_on_the_first_releases_store(page, tmp_path):
    with tarfile.open(FORMAT_1 / "store.tar.gz") as archive:
        archive.extractall(tmp_path / "data", filter="data")
    with Server(tmp_path, workers=0) as server, server.client() as client:
        name, job = client.models()[0].name, client.jobs()[0]
        page.goto(f"{server.http_url}/#/models/{name}")
        for tab in ("Health", "Versions", "Details", "Threshold", "Try a record"):
            page.get_by_role("link", name=tab, exact=True).click()
            expect(page).to_have_title(f"{name} · {tab} · Separatrix")
            expect(page.get_by_text("Loading…")).to_have_count(0)
            expect(page.get_by_role("alert")).to_have_count(0)
        page.goto(f"{server.http_url}/#/jobs/{job.id}")
        expect(page.get_by_role("heading", name="Parameters")).to_be_visible()
