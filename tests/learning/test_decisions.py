import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.decisions import decide_by_planes, decide_by_scores
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.numerics.softmax import softmax
from tests.learning.fits import matrix


def test_a_cycle_of_pairwise_wins_goes_to_the_largest_summed_margin():
    # A beats B by 0.1, C beats A by 0.3, B beats C by 2.
    decision = decide_by_planes(np.array([[-0.1, 0.3, -2]]), "ovo", 3)
    assert (decision.labels[0], decision.ambiguous[0]) == (1, True)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_summed_margins_break_ties_at_any_scale(scale):
    decision = decide_by_planes(np.array([[-0.1, 0.3, -2]]) * scale, "ovo", 3)
    assert decision.labels[0] == decision.scores.argmax() == 1


def test_one_vs_rest_is_ambiguous_unless_one_plane_claims_the_row():
    decision = decide_by_planes(np.array([[1.0, -1, -2], [1, 2, -1], [-3, -2, -1]]), "ovr", 3)
    assert decision.labels.tolist() == [0, 1, 2]
    assert decision.ambiguous.tolist() == [False, True, True]


def test_a_row_on_the_plane_is_ambiguous():
    decision = decide_by_planes(np.array([[-1.0], [0], [1]]), "ovr", 2)
    assert decision.labels.tolist() == [0, 0, 1]
    assert decision.ambiguous.tolist() == [False, True, False]


def test_probabilities_do_not_underflow():
    probabilities = softmax(np.array([[-800.0, -801, -802]]))
    np.testing.assert_allclose(probabilities, [[0.665241, 0.244728, 0.090031]], atol=1e-6)


@given(arrays(np.float64, (3, 6), elements=st.floats(-1e300, 1e300)))
def test_the_label_is_always_the_argmax(margins):
    for decision in (decide_by_planes(margins, "ovo", 4), decide_by_scores(margins)):
        assert (decision.labels == decision.scores.argmax(axis=1)).all()
        assert (decision.labels == softmax(decision.scores).argmax(axis=1)).all()


def linear(planes, features, rule, classes):
    rng = np.random.default_rng(0)
    values = {"weights": rng.normal(size=(planes, features)), "bias": rng.normal(size=planes)}
    return LinearModel(values, {"rule": rule, "classes": classes})


@pytest.mark.parametrize("planes", [3, 7, 26])
def test_a_large_batch_scores_each_row_as_if_alone(planes):
    model = linear(planes, 101, "logistic", planes)
    x = np.random.default_rng(1).normal(size=(9000, 101))
    scores = model.decide(matrix(x)).scores
    expected = x @ model.arrays["weights"].T + model.arrays["bias"]
    np.testing.assert_allclose(scores, expected, atol=1e-12)
    np.testing.assert_allclose(model.margins(matrix(sparse.csr_array(x))), expected, atol=1e-12)
    assert (model.decide(matrix(x[8001:8002])).scores == scores[8001]).all()


def test_one_logistic_plane_gives_the_sigmoid():
    model, x = linear(1, 2, "logistic", 2), matrix([[0.5, -2]])
    probabilities = model.probabilities(model.decide(x).scores)
    assert probabilities[0, 1] == pytest.approx(1 / (1 + np.exp(-model.margins(x)[0, 0])))


@pytest.mark.parametrize(
    "shape", [(4, 2, "ovo", 4), (4, 3, "ovr", 4), (4, 2, "ovr", 4.0), (1, 2, "values", 4)]
)
def test_a_model_of_the_wrong_shape_is_refused(shape):
    with pytest.raises(InvalidInput):
        linear(*shape).check(2, 4)
