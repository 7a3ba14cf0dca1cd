import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from separatrix import SeparatrixError
from tests.textbook import THREE_POINTS, running
from tests.waiting import eventually
from tests.web.fits import submit_restless_line

DEPLOY = Path(__file__).parents[2] / "deploy"


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(text, name, **labels):
    return sum(
        s.value for s in samples(text) if s.name == name and labels.items() <= s.labels.items()
    )


def promtool(*arguments, text=None):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool")
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def while_fitting(http, client, name):
    """The metrics while a fit runs, and the losses that it has logged."""
    job = running(submit_restless_line(client, name))
    text = http.get("/metrics").text
    job.cancel()
    return text, [step.metrics["loss"] for step in job.iterations()]


def queries(name):
    board = json.loads((DEPLOY / f"grafana/dashboards/{name}.json").read_text())
    return [target["expr"] for panel in board["panels"] for target in panel["targets"]]


def test_promtool_accepts_the_metrics(while_fitting):
    promtool("check", "metrics", text=while_fitting[0])


def test_promtool_accepts_the_configuration_and_the_queries(tmp_path):
    promtool("check", "config", "--syntax-only", DEPLOY / "prometheus.yml")
    asked = [re.sub(r"\$\w+", "1m", query) for query in queries("separatrix") + queries("models")]
    rules = [{"record": f"r{number}", "expr": query} for number, query in enumerate(asked)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "g", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_every_series_that_grafana_asks_for_exists(while_fitting):
    found = samples(while_fitting[0])
    for query in queries("separatrix"):
        [name] = re.findall(r"separatrix_\w+", query)
        labels = set(re.findall(r"\b(method|code|state|slot|le)\b", query))
        assert any(s.name == name and labels <= set(s.labels) for s in found), query


def test_a_running_fit_shows_its_loss_but_not_its_name(while_fitting, name):
    text, losses = while_fitting
    assert total(text, "separatrix_running_jobs") == 1
    assert total(text, "separatrix_fit_loss") in losses
    assert name not in text


def test_a_fit_has_its_slot_whatever_a_process_has_been_asked_before(http, client, name):
    def slots():
        found = samples(http.get("/metrics").text)
        return [int(s.labels["slot"]) for s in found if s.name == "separatrix_fit_loss"]

    seen = []
    for _ in range(2):
        job = running(submit_restless_line(client, name))
        seen += slots()
        job.cancel()
        eventually(lambda: not slots())
    assert seen == [seen[0], (seen[0] + 1) % 64]


def test_calls_errors_and_rows_are_counted(http, client, name):
    client.train(name, *THREE_POINTS, "perceptron")
    before = http.get("/metrics").text
    client.predict(name, THREE_POINTS[0])
    with pytest.raises(SeparatrixError):
        client.predict(f"{name}:2", THREE_POINTS[0])
    after = http.get("/metrics").text

    def rise(series, **labels):
        return total(after, series, **labels) - total(before, series, **labels)

    assert rise("separatrix_predicted_rows_total") == 3
    assert rise("separatrix_calls_total", method="Predict", code="OK") == 1
    assert rise("separatrix_calls_total", method="Predict", code="NOT_FOUND") == 1
    assert rise("separatrix_call_duration_seconds_count", method="Predict") == 2


def test_the_queue_is_measured(guarded, http_of):
    http = http_of(guarded, "secret-predict")
    before = total(http.get("/metrics").text, "separatrix_queued_jobs")
    with guarded.client(token="secret-train") as client:
        submit_restless_line(client, "queued")
    assert total(http.get("/metrics").text, "separatrix_queued_jobs") == before + 1


@pytest.mark.slow
def test_one_port_shows_what_every_process_does(start_server, http_of):
    server = start_server(processes=2, workers=2)
    http = http_of(server)
    eventually(lambda: total(http.get("/metrics").text, "separatrix_workers") == 2)
    tag = http.get("/api/stamp").json()["stamp"]
    for _ in range(8):  # each connection goes to either process
        with server.client() as client:
            client.train("shared", *THREE_POINTS, "perceptron")
        before, tag = tag, http.get("/api/stamp").json()["stamp"]
        assert tag != before
    assert total(http.get("/metrics").text, "separatrix_calls_total", method="Train") == 8
