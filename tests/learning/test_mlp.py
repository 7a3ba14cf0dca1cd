import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.neural_network import MLPClassifier

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.catalog import restore_model
from tests.learning.fits import accuracy, fit, matrix, probabilities, start

ACTIVATIONS = {
    "relu": (lambda z: np.maximum(z, 0), lambda a: a > 0),
    "tanh": (np.tanh, lambda a: 1 - a * a),
}


def mixed(rows):
    """Three common columns, a constant one and five that are mostly zero."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 9)) * np.arange(1, 10) + 3
    x[:, 3] = 0.1
    x[:, 4:] *= rng.random((rows, 5)) < 0.12
    return x, np.digitize(x[:, 0] + x[:, 5], [2.5, 4])


def layers_of(model, count):
    names = [(f"weights_{layer}", f"bias_{layer}") for layer in range(count)]
    return [np.vstack([model.arrays[w], model.arrays[b]]).astype(float) for w, b in names]


def signals_of(model, layers, x):
    """Each layer's input, with a column of ones for its bias, and then the scores."""
    inputs = x[:, model.arrays["columns"]]
    inputs[:, : len(model.arrays["centers"])] -= model.arrays["centers"]
    signals, out = [], inputs * model.arrays["scales"]
    for layer in layers:
        active = ACTIVATIONS[model.settings["activation"]][0](out) if signals else out
        signals.append(np.column_stack([active, np.ones(len(x))]))
        out = signals[-1] @ layer
    return signals, out


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_steps_and_scores_match_plain_backpropagation_with_adam(activation):
    x, y = mixed(130)
    weight = np.arange(130) % 3 + 0.5
    params = {"hidden": [20, 7], "activation": activation, "l2": 2, "max_epochs": 10}
    initial = fit("mlp", x, y, {**params, "learning_rate": 1e-30}, weight=weight).model
    model = fit("mlp", x, y, {**params, "learning_rate": 0.01}, weight=weight).model
    layers, means, squares = layers_of(initial, 3), [0, 0, 0], [0, 0, 0]
    for step in range(1, 11):
        signals, scores = signals_of(initial, layers, x)
        errors = (softmax(scores, axis=1) - np.eye(3)[y]) * weight[:, None]
        for own in (2, 1, 0):
            gradient = signals[own].T @ errors
            gradient[:-1] += 2 * layers[own][:-1]
            errors = (errors @ layers[own].T * ACTIVATIONS[activation][1](signals[own]))[:, :-1]
            means[own] = 0.9 * means[own] + 0.1 * gradient / weight.sum()
            squares[own] = 0.999 * squares[own] + 0.001 * (gradient / weight.sum()) ** 2
            rate = 0.01 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            layers[own] -= rate * means[own] / (np.sqrt(squares[own]) + 1e-8)
    for ours, expected in zip(layers_of(model, 3), layers, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)
    expected = signals_of(model, layers, x)[1]
    np.testing.assert_allclose(model.decide(matrix(x)).scores, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_accuracy_matches_scikit_learn():
    x, y = load_digits(return_X_y=True)
    peer = MLPClassifier(random_state=0).fit(x[::2] / 16, y[::2])
    ours = accuracy(fit("mlp", x[::2], y[::2]).model, x[1::2], y[1::2])
    assert ours > peer.score(x[1::2] / 16, y[1::2]) - 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bits", [2, 5])
def test_parity_is_learned_with_defaults(bits, seed):
    x = np.array(list(itertools.product([0.0, 1.0], repeat=bits)))
    outcome = fit("mlp", x, x.sum(1) % 2, seed=seed)
    assert (outcome.stop_reason, accuracy(outcome.model, x, x.sum(1) % 2)) == ("converged", 1)


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1, 1.7e9), (1e-200, 0), (1e200, 0)])
def test_columns_need_no_scaling(load, unit, offset):
    x, y = load(return_X_y=True)
    x = x * unit + offset
    assert accuracy(fit("mlp", x[::2], y[::2]).model, x[1::2], y[1::2]) > 0.92


def test_a_constant_column_has_no_effect_and_huge_values_give_finite_scores():
    x, y = mixed(60)
    model = fit("mlp", x, y, {"max_epochs": 5}).model
    changed = x + 0.1 * (np.arange(9) == 3)
    np.testing.assert_equal(model.decide(matrix(changed)), model.decide(matrix(x)))
    assert np.isfinite(model.decide(matrix([[1e308, -1e308] * 4 + [1e308]])).scores).all()


def test_with_only_constant_columns_it_learns_the_shares_of_the_classes():
    model = fit("mlp", np.zeros((4, 1)), [1, 1, 1, 0]).model
    model.check(1, 2)
    ours = probabilities(model, [[3]])
    np.testing.assert_allclose(ours, [[0.25, 0.75]], atol=0.02)


def test_sparse_and_dense_rows_give_the_same_bits_in_any_batch():
    x, y = mixed(2500)
    dense = fit("mlp", x, y, {"max_epochs": 3}).model
    model = fit("mlp", sparse.csr_array(x), y, {"max_epochs": 3}).model
    np.testing.assert_equal(model.arrays, dense.arrays)
    scores = dense.decide(matrix(x)).scores
    np.testing.assert_equal(model.decide(matrix(sparse.csr_array(x))).scores, scores)
    np.testing.assert_equal(model.decide(matrix(x[1234:1235])).scores, scores[1234:1235])


def test_a_million_columns_cost_only_those_that_are_used():
    words = np.arange(400) % 40
    x = sparse.csr_array((np.ones(400), (np.arange(400), words * 25_000)), shape=(400, 10**6))
    model = fit("mlp", x, words % 2).model
    assert model.arrays["weights_0"].shape == (40, 100)
    assert accuracy(model, x, words % 2) == 1


def test_the_epoch_limit_is_not_called_convergence_and_snapshots_stand_still():
    x, y = mixed(60)
    assert fit("mlp", x, y, {"max_epochs": 3}).stop_reason == "iteration_limit"
    models = [step.snapshot() for step in start("mlp", x, y, {"max_epochs": 3}) if step.snapshot]
    np.testing.assert_equal(models[0].arrays, fit("mlp", x, y, {"max_epochs": 1}).model.arrays)


@pytest.mark.parametrize(
    ("arrays", "settings"),
    [
        ({"columns": np.arange(2, 10, dtype=np.int32)}, {}),
        ({"columns": np.zeros(8, np.int32)}, {}),
        ({"centers": np.zeros(9)}, {}),
        ({"weights_1": np.zeros((99, 3), np.float32)}, {}),
        ({"bias_1": np.zeros(4, np.float32)}, {}),
        ({}, {"features": 5}),
        ({}, {"activation": "step"}),
    ],
)
def test_a_damaged_model_is_refused(arrays, settings):
    model = fit("mlp", *mixed(60), {"max_epochs": 1}).model
    model.check(9, 3)
    with pytest.raises(InvalidInput):
        restore_model("network", model.arrays | arrays, model.settings | settings).check(9, 3)
