"""The metric, evaluations, and the comparison behind `if_better`."""

import numpy as np
import pytest
from sklearn import metrics as reference

from separatrix import InvalidArgument
from separatrix.sklearn import RemoteClassifier
from tests.textbook import blobs, noted, running


def rare(rows=2000, share=0.05, shift=1.0, seed=0):
    """Rows of which a few are "bad", and are shifted along three columns of six."""
    rng = np.random.default_rng(seed)
    bad = np.arange(rows) < share * rows
    x = rng.normal(size=(rows, 6)) + shift * np.outer(bad, [1, 1, 1, 0, 0, 0])
    return x, np.where(bad, "bad", "good")


def test_a_version_records_its_metric_and_positive_class_and_updates_inherit_them(client, name):
    x, y = rare(200, 0.2)
    plain = client.train(name, x, y)
    assert (plain.metric, plain.lower_is_better, plain.positive) == ("auc", False, "bad")
    client.train(name, x, y, metric="log_loss", positive="good")
    child = client.update(name, x, y, validation=0.3)
    assert (child.metric, child.lower_is_better, child.positive) == ("log_loss", True, "good")
    assert (child.validation.metric, child.validation.positive) == ("log_loss", "good")
    assert client.update(name, x, y, metric="f1").metric == "f1"
    line = client.train(f"{name}-line", x, x[:, 0], "linear_regression")
    assert (line.metric, line.positive) == ("r2", None)


@pytest.mark.parametrize(
    ("classes", "algorithm", "options", "words"),
    [
        (2, "logistic", {"metric": "AUROC"}, "Use auc, pr_auc"),
        (2, "logistic", {"metric": "rmse"}, "classifier cannot be 'rmse'"),
        (2, "linear_regression", {"metric": "auc"}, "Use r2, rmse, mae"),
        (3, "logistic", {"metric": "f1"}, "macro_f1"),
        (2, "linear_svm", {"metric": "log_loss"}, "needs probabilities"),
        (2, "svm", {"metric": "log_loss", "search": {"probability": [True, False]}}, "needs prob"),
        (3, "logistic", {"positive": 1}, "there are 3"),
        (2, "logistic", {"positive": "1"}, "the classes are 0 and 1"),
    ],
)
def test_a_metric_that_cannot_apply_is_refused_before_any_fit(
    client, name, classes, algorithm, options, words
):
    with pytest.raises(InvalidArgument, match=words):
        client.submit(name, np.eye(12), np.arange(12) % classes, algorithm, **options)
    assert client.jobs(name) == []


@pytest.mark.parametrize("algorithm", ["logistic", "linear_svm"])
def test_shuffled_labels_never_replace_a_good_model(client, name, algorithm):
    x, y = rare()
    client.train(name, x, y, algorithm, class_weight="balanced")
    for seed in range(6):
        shuffled = np.random.default_rng(seed).permutation(y)
        job = client.submit(name, x, shuffled, algorithm, promote="if_better")
        assert not job.result().live and not job.comparison.better
        lucky = job.comparison.candidate > job.comparison.live
        assert noted(job.result(), "stays live") == lucky


def test_a_model_with_one_answer_does_not_replace_one_that_finds_the_rare_class(client, name):
    x, y = rare()
    client.train(name, x, y, "decision_tree", {"max_depth": 1}, class_weight="balanced")
    flat = client.train(name, x, y, params={"c": 1e-6}, promote="if_better")
    assert flat.comparison.candidate > flat.comparison.live and not flat.live
    assert noted(flat, "the same label")
    assert client.train(name, x, y, params={"c": 1e-6}, promote="if_better", metric="auc").live


@pytest.mark.parametrize(("metric", "goes_live"), [(None, False), ("auc", True)])
def test_an_update_with_one_answer_goes_live_only_if_an_ancestor_named_the_metric(
    client, name, metric, goes_live
):
    client.train(name, *rare(20, 0.5, 0.4, seed=1), "naive_bayes", metric=metric)
    client.update(name, *rare(20, 0.5, 0.4, seed=2))
    flat = client.update(name, *rare(6000, 0.05, 0.4), promote="if_better")
    assert flat.comparison.candidate > flat.comparison.live
    assert (flat.live, noted(flat, "the same label")) == (goes_live, not goes_live)


@pytest.mark.parametrize("metric", ["auc", "pr_auc", "log_loss", "balanced_accuracy", "f1"])
def test_a_comparison_scores_both_on_the_same_rows_and_says_how_sure_it_is(client, name, metric):
    (x, y), held = rare(1500, 0.3), rare(1000, 0.3, seed=1)
    stump = client.train(name, x, y, "decision_tree", {"max_depth": 1}, classes=["good", "bad"])
    model = client.train(name, x, y, promote="if_better", metric=metric, validation=held)
    found = model.comparison
    assert (found.metric, found.lower_is_better, found.rows) == (metric, metric == "log_loss", 1000)
    assert found.candidate == pytest.approx(client.evaluate(model, *held).score)
    assert found.live == pytest.approx(client.evaluate(stump, *held).metrics[metric])
    low, high = found.interval
    assert low < found.candidate - found.live < high and low * high > 0
    assert found.better and model.live and found.confidence > 0.99
    same = client.train(name, x, y, promote="if_better", metric=metric, validation=held)
    assert (same.comparison.confidence, same.live) == (0.5, False)


def test_a_comparison_is_less_sure_where_rows_come_in_groups(client, name):
    x, y = rare(300, 0.4)
    x = x.repeat(10, 0) + np.random.default_rng(0).normal(0, 0.01, (3000, 6))
    table = {"a": x[:, 0], "b": x[:, 1], "who": np.arange(3000) // 10}
    y = y.repeat(10)
    client.train(name, table, y, group_column="who")
    by_group, by_row = (
        client.train(name, table, y, "decision_tree", {"max_depth": 1}, promote="if_better", **how)
        for how in ({"group_column": "who"}, {"columns": {"who": "ignore"}})
    )
    assert by_group.comparison.live_version == by_row.comparison.live_version == 1
    assert np.ptp(by_group.comparison.interval) > 2 * np.ptp(by_row.comparison.interval)
    assert np.ptp(by_group.validation.interval) > 2 * np.ptp(by_row.validation.interval)
    alone = client.evaluate(name, {"a": table["a"], "b": table["b"]}, y)
    assert np.ptp(client.evaluate(name, table, y).interval) > 2 * np.ptp(alone.interval)


def test_a_live_version_without_probabilities_is_compared_by_auc(client, name):
    x, y = rare(400, 0.3)
    client.train(name, x, y, "nearest_centroid")
    model = client.train(name, x, y, metric="log_loss", promote="if_better")
    assert model.comparison.metric == "auc" and noted(model, "by auc")


def test_validation_rows_of_one_class_promote_nothing(client, name):
    x, y = rare(200, 0.3)
    client.train(name, x, y, class_weight={"bad": 50})
    model = client.train(name, x, y, promote="if_better", validation=(x[-40:] + 0.01, y[-40:]))
    assert model.comparison.metric == model.validation.metric == "accuracy"
    assert model.comparison.candidate > model.comparison.live and not model.live


def test_a_regression_is_compared_by_its_metric(client, name):
    x, _ = rare(300)
    y = x[:, 0] + x[:, 1] ** 2 / 10
    client.train(name, x, y, "linear_regression", {"c": 1e-3})
    assert client.train(name, x, y, "linear_regression", metric="mae", promote="if_better").live
    shuffled = client.train(name, x, y[::-1], "linear_regression", promote="if_better")
    assert shuffled.comparison.candidate > shuffled.comparison.live and not shuffled.live


def test_with_a_rare_class_the_best_ranker_wins_a_search(client, name):
    x, y = rare(shift=0.7)
    grid = {"rounds": [1, 30, 100]}
    job = client.submit(name, x, y, "gradient_boosting", {"max_leaves": 4}, search=grid, folds=3)
    best, *others = job.result().leaderboard
    assert best.params["rounds"] > 1 and all(best.score > other.score for other in others)
    assert all("auc" in step.metrics for step in job.iterations() if step.part)


def test_a_search_does_not_choose_a_flat_model_that_ranks_as_well(client, name):
    x, y = rare(200, 0.2)
    x = np.hstack([x, np.random.default_rng(1).normal(size=(200, 20))])
    grid = {"c": [1e-6, 1]}
    assert client.train(name, x, y, search=grid, metric="auc").params["c"] == 1e-6
    chosen, flat = client.train(name, x, y, search=grid).leaderboard
    assert chosen.params["c"] == 1 and "within the noise" in flat.dropped


def test_a_search_by_a_loss_chooses_the_lowest(client, name):
    x, y = rare(400, 0.3)
    board = client.train(name, x, y, search={"c": [1e-4, 1, 1e-2]}, metric="log_loss").leaderboard
    assert [entry.params["c"] for entry in board] == [1, 1e-2, 1e-4]
    assert board[0].score < board[1].score < board[2].score


def test_a_search_by_log_loss_judges_scores_as_they_will_be_calibrated(client, name):
    x, y = rare(300, 0.3)
    grid, params = {"gamma": [100, 0.1]}, {"probability": True}
    best, other = client.train(
        name, x, y, "svm", params, search=grid, metric="log_loss"
    ).leaderboard
    assert best.params["gamma"] == 0.1 and 0.3 < best.score < 0.5 < other.score < 0.7


@pytest.mark.parametrize(("rare_rows", "defined"), [(2, 2), (1, 1)])
def test_folds_on_which_the_metric_is_undefined_are_left_out(client, name, rare_rows, defined):
    x, y = rare(50, rare_rows / 50, shift=4)
    board = client.train(name, x, y, search={"c": [1e-4, 10]}).leaderboard
    assert [len(entry.fold_scores) for entry in board] == [defined] * 2


def test_a_search_with_one_row_in_each_fold_goes_by_log_loss(client, name):
    x, y = rare(12, 0.5, shift=4)
    assert client.train(name, x, y, search={"c": [1e-4, 10]}, folds=12).params["c"] == 10


@pytest.mark.parametrize("metric", ["pr_auc", "balanced_accuracy"])
def test_early_stopping_keeps_the_best_by_the_metric(client, name, metric):
    job = client.submit(name, *rare(600, 0.3, 0.5), "mlp", early_stopping=4, metric=metric)
    key = f"validation_{metric}"
    seen = [step.metrics[key] for step in job.iterations() if key in step.metrics]
    assert job.result().stop_reason == "early_stopping"
    assert job.result().validation.score == pytest.approx(max(seen))


@pytest.mark.parametrize("algorithm", ["logistic", "linear_svm"])
def test_an_evaluation_matches_scikit_learn_on_what_predict_answers(client, name, algorithm):
    client.train(name, *rare(500, 0.3), algorithm)
    x, y = rare(3000, 0.3, seed=1)
    found, answer = client.evaluate(name, x, y), client.classify(name, x, scores=True)
    lead = answer.scores[:, 0] - answer.scores[:, 1]
    assert found.score == found.auc == pytest.approx(reference.roc_auc_score(y == "bad", lead))
    assert found.pr_auc == pytest.approx(reference.average_precision_score(y == "bad", lead))
    f1 = reference.f1_score(y, answer.labels, pos_label="bad")
    assert found.metrics["f1"] == pytest.approx(f1)
    assert found.interval[0] < found.score < found.interval[1] < found.score + 0.03
    assert (found.baseline, found.majority_accuracy, found.notes) == (0.5, 0.7, [])
    assert np.trapezoid(found.roc.y, found.roc.x) == pytest.approx(found.auc, abs=0.002)
    assert 50 < len(found.precision_recall.thresholds) <= 101
    assert (found.reliability is None) == (algorithm == "linear_svm")


def test_an_evaluation_follows_the_rules_of_the_version(client, name):
    client.train(name, *rare(600, 0.2), decide={"threshold": 0.1}, abstain={"below": 0.8})
    x, y = rare(600, 0.2, seed=1)
    found, answer = client.evaluate(name, x, y), client.classify(name, x, probabilities=True)
    right = answer.labels == y
    assert (answer.labels == "bad").sum() > (answer.probabilities[:, 0] > 0.5).sum()
    assert found.accuracy == pytest.approx(right.mean())
    assert 0 < found.answered_share == pytest.approx(1 - answer.unsure.mean())
    assert found.answered_accuracy == pytest.approx(right[~answer.unsure].mean())


def test_a_rare_class_that_is_never_found_is_pointed_out(client, name):
    x, y = rare(3000, 0.02, 0.3)
    model = client.train(name, x, y, validation=0.2)
    assert model.validation.accuracy == model.metrics["validation_majority_accuracy"] == 0.98
    for result in (model, client.evaluate(name, x, y)):
        assert noted(result, "always answering 'good' would give 0.980")
        assert noted(result, "`decide`")


def test_evaluate_refuses_labels_that_are_no_class_and_counts_a_few(client, name):
    client.train(name, [[0], [1]], ["no", "yes"])
    with pytest.raises(InvalidArgument, match=r"no label is one of.*'yes\.'.*'no', 'yes'"):
        client.evaluate(name, [[1], [0]], ["yes.", "no."])
    some = client.evaluate(name, [[1], [0]], ["yes.", "no"])
    assert some.accuracy == 0.5 and noted(some, "50.0% of the rows have a label that is not")


@pytest.mark.parametrize(
    ("algorithm", "rate"), [("mlp", 1e3), ("mlp", 1e8), ("mlp", 1e-12), ("gradient_boosting", 1e6)]
)
def test_a_fit_whose_loss_blows_up_or_never_falls_has_not_converged(client, name, algorithm, rate):
    model = client.train(name, *rare(400, 0.1, 0.3), algorithm, {"learning_rate": rate})
    assert not model.converged and noted(model, "learning_rate")


@pytest.mark.parametrize("algorithm", ["perceptron", "auto"])
def test_a_stopped_search_says_that_it_was_stopped(client, name, algorithm):
    x, y = blobs(30_000 if algorithm == "auto" else 2000, 20, 2, distance=0)
    endless = (
        {"time_budget": 3000} if algorithm == "auto" else {"search": {"max_epochs": [1, 10**12]}}
    )
    model = running(client.submit(name, x, y, algorithm, **endless)).cancel(keep=True).model
    reasons = {entry.dropped for entry in model.leaderboard}
    assert "stopped" in reasons and "out of time" not in reasons
    assert not noted(model, "time_budget")


def test_a_remote_classifier_takes_a_weight_for_a_class_that_its_rows_lack(server, name):
    x, y = rare(60, 0.5)
    estimator = RemoteClassifier(server.address, name=name)
    weights = {"bad": 1000, "good": 1, "absent": 2}
    assert (estimator.set_params(class_weight=weights).fit(x, y).predict(x) == "bad").mean() > 0.6
    with pytest.raises(InvalidArgument, match="'Bad'"):
        estimator.set_params(class_weight={"Bad": 2}).fit(x, y)
