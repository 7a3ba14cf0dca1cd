import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, Ridge

from separatrix_server.errors import InvalidInput
from tests.learning.fits import fit, labels
from tests.learning.synthetic import blobs, words


def test_the_textbook_line():
    arrays = fit("linear_regression", np.c_[1.0:6], [2.5, 4.8, 6.9, 9.1, 11.2]).model.arrays
    np.testing.assert_allclose(arrays["weights"], [[2.17]])
    np.testing.assert_allclose(arrays["bias"], [0.39])


def test_collinear_columns_share_their_weight():
    x = [[0, 5], [1, 6], [2, 7], [3, 8]]
    model = fit("linear_regression", x, [-1, -1, 1, 1]).model
    np.testing.assert_allclose(model.arrays["weights"], [[0.4, 0.4]])
    np.testing.assert_allclose(labels(model, x), [-1.2, -0.4, 0.4, 1.2])


def redundant():
    x, y = blobs(60, 4, 7)
    return np.c_[x, 3 * x[:, 0] - x[:, 1], np.full(60, 0.1)], y


def wide_with_repeats():
    x, y = blobs(30, 80, 7)
    return np.vstack([x, x[:3]]), np.r_[y, y[:3] + 1]


@pytest.mark.parametrize("c", [None, 0.2])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "data",
    [
        load_diabetes(return_X_y=True, scaled=False),
        redundant(),
        blobs(30, 80, 7),
        wide_with_repeats(),
    ],
)
def test_agrees_with_scikit_learn(c, container, data):
    x, y = data
    weight = np.arange(len(y)) % 3 + 0.5
    peer = (Ridge(alpha=1 / c, solver="svd") if c else LinearRegression()).fit(x, y, weight)
    outcome = fit("linear_regression", container(x), y, c and {"c": c}, weight=weight)
    np.testing.assert_allclose(
        outcome.model.arrays["weights"][0], peer.coef_, rtol=1e-8, atol=1e-10
    )
    np.testing.assert_allclose(labels(outcome.model, x), peer.predict(x), rtol=1e-8, atol=1e-9)
    rmse = np.sqrt(np.average((peer.predict(x) - y) ** 2, weights=weight))
    assert outcome.metrics["rmse"] == pytest.approx(rmse, abs=1e-8)


@pytest.mark.parametrize("c", [None, 0.2])
def test_a_million_sparse_columns_give_the_dense_answer(c):
    x, y = words(150, 1_000_000, 5)
    used = np.unique(x.indices)
    peer = (Ridge(alpha=1 / c) if c else LinearRegression()).fit(x[:, used].toarray(), y)
    outcome = fit("linear_regression", x, y, c and {"c": c})
    assert outcome.stop_reason == "converged"
    np.testing.assert_allclose(outcome.model.arrays["weights"][0, used], peer.coef_, atol=1e-5)
    assert outcome.model.arrays["bias"][0] == pytest.approx(peer.intercept_, abs=1e-5)


def test_units_and_offsets_do_not_hide_a_column():
    x = np.random.default_rng(0).integers(100, size=(50, 3)).astype(float)
    model = fit("linear_regression", x * [1e-9, 1, 1e9] + [0, 1e9, 0], x @ [1, 2, 3]).model
    np.testing.assert_allclose(model.arrays["weights"], [[1e9, 2, 3e-9]], rtol=1e-7)


@pytest.mark.parametrize("degree", [7, 11])
def test_nearly_collinear_columns_keep_their_accuracy(degree):
    x = np.linspace(0, 1, 200)[:, None] ** np.arange(1, degree + 1)
    model = fit("linear_regression", x, x.sum(axis=1)).model
    np.testing.assert_allclose(model.arrays["weights"], 1, atol=1e-5)


def test_one_row_predicts_its_target():
    assert labels(fit("linear_regression", [[1, 2]], [5]).model, [[7, 7]]).tolist() == [5]


def test_penalty_none_turns_c_off_and_l1_is_refused():
    x, y = [[0], [1]], [0, 1]
    slopes = [
        fit("linear_regression", x, y, params).model.arrays["weights"][0, 0]
        for params in ({"penalty": "none", "c": 1}, {"penalty": "l2"})
    ]
    assert slopes == pytest.approx([1, 1 / 3])
    with pytest.raises(InvalidInput, match="none or l2"):
        fit("linear_regression", x, y, {"penalty": "l1"})
