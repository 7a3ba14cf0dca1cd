from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.linear_model import LogisticRegression

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.contract import Parent
from separatrix_server.learning.models.linear import LinearModel
from separatrix_server.learning.solvers.sdca.correcting import equals_any
from tests.learning.fits import accuracy, fit, labels, probabilities, start
from tests.learning.synthetic import blobs, fit_in_batches, uneven_batches, words

SOLVERS = ["auto", "gd", "sgd", "newton", "lbfgs"]


def class_scores(x, weights, bias):
    scores = x @ weights.T + bias
    return np.c_[np.zeros(len(scores)), scores] if len(bias) == 1 else scores


def l2_objective(x, y, weights, bias):
    log_p = log_softmax(class_scores(x, weights, bias), axis=1)
    return (weights**2).sum() / 2 - log_p[np.arange(len(y)), y].sum()


def violation(model, x, y, penalty, c=1.0):
    """How far the conditions for an optimum are from holding."""
    weights, bias = model.arrays["weights"], model.arrays["bias"]
    p = softmax(class_scores(x, weights, bias), axis=1)
    residuals = (p - np.eye(p.shape[1])[y])[:, -len(bias) :]
    gradient = c * (x.T @ residuals).T
    if penalty == "l1":
        gradient += np.where(weights == 0, -gradient.clip(-1, 1), np.sign(weights))
    elif penalty == "l2":
        gradient += weights
    return max(np.abs(gradient).max(), np.abs(residuals.sum(axis=0)).max())


def reference(x, y, solver="newton-cholesky"):
    return LogisticRegression(solver=solver, tol=1e-11, max_iter=1000).fit(x, y)


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_digits])
def test_agrees_with_scikit_learn_on_unscaled_real_data(load):
    x, y = load(return_X_y=True)
    peer = reference(x, y)
    default = fit("logistic", x, y)
    assert default.stop_reason == "converged"
    np.testing.assert_allclose(probabilities(default.model, x), peer.predict_proba(x), atol=1e-3)
    tight = fit("logistic", x, y, {"tolerance": 1e-10})
    best = l2_objective(x, y, peer.coef_, peer.intercept_)
    arrays = tight.model.arrays
    assert l2_objective(x, y, arrays["weights"], arrays["bias"]) == pytest.approx(best, rel=1e-8)
    assert tight.metrics["loss"] == pytest.approx(best / len(y), rel=1e-8)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("penalty", ["l2", "l1", "none"])
@pytest.mark.parametrize("classes", [2, 3])
def test_every_solver_reaches_the_optimum_of_every_penalty(solver, penalty, classes):
    x, y = blobs(200, 6, classes)
    params = {"solver": solver, "penalty": penalty, "c": 0.1, "tolerance": 1e-12}
    outcome = fit("logistic", x, y, params)
    assert outcome.stop_reason == "converged"
    assert violation(outcome.model, x, y, penalty, c=0.1) < 1e-4
    assert (outcome.model.arrays["weights"] == 0).any() == (penalty == "l1")


@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize(
    "data",
    [lambda: words(400, 1_000_000, 2), lambda: words(600, 3000, 4), lambda: blobs(5000, 40, 4)],
)
def test_reaches_the_optimum_without_an_exact_hessian(solver, penalty, data):
    x, y = data()
    outcome = fit("logistic", x, y, {"solver": solver, "penalty": penalty, "tolerance": 1e-12})
    assert outcome.stop_reason == "converged"
    assert violation(outcome.model, x, y, penalty) < 1e-3


@pytest.mark.parametrize("classes", [2, 3])
def test_wide_data_gives_the_optimum_s_probabilities_on_new_rows(classes):
    x, y = blobs(160, 600, classes)
    x[1] = x[0]
    peer = reference(x[:80], y[:80], "newton-cg")
    model = fit("logistic", x[:80], y[:80]).model
    np.testing.assert_allclose(probabilities(model, x), peer.predict_proba(x), atol=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_large_offset_changes_nothing(solver, container):
    x = container(1e9 + np.repeat([[0.0], [1.0]], 4, axis=0))
    outcome = fit("logistic", x, [1, 0, 0, 0, 1, 1, 1, 0], {"penalty": "none", "solver": solver})
    assert outcome.stop_reason == "converged"
    np.testing.assert_allclose(probabilities(outcome.model, x)[3:5, 1], [0.25, 0.75], atol=1e-4)


@given(st.integers(0, 1000), st.lists(st.integers(-8, 8), min_size=4, max_size=4))
def test_unpenalised_probabilities_do_not_depend_on_units(seed, powers):
    x, y = blobs(300, 4, 3, seed)
    rescaled = (x + 100) * 10.0 ** np.array(powers)
    plain, other = (fit("logistic", data, y, {"penalty": "none"}).model for data in (x, rescaled))
    np.testing.assert_allclose(probabilities(other, rescaled), probabilities(plain, x), atol=1e-6)


def test_two_points_have_the_textbook_optimum():
    arrays = fit("logistic", [[-1], [1]], [0, 1]).model.arrays
    assert arrays["weights"][0, 0] == pytest.approx(0.674832, abs=1e-6)
    assert arrays["bias"][0] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("c", [1e-6, 1, 1e6])
def test_the_intercept_is_not_penalised(c):
    model = fit("logistic", np.zeros((4, 1)), [1, 1, 1, 0], {"c": c}).model
    assert probabilities(model, [[0]])[0, 1] == pytest.approx(0.75)


@pytest.mark.parametrize("solver", SOLVERS)
def test_separated_classes_are_named_as_the_stop_reason(solver):
    outcome = fit("logistic", [[-1], [1]], [0, 1], {"penalty": "none", "solver": solver})
    assert outcome.stop_reason == "separated"
    assert "no optimum" in outcome.notes[0]
    assert labels(outcome.model, [[-1], [1]]).tolist() == [0, 1]


def test_one_separated_class_or_category_is_enough():
    assert (
        fit("logistic", *load_iris(return_X_y=True), {"penalty": "none"}).stop_reason == "separated"
    )
    x, y = blobs(20_000, 10, 2)
    assert fit("logistic", x, y, {"penalty": "none"}).stop_reason == "converged"
    rare = np.isin(np.arange(len(y)), np.flatnonzero(y)[:3])
    assert fit("logistic", np.c_[x, rare], y, {"penalty": "none"}).stop_reason == "separated"


def test_redundant_columns_are_harmless_without_a_penalty():
    x, y = blobs(200, 3, 3)
    padded = np.c_[x, x[:, 0] - x[:, 1], np.full(200, 0.1)]
    plain, outcome = (fit("logistic", data, y, {"penalty": "none"}) for data in (x, padded))
    assert outcome.stop_reason == "converged"
    assert not outcome.model.arrays["weights"][:, -1].any()
    expected = probabilities(plain.model, x)
    np.testing.assert_allclose(probabilities(outcome.model, padded), expected, atol=1e-6)


def test_the_iteration_limit_is_not_called_convergence():
    log = []
    outcome = fit("logistic", *load_wine(return_X_y=True), {"max_iterations": 3}, log=log)
    assert outcome.stop_reason == "iteration_limit"
    assert [event.iteration for event in log] == [1, 2, 3]
    assert log[0].metrics["loss"] > log[1].metrics["loss"] > log[2].metrics["loss"]
    assert log[0].metrics["gradient_norm"] > 0


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_the_learning_rate_sets_the_first_step_but_cannot_spoil_the_answer(solver):
    x, y = blobs(100, 3, 2)
    logs = [], [], []
    for rate, log in zip((1e-12, 0.05, 1e6), logs, strict=True):
        outcome = fit("logistic", x, y, {"solver": solver, "learning_rate": rate}, log=log)
        assert violation(outcome.model, x, y, "l2") < 0.02
    assert logs[0][0].metrics["loss"] > logs[1][0].metrics["loss"]


def test_a_small_plane_is_streamed_in_the_units_of_the_rows():
    x, y = blobs(50, 2, 2)
    log = []
    arrays = fit("logistic", x + 100, y, log=log).model.arrays
    assert (list(log[-1].weights), log[-1].bias) == (list(arrays["weights"][0]), arrays["bias"][0])
    assert log[0].bias != log[-1].bias


def test_values_too_large_to_square_are_refused_by_column():
    with pytest.raises(InvalidInput, match="column 1"):
        fit("logistic", [[0, 1e200], [1, -1e200]], [0, 1])


def test_an_update_nearly_equals_a_fit_on_all_rows():
    x, y = blobs(1200, 5, 3)
    batches = [(x[:600], y[:600])] + [
        (x[600:][y[600:] == k], y[600:][y[600:] == k]) for k in range(3)
    ]
    whole, parent = fit("logistic", x, y).model, fit("logistic", *batches[0]).model
    updated = fit_in_batches("logistic", batches)

    def distance(model):
        return np.abs(probabilities(model, x) - probabilities(whole, x)).mean()

    assert distance(updated) < min(0.01, distance(parent) / 2)


@pytest.mark.parametrize(
    "data",
    [lambda: load_digits(return_X_y=True), lambda: blobs(900, 300, 3), lambda: words(900, 5000, 3)],
)
def test_updates_with_missing_and_new_classes_forget_little(data):
    x, y = data()
    batches = uneven_batches(x[:700], y[:700])
    updated, whole = fit_in_batches("logistic", batches), fit("logistic", x[:700], y[:700]).model
    accuracies = [accuracy(model, x[700:], y[700:]) for model in (updated, whole)]
    assert accuracies[0] > accuracies[1] - 0.06


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("penalty", ["l2", "l1", "none"])
def test_a_batch_of_only_a_new_class_leaves_the_others_standing(solver, penalty):
    x = np.array([[0.0], [1], [2], [10], [11], [12], [20], [21], [22]])
    y = np.repeat([0, 1, 2], 3)
    params = {"solver": solver, "penalty": penalty, "max_iterations": 50}
    model = fit_in_batches("logistic", [(x[:6], y[:6]), (x[6:], y[6:])], params)
    assert labels(model, x).tolist() == y.tolist()


def test_an_update_from_a_diagonal_summary_stops_near_its_optimum():
    x, y = blobs(620, 150, 5)
    parent = Parent(fit("logistic", x[:600], y[:600]).model, np.arange(5), 600)
    rough, fine = (
        fit("logistic", x[600:], y[:20], params, parent=parent, classes=range(5)).model
        for params in ({}, {"tolerance": 1e-10})
    )
    moved = np.abs(probabilities(fine, x) - probabilities(parent.model, x)).mean()
    assert np.abs(probabilities(fine, x) - probabilities(rough, x)).mean() < moved / 10


def test_a_snapshot_can_be_updated():
    x, y = blobs(100, 4, 3)
    for step in islice(start("logistic", x, y, {"solver": "gd"}), 3):
        parent = Parent(step.snapshot(), np.arange(3), 100)
        assert fit("logistic", x, y, parent=parent).stop_reason == "converged"


@pytest.mark.parametrize("name", ["columns", "means", "curvature"])
def test_a_parent_with_a_damaged_summary_is_refused(name):
    x, y = blobs(30, 3, 2)
    model = fit("logistic", x, y).model
    damaged = model.arrays[name] + 1 if name == "columns" else model.arrays[name][:-1]
    parent = Parent(LinearModel(model.arrays | {name: damaged}, model.settings), np.arange(2), 30)
    with pytest.raises(InvalidInput, match=name):
        fit("logistic", x, y, parent=parent)


def test_rare_columns_do_not_stall_an_unpenalised_fit():
    log = []
    outcome = fit("logistic", *load_digits(return_X_y=True), {"penalty": "none"}, log=log)
    assert outcome.stop_reason == "separated"
    assert log[-1].iteration < 80


def test_a_correction_finds_its_copies_among_many_kept_rows_and_no_others():
    rng = np.random.default_rng(0)
    values = rng.random((200_000, 8), np.float32)
    columns = rng.integers(1000, size=values.shape) + 1000 * np.arange(8)
    values[-200:], columns[-200:] = values[:200, ::-1], columns[:200, ::-1]
    x = sparse.csr_array((values.ravel(), columns.ravel(), np.arange(0, values.size + 1, 8)))
    corrections = np.arange(199_800, 200_000)
    assert np.flatnonzero(equals_any(x, corrections)).tolist() == [*range(200), *corrections]
