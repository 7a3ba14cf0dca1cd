import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs, make_circles
from sklearn.metrics.pairwise import polynomial_kernel

from benchmarks.datasets import documents, fashion_pixels, overlapping
from separatrix_server.errors import InvalidInput
from separatrix_server.learning.algorithms import perceptron
from separatrix_server.learning.contract import Parent
from separatrix_server.learning.solvers.perceptron.separability import separable
from separatrix_server.numerics import threads
from tests.learning.fits import fit, matrix

THREE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
NINE = (
    np.transpose(
        [[75, 80, 85, 55, 60, 65, 110, 100, 110], [145, 150, 155, 105, 100, 95, 100, 100, 80]]
    ),
    np.repeat([1, 2, 3], 3),
)
IRIS = load_iris(return_X_y=True)


def train(x, y, log=None, weight=None, **params):
    return fit("perceptron", x, y, params, log=log, weight=weight)


def planes(outcome):
    return np.column_stack([outcome.model.arrays["weights"], outcome.model.arrays["bias"]])


def errors(outcome, x, y):
    return np.count_nonzero(outcome.model.decide(matrix(x)).labels != y)


def by_hand(x, y, epochs):
    """The plane (w, b) after every visit, up to a clean pass."""
    rows = np.column_stack([x, np.ones(len(y))]) * np.where(np.asarray(y) > 0, 1, -1)[:, None]
    seen = [np.zeros(rows.shape[1])]
    for _ in range(epochs):
        clean = True
        for row in rows:
            wrong = seen[-1] @ row <= 0
            seen.append(seen[-1] + wrong * row)
            clean &= not wrong
        if clean:
            break
    return np.array(seen[1:])


@pytest.mark.parametrize("form", ["primal", "dual"])
def test_three_points_make_the_textbooks_seven_updates(form):
    log = []
    outcome = train(*THREE, log, form=form, trace="update")
    assert [(e.iteration, e.metrics["epoch"], e.row, *e.weights, e.bias) for e in log] == [
        (1, 1, 0, 3, 3, 1),
        (2, 1, 2, 2, 2, 0),
        (3, 2, 2, 1, 1, -1),
        (4, 3, 2, 0, 0, -2),
        (5, 4, 0, 3, 3, -1),
        (6, 4, 2, 2, 2, -2),
        (7, 5, 2, 1, 1, -3),
    ]
    assert (outcome.stop_reason, outcome.metrics) == ("converged", {"updates": 7, "epochs": 6})
    assert planes(outcome).tolist() == [[1, 1, -3]]


def test_the_learning_rate_scales_the_dual_solution():
    assert train(*THREE, form="dual").model.arrays["alpha"].tolist() == [[2, 0, 5]]
    halved = train(*THREE, form="dual", learning_rate=0.5)
    assert halved.model.arrays["alpha"].tolist() == [[1, 0, 2.5]]
    assert planes(halved).tolist() == [[0.5, 0.5, -1.5]]


@pytest.mark.parametrize(
    ("rule", "table"),
    [
        (
            "ovr",
            {
                "1 vs rest": (-1180, 710, -9654, 57_746, 33_334),
                "2 vs rest": (-435, 85, 20204, 133_092, 51_640),
                "3 vs rest": (375, -365, 0, 22, 12),
            },
        ),
        (
            "ovo",
            {
                "1 vs 2": (1180, -710, 9654, 57_746, 33_334),
                "1 vs 3": (335, -225, 1, 15, 8),
                "2 vs 3": (155, -125, -1, 9, 6),
            },
        ),
    ],
)
def test_nine_points_converge_with_the_defaults(rule, table):
    log = []
    outcome = train(*NINE, log, multiclass=rule)
    last = {e.part: (*e.weights, e.bias, e.metrics["updates"], e.metrics["epochs"]) for e in log}
    assert last == table
    assert planes(outcome).tolist() == [list(row[:3]) for row in table.values()]
    assert outcome.stop_reason == "converged"
    assert len(log) < 1000
    decision = outcome.model.decide(matrix([[60, 140], [80, 125], [90, 110]]))
    assert decision.labels.tolist() == [0, 1, 2]
    assert decision.ambiguous.tolist() == [rule == "ovr"] * 3


def test_a_trace_keeps_every_update_of_the_nine_points():
    log = []
    train(*NINE, log, trace="update")
    assert len(log) == 190_860
    assert [e.iteration for e in log if e.part == "2 vs rest"] == list(range(1, 133_093))


def test_a_trace_past_its_cap_says_so_and_still_ends(monkeypatch):
    monkeypatch.setattr(perceptron, "_TRACED_UPDATES", 1500)
    log = []
    outcome = train([[40], [41]], [-1, 1], log, trace="update")
    assert [e.iteration for e in log if e.row is not None] == list(range(1, 1501))
    assert log[-1].metrics["epochs"] == 3324
    assert "1,500" in outcome.notes[0]


def test_a_plateau_is_not_taken_for_convergence():
    outcome = train([[40], [41]], [-1, 1])
    assert (outcome.stop_reason, outcome.metrics["epochs"]) == ("converged", 3324)
    assert planes(outcome).tolist() == [[2, -81]]
    cut_short = train([[40], [41]], [-1, 1], max_epochs=3323)
    assert cut_short.stop_reason == "iteration_limit"
    assert "only needs more epochs" in cut_short.notes[0]


@given(st.lists(st.tuples(st.integers(-6, 6), st.integers(-6, 6)), min_size=2, max_size=9))
def test_it_returns_the_best_plane_that_a_plain_loop_sees(points):
    x, y = np.array(points, np.float64), np.arange(len(points)) % 2
    seen = by_hand(x, y, 12)
    fewest = ((seen[:, :-1] @ x.T + seen[:, -1:] > 0) != y).sum(axis=1).min()
    outcome = train(x, y, max_epochs=12)
    assert errors(outcome, x, y) == fewest
    assert (seen == planes(outcome)).all(axis=1).any()
    mean = planes(train(x, y, max_epochs=12, average=True))[0]
    np.testing.assert_allclose(mean, seen.mean(axis=0), atol=1e-12)


def test_rows_that_no_plane_separates_are_named_so():
    x, y = np.arange(1.0, 6)[:, None], np.array([0, 0, 1, 1, 0])
    outcome, seen = train(x, y), by_hand(x, y, 200)
    assert outcome.stop_reason == "not_separable"
    assert errors(outcome, x, y) == ((seen[:, :1] @ x.T + seen[:, 1:] > 0) != y).sum(axis=1).min()


@pytest.mark.parametrize("data", [IRIS, overlapping(30_000, 20, 7)[:2]], ids=["small", "large"])
def test_more_epochs_never_give_more_errors(data):
    counts = [errors(train(*data, max_epochs=epochs), *data) for epochs in (1, 2, 3, 5, 9, 20)]
    assert counts == sorted(counts, reverse=True)
    assert counts[-1] < counts[0]


@pytest.mark.parametrize("rows", [100, 3000])
def test_a_sorted_file_is_as_good_as_a_shuffled_one(rows):
    x, y = overlapping(rows, 4, 2)[:2]
    order = np.argsort(y, kind="stable")
    assert errors(train(x[order], y[order]), x, y) <= errors(train(x, y), x, y) + 0.02 * rows


@pytest.mark.parametrize("average", [False, True])
def test_in_given_order_a_weight_is_that_many_copies(average):
    x, y, weight = np.array([[1.0], [2], [4], [5]]), np.array([0, 0, 1, 1]), [2, 5, 1, 3]
    copies = train(x.repeat(weight, axis=0), y.repeat(weight), average=average)
    weighted = train(x, y, weight=weight, average=average)
    np.testing.assert_allclose(planes(weighted), planes(copies))
    assert weighted.metrics == copies.metrics


def test_sparse_rows_give_the_same_bits_although_margins_round_near_zero():
    assert (planes(train(sparse.csr_array(IRIS[0]), IRIS[1])) == planes(train(*IRIS))).all()


def test_threads_do_not_change_the_model(monkeypatch):
    data = overlapping(8000, 70, 11)[:2]
    threaded = planes(train(*data))
    monkeypatch.setattr(threads, "core_count", lambda: 1)
    assert (planes(train(*data)) == threaded).all()


def test_sparse_rows_of_a_million_columns_converge():
    x, y = documents(600, 1_000_000, 3)[:2]
    outcome = train(x, y)
    assert (outcome.stop_reason, errors(outcome, x, y)) == ("converged", 0)


def test_documents_with_a_wide_number_column_get_the_epochs_that_they_need():
    rng, (x, y, test_x, test_y) = np.random.default_rng(0), documents(20_000, 1_000_000, 2)
    x, test_x = (
        sparse.hstack([words, rng.normal(40 + 5 * labels, 10)[:, None]], format="csr")
        for words, labels in ((x, y), (test_x, test_y))
    )
    brief, default = train(x, y, max_epochs=4), train(x, y)
    assert errors(brief, test_x, test_y) > 0.35 * len(test_y)
    assert errors(default, test_x, test_y) < 0.23 * len(test_y)


def test_many_documents_that_are_learned_quickly_still_converge():
    x, y = documents(20_000, 200_000, 5)[:2]
    marks = sparse.csr_array(np.eye(5)[y] * (np.arange(len(y)) % 10 > 0)[:, None])
    assert train(sparse.hstack([x, marks]), y).stop_reason == "converged"


@pytest.mark.parametrize("seed", range(12))
def test_the_verdict_agrees_with_a_general_lp_solver(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(400, 5))
    signs = np.sign(x.sum(axis=1) + rng.normal(size=400) * 0.03)
    sides = -signs[:, None] * np.column_stack([x, np.ones(400)])
    feasible = linprog(np.zeros(6), sides, -np.ones(400), bounds=(None, None)).success
    shifted = matrix(x * [1e-6, 1, 1, 1e6, 1] + [0, 1e7, 0, 0, 0])
    assert separable(shifted, np.arange(400), signs, 1e8) is feasible


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_a_kernel_solves_xor(kernel):
    x, y = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
    outcome = train(x, y, kernel=kernel)
    assert (outcome.stop_reason, errors(outcome, x, y)) == ("converged", 0)


def test_the_dual_form_agrees_with_a_loop_over_the_gram_matrix():
    x, y = make_circles(60, noise=0.05, factor=0.6, random_state=0)
    gram, signs, alpha = polynomial_kernel(x, degree=2, gamma=1) + 1, 2 * y - 1, np.zeros(60)
    for row in np.tile(np.arange(60), 200):
        alpha[row] += signs[row] * (gram[row] @ (alpha * signs)) <= 0
    outcome = train(x, y, kernel="polynomial", degree=2, gamma=1)
    assert outcome.model.arrays["alpha"].tolist() == [alpha.tolist()]


def test_a_small_gram_cache_bounds_memory_and_changes_nothing():
    x, y = make_circles(8000, noise=0.1, factor=0.5, random_state=0)
    roomy = train(x, y, kernel="rbf", max_epochs=2)
    tracemalloc.start()
    tight = train(x, y, kernel="rbf", max_epochs=2, cache_mb=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # the whole matrix is 512 MB
    np.testing.assert_equal(tight.model.arrays, roomy.model.arrays)
    assert errors(tight, x, y) < 160


def test_the_primal_form_refuses_a_kernel():
    with pytest.raises(InvalidInput, match="dual"):
        train(*THREE, form="primal", kernel="rbf")


@pytest.mark.parametrize("last", [3e200, -3e200])
def test_margins_that_overflow_are_refused(last):
    with pytest.raises(InvalidInput, match="overflowed"):
        train([[1e200], [last]], [0, 1])


def test_an_update_goes_on_from_the_parents_plane():
    parent = Parent(train(*THREE).model, np.arange(2), 3)
    child = fit("perceptron", [[0, 2.5]], [1], classes=[-1, 1], parent=parent)
    assert planes(child).tolist() == [[1, 3.5, -2]]


@pytest.mark.parametrize("rule", ["ovr", "ovo"])
@pytest.mark.parametrize("extra", [{}, {"form": "dual"}, {"kernel": "rbf"}])
def test_a_batch_of_one_new_class_leaves_the_old_ones_known(rule, extra):
    x, y = make_blobs(240, centers=[[0, 9], [-8, -5], [8, -5]], random_state=0)
    params, old = {"multiclass": rule, **extra}, y != 1
    parent = Parent(train(x[old], y[old], **params).model, np.array([0, 2]), 160)
    child = fit("perceptron", x[~old], y[~old], params, classes=[0, 1, 2], parent=parent)
    child.model.check(2, 3)
    assert errors(child, x, y) <= 12


@pytest.mark.parametrize("load", [load_digits, load_wine])
def test_a_small_update_does_not_forget(load):
    x, y = load(return_X_y=True)
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9)
    first, known = train(x[10:], y[10:], max_epochs=20), np.unique(y)
    parent = Parent(first.model, known, len(y) - 10)
    child = fit("perceptron", x[:10], y[:10], classes=known, parent=parent)
    assert errors(child, x, y) <= errors(first, x, y) + 0.02 * len(y)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_unscaled_pixels_are_learned_with_the_defaults(seed):
    x, y, test_x, test_y = fashion_pixels()
    assert errors(fit("perceptron", x, y, seed=seed), test_x, test_y) < 1750
