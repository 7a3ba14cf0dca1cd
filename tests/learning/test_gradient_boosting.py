import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, roc_auc_score

from separatrix.wire.params import resolve_params
from separatrix_server.errors import InvalidInput
from separatrix_server.learning.algorithms.gradient_boosting import ALGORITHM
from separatrix_server.learning.contract import HeldRows, Shape
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.sampling import Splitter
from separatrix_server.learning.solvers.boosting import rounds, workspace
from separatrix_server.learning.solvers.boosting.settings import Params, settle
from separatrix_server.machine import core_count
from tests.learning.fits import fit, labels, matrix, probabilities


def overlapping(rows, features, classes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    return (rng.normal(size=(rows, features)) + rng.normal(size=(classes, features))[y]).round(1), y


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"max_leaves": 8}, {"max_leaf_nodes": 8}),
        ({"max_depth": 2, "l2": 5}, {"max_depth": 2, "l2_regularization": 5}),
        (
            {"min_samples_leaf": 150, "learning_rate": 1},
            {"min_samples_leaf": 150, "learning_rate": 1},
        ),
    ],
)
def test_probabilities_match_scikit_learn_where_the_bins_are_the_same(classes, ours, theirs):
    x, y = overlapping(1500, 11, classes)
    x /= 2
    log = []
    model = fit("gradient_boosting", x, y, {"rounds": 5, **ours}, log=log).model
    model.check(11, classes)
    expected = HistGradientBoostingClassifier(max_iter=5, **theirs).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(probabilities(model, x), expected, atol=1e-5)
    loss = -np.log(expected[np.arange(len(y)), y]).mean()
    assert log[-1].metrics["loss"] == pytest.approx(loss, abs=1e-5)


def test_early_stopping_keeps_the_round_with_the_least_held_out_loss():
    x, y = overlapping(600, 2, 2)
    log = []
    outcome = fit("gradient_boosting", x, y, {"early_stopping": True, "rounds": 500}, log=log)
    losses = [report.metrics["holdout_loss"] for report in log]
    assert outcome.stop_reason == "early_stopping"
    assert len(outcome.model.arrays["roots"]) == np.argmin(losses) + 1 == len(losses) - 10
    assert outcome.metrics["holdout_loss"] == min(losses)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("room", [0, 1 << 20, 1 << 27])
@pytest.mark.parametrize("random", [{}, {"subsample": 0.7, "max_features": 0.5, "cuts": 2}])
def test_trees_are_the_same_when_shared_or_short_of_memory(monkeypatch, classes, room, random):
    x, y = overlapping(800, 40, classes)
    params, weight = {"rounds": 3, **random}, 0.5 + np.arange(800) % 7 / 5
    whole = fit("gradient_boosting", x, y, params, weight=weight).model
    monkeypatch.setattr(workspace, "HISTOGRAM_BYTES", room)
    monkeypatch.setattr(rounds, "_SHARED_TREE_WORK", 0)
    monkeypatch.setattr(rounds, "_PAUSE_WORK", 1)
    monkeypatch.setattr(rounds, "_SHARD_ROWS", 250)
    shared = fit("gradient_boosting", x, y, params, weight=weight).model
    np.testing.assert_equal(shared.arrays, whole.arrays)


def test_bundled_features_match_scikit_learn():
    random = np.random.default_rng(0)
    codes = random.integers(12, size=(1500, 3))
    x = np.hstack([*np.eye(12)[codes.T], random.integers(4, size=(1500, 9))])
    score = x @ random.normal(size=45) + 3 * random.logistic(size=1500)
    y = score > np.median(score)
    x[random.random(1500) < 0.2, -3] = np.nan
    model = fit("gradient_boosting", x, y, {"rounds": 5, "max_leaves": 8}).model
    peer = HistGradientBoostingClassifier(max_iter=5, max_leaf_nodes=8).fit(x, y)
    np.testing.assert_allclose(probabilities(model, x), peer.predict_proba(x), atol=1e-5)


@pytest.mark.parametrize("bins", [2, 3, 64, 127, 128, 255])
def test_training_and_prediction_put_each_row_in_the_same_leaves(bins):
    x, y = overlapping(900, 4, 2)
    x += np.random.default_rng(0).normal(size=x.shape) / 10
    x[::50, :2] = np.nan
    params, log = {"rounds": 8, "bins": bins, "subsample": 0.3, "cuts": 3}, []
    model = fit("gradient_boosting", x, y, params, log=log).model
    assert log[-1].metrics["loss"] == pytest.approx(log_loss(y, probabilities(model, x)), abs=1e-9)


def test_set_rounds_are_all_grown_on_any_number_of_rows():
    x, y = overlapping(12_000, 1, 2)
    outcome = fit("gradient_boosting", x, y, {"rounds": 50, "learning_rate": 1})
    assert len(outcome.model.arrays["roots"]) == 50 and outcome.stop_reason == "converged"


@pytest.mark.parametrize("classes", [2, 3])
def test_a_tuned_fit_beats_the_textbook_on_few_noisy_rows(classes):
    x, y = overlapping(4600, 12, classes)
    x += np.random.default_rng(1).normal(size=x.shape) * 3
    model = fit("gradient_boosting", x[:600], y[:600]).model
    model.check(12, classes)
    plain = fit("gradient_boosting", x[:600], y[:600], {"rounds": 100}).model
    tuned, textbook = (log_loss(y[600:], probabilities(m, x[600:])) for m in (model, plain))
    assert tuned < min(0.9 * textbook, np.log(classes))


@pytest.mark.parametrize("classes", [2, 3])
def test_folds_give_the_mean_of_a_fit_on_each_and_their_pooled_loss(classes):
    x, y = overlapping(600, 3, classes)
    x, params = x.round(), {"rounds": 4, "max_leaves": 3}  # so that every fold has the same bins
    x = x.clip(np.ceil(np.quantile(x, 0.05, axis=0)), np.floor(np.quantile(x, 0.95, axis=0)))
    outcome = fit("gradient_boosting", x, y, params | {"folds": 3})
    scores, answers = [], np.empty((600, classes))
    for train, held in Splitter(y.astype(np.int32)).folds(3):
        member = fit("gradient_boosting", x[train], y[train], params).model
        scores.append(member.decide(matrix(x)).scores)
        answers[held] = probabilities(member, x[held])
    np.testing.assert_allclose(outcome.model.decide(matrix(x)).scores, np.mean(scores, 0), 0, 1e-7)
    assert outcome.metrics["holdout_loss"] == pytest.approx(log_loss(y, answers))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_it_stops_on_the_held_rows_that_it_is_given_and_learns_from_all_the_others(form):
    x, y = overlapping(700, 4, 3)
    held = HeldRows(matrix(form(x[500:])), y[500:].astype(np.int32), np.ones(200))
    outcome = fit("gradient_boosting", form(x[:500]), y[:500], held=held)
    found = log_loss(y[500:], probabilities(outcome.model, x[500:]))
    assert outcome.metrics["holdout_loss"] == pytest.approx(found)
    learned = np.bincount(y[:500])
    np.testing.assert_allclose(outcome.model.arrays["bias"], np.log(learned / learned[0]))


def test_a_tuned_fit_learns_from_the_latest_rows_too_and_can_be_spelled_out():
    x, y = overlapping(400, 3, 2)
    splitter = Splitter(y.astype(np.int32), times=np.arange(400.0))
    outcome = fit("gradient_boosting", x, y, given_splitter=splitter)
    covers, roots = outcome.model.trees.covers, outcome.model.trees.roots
    assert outcome.stop_reason == "early_stopping" and len(roots) == outcome.metrics["rounds"]
    np.testing.assert_allclose(outcome.model.arrays["bias"], 0)  # as in all 400 rows
    unset = resolve_params("gradient_boosting", {})
    settings = settle(Params(**unset), 400, 2)._replace(rounds=1, early_stopping=False, folds=1)
    first = fit("gradient_boosting", x, y, {name: getattr(settings, name) for name in unset}).model
    np.testing.assert_equal(first.trees.covers, covers[: len(first.trees.covers)])


@pytest.mark.parametrize("random", [{"subsample": 0.5}, {"max_features": 0.3}, {"cuts": 1}])
def test_each_kind_of_randomness_follows_the_seed(random):
    x, y = overlapping(500, 6, 2)
    params = {"rounds": 3, **random}
    fits = (fit("gradient_boosting", x, y, params, seed=seed) for seed in (1, 1, 2))
    first, again, other = (outcome.model.arrays["thresholds"].tolist() for outcome in fits)
    assert first == again != other


def test_the_trees_grow_from_first_leaves_to_max_leaves():
    x, y = overlapping(2000, 6, 2)
    params = {"rounds": 30, "learning_rate": 0.5, "first_leaves": 3, "max_leaves": 12}
    trees = fit("gradient_boosting", x, y, params).model.trees
    leaves = np.diff([*trees.roots, len(trees.splits)]) + 1
    assert leaves[[0, 7, 14, 29]].tolist() == [3, 6, 12, 12]


@pytest.mark.parametrize(("classes", "params"), [(300, {}), (2, {"max_leaves": 4096})])
def test_a_tuned_fit_of_many_classes_or_leaves_asks_for_modest_memory(classes, params):
    shape = Shape(5000, 20, classes, stored_bytes=800_000, sparse=False)
    wanted = ALGORITHM.memory(shape, Params(**resolve_params("gradient_boosting", params)))
    assert wanted - core_count() * 2 * workspace.HISTOGRAM_BYTES < 400e6


def test_folds_without_early_stopping_are_refused():
    with pytest.raises(InvalidInput, match="folds are for early stopping"):
        fit("gradient_boosting", *overlapping(60, 2, 2), {"folds": 3, "early_stopping": False})


def test_bins_are_quantiles():
    x = np.arange(1000.0)[:, None] ** 3
    model = fit("gradient_boosting", x, np.arange(1000) // 250 % 2, {"bins": 4}).model
    assert np.cbrt(np.unique(model.arrays["thresholds"])).round(1).tolist() == [249.5, 499.5, 749.5]


def test_a_very_common_value_has_a_bin_of_its_own():
    x = np.concatenate([np.linspace(-1, -1e-12, 301), np.zeros(3000), np.linspace(1e-12, 1, 301)])
    model = fit("gradient_boosting", x[:, None], x == 0, {"rounds": 30}).model
    np.testing.assert_equal(labels(model, x[:, None]), x == 0)


def test_a_split_goes_through_the_middle_of_the_gap_in_its_leaf():
    x = [[0, 0]] * 20 + [[0, 10]] * 3 + [[1, value] for value in range(11)] * 4
    model = fit("gradient_boosting", x, [1] * 20 + [0] * 47, {"rounds": 1}).model
    assert model.arrays["thresholds"].tolist() == [0.5, 4.5]


def test_many_rare_classes_do_not_make_it_diverge():
    x, y = overlapping(600, 6, 100)
    log = []
    fit("gradient_boosting", x, y, {"rounds": 8}, log=log)
    losses = [np.log(100), *(report.metrics["loss"] for report in log)]
    assert losses == sorted(losses, reverse=True)


def test_constant_columns_leave_the_classes_their_shares():
    model = fit("gradient_boosting", np.ones((4, 2)), [1, 1, 1, 0]).model
    model.check(2, 2)
    np.testing.assert_allclose(probabilities(model, [[5, 5]]), [[0.25, 0.75]])


def test_a_whole_weight_counts_as_that_many_copies():
    x, y = overlapping(150, 4, 3)
    copies, params = np.arange(150) % 4 + 1, {"rounds": 30, "bins": 20}
    weighted = fit("gradient_boosting", x, y, params, weight=copies).model
    copied = fit("gradient_boosting", x.repeat(copies, 0), y.repeat(copies), params).model
    np.testing.assert_allclose(probabilities(weighted, x), probabilities(copied, x), atol=1e-9)


def test_many_classes_of_two_rows_are_told_apart():
    x, y = np.repeat(np.eye(40), 2, axis=0), np.repeat(np.arange(40), 2)
    assert (labels(fit("gradient_boosting", x, y).model, x) == y).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_gaps_go_the_way_that_they_do_in_scikit_learn(classes):
    x, y = overlapping(1500, 5, classes)
    x[np.random.default_rng(1).random(x.shape) < 0.1 + 0.1 * y[:, None]] = np.nan
    model = fit("gradient_boosting", x, y, {"rounds": 5, "max_leaves": 8}).model
    peer = HistGradientBoostingClassifier(max_iter=5, max_leaf_nodes=8).fit(x, y)
    np.testing.assert_allclose(probabilities(model, x), peer.predict_proba(x), atol=1e-5)


@pytest.mark.parametrize(("density", "features"), [(0.03, 700), (0.4, 20)])
@pytest.mark.parametrize("short_of_memory", [False, True])
def test_sparse_rows_grow_the_trees_of_dense_ones(monkeypatch, density, features, short_of_memory):
    random = np.random.default_rng(0)
    x = random.normal(size=(600, features)) * (random.random((600, features)) < density)
    x[:, 0], x[:, 1] = random.normal(size=600), 0  # a feature with no 0, and one with nothing else
    y = (x[:, 2::2].sum(1) > 0) + (x[:, 0] > 1).astype(int)
    x[(random.random(x.shape) < 0.2) & (x != 0)] = np.nan
    params, weight = {"rounds": 4, "bins": 12, "min_samples_leaf": 25}, np.arange(600) % 3 + 1
    dense = fit("gradient_boosting", x, y, params, weight=weight).model
    if short_of_memory:
        monkeypatch.setattr(workspace, "HISTOGRAM_BYTES", 0)
        monkeypatch.setattr(rounds, "_PAUSE_WORK", 1)
    model = fit("gradient_boosting", sparse.csr_array(x), y, params, weight=weight).model
    np.testing.assert_equal(model.arrays, dense.arrays)
    np.testing.assert_equal(model.decide(matrix(sparse.csr_array(x))), dense.decide(matrix(x)))


def test_sparse_rows_with_nothing_to_split_leave_the_classes_their_shares():
    x = sparse.csr_array((4, 1000))
    model = fit("gradient_boosting", x, [1, 1, 1, 0]).model
    np.testing.assert_allclose(probabilities(model, x), [[0.25, 0.75]] * 4)


def test_early_stopping_goes_by_the_metric_that_the_caller_named():
    x, y = overlapping(2000, 6, 2)
    params, log = {"early_stopping": True, "rounds": 500}, []
    outcome = fit("gradient_boosting", x, y, params, log=log, metric=Metric("auc", named=True))
    held = Splitter(y.astype(np.int32)).holdout(0.1).held
    found = roc_auc_score(y[held], probabilities(outcome.model, x[held])[:, 1])
    assert found == pytest.approx(max(report.metrics["holdout_auc"] for report in log))
    assert outcome.metrics["holdout_auc"] == pytest.approx(found)


def test_early_stopping_holds_the_latest_rows_but_learns_a_class_that_only_they_have():
    x, y = overlapping(400, 2, 2)
    y[360:380], y[380:] = 2, 0
    splitter = Splitter(y.astype(np.int32), times=np.arange(400.0))
    params = {"early_stopping": True, "rounds": 100}
    model = fit("gradient_boosting", x, y, params, given_splitter=splitter).model
    model.check(2, 3)
    learned = np.bincount(y[:380])  # the last 20 rows are held
    np.testing.assert_allclose(model.arrays["bias"], np.log(learned / learned[0]))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_tuned_fit_gives_its_answers_to_the_rows_that_it_held(classes):
    x, y = overlapping(400, 3, classes)
    outcome = fit("gradient_boosting", x, y)
    rows, answers, _ = outcome.held
    assert sorted(rows) == list(range(400))
    assert log_loss(y[rows], answers) == pytest.approx(outcome.metrics["holdout_loss"], rel=0.02)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("weight", [None, 10.0 ** (np.arange(900) % 7 - 3)])
def test_any_number_of_threads_grow_the_same_shared_tree(monkeypatch, threads, weight):
    x, y = overlapping(900, 70, 2)
    params = {"rounds": 6, "subsample": 0.8}
    whole = fit("gradient_boosting", x, y, params, weight=weight).model
    monkeypatch.setattr(rounds, "_SHARED_TREE_WORK", 0)
    monkeypatch.setattr(rounds, "_SHARD_ROWS", 100)
    monkeypatch.setattr(rounds, "thread_count", lambda: threads)
    shared = fit("gradient_boosting", x, y, params, weight=weight).model
    np.testing.assert_equal(shared.arrays, whole.arrays)


@pytest.mark.parametrize("bins", [2, 17, 255])
def test_rows_of_one_weight_get_the_bins_that_weighing_each_row_gives(bins):
    random = np.random.default_rng(bins)
    x = random.normal(size=(5000, 4))
    x[:, 1], x[:, 2] = x[:, 1].round(2), np.maximum(x[:, 2], 0.3)
    x[::7, 3] = np.nan
    x[-1] = np.nan  # so that the last row's weight moves no edge
    y, params = random.integers(2, size=5000), {"rounds": 2, "bins": bins, "max_leaves": 100}
    even = fit("gradient_boosting", x, y, params).model
    weighed = fit("gradient_boosting", x, y, params, weight=np.append(np.ones(4999), 1 + 1e-12))
    np.testing.assert_equal(even.arrays["thresholds"], weighed.model.arrays["thresholds"])
