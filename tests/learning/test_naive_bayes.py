import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

from separatrix_server.errors import InvalidInput
from tests.learning.fits import fit, labels, matrix, probabilities
from tests.learning.synthetic import fit_in_batches, uneven_batches, words

DISTRIBUTIONS = ["gaussian", "multinomial", "bernoulli"]


def test_gaussian_scores_are_scikit_learn_s_log_densities():
    x, y = load_wine(return_X_y=True)
    weight = np.arange(len(y)) % 3 + 0.5
    expected = GaussianNB(var_smoothing=0).fit(x, y, weight).predict_joint_log_proba(x)
    scores = fit("naive_bayes", x, y, weight=weight).model.decide(matrix(x)).scores
    np.testing.assert_allclose(scores, expected, rtol=1e-7)


@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("peer", "params"),
    [
        (MultinomialNB(alpha=0.3), {"distribution": "multinomial", "alpha": 0.3}),
        (
            BernoulliNB(alpha=2, binarize=4),
            {"distribution": "bernoulli", "alpha": 2, "binarize": 4},
        ),
    ],
)
def test_counts_and_presences_agree_with_scikit_learn(classes, container, peer, params):
    x, y = load_digits(n_class=classes, return_X_y=True)
    weight = np.arange(len(y)) % 3 + 0.5
    model = fit("naive_bayes", container(x), y, params, weight=weight).model
    expected = peer.fit(x, y, weight).predict_proba(x)
    queries = container(np.vstack([x, x]))
    np.testing.assert_allclose(probabilities(model, queries)[len(x) :], expected, atol=1e-9)


def test_each_column_has_its_own_variance_floor():
    x = [[0, 0], [0.002, 2e6], [0.010, 2e5], [0.012, 2.2e6]]
    model = fit("naive_bayes", x, ["A", "A", "B", "B"]).model
    assert probabilities(model, [[0.001, 1.5e6]])[0, 0] > 0.999999


def test_smoothing_widens_each_class_by_a_share_of_the_column_s_variance():
    model = fit("naive_bayes", [[-1], [1]], [0, 1], {"var_smoothing": 2}).model
    assert probabilities(model, [[1]])[0, 1] == pytest.approx(1 / (1 + np.exp(-1)))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_constant_column_has_no_effect(container):
    x = container(np.c_[np.arange(6.0), np.full(6, 0.1)])
    model = fit("naive_bayes", x, [0, 0, 0, 0, 1, 1]).model
    same, changed = probabilities(model, [[3.5, 0.1], [3.5, 0.2]])
    assert same.tolist() == changed.tolist()


def test_wide_sparse_rows_score_as_dense_ones_do():
    x, y = words(100, 500, 3)
    x = sparse.hstack([x, 1e9 + y[:, None] + np.arange(100)[:, None] % 2], format="csr")
    scores = [
        fit("naive_bayes", data, y).model.decide(matrix(data)).scores for data in (x, x.toarray())
    ]
    np.testing.assert_allclose(*scores, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_a_million_columns_work(distribution):
    x, y = words(200, 1_000_000, 2)
    model = fit("naive_bayes", x, y, {"distribution": distribution}).model
    assert np.mean(labels(model, x) == y) > 0.9


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_negative_count_is_refused_by_column(container):
    with pytest.raises(InvalidInput, match="column 1"):
        fit("naive_bayes", container([[1.0, 2], [3, -1]]), [0, 1], {"distribution": "multinomial"})


def test_presence_does_not_depend_on_the_float_type():
    x = np.array([[0.0], [0.1]], np.float32)  # this 0.1 is just above the float64 one
    model = fit("naive_bayes", x, [0, 1], {"distribution": "bernoulli", "binarize": 0.1}).model
    assert labels(model, x).tolist() == [0, 1]


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_updates_equal_a_fit_on_all_rows(distribution):
    x, y = load_digits(n_class=4, return_X_y=True)
    params = {"distribution": distribution}
    updated = fit_in_batches("naive_bayes", uneven_batches(x, y), params)
    for name, array in fit("naive_bayes", x, y, params).model.arrays.items():
        np.testing.assert_allclose(updated.arrays[name], array, rtol=1e-11)
