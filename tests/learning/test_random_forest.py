import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

from separatrix_server.learning.solvers.trees import cart
from separatrix_server.numerics import threads
from tests.learning.fits import accuracy, fit, matrix

X, Y = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(Y))
TRAIN, TEST = ORDER[:900], ORDER[900:]


def walked(arrays, row):
    scores = np.zeros(len(arrays["bias"]))
    for link in arrays["roots"]:
        while link >= 0:
            feature, left, right = arrays["splits"][link]
            link = left if row[feature] <= arrays["thresholds"][link] else right
        votes = slice(*arrays["leaf_starts"][~link : ~link + 2])
        scores[arrays["vote_classes"][votes]] += arrays["vote_values"][votes]
    return scores / len(arrays["roots"])


def test_accuracy_and_its_out_of_bag_estimate_match_scikit_learn():
    log = []
    outcome = fit("random_forest", X[TRAIN], Y[TRAIN], log=log)
    peer = RandomForestClassifier(oob_score=True, random_state=0).fit(X[TRAIN], Y[TRAIN])
    assert accuracy(outcome.model, X[TEST], Y[TEST]) > peer.score(X[TEST], Y[TEST]) - 0.01
    assert outcome.metrics["oob_accuracy"] == pytest.approx(peer.oob_score_, abs=0.02)
    assert [report.iteration for report in log] == list(range(1, 101))
    assert log[0].metrics["oob_accuracy"] < 0.8 < log[-1].metrics["oob_accuracy"]
    importances = outcome.model.arrays["feature_importances"]
    assert np.corrcoef(importances, peer.feature_importances_)[0, 1] > 0.95


def test_out_of_bag_accuracy_is_chance_on_labels_that_the_forest_only_memorises():
    y = np.random.default_rng(1).integers(2, size=600)
    outcome = fit("random_forest", X[:600], y, {"trees": 30})
    assert accuracy(outcome.model, X[:600], y) > 0.99
    assert outcome.metrics["oob_accuracy"] == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("rows", [1, 7, 600])
def test_scores_are_the_mean_of_the_leaves_that_a_plain_walk_reaches(rows):
    model = fit("random_forest", X[:200], Y[:200], {"trees": 90, "max_depth": 4}).model
    expected = [walked(model.arrays, row) for row in X[:rows:20]]
    np.testing.assert_equal(model.decide(matrix(X[:rows])).scores[::20], expected)


def test_with_all_features_every_stump_finds_the_one_that_matters():
    x = np.random.default_rng(0).normal(size=(200, 9))

    def features(params):
        model = fit("random_forest", x, x[:, 4] > 0, {"max_depth": 1, **params}).model
        return set(model.arrays["splits"][:, 0])

    assert features({"max_features": 1}) == {4}
    assert len(features({})) > 4


def test_the_forest_is_the_same_however_its_tasks_are_cut_and_run(monkeypatch):
    logs = [], []
    whole = fit("random_forest", X[:300], Y[:300], {"trees": 60}, log=logs[0]).model
    monkeypatch.setattr(cart, "_PAUSE_WORK", 20_000)
    monkeypatch.setattr(threads, "core_count", lambda: 3)
    cut = fit("random_forest", X[:300], Y[:300], {"trees": 60}, log=logs[1]).model
    np.testing.assert_equal(cut.arrays, whole.arrays)
    assert logs[0] == logs[1]


def test_a_whole_weight_is_drawn_as_that_many_copies():
    copies = np.arange(90) % 3 + 1
    weighted = fit("random_forest", X[:90], Y[:90], weight=copies).model
    copied = fit("random_forest", X[:90].repeat(copies, 0), Y[:90].repeat(copies)).model
    np.testing.assert_equal(weighted.decide(matrix(X)), copied.decide(matrix(X)))
