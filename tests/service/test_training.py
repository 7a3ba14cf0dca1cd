"""What the service does around any algorithm: labels, weights, validation and promotion."""

import numpy as np
import pytest
from sklearn import metrics

from separatrix import FailedPrecondition, InvalidArgument
from tests.textbook import blobs, noted


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["07", "7"], ["07", "7"]),
        ([False, True], [False, True]),
        ([2**53, 2**53 + 1], [2**53, 2**53 + 1]),
        ([-(2**63), 2**63 - 1], [-(2**63), 2**63 - 1]),
        ([0.0, 1.0], [0, 1]),
        (["a\0", "é"], ["a\0", "é"]),
    ],
)
def test_labels_come_back_as_they_went_in(client, name, labels, classes):
    model = client.train(name, [[0], [1]], labels, "nearest_centroid")
    for found in (model.classes, client.predict(name, [[0], [1]]).tolist()):
        assert [(type(label), label) for label in found] == [(type(c), c) for c in classes]


def test_a_class_with_no_weight_keeps_its_column(client, name):
    model = client.train(name, [[5], [9], [1]], list("ABC"), sample_weight=[1, 1, 0])
    assert model.classes == list("ABC")
    assert client.predict(name, [[1]]).tolist() == ["A"]
    assert client.predict_proba(name, [[1]])[0, 2] == 0
    client.update(name, [[1]] * 20, ["C"] * 20)
    assert client.predict(name, [[1]]).tolist() == ["C"]


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_weights_are_applied_in_full(client, name, scale):
    x, weights = [[0], [8], [7], [900]], [3, 1, 1, 0]
    client.train(name, x, list("AABB"), "nearest_centroid", sample_weight=weights, scale=scale)
    assert client.predict(name, [[5]]).tolist() == ["B"]


def test_class_weights_are_sample_weights(client, name):
    x, y = [[0]] * 4, [1, 1, 1, 0]
    for class_weight, expected in [(None, 3 / 4), ("balanced", 1 / 2), ({0: 9}, 1 / 4)]:
        client.train(name, x, y, class_weight=class_weight)
        assert client.predict_proba(name, [[0]])[0, 1] == pytest.approx(expected, abs=1e-4)


def test_an_ordinal_order_is_given_and_never_guessed(client, name):
    x, y = [[0]] * 5, ["lo", "lo", "mid", "hi", "hi"]
    with pytest.raises(InvalidArgument, match="classes"):
        client.train(name, x, y, "ordinal_logistic")
    model = client.train(name, x, y, "ordinal_logistic", classes=["lo", "mid", "hi"])
    assert model.classes == ["lo", "mid", "hi"]
    assert client.predict_proba(name, [[0]])[0] == pytest.approx([0.4, 0.2, 0.4], abs=1e-4)
    assert "mae" in client.evaluate(name, x, y).metrics


def test_an_update_may_lack_a_class_or_bring_one(client, name):
    client.train(name, [[0], [10]], ["B", "C"], "nearest_centroid")
    client.update(name, [[4]], ["B"])
    for x, y in [([[1, 2]], ["B"]), ([[1]], [7])]:
        with pytest.raises(InvalidArgument):
            client.update(name, x, y)
    model = client.update(name, [[20]], ["A"])
    assert (model.version, model.rows, model.classes) == (3, 4, ["A", "B", "C"])
    assert model.arrays["centroids"].ravel().tolist() == [20, 2, 10]
    assert len(client.jobs(name)) == 3


def test_what_a_model_cannot_do_is_said(client, name):
    x, y = blobs()
    client.train(name, x, y, "perceptron")
    with pytest.raises(FailedPrecondition, match="no probabilities"):
        client.predict_proba(name, x)
    with pytest.raises(FailedPrecondition, match="lda"):
        client.transform(name, x)
    client.train(name, x, y, "decision_tree")
    with pytest.raises(FailedPrecondition, match="cannot be updated"):
        client.update(name, x, y)


def test_validation_is_stratified_seeded_and_streamed(client, name):
    x, y = blobs(300, distance=0.7)
    job = client.submit(name, x, y, validation=0.2, seed=3)
    assert any("validation_accuracy" in step.metrics for step in job.iterations())
    model = job.result()
    assert model.rows == 240 and model.validation.confusion.sum(axis=1).tolist() == [20] * 3
    assert client.train(name, x, y, validation=0.2, seed=3).metrics == model.metrics
    assert client.train(name, x, y, validation=0.2, seed=4).metrics != model.metrics


def test_early_stopping_keeps_the_best_model(client, name):
    x, y = blobs(200, 30, distance=0.15)
    job = client.submit(name, x, y, "mlp", {"learning_rate": 0.01}, early_stopping=3)
    losses = [
        s.metrics["validation_log_loss"]
        for s in job.iterations()
        if "validation_log_loss" in s.metrics
    ]
    model = job.result()
    assert model.stop_reason == "early_stopping"
    assert model.metrics["validation_log_loss"] == pytest.approx(min(losses))


@pytest.mark.parametrize(
    "options", [{"validation": 0.5}, {"search": {"c": [1, 2]}}, {"algorithm": "auto"}]
)
@pytest.mark.parametrize("row", [150, 151, 152, 153])  # some are held, and some learned from
def test_a_refusal_names_the_callers_row_despite_the_split(client, name, options, row):
    mass = [str(number) for number in range(200)]
    mass[row] = "12kg"
    with pytest.raises(InvalidArgument, match=f"row {row},"):
        client.train(name, {"mass": mass}, [0, 1] * 100, **options)


def test_a_row_that_the_live_version_cannot_read_is_named_as_the_callers(client, name):
    client.train(name, {"size": [1, 2, 8, 9]}, [0, 0, 1, 1])
    rows, held = {"size": ["1", "9"] * 3}, ({"size": ["1", "big"]}, [0, 1])
    options = {"columns": {"size": "category"}, "validation": held, "promote": "if_better"}
    assert noted(client.train(name, rows, [0, 1] * 3, **options), "validation row 1,")


@pytest.mark.parametrize(
    ("labels", "alike"),
    [
        (["high", "high.", "low"], "'high' and 'high.'"),
        (["High ", "high", "low"], "'High ' and 'high'"),
        (["C", "C#", "C++", "c", "<=50K", ">50K", "1.5", ".5", "15"], None),
    ],
)
def test_labels_that_look_like_one_are_pointed_out(client, name, labels, alike):
    model = client.train(name, np.eye(len(labels)), labels, "nearest_centroid")
    assert noted(model, alike) if alike else not noted(model, "two classes")


def test_if_better_promotes_only_a_winner(client, name):
    x, y = blobs(300, distance=1.5)
    assert client.train(name, x, y, "decision_tree", {"max_depth": 1}, promote="if_better").live
    better = client.train(name, x, y, promote="if_better")
    assert better.live and better.comparison.candidate > better.comparison.live
    worse = client.train(name, x, y, "decision_tree", {"max_depth": 1}, promote="if_better")
    assert not worse.live and worse.comparison.live == better.comparison.candidate
    narrow = client.train(name, x[:, :2], y, promote="if_better")
    assert not narrow.live and "could not be scored" in narrow.notes[-1]
    assert client.model(name).version == better.version


def test_evaluate_agrees_with_scikit_learn(client, name):
    client.train(name, *blobs(distance=0.7))
    x, y = blobs(seed=1, distance=0.7)
    result, labels, chances = (
        client.evaluate(name, x, y),
        client.predict(name, x),
        client.predict_proba(name, x),
    )
    assert np.array_equal(result.confusion, metrics.confusion_matrix(y, labels))
    assert result.metrics["macro_f1"] == pytest.approx(metrics.f1_score(y, labels, average="macro"))
    assert result.metrics["log_loss"] == pytest.approx(metrics.log_loss(y, chances))
    assert result.metrics["auc"] == pytest.approx(
        metrics.roc_auc_score(y, chances, multi_class="ovr")
    )
    unknown = client.evaluate(name, x[:2], [0, 9])
    assert (unknown.classes, unknown.confusion[3].sum()) == ([0, 1, 2, 9], 1)


def test_uneven_columns_point_to_scale(client, name):
    x, y = blobs()
    x[:, 0] *= 1e4
    assert any("scale" in note for note in client.train(name, x, y, "knn").notes)
    assert not client.train(name, x, y, "knn", scale="standard").notes


@pytest.mark.slow
def test_a_perceptron_learns_fashion_mnist_as_it_streams(client, name):
    from benchmarks.datasets import fashion_pixels

    data = fashion_pixels()
    job = client.submit(name, data.x, data.y, "perceptron")
    assert len({step.part for step in job.iterations()} - {""}) == 10
    assert (client.predict(name, data.test_x) == data.test_y).mean() >= 0.78


def test_tags_stay_with_a_version_and_its_updates_and_are_bounded(client, name):
    X, y = [[0], [9]], ["a", "b"]
    client.train(name, X, y, "nearest_centroid", tags={"source": "march"})
    assert client.model(name).tags == client.update(name, X, y).tags == {"source": "march"}
    with pytest.raises(InvalidArgument, match="tags may hold at most"):
        client.train(name, X, y, tags={"source": "x" * 5000})


def test_long_integer_codes_are_never_merged(client, name):
    codes, y, types = [2**53, 2**53 + 1] * 3, ["a", "b"] * 3, {"code": "category"}
    with pytest.raises(InvalidArgument, match="as strings"):
        client.train(name, {"code": list(map(float, codes))}, y, columns=types)
    client.train(name, {"code": codes}, y, columns=types)
    for sent in codes, list(map(str, codes)):
        assert client.predict(name, {"code": sent}).tolist() == y
    with pytest.raises(InvalidArgument, match="as strings"):
        client.predict(name, [{"code": float(codes[1])}])
