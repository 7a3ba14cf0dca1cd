"""The series by model and version, and the alerts and panels that read them."""

import re
from pathlib import Path

import httpx
import pytest

from separatrix import SeparatrixError
from tests.synthetic import loans
from tests.textbook import THREE_POINTS
from tests.waiting import eventually
from tests.web.test_metrics import DEPLOY, promtool, queries, samples, total


@pytest.fixture
def metrics(http, client, name):
    """Version 1 has had usual rows and feedback, and version 2 a changed unit and an error."""
    rows, labels = loans(600, 0)
    client.train(name, rows, labels, scale="standard", validation=0.3)
    client.predict(name, rows, ids=range(600))
    client.feedback(name, range(600), labels)
    client.set_alias(f"{name}:1", "earlier")  # or other tests' versions could crowd it out
    client.train(name, rows, labels, scale="standard", validation=0.3)
    client.predict(name, rows.assign(rate=rows.rate / 100))
    with pytest.raises(SeparatrixError):
        client.predict(name, rows[["rate"]])
    client.monitor(name)  # which writes the counts at once

    def with_feedback():
        text = http.get("/metrics").text
        return total(text, "separatrix_model_observed_rows", model=name) == 600 and text

    return eventually(with_feedback)


def test_the_series_tell_each_versions_story_and_are_all_that_is_asked_for(metrics, name):
    def value(series, version, **labels):
        return total(metrics, f"separatrix_model_{series}", model=name, version=version, **labels)

    assert [value(each, "2") for each in ("calls_total", "rows_total", "errors_total")] == [
        2,
        600,
        1,
    ]
    assert value("latency_seconds_bucket", "2", le="+Inf") == 1
    assert (value("drifted_columns", "1"), value("drifted_columns", "2")) == (0, 1)
    assert value("column_drift", "2", column="rate") > 0.5
    assert (
        0 < value("estimated_accuracy", "1") == pytest.approx(value("expected_accuracy", "1"), 0.1)
    )
    asked = " ".join([*queries("models"), (DEPLOY / "alerts.yml").read_text()])
    given = {each.name for each in samples(metrics) if each.labels.get("model") == name}
    assert set(re.findall(r"(?<!:)separatrix_model_\w+", asked)) <= given
    promtool("check", "metrics", text=metrics)


@pytest.mark.slow
def test_over_a_hundred_live_models_hide_neither_each_other_nor_an_old_version(start_server):
    server, names = start_server(), [f"m{number}" for number in range(110)]
    with server.client() as client:
        for model in ("m0", *names):
            client.train(model, *THREE_POINTS, "perceptron")
        for model in ("m0:1", *names):
            client.predict(model, THREE_POINTS[0])

    def rows():
        text = httpx.get(f"{server.http_url}/metrics", trust_env=False).text
        return total(text, "separatrix_model_rows_total")

    eventually(lambda: rows() == 3 * 111)


def test_the_alerts_fire_when_they_should():
    promtool("check", "rules", "--lint-fatal", DEPLOY / "alerts.yml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))
