"""The textbook figures, through the RPCs, with default parameters."""

import numpy as np
import pytest

from tests.textbook import NINE_POINT_QUERIES, NINE_POINTS, THREE_POINTS

UPDATES = [
    (0, [3, 3], 1),
    (2, [2, 2], 0),
    (2, [1, 1], -1),
    (2, [0, 0], -2),
    (0, [3, 3], -1),
    (2, [2, 2], -2),
    (2, [1, 1], -3),
]
# Each plane's w, b, updates and epochs.
PLANES = {
    "ovr": {
        "1 vs rest": ([-1180, 710], -9654, 57_746, 33_334),
        "2 vs rest": ([-435, 85], 20204, 133_092, 51_640),
        "3 vs rest": ([375, -365], 0, 22, 12),
    },
    "ovo": {
        "1 vs 2": ([1180, -710], 9654, 57_746, 33_334),
        "1 vs 3": ([335, -225], 1, 15, 8),
        "2 vs 3": ([155, -125], -1, 9, 6),
    },
}


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_three_points_take_seven_updates(client, name, form):
    job = client.submit(name, *THREE_POINTS, "perceptron", {"form": form, "trace": "update"})
    steps = [step for step in job.iterations() if step.row is not None]
    assert [(step.row, list(step.weights), step.bias) for step in steps] == UPDATES
    assert [step.metrics["epoch"] for step in steps] == [1, 1, 2, 3, 4, 4, 5]
    model = job.result()
    assert model.converged and model.metrics["epochs"] == 6
    assert (model.arrays["weights"].tolist(), model.arrays["bias"].tolist()) == ([[1, 1]], [-3])
    if form == "dual":
        assert model.arrays["alpha"].tolist() == [[2, 0, 5]]


@pytest.mark.parametrize("multiclass", ["ovr", "ovo"])
def test_nine_points_give_the_textbook_planes(client, name, multiclass):
    job = client.submit(name, *NINE_POINTS, "perceptron", {"multiclass": multiclass})
    last = {step.part: step.metrics for step in job.iterations()}
    model = job.result()
    found = {
        part: (w.tolist(), b, last[part]["updates"], last[part]["epochs"])
        for part, w, b in zip(
            PLANES[multiclass], model.arrays["weights"], model.arrays["bias"], strict=True
        )
    }
    assert model.converged and found == PLANES[multiclass]
    answer = client.classify(name, NINE_POINT_QUERIES)
    assert answer.labels.tolist() == [1, 2, 3]
    assert answer.ambiguous.tolist() == [multiclass == "ovr"] * 3


@pytest.mark.parametrize(("algorithm", "params"), [("nearest_centroid", {}), ("knn", {"k": 1})])
def test_nine_points_by_distance(client, name, algorithm, params):
    model = client.train(name, *NINE_POINTS, algorithm, params)
    answer = client.classify(name, NINE_POINT_QUERIES)
    assert answer.labels.tolist() == [1, 1, 3] and not answer.ambiguous.any()
    if algorithm == "nearest_centroid":
        assert np.allclose(model.arrays["centroids"], [[80, 150], [60, 100], [320 / 3, 280 / 3]])


def test_an_rbf_perceptron_solves_xor(client, name):
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [False, True, True, False]
    assert client.train(name, x, y, "perceptron").stop_reason == "not_separable"
    assert client.train(name, x, y, "perceptron", {"form": "dual", "kernel": "rbf"}).converged
    assert client.predict(name, x).tolist() == y


def test_least_squares(client, name):
    x, y = [[1], [2], [3], [4], [5]], [2.5, 4.8, 6.9, 9.1, 11.2]
    arrays = client.train(name, x, y, "linear_regression").arrays
    assert (arrays["weights"][0, 0], arrays["bias"][0]) == pytest.approx((2.17, 0.39))
    assert client.predict(name, [[6]]) == pytest.approx([13.41])
    assert client.evaluate(name, x, y).metrics["r2"] > 0.999
