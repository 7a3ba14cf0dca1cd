"""What `monitor` reports, and what it leaves out."""

import asyncio
import json
from collections import Counter

import numpy as np
import pytest

import separatrix
from separatrix.wire.features import write_features
from separatrix.wire.frames import to_table
from tests.stubs import request_for
from tests.synthetic import loans
from tests.waiting import eventually


@pytest.fixture
def model(client, name):
    client.train(name, *loans(2000, 0), scale="standard", validation=0.3)
    return name


def test_usual_rows_raise_no_alarm_and_have_their_accuracy_estimated(client, model):
    rows, truth = loans(3000, 1)
    accuracy = (client.predict(model, rows) == truth).mean()
    report = client.monitor(model)
    assert report.drifted == [] and not report.answer_drift.drifted
    assert set(report.columns) == {"rate", "income", "home"}
    assert report.estimated_accuracy == pytest.approx(accuracy, abs=0.05)
    assert report.periods[-1].estimated_accuracy or report.periods[-2].estimated_accuracy
    assert "3,000 rows" in str(report) and "none found" in str(report)
    assert json.loads(json.dumps(report.to_dict()))["versions"]["1"]["rows"] == 3000


def test_a_change_is_named_within_500_rows_however_many_came_before(client, call, model):
    client.predict(model, loans(50_000, 1)[0])
    assert client.monitor(model).drifted == []
    rows = loans(500, 2)[0]
    rows["rate"] /= 100
    for start in range(0, 500, 50):
        client.predict(model, rows[start : start + 50])
    report = client.monitor(model)
    assert report.drifted == ["rate"] and report.estimated_accuracy is None
    assert report.columns["rate"].change.startswith("In the latest")
    assert call("ListHealth", names=[model]).health[0].drifted == ["rate"]


def test_the_report_the_list_and_prometheus_agree_on_a_modest_recent_change(
    client, call, plain_http, model
):
    client.predict(model, loans(50_000, 1)[0])
    assert client.monitor(model).drifted == []
    rows = loans(500, 2)[0]
    rows.loc[::10, "home"] = "boat"
    client.predict(model, rows.assign(rate=rows["rate"] + 2))
    health, report = call("ListHealth", names=[model]).health[0], client.monitor(model)
    assert health.drifted == report.drifted == ["rate", "home"]
    assert health.answers_drifted and report.answer_drift.drifted
    text, labels = plain_http.get("/metrics").text, f'{{model="{model}",version="1"}}'
    assert f"drifted_columns{labels} 2.0" in text and f"answers_drifted{labels} 1.0" in text


def test_a_fault_that_is_over_leaves_the_list_and_the_report_says_why(client, call, model):
    rows = loans(500, 1)[0]
    client.predict(model, rows.assign(income=np.nan))
    assert "latest" not in client.monitor(model).columns["income"].change
    client.predict(model, rows)
    report = client.monitor(model)
    assert report.drifted == ["income"] and not call("ListHealth", names=[model]).health[0].drifted
    assert report.columns["income"].change.endswith("The latest 500 rows do not show it.")


@pytest.mark.parametrize("role", ["candidate", "alias"])
def test_the_list_has_drift_that_the_live_version_does_not_see(
    client, call, plain_http, model, role
):
    rows, labels = loans(2000, 0)
    other = client.train(
        model, rows.assign(rate=rows.rate / 100), labels, scale="standard", promote="never"
    )
    client.predict(model, rows := loans(500, 1)[0])
    if role == "candidate":
        client.rollout(other, share=1)
        client.predict(model, rows)
    else:
        client.set_alias(other, "canary")
        client.predict(f"{model}@canary", rows)
    (health,) = call("ListHealth", names=[model]).health
    assert (health.version, health.drifted, health.drifted_versions) == (1, ["rate"], [2])
    assert health.answers_drifted and health.estimated_accuracy > 0.5
    assert f'drifted_columns{{model="{model}",version="2"}} 1.0' in plain_http.get("/metrics").text
    client.end_rollout(model) if role == "candidate" else client.delete_alias(model, "canary")
    assert not call("ListHealth", names=[model]).health[0].drifted


def test_the_first_verdict_weighs_importance_as_the_report_does(client, call, name):
    x = np.random.default_rng(0).normal(size=(3000, 2))
    earlier = f"{name}-earlier"
    for model in (earlier, name):
        client.train(model, x[:2000], x[:2000, 0] > 0)
    # Importances take turns, and a verdict waits only so long. Let those of other tests finish.
    client.predict(earlier, x[2000:])
    eventually(lambda: client.monitor(earlier).columns["column 0"].importance > 0.9, 120)
    client.predict(name, x[2000:] + np.array([0, 0.5]))
    assert not call("ListHealth", names=[name]).health[0].drifted
    report = client.monitor(name)
    assert report.drifted == [] and report.columns["column 1"].effect > 0.07


def test_a_large_call_is_sampled_across_its_length(client, call, model):
    rows = loans(100_000, 1)[0]
    rows.loc[70_000:, "income"] = np.nan
    request = request_for("Predict", model=model)
    write_features(request.features, to_table(rows))
    answers = call.send("Predict", request).labels.strings
    report = client.monitor(model)
    assert report.answers == Counter(answers) and report.drifted == ["income"]
    assert report.columns["income"].window[-1] == pytest.approx(0.3, abs=0.08)


def test_versions_are_reported_apart_and_together(client, model):
    rows, labels = loans(300, 1)
    client.train(model, rows, labels == "bad", scale="standard")
    client.predict(model, rows)
    client.predict(f"{model}:1", rows.assign(home="boat")[:200])
    report = client.monitor(model)
    assert {number: own.rows for number, own in report.versions.items()} == {2: 300, 1: 200}
    assert report.rows == sum(report.answers.values()) == 500
    assert set(report.versions[2].answers) == {False, True}
    assert (report.drifted, report.versions[2].drifted) == (["home"], [])
    assert report.columns["home"].change.startswith("For version 1, ")
    alone = client.monitor(f"{model}@live")
    assert (alone.version, alone.rows, alone.drifted) == (2, 300, [])


def test_a_stream_of_updates_is_judged_though_no_version_has_many_rows(client, name):
    rows, labels = loans(1000, 0)
    client.train(name, rows, labels, "naive_bayes")
    for seed in range(1, 13):
        rows, labels = loans(20, seed)
        client.update(name, rows, labels)
        client.predict(name, rows.assign(income=np.nan))
    report = client.monitor(name)
    assert (report.rows, len(report.versions), report.drifted) == (240, 12, ["income"])
    assert not any(own.drifted for own in report.versions.values())
    assert "12 versions were called" in report.notes[-1]


def test_only_predictions_are_traffic(client, call, model):
    rows, labels = loans(5, 1)
    client.evaluate(model, rows, labels)
    client.explain(model, rows)
    records = {"records": rows.to_dict("records")}
    assert call("Predict", model=model, features=records, unmonitored=True).labels.strings
    call.refusal("Predict", model=model, features={"rows": [[1], [1, 2]]}, unmonitored=True)
    report = client.monitor(model)
    assert (report.calls, report.versions, report.latency) == (0, {}, None)


def test_streams_and_the_inference_protocol_are_counted(client, call, name):
    x = np.random.default_rng(0).normal(size=(400, 2))
    client.train(name, x, np.arange(400) % 200, "nearest_centroid")
    many = {"rows": np.tile(x, (6, 1)).tolist()}
    asked = [request_for("PredictStream", model=name, features=many, scores=True)] * 2
    assert len(list(call.send("PredictStream", iter(asked)))) > 2  # so each came in parts
    tensor = {"name": "x", "datatype": "FP64", "shape": [1, 2]}
    call("ModelInfer", model_name=name, inputs=[tensor | {"contents": {"fp64_contents": [0, 1]}}])
    call.refusal("ModelInfer", model_name=name, inputs=[tensor])
    report = client.monitor(name)
    assert (report.calls, report.rows, report.errors) == (4, 4801, {"INVALID_INPUT": 1})
    assert sum(report.answers.values()) == 4801 and report.drifted == []


def test_a_regression_has_drift_but_no_classes(server, client, name):
    x = np.random.default_rng(0).normal(size=(600, 2))
    client.train(name, x, x @ [3.0, 1.0], "linear_regression")
    client.predict(name, x + np.array([5, 0]))
    client.predict(name, x[:1])

    async def monitor():
        async with separatrix.AsyncClient(server.address) as other:
            return await other.monitor(name)

    report = asyncio.run(monitor())
    assert (report.rows, report.answers, report.confidence) == (601, {}, None)
    assert report.drifted == ["column 0"] and report.answer_drift.drifted


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "logistic", "abstain": {"below": 0.7}},
        {"algorithm": "lda", "calibrate": True, "decide": {"threshold": 0.2}},
        {"algorithm": "decision_tree", "params": {"max_depth": 3}},
    ],
    ids=lambda options: options["algorithm"],
)
def test_confidence_is_known_when_only_labels_are_asked_for(client, name, options):
    rows, labels = loans(400, 0)
    client.train(name, rows, labels, scale="standard", **options)
    client.predict(name, rows)
    report, answer = client.monitor(name), client.classify(name, rows, probabilities=True)
    answered = answer.probabilities[np.arange(400), np.searchsorted(answer.classes, answer.labels)]
    assert report.confidence == pytest.approx(answered.mean())
    assert report.unsure_rows == answer.unsure.sum()


@pytest.mark.parametrize("hours", [0, -1, float("nan")])
def test_a_window_must_have_a_length(client, model, hours):
    with pytest.raises(separatrix.InvalidArgument, match="hours must be above 0"):
        client.monitor(model, hours)
