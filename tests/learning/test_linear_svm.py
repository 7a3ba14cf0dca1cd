import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_blobs
from sklearn.svm import SVC

from benchmarks.datasets import documents, overlapping, standardised
from separatrix_server.errors import InvalidInput
from separatrix_server.learning.contract import Parent
from separatrix_server.numerics import threads
from tests.learning.fits import accuracy, fit

both_losses = pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
CANCER = load_breast_cancer(return_X_y=True)


def train(x, y, log=None, weight=None, **params):
    return fit("linear_svm", x, y, params, log=log, weight=weight)


def objective(x, y, loss, weights, bias):
    slack = np.maximum(0, 1 - (2 * y - 1) * (x @ weights + bias))
    return weights @ weights / 2 + np.sum(slack if loss == "hinge" else slack**2)


def reached(outcome, x, y, loss):
    return objective(x, y, loss, outcome.model.arrays["weights"][0], outcome.model.arrays["bias"])


def optimum(x, y, loss):
    """By libsvm, whose intercept is free too. The squared hinge is a hard margin on gram + I/2."""
    gram = x @ x.T
    gram = gram.toarray() if sparse.issparse(gram) else gram
    ridge, c = (0, 1) if loss == "hinge" else (0.5, 1e9)
    peer = SVC(kernel="precomputed", C=c, tol=1e-9).fit(gram + ridge * np.eye(len(y)), y)
    return objective(x, y, loss, peer.dual_coef_[0] @ x[peer.support_], peer.intercept_)


@both_losses
@pytest.mark.parametrize(
    "data",
    [
        ((CANCER[0] - CANCER[0].mean(axis=0)) / CANCER[0].std(axis=0), CANCER[1]),
        standardised(overlapping(700, 300, 2))[:2],
        documents(500, 1_000_000, 2)[:2],
    ],
    ids=["tall", "wide", "a million columns"],
)
def test_the_objective_is_libsvms(data, loss):
    best = optimum(*data, loss)
    tight, default = train(*data, loss=loss, tolerance=1e-8), train(*data, loss=loss)
    assert tight.stop_reason == default.stop_reason == "converged"
    assert reached(tight, *data, loss) <= best * (1 + 1e-6)
    assert reached(default, *data, loss) <= best * (1 + 1e-4)
    assert default.metrics["loss"] == pytest.approx(reached(default, *data, loss), rel=1e-9)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("loss", "slope"), [("hinge", 1), ("squared_hinge", 0.8)])
def test_a_huge_constant_column_gets_no_weight(container, loss, slope):
    x = container([[0, 1e9], [2, 1e9]])
    arrays = train(x, [-1, 1], loss=loss, tolerance=1e-12).model.arrays
    np.testing.assert_allclose(arrays["weights"], [[slope, 0]], atol=1e-10)
    np.testing.assert_allclose(arrays["bias"], [-slope], atol=1e-10)


@pytest.mark.parametrize("c", [1e-3, 1, 1e3])
def test_the_intercept_is_not_penalised(c):
    assert train([[0]] * 4, [1, 1, 1, 0], c=c).model.arrays["bias"][0] == pytest.approx(0.5)


@both_losses
def test_an_offset_changes_only_the_bias(loss):
    x, y = np.round(CANCER[0] * 64) / 64, CANCER[1]
    near, far = (train(x + offset, y, loss=loss, tolerance=1e-10) for offset in (0, 2.0**30))
    np.testing.assert_allclose(far.model.arrays["weights"], near.model.arrays["weights"], atol=1e-4)


@both_losses
@pytest.mark.parametrize("shape", [(2000, 12), (300, 600), (60, 2500)])
def test_it_converges_on_columns_of_very_different_scales(shape, loss):
    x, y = overlapping(*shape, 2)[:2]
    x = x * 10.0 ** np.random.default_rng(0).uniform(-3, 4, shape[1])
    outcome = train(x, y, loss=loss)
    assert outcome.stop_reason == "converged"
    assert outcome.metrics["loss"] == pytest.approx(reached(outcome, x, y, loss), rel=1e-4)


@both_losses
@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(-4, 4)), min_size=2, max_size=8))
def test_any_few_points_reach_the_optimum(loss, points):
    x, y = np.array(points, np.float64), np.arange(len(points)) % 2
    best = optimum(x, y, loss)
    tight, default = train(x, y, loss=loss, tolerance=1e-10), train(x, y, loss=loss)
    assert tight.stop_reason == default.stop_reason == "converged"
    assert reached(tight, x, y, loss) <= best + 1e-8
    assert reached(default, x, y, loss) * (1 - 1e-4) <= best


def test_a_few_rows_are_solved_no_further_than_the_same_rows_repeated():
    x, y = np.array([[0.0, 0], [0, 2], [1, 3]]), np.array([0, 1, 1])
    few = train(x, y, weight=[8] * 3, loss="hinge")
    many = train(x.repeat(8, axis=0), y.repeat(8), loss="hinge")
    assert few.metrics == pytest.approx(many.metrics, rel=1e-6)


@both_losses
def test_the_streamed_gap_never_understates_the_distance_to_the_optimum(loss):
    x, y = standardised(overlapping(700, 300, 2))[:2]
    log, best = [], optimum(x, y, loss)
    train(x, y, log, loss=loss)
    gaps = [event.metrics["duality_gap"] for event in log]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] <= 1e-4 < gaps[0]
    assert all(e.metrics["loss"] * (1 - e.metrics["duality_gap"]) <= best + 1e-9 for e in log)


def test_a_cap_is_not_taken_for_convergence():
    outcome = train(*CANCER, max_iterations=2)
    assert (outcome.stop_reason, outcome.metrics["iterations"]) == ("iteration_limit", 2)


@both_losses
def test_a_weight_is_that_many_copies(loss):
    x, y = load_iris(return_X_y=True)
    weight = 1 + np.arange(150) % 3
    weighted = train(x, y, weight=weight, loss=loss).model.arrays["weights"]
    copies = train(x.repeat(weight, axis=0), y.repeat(weight), loss=loss).model.arrays["weights"]
    np.testing.assert_allclose(weighted, copies, atol=1e-8)


def test_each_duel_is_the_fit_of_its_two_classes():
    x, y = load_iris(return_X_y=True)
    duels = train(x, y, multiclass="ovo", tolerance=1e-12).model.arrays["weights"]
    alone = train(x[50:], y[50:], tolerance=1e-12).model.arrays["weights"]
    np.testing.assert_allclose(duels[2], alone[0], atol=1e-6)


def test_threads_do_not_change_the_model(monkeypatch):
    data = overlapping(40_000, 30, 2)[:2]
    threaded = train(*data).model.arrays
    monkeypatch.setattr(threads, "core_count", lambda: 1)
    np.testing.assert_equal(train(*data).model.arrays, threaded)


def test_numbers_that_overflow_are_refused():
    with pytest.raises(InvalidInput, match="overflowed"):
        train([[1e200], [2e200], [3e200]], [0, 1, 0])


def update(parent, x, y, classes, params=None, known=None):
    positions = np.arange(classes) if known is None else np.array(known)
    link = Parent(parent.model, positions, 1)
    return fit("linear_svm", x, y, params, classes=np.arange(classes), parent=link)


@both_losses
def test_a_batch_of_one_class_does_not_erase_the_others(loss):
    x, y = load_digits(return_X_y=True)
    first = train(x[:900], y[:900], loss=loss)
    batch = 900 + np.flatnonzero(y[900:] == 8)[:30]
    child = update(first, x[batch], y[batch], 10, {"loss": loss})
    assert child.stop_reason == "converged"
    assert accuracy(child.model, x[batch], y[batch]) > accuracy(first.model, x[batch], y[batch])
    assert accuracy(child.model, x, y) > accuracy(first.model, x, y) - 0.01


@both_losses
def test_a_run_of_updates_comes_near_one_fit_of_all_the_rows(loss):
    x, y, test_x, test_y = overlapping(4000, 40, 4)
    outcome = train(x[:100], y[:100], loss=loss, c=0.1)
    for start in range(100, 4000, 300):
        batch = slice(start, start + 300)
        outcome = update(outcome, x[batch], y[batch], 4, {"loss": loss, "c": 0.1})
    whole = train(x, y, loss=loss, c=0.1)
    assert accuracy(outcome.model, test_x, test_y) > accuracy(whole.model, test_x, test_y) - 0.02


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("rule", ["ovr", "ovo"])
def test_a_batch_of_one_new_class_leaves_the_old_ones_known(rule, container):
    x, y = make_blobs(240, centers=[[0, 9], [-8, -5], [8, -5]], random_state=0)
    first = train(container(x[y != 1]), y[y != 1], multiclass=rule)
    child = update(first, container(x[y == 1]), y[y == 1], 3, {"multiclass": rule}, known=[0, 2])
    assert accuracy(child.model, x, y) > 0.98


def test_a_sparse_update_keeps_the_weights_of_columns_that_it_lacks():
    x, y = documents(520, 1_000_000, 2)[:2]
    first = train(x[:500], y[:500])
    change = (
        update(first, x[500:], y[500:], 2).model.arrays["weights"] - first.model.arrays["weights"]
    )
    assert set() < set(np.flatnonzero(change)) <= set(x[500:].indices)
