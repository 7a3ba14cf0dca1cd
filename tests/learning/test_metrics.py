import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from separatrix_server.learning.metrics import figures as metrics
from separatrix_server.learning.metrics.figures import ClassFigures, Metric, NumberFigures

CHOICES = ["auc", "pr_auc", "log_loss", "accuracy", "balanced_accuracy", "macro_f1", "mae"]


def figures(truth, scores, classes=None, weight=None, positive=None, probabilities=True):
    truth, scores = np.array(truth), np.array(scores, float)
    weight = np.ones(len(truth)) if weight is None else np.array(weight, float)
    blocks = [(block.argmax(1), block) for block in np.array_split(scores, min(3, len(scores)))]
    classes = classes or scores.shape[1]
    return ClassFigures(truth, weight, classes, positive, lambda: blocks, probabilities)


def every(found):
    return found.defined(found.NAMES)


def votes(classes, rows=300, most=4):
    """Labels, probabilities with many ties, and weights of which some are 0."""
    rng = np.random.default_rng(classes)
    truth = rng.integers(classes, size=rows)
    counts = rng.integers(1, most, (rows, classes)) + np.eye(classes)[truth] * (most // 4)
    return truth, counts / counts.sum(1, keepdims=True), rng.integers(4, size=rows)


@pytest.mark.parametrize(("classes", "positive"), [(2, 0), (2, 1), (5, None)])
def test_class_figures_match_scikit_learn(classes, positive):
    truth, probabilities, weight = votes(classes)
    found = figures(truth, probabilities, weight=weight, positive=positive)
    pair, weighted = (truth, probabilities.argmax(1)), {"sample_weight": weight}
    ranked = range(classes) if positive is None else [positive]
    columns = [(truth == c, probabilities[:, c]) for c in ranked]
    expected = {
        "accuracy": reference.accuracy_score(*pair, **weighted),
        "majority_accuracy": np.bincount(truth, weight).max() / weight.sum(),
        "balanced_accuracy": reference.balanced_accuracy_score(*pair, **weighted),
        "log_loss": reference.log_loss(truth, probabilities, **weighted),
        "brier": reference.brier_score_loss(truth, probabilities, **weighted),
        "auc": np.mean([reference.roc_auc_score(*c, **weighted) for c in columns]),
        "pr_auc": np.mean([reference.average_precision_score(*c, **weighted) for c in columns]),
        "mae": reference.mean_absolute_error(*pair, **weighted),
    }
    if positive is not None:
        expected["f1"] = reference.f1_score(*pair, pos_label=positive, **weighted)
    for average in ("macro", "weighted"):
        values = reference.precision_recall_fscore_support(*pair, average=average, **weighted)
        for name, value in zip(("precision", "recall", "f1"), values[:3], strict=True):
            expected[f"{average}_{name}"] = value
    assert found.defined([*expected, "f1"]) == pytest.approx(expected)
    np.testing.assert_allclose(found.confusion(), reference.confusion_matrix(*pair, **weighted))
    np.testing.assert_allclose(
        [*found.per_class.values(), found.support],
        reference.precision_recall_fscore_support(*pair, **weighted),
    )
    for name, sign in (("pr_auc", -1), ("log_loss", 1)):
        loss = Metric(name, positive or 0).loss(truth, weight * 1.0, probabilities)
        assert loss == pytest.approx(sign * expected[name])


@pytest.mark.parametrize("positive", [1, None])
def test_reliability_matches_scikit_learn(positive):
    truth, probabilities, _ = votes(2 if positive else 4, most=20)
    found = figures(truth, probabilities, positive=positive)
    claim = positive or probabilities.argmax(1)
    stated = probabilities[np.arange(len(truth)), claim]
    true, mean = calibration_curve(truth == claim, stated, n_bins=10)
    curve = found.reliability()
    np.testing.assert_allclose([curve.x, curve.y], [mean, true])
    counts = np.unique(np.digitize(stated, np.linspace(0, 1, 11), True), return_counts=True)[1]
    gap = np.average(np.abs(true - mean), weights=counts)
    assert found.value("calibration_error") == pytest.approx(gap)


def test_without_probabilities_rows_are_ranked_by_their_lead():
    truth, probabilities, _ = votes(2, most=1000)
    offsets = np.random.default_rng(0).integers(100, size=(len(truth), 1))
    lead = np.round(probabilities * 1024)
    found = every(figures(truth, lead + offsets, positive=1, probabilities=False))
    assert found["auc"] == pytest.approx(reference.roc_auc_score(truth, lead[:, 1] - lead[:, 0]))
    assert not {"log_loss", "brier", "calibration_error"} & set(found)


@pytest.mark.parametrize("most", [4, 10**6])
def test_each_point_of_a_curve_is_what_its_threshold_gives(most):
    truth, probabilities, weight = votes(2, 3000, most)
    found = figures(truth, probabilities, weight=weight, positive=0)
    roc, precision_recall = found.ranking.curves()

    def taken(curve, rows):
        return (probabilities[:, 0] >= curve.thresholds[:, None]) @ (weight * rows)

    np.testing.assert_allclose(roc.x, taken(roc, truth == 1) / found.support[1])
    np.testing.assert_allclose(roc.y, taken(roc, truth == 0) / found.support[0])
    hits = taken(precision_recall, truth == 0)
    np.testing.assert_allclose(precision_recall.x, hits / found.support[0])
    np.testing.assert_allclose(precision_recall.y, hits / taken(precision_recall, 1))
    assert max(len(roc.x), len(precision_recall.x)) <= 101
    assert np.trapezoid(roc.y, roc.x) == pytest.approx(found.value("auc"), abs=0.002)


@pytest.mark.parametrize(("classes", "most"), [(3, 4), (200, 10**6)])
def test_the_mean_curves_of_many_classes_enclose_the_mean_areas(classes, most):
    found = figures(*votes(classes, 2000, most)[:2])
    roc, precision_recall = found.ranking.curves()
    assert max(len(roc.x), len(precision_recall.x)) <= 101
    assert np.trapezoid(roc.y, roc.x) == pytest.approx(found.value("auc"), abs=0.005)
    area = np.trapezoid(precision_recall.y, precision_recall.x)
    assert area == pytest.approx(found.value("pr_auc"), abs=0.01)


@pytest.mark.parametrize(("classes", "positive"), [(2, 0), (4, None)])
def test_a_rows_influence_is_the_derivative_by_its_weight(classes, positive):
    truth, probabilities, weight = votes(classes, 4000)
    weight = weight + 1.0
    found = figures(truth, probabilities, weight=weight, positive=positive)
    for row in range(6):
        nudged = weight.copy()
        nudged[row] *= 1.001
        after = figures(truth, probabilities, weight=nudged, positive=positive)
        for name in CHOICES + ["f1"] * (classes == 2):
            slope = (after.value(name) - found.value(name)) / 0.001
            assert found.influence(name)[row] == pytest.approx(slope, rel=0.01, abs=1e-6), name


@pytest.mark.parametrize(("classes", "positive"), [(2, 0), (2, 1), (4, None)])
def test_the_baseline_is_the_figure_of_one_answer_for_all(classes, positive):
    truth, probabilities, weight = votes(classes)
    shares = np.tile(np.bincount(truth, weight) / weight.sum(), (len(truth), 1))
    found, constant = (figures(truth, p, None, weight, positive) for p in (probabilities, shares))
    for name in CHOICES + ["f1"] * (classes == 2):
        assert found.baseline(name) == pytest.approx(constant.value(name)), name


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_number_figures_match_scikit_learn_in_any_unit(unit):
    truth, noise, weight = np.random.default_rng(0).random((3, 50))
    pair, weighted = (truth, truth + noise / 5), {"sample_weight": weight}
    assert every(NumberFigures(pair[0] * unit, weight, pair[1] * unit)) == pytest.approx(
        {
            "rmse": reference.root_mean_squared_error(*pair, **weighted) * unit,
            "mae": reference.mean_absolute_error(*pair, **weighted) * unit,
            "r2": reference.r2_score(*pair, **weighted),
        },
        abs=0,
        rel=1e-9,
    )


def test_scores_that_are_too_many_to_keep_are_read_again(monkeypatch):
    truth, probabilities, _ = votes(6)
    kept = every(figures(truth, probabilities))
    monkeypatch.setattr(metrics, "_KEPT_SCORES", 0)
    assert every(figures(truth, probabilities)) == kept


def test_a_class_that_the_model_lacks_is_always_missed():
    found = figures([0, 1, 2], [[0.8, 0.2], [0.2, 0.8], [0.5, 0.5]], 3)
    assert found.per_class["recall"].tolist() == [1, 1, 0]
    assert found.value("auc") == pytest.approx(2.5 / 3)
    assert found.value("log_loss") == pytest.approx(-(2 * math.log(0.8) + math.log(2**-52)) / 3)


def test_a_class_that_never_occurs_does_not_lower_the_averages():
    assert figures([0, 2], np.eye(3)[[0, 2]]).value("macro_f1") == 1


def test_undefined_metrics_are_left_out():
    assert not {"auc", "pr_auc", "f1"} & set(every(figures([1, 1], np.eye(2), positive=0)))
    assert set(every(NumberFigures(np.full(6, 0.1), np.ones(6), np.zeros(6)))) == {"rmse", "mae"}


def test_too_many_classes_get_no_confusion_matrix():
    assert figures([0, 499], np.eye(2), 500).confusion().shape == (500, 500)
    assert figures([0, 500], np.eye(2), 501).confusion() is None


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(1, 3)), min_size=1))
def test_weight_n_equals_n_copies(rows):
    def found(truth, predicted, weight):
        return every(figures(truth, np.eye(3)[predicted] * 0.7 + 0.1, 4, weight))

    truth, predicted, weight = np.array(rows).T
    copied = found(truth.repeat(weight), predicted.repeat(weight), None)
    assert found(truth, predicted, weight) == pytest.approx(copied)
