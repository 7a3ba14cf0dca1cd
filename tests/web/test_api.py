from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from separatrix import SeparatrixError
from separatrix_server.web import calls
from tests.textbook import NINE_POINTS, THREE_POINTS, blobs, running
from tests.web.fits import submit_long_trace, submit_restless_line


def test_the_stamp_changes_only_with_the_store(http, client, name):
    def tag():
        return http.get("/api/stamp").json()["stamp"]

    tags = [tag()]
    assert tag() == tags[0] and 0 < http.get("/api/stamp").json()["wait_seconds"] <= 5
    job = running(submit_restless_line(client, name))
    tags.append(tag())
    job.cancel()
    tags.append(tag())
    client.train(name, *THREE_POINTS, "perceptron", promote="never")
    tags.append(tag())
    client.promote(f"{name}:1")
    assert len({*tags, tag()}) == 5


def test_many_pages_are_told_to_look_less_often(monkeypatch):
    pacer, clock = calls.Pacer(), Mock(monotonic=lambda: 100.0)
    monkeypatch.setattr(calls, "time", clock)
    waits = [pacer.wait_seconds() for _ in range(80)]
    assert waits == pytest.approx([min(0.1 * page, 5) for page in range(1, 81)])
    clock.monotonic = lambda: 106.0
    assert pacer.wait_seconds() == pytest.approx(0.1)


@pytest.mark.parametrize(("features", "weights"), [(3, 3), (4, 0)])
def test_a_long_log_comes_as_json_in_pieces_with_the_weights_that_can_be_drawn(
    http, client, name, features, weights
):
    job = submit_long_trace(client, name, features)
    pieces = [http.get(f"/api/jobs/{job.id}/log", params={"after": 7}).json()]
    while pieces[-1]:
        after = pieces[-1][-1]["sequence"]
        pieces.append(http.get(f"/api/jobs/{job.id}/log", params={"after": after}).json())
    events = [event for piece in pieces for event in piece]
    assert [event["sequence"] for event in events] == [*range(8, job.status.last_sequence + 1)]
    assert max(map(len, pieces)) <= 10_000 < len(events)
    last = next(job.iterations(after=job.status.last_sequence - 1))
    assert (events[-1]["row"], events[-1]["metrics"]) == (last.row, last.metrics)
    assert events[-1]["weights"] == last.weights[:weights].tolist()


def test_the_heaviest_features_are_the_largest_weights_by_name(http, client, name):
    x, y = blobs(features=20)
    table = pd.DataFrame(x).add_prefix("f").assign(town=np.array(["Oslo", "Rome", "Bern"])[y])
    planes = client.train(name, table, y, "perceptron", {"multiclass": "ovo"}).arrays["weights"]
    path = f"/api/versions/{name}/features"
    for (low, high), weights in zip([(0, 1), (0, 2), (1, 2)], planes, strict=True):
        for towards, against, sign in ((high, low, 1), (low, high, -1)):
            found = http.get(path, params={"towards": towards, "against": against}).json()
            ranked = found["heaviest"]["features"]
            assert [abs(w) for _, w in ranked] == sorted(abs(weights), reverse=True)[:12]
            assert ranked[0][1] == sign * weights[int(ranked[0][0].removeprefix("f"))]
    assert found["choices"][-1] == ["Bern", "Oslo", "Rome"]
    assert http.get(path, params={"towards": 3}).status_code == 400


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("algorithm", ["logistic", "lda", "linear_svm", "naive_bayes"])
def test_a_positive_weight_speaks_for_the_class_that_is_named(
    http, client, name, algorithm, classes
):
    y = np.arange(90) % classes
    x = 4 * np.eye(classes)[y] + np.random.default_rng(0).integers(2, size=(90, classes))
    params = {"distribution": "multinomial"} if algorithm == "naive_bayes" else {}
    client.train(name, x, y, algorithm, params)
    found = http.get(f"/api/versions/{name}/features", params={"towards": 1}).json()["heaviest"]
    assert found["positive"] == "“1”"
    assert [feature for feature, weight in found["features"] if weight > 0] == ["column 1"]


def test_the_picture_of_a_deleted_version_keeps_its_points(client, name):
    job = client.submit(name, *NINE_POINTS, "perceptron")
    job.result()
    client.train(name, *NINE_POINTS, "lda")
    client.delete(f"{name}:1")
    assert (job.picture()["points"], job.picture()["regions"]) == (NINE_POINTS[0], None)


def test_the_sample_goes_with_its_job(client, name):
    job = client.submit(name, *NINE_POINTS, "perceptron")
    job.result()
    job.picture()
    client.prune(name, older_than_days=0)
    with pytest.raises(SeparatrixError, match="no job"):
        job.picture()
