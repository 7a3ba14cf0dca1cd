import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from separatrix_server.errors import InvalidInput
from tests.learning.fits import fit, labels, matrix, probabilities
from tests.learning.synthetic import blobs, fit_in_batches, uneven_batches


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
@pytest.mark.parametrize("shrinkage", [0, 0.3, 1])
def test_agrees_with_scikit_learn_on_real_data(load, shrinkage):
    x, y = load(return_X_y=True)
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage).fit(x, y)
    model = fit("lda", x, y, {"shrinkage": shrinkage}).model
    np.testing.assert_allclose(probabilities(model, x), peer.predict_proba(x), atol=1e-5)


def test_wide_data_agrees_with_scikit_learn():
    x, y = blobs(100, 200, 3)
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5).fit(x[:40], y[:40])
    outcome = fit("lda", x[:40], y[:40], {"shrinkage": 0.5})
    np.testing.assert_allclose(probabilities(outcome.model, x), peer.predict_proba(x), atol=1e-8)
    assert not outcome.notes
    unshrunk = fit("lda", x[:40], y[:40])
    assert (labels(unshrunk.model, x[:40]) == y[:40]).all()
    assert "shrinkage" in unshrunk.notes[0]


@pytest.mark.parametrize("data", [load_wine(return_X_y=True), blobs(300, 3, 8)])
def test_the_projection_is_scikit_learn_s_up_to_sign(data):
    x, y = data
    expected = LinearDiscriminantAnalysis().fit(x, y).transform(x)
    projected = fit("lda", x, y).model.project(matrix(x))
    np.testing.assert_allclose(projected * np.sign(projected[0] * expected[0]), expected, atol=1e-6)
    first = fit("lda", x, y, {"components": 1}).model.project(matrix(x))
    np.testing.assert_allclose(first, projected[:, :1], atol=1e-12)


def test_too_many_components_are_refused():
    with pytest.raises(InvalidInput, match="at most 2"):
        fit("lda", *load_iris(return_X_y=True), {"components": 3})


@pytest.mark.parametrize("turn", [[[1, 0], [0, 1]], [[0.6, 0.8], [-0.8, 0.6]]])
def test_a_direction_with_no_spread_inside_the_classes_is_kept(turn):
    x = np.array([[0.0, 0], [0, 2], [1, 1], [1, 3]]) @ turn
    assert labels(fit("lda", x, [0, 0, 1, 1]).model, x).tolist() == [0, 0, 1, 1]


def test_one_row_a_class_is_enough():
    x = [[0, 0], [1, 0], [0, 1]]
    assert labels(fit("lda", x, [0, 1, 2]).model, x).tolist() == [0, 1, 2]


def test_units_offsets_and_redundant_columns_change_nothing():
    x, y = blobs(200, 3, 3)
    other = np.c_[x * [1e-8, 1, 1e8] + [0, 1e6, 0], x[:, 0], np.full(200, 0.1)]
    expected = probabilities(fit("lda", x, y).model, x)
    model = fit("lda", other, y).model
    other[:, -1] = 0.2
    np.testing.assert_allclose(probabilities(model, other), expected, atol=1e-6)


@pytest.mark.parametrize("features", [4, 50, 200])
def test_updates_equal_a_fit_on_all_rows(features):
    x, y = blobs(90, features, 3)
    whole = fit("lda", x, y, {"shrinkage": 0.1}).model
    updated = fit_in_batches("lda", uneven_batches(x, y), {"shrinkage": 0.1})
    for name in ("weights", "bias", "projection"):
        np.testing.assert_allclose(updated.arrays[name], whole.arrays[name], atol=1e-8)
