import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.datasets import load_diabetes
from statsmodels.miscmodels.ordinal_model import OrderedModel

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.models.ordinal import OrdinalModel
from tests.learning.fits import fit, probabilities
from tests.learning.synthetic import blobs


def test_agrees_with_statsmodels_on_unscaled_real_data():
    x, progress = load_diabetes(return_X_y=True, scaled=False)
    y, standard = np.digitize(progress, [80, 140, 220]), (x - x.mean(0)) / x.std(0)
    peer = OrderedModel(y, standard, distr="logit").fit(method="bfgs", gtol=1e-7, disp=False)
    outcome = fit("ordinal_logistic", x, y, {"penalty": "none"})
    assert outcome.stop_reason == "converged"
    assert outcome.metrics["loss"] * len(y) == pytest.approx(-peer.llf, rel=1e-7)
    np.testing.assert_allclose(probabilities(outcome.model, x), peer.predict(standard), atol=1e-4)


@pytest.mark.parametrize("shape", [(100, 3), (600, 80), (40, 2100)])
def test_the_penalised_gradient_vanishes(shape):
    x, y = blobs(*shape, 4)
    arrays = fit("ordinal_logistic", x, y, {"c": 0.5, "tolerance": 1e-12}).model.arrays
    cuts, weights = np.r_[-np.inf, arrays["thresholds"], np.inf], arrays["weights"][0]
    slopes = 1 - expit(cuts[y] - x @ weights) - expit(cuts[y + 1] - x @ weights)
    np.testing.assert_allclose(0.5 * slopes @ x + weights, 0, atol=1e-4)


def test_two_classes_are_logistic_regression():
    x, y = blobs(80, 3, 2)
    ordinal, logistic = (fit(name, x, y).model for name in ("ordinal_logistic", "logistic"))
    np.testing.assert_allclose(probabilities(ordinal, x), probabilities(logistic, x), atol=1e-6)


def test_with_nothing_to_go_on_it_gives_the_class_shares():
    model = fit("ordinal_logistic", np.zeros((5, 1)), [0, 0, 1, 2, 2]).model
    np.testing.assert_allclose(probabilities(model, [[0]]), [[0.4, 0.2, 0.4]])


@given(st.integers(0, 1000), st.integers(2, 9))
def test_thresholds_increase_and_probabilities_are_sound_far_away(seed, classes):
    x, y = blobs(12, 2, classes, seed)
    weight = 10.0 ** np.random.default_rng(seed).uniform(-3, 3, 12)
    model = fit("ordinal_logistic", x, y, weight=weight).model
    assert (np.diff(model.arrays["thresholds"]) > 0).all()
    p = probabilities(model, np.vstack([x, 1e6 * x]))
    assert (p >= 0).all()
    np.testing.assert_allclose(p.sum(axis=1), 1)


def test_separated_classes_are_named_as_the_stop_reason():
    outcome = fit("ordinal_logistic", [[0], [1], [2]], [0, 1, 2], {"penalty": "none"})
    assert outcome.stop_reason == "separated"


def test_l1_is_refused():
    with pytest.raises(InvalidInput, match="l2 or none"):
        fit("ordinal_logistic", [[0], [1]], [0, 1], {"penalty": "l1"})


def test_crossed_thresholds_fail_the_check():
    arrays = {"weights": np.ones((1, 1)), "bias": np.zeros(1), "thresholds": np.array([1.0, 0.0])}
    with pytest.raises(InvalidInput, match="thresholds"):
        OrdinalModel(arrays, {}).check(1, 3)
