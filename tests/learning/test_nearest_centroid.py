import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from tests.learning.fits import fit, labels, matrix
from tests.learning.synthetic import blobs, fit_in_batches, words
from tests.textbook import NINE_POINT_QUERIES, NINE_POINTS


def test_nine_points_have_the_textbook_centroids():
    model = fit("nearest_centroid", *NINE_POINTS).model
    expected = [[80, 150], [60, 100], [320 / 3, 280 / 3]]
    np.testing.assert_allclose(model.arrays["centroids"], expected, rtol=1e-15)
    decision = model.decide(matrix(NINE_POINT_QUERIES))
    assert decision.labels.tolist() == [0, 0, 2]
    assert not decision.ambiguous.any()


@pytest.mark.parametrize("data", [blobs(5000, 10, 27), blobs(900, 300, 5), words(300, 2000, 3)])
def test_scores_are_minus_the_distances_to_the_class_means(data):
    x, y = data
    filled = x.toarray() if sparse.issparse(x) else x
    means = [filled[y == label].mean(axis=0) for label in np.unique(y)]
    model = fit("nearest_centroid", x, y).model
    scores = model.decide(matrix(x)).scores
    np.testing.assert_allclose(scores, -cdist(filled, means), rtol=1e-11)
    np.testing.assert_array_equal(model.decide(matrix(x[5:6])).scores, scores[5:6])


@pytest.mark.parametrize("padding", [0, 40, 1000])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_large_offset_does_not_cancel(padding, container):
    x = container(np.pad([[1700000000.0], [1700000003.0]], ((0, 0), (0, padding))))
    scores = fit("nearest_centroid", x, ["A", "B"]).model.decide(matrix(x)).scores
    assert scores.tolist() == [[0, -3], [-3, 0]]


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units_do_not_tie(unit):
    model = fit("nearest_centroid", [[unit], [4 * unit]], [0, 1]).model
    assert labels(model, [[2 * unit], [3 * unit]]).tolist() == [0, 1]


def test_a_row_halfway_is_ambiguous():
    model = fit("nearest_centroid", [[0], [2]], [0, 1]).model
    assert model.decide(matrix([[1], [0.9]])).ambiguous.tolist() == [True, False]


def test_weights_count_as_copies():
    model = fit("nearest_centroid", [[0], [8], [7]], ["A", "A", "B"], weight=[3, 1, 1]).model
    assert labels(model, [[5]]).tolist() == [1]


def test_an_update_may_lack_a_class_or_bring_one():
    batches = [([[0], [10]], ["A", "B"]), ([[4]], ["A"]), ([[20]], ["C"])]
    model = fit_in_batches("nearest_centroid", batches)
    assert model.arrays["centroids"].ravel().tolist() == [2, 10, 20]
