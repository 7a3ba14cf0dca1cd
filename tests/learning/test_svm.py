import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.driver import Supervision, drive
from separatrix_server.learning.kernels import KernelEvaluator
from separatrix_server.learning.solvers.smo import groups
from separatrix_server.learning.solvers.smo.shrinking import ActiveSet
from tests.learning.fits import fit, labels, matrix, start

IRIS = load_iris(return_X_y=True)
MOONS = make_moons(3000, noise=0.25, random_state=0)


def margins(outcome, x):
    return outcome.model.margins(matrix(x))


@pytest.mark.parametrize("kernel", ["linear", "polynomial", "rbf"])
def test_one_vs_one_matches_libsvm(kernel):
    x, y = IRIS
    outcome = fit("svm", x, y, {"kernel": kernel, "coef0": 1, "tolerance": 1e-7})
    outcome.model.check(4, 3)
    name = kernel.removesuffix("nomial")
    expected = SVC(kernel=name, coef0=1, tol=1e-7, decision_function_shape="ovo").fit(x, y)
    assert outcome.stop_reason == "converged"
    np.testing.assert_allclose(margins(outcome, x), -expected.decision_function(x), atol=5e-3)


def test_one_vs_rest_matches_libsvm():
    x, y = IRIS
    outcome = fit("svm", x, y, {"multiclass": "ovr", "tolerance": 1e-7})
    expected = OneVsRestClassifier(SVC(tol=1e-7)).fit(x, y).decision_function(x)
    np.testing.assert_allclose(margins(outcome, x), expected, atol=1e-4)


@pytest.mark.parametrize("shrinking", [True, False])
def test_the_dual_objective_is_libsvms(shrinking, monkeypatch):
    x, y = MOONS
    restored, restore = [], ActiveSet.restore
    monkeypatch.setattr(ActiveSet, "restore", lambda self: restored.append(restore(self)))
    log, weight = [], np.random.default_rng(0).uniform(0.5, 2, len(y))
    params = {"c": 100, "gamma": 2, "shrinking": shrinking}
    outcome = fit("svm", x, y, params, weight=weight, log=log)
    assert bool(restored) == shrinking

    def objective(beta, vectors):
        return abs(beta).sum() - beta @ rbf_kernel(vectors, gamma=2) @ beta / 2

    libsvm, arrays = SVC(C=100, gamma=2).fit(x, y, weight), outcome.model.arrays
    reached = objective(arrays["coefficients"][0], arrays["support_vectors"])
    assert reached == pytest.approx(objective(libsvm.dual_coef_[0], libsvm.support_vectors_), 1e-5)
    assert outcome.metrics["dual_objective"] == pytest.approx(reached, 1e-9)
    assert log[-1].metrics["violation"] < 1e-3 < log[0].metrics["violation"]


@given(st.integers(0, 2**32), st.integers(2, 300), st.sampled_from([0.01, 1, 30]))
def test_the_optimality_conditions_hold(seed, rows, c):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(rows, 2)), np.append([0, 1], rng.integers(2, size=rows - 2))
    outcome = fit("svm", x, y, {"c": c})
    vectors, (beta,) = outcome.model.arrays["support_vectors"], outcome.model.arrays["coefficients"]
    alpha, lead = (x[:, :1] == vectors[:, 0]) @ abs(beta), margins(outcome, x)[:, 0] * (2 * y - 1)
    assert abs(beta.sum()) < 1e-9
    assert alpha.max() <= c
    assert (lead[alpha < c] > 1 - 1e-3).all()
    assert (lead[alpha > 0] < 1 + 1e-3).all()


def test_small_planes_are_the_same_in_groups_and_with_pauses(monkeypatch):
    x, y = (part[:900] for part in load_digits(return_X_y=True))
    log = []
    monkeypatch.setattr(groups, "_TURN_SECONDS", 600)
    monkeypatch.setattr(groups, "_GROUPS_PER_WORKER", 1)
    grouped = fit("svm", x, y, {"tolerance": 1e-5}, log=log)
    assert len(log) == 45
    monkeypatch.setattr(groups, "_TURN_SECONDS", 0)
    monkeypatch.setattr(groups, "_GROUPS_PER_WORKER", 100)
    monkeypatch.setattr(KernelEvaluator, "small_panels", np.empty((0, 0, 0)))
    alone = fit("svm", x, y, {"tolerance": 1e-5})
    np.testing.assert_equal(grouped.model.arrays, alone.model.arrays)
    assert grouped.metrics == alone.metrics


def test_a_model_is_not_validated_until_every_plane_has_begun(monkeypatch):
    monkeypatch.setattr(groups, "_TURN_SECONDS", 0)
    monkeypatch.setattr(groups, "_GROUPS_PER_WORKER", 1)
    x, y = (part[:300] for part in load_digits(return_X_y=True))
    biases = [step.snapshot().arrays["bias"] for step in start("svm", x, y) if step.checkpoint]
    assert biases
    assert np.all(biases)


def test_a_tiny_cache_reaches_the_same_optimum():
    small, large = (fit("svm", *MOONS, {"cache_mb": size}).metrics for size in (1, 200))
    assert small["dual_objective"] == pytest.approx(large["dual_objective"], 1e-6)


def test_planes_can_pause_anywhere_and_move_to_other_processes(monkeypatch):
    class Courier:
        width = 3

        def map(self, task, items):
            for item in items:
                yield pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(task))(item)))

    x, y = MOONS[0], MOONS[1] + (MOONS[0][:, 0] > 1.5)
    params = {"multiclass": "ovr", "c": 10}
    local = fit("svm", x, y, params)
    monkeypatch.setattr(groups, "_TURN_SECONDS", 0)
    sent = fit("svm", x, y, params, executor=Courier())
    np.testing.assert_equal(sent.model.arrays, local.model.arrays)


def test_weight_n_gives_the_model_of_n_copies():
    (x, y), weight = IRIS, np.arange(150) % 3 + 1
    weighted = fit("svm", x, y, weight=weight).model
    copied = fit("svm", x.repeat(weight, axis=0), y.repeat(weight)).model
    np.testing.assert_equal(weighted.arrays, copied.arrays)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_wide_sparse_rows_match_libsvm(kernel):
    rng = np.random.default_rng(0)
    narrow = rng.normal(size=(300, 20)) * (rng.random((300, 20)) < 0.3)
    y, x = narrow[:, :5].sum(axis=1) > 0, csr_array(narrow)
    x = csr_array((x.data, x.indices * 50_000, x.indptr), (300, 1_000_000))
    outcome = fit("svm", x, y, {"kernel": kernel, "gamma": 0.1, "tolerance": 1e-7})
    outcome.model.check(1_000_000, 2)
    expected = SVC(kernel=kernel, gamma=0.1, tol=1e-7).fit(narrow, y).decision_function(narrow)
    np.testing.assert_allclose(margins(outcome, x)[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("width", [2, 200_000])
def test_the_linear_kernel_is_exact_at_a_large_offset(width):
    x = csr_array(([1e9, 2, 1e9], [1, 0, 1], [0, 1, 3]), (2, width))
    outcome = fit("svm", x, [-1, 1], {"kernel": "linear"})
    assert outcome.stop_reason == "converged"
    assert outcome.model.arrays["weights"][0, :2].tolist() == [1, 0]
    assert outcome.model.arrays["bias"] == -1


def test_the_linear_kernel_converges_quickly_on_unscaled_columns():
    x, y = load_breast_cancer(return_X_y=True)
    outcome = fit("svm", x, y, {"kernel": "linear", "max_iterations": 50_000})
    hinge = np.maximum(0, 1 - margins(outcome, x)[:, 0] * (2 * y - 1)).sum()
    primal = hinge + (outcome.model.arrays["weights"] ** 2).sum() / 2
    assert outcome.stop_reason == "converged"
    assert outcome.metrics["dual_objective"] == pytest.approx(primal, 1e-3)


@pytest.mark.parametrize("unit", [1e7, 1e8, 1e9, 1e15])
def test_a_very_wide_column_does_not_drown_the_others(unit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 4))
    y = x.sum(axis=1) + rng.normal(size=400) > 0
    fits = [
        (z, fit("svm", z, y, {"kernel": "linear"}))
        for z in x * [[[unit, 1, 1, 1]], [[1e3, 1, 1, 1]]]
    ]
    wide, modest = (margins(outcome, z) for z, outcome in fits)
    assert fits[0][1].stop_reason == "converged"
    np.testing.assert_allclose(wide, modest, atol=0.02)


def test_the_rbf_kernel_tells_close_timestamps_apart():
    x = [[1700000000], [1700000003]]
    assert labels(fit("svm", x, ["A", "B"]).model, x).tolist() == [0, 1]


def test_identical_rows_go_to_the_majority():
    outcome = fit("svm", np.ones((5, 2)), [0, 1, 1, 1, 0])
    assert outcome.stop_reason == "converged"
    assert margins(outcome, [[1, 1]]) == 1


def test_a_step_limit_is_not_taken_for_convergence():
    outcome = fit("svm", *MOONS, {"max_iterations": 7})
    assert (outcome.stop_reason, outcome.metrics["steps"]) == ("iteration_limit", 7)
    assert outcome.notes


@pytest.mark.parametrize("kernel", ["linear", "polynomial"])
def test_a_kernel_that_overflows_is_refused(kernel):
    with pytest.raises(InvalidInput, match="overflowed"):
        fit("svm", [[1e200], [-1e200], [1]], [0, 1, 1], {"kernel": kernel, "gamma": 1})


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_fit_stopped_before_most_planes_began_keeps_a_whole_model(kernel):
    x, y = load_digits(return_X_y=True)
    training = start("svm", x, y, {"kernel": kernel})
    model = drive(training, Supervision(interruption=lambda: "stopped")).model
    model.check(64, 10)
    assert np.isfinite(model.decide(matrix(x[:9])).scores).all()
