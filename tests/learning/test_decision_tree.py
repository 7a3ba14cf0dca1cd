import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import xlogy
from sklearn.tree import DecisionTreeClassifier

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.catalog import restore_model
from separatrix_server.learning.solvers.trees import cart
from tests.learning.fits import accuracy, fit, labels, matrix, probabilities, start

LEARNERS = ["decision_tree", "random_forest", "gradient_boosting"]


def noisy(rows, features=5, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    x = rng.normal(size=(rows, features)) + rng.normal(size=(classes, features))[y]
    return x.astype(np.float32), y


def impurity(y, weight, criterion):
    shares = np.bincount(y, weight) / weight.sum()
    return weight.sum() * (
        1 - shares @ shares if criterion == "gini" else -xlogy(shares, shares).sum()
    )


def cut_impurity(left, y, weight, criterion):
    return sum(impurity(y[side], weight[side], criterion) for side in (left, ~left))


@given(
    st.integers(0, 999),
    st.sampled_from([6, 25, 90]),
    st.sampled_from([2, 5, 1000]),
    st.sampled_from(["gini", "entropy"]),
    st.sampled_from([1, 4]),
    st.booleans(),
)
def test_every_split_is_the_best_of_all_cuts(seed, rows, levels, criterion, least, weighted):
    rng = np.random.default_rng(seed)
    x = np.maximum(rng.integers(-levels // 2, levels, (rows, 2)), 0).astype(float)
    y = rng.permutation(rows) % 3
    weight = rng.uniform(0.1, 3, rows) if weighted else np.ones(rows)
    params = {"criterion": criterion, "min_samples_leaf": least}
    arrays = fit("decision_tree", x, y, params, weight=weight).model.arrays
    pending = [(arrays["roots"][0], np.arange(rows))]
    while pending:
        link, own = pending.pop()
        sizes, node = np.maximum(weight[own], 1), (y[own], weight[own], criterion)
        cuts = [column <= value for column in x[own].T for value in np.unique(column)]
        cuts = [left for left in cuts if min(sizes[left].sum(), sizes[~left].sum()) >= least]
        if link < 0:
            assert not cuts or len(set(y[own])) == 1
            continue
        feature, left_link, right_link = arrays["splits"][link]
        left = x[own, feature] <= arrays["thresholds"][link]
        best = min(cut_impurity(cut, *node) for cut in cuts)
        assert cut_impurity(left, *node) == pytest.approx(best, abs=1e-8)
        pending += [(left_link, own[left]), (right_link, own[~left])]


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(
    ("rows", "limits"),
    [
        (3000, {"max_depth": 4}),
        (3000, {"min_samples_leaf": 90}),
        (3000, {"min_samples_split": 400}),
        (70_000, {"max_depth": 2}),
    ],
)
def test_probabilities_and_importances_match_scikit_learn(criterion, rows, limits):
    x, y = noisy(rows, features=3)
    model = fit("decision_tree", x, y, {"criterion": criterion, **limits}).model
    peer = DecisionTreeClassifier(criterion=criterion, random_state=0, **limits).fit(x, y)
    ours = probabilities(model, x)
    np.testing.assert_allclose(ours, peer.predict_proba(x), atol=1e-12)
    np.testing.assert_allclose(model.arrays["feature_importances"], peer.feature_importances_)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    "pair",
    [(16777216, 16777217), (2e-9, 5e-9), (1 + 2**-52, 1 + 2**-51), (0, 5e-324), (1e308, 1.7e308)],
)
def test_close_and_extreme_values_are_told_apart(name, pair):
    x = np.array(pair, dtype=float)[:, None]
    model = fit(name, x, [0, 1]).model
    assert labels(model, x).tolist() == [0, 1]
    assert np.all((pair[0] <= model.arrays["thresholds"]) & (model.arrays["thresholds"] < pair[1]))


@pytest.mark.parametrize("name", LEARNERS)
def test_xor_is_learned_though_no_first_split_gains(name):
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert labels(fit(name, x, y).model, x).tolist() == y


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("unit", [1e-200, 1e-3, 1e200])
def test_weights_of_any_size_give_a_model(name, unit):
    x, y = np.arange(8.0)[:, None], np.arange(8) // 4
    model = fit(name, x, y, weight=np.full(8, unit)).model
    assert labels(model, x).tolist() == y.tolist()


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_rows_far_lighter_than_the_rest_are_still_fitted(criterion):
    x, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
    model = fit("decision_tree", x, y, {"criterion": criterion}, weight=[1e-30, 1, 1, 1e-30]).model
    assert labels(model, x).tolist() == y


def test_identical_rows_share_a_leaf_and_a_tie_is_ambiguous():
    model = fit("decision_tree", [[1], [1], [1]], [0, 1, 1], weight=[2, 1, 1]).model
    model.check(1, 2)
    decision = model.decide(matrix([[7]]))
    assert (decision.scores.tolist(), decision.ambiguous.tolist()) == ([[0.5, 0.5]], [True])


def test_a_tree_can_be_kept_at_any_pause_and_pauses_do_not_change_it(monkeypatch):
    x, y = noisy(300)
    whole = fit("decision_tree", x, y).model
    monkeypatch.setattr(cart, "_PAUSE_WORK", 500)
    models = [step.snapshot() for step in start("decision_tree", x, y) if step.snapshot]
    for model in models:
        model.check(5, 3)
    accuracies = [accuracy(model, x, y) for model in models]
    assert accuracies == sorted(accuracies)
    assert accuracies[0] < accuracies[-1] == 1
    np.testing.assert_equal(models[-1].arrays, whole.arrays)


def test_sparse_rows_are_answered_as_dense_ones():
    x, y = noisy(200)
    x[x < 0] = 0
    model = fit("decision_tree", x, y).model
    np.testing.assert_equal(model.decide(matrix(sparse.csr_array(x))), model.decide(matrix(x)))


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("splits", (1, 1), 0),  # a loop through the root
        ("splits", (1, 2), 1),  # a loop on itself
        ("splits", (0, 0), 5),
        ("splits", (0, 0), -1),
        ("splits", (0, 2), 10**6),
        ("splits", (0, 2), -(10**6)),
        ("roots", 0, 10**6),
        ("leaf_starts", -1, 10**6),
        ("leaf_starts", 0, -1),
        ("vote_classes", 0, 3),
        ("vote_values", 0, -1),
        ("thresholds", 0, np.nan),
        ("gaps_right", 0, 2),
        ("covers", (0, 1), 0),
    ],
)
def test_a_damaged_model_is_refused(name, index, value):
    model = fit("decision_tree", *noisy(100)).model
    arrays = {key: array.copy() for key, array in model.arrays.items()}
    restore_model("trees", arrays, model.settings).check(5, 3)
    arrays[name][index] = value
    with pytest.raises(InvalidInput):
        restore_model("trees", arrays, model.settings).check(5, 3)
