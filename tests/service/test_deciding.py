"""`decide`, `abstain` and `top`, through a real server."""

import re

import numpy as np
import pytest

from separatrix import FailedPrecondition, InvalidArgument
from separatrix_server.errors import InvalidInput
from separatrix_server.training.stages import thresholds
from tests.service.test_calibration import softmax_rows
from tests.textbook import running

X, Y = softmax_rows(3000, 2, shares=[0.85, 0.15])
NEW_X, NEW_Y = softmax_rows(30_000, 2, seed=1, shares=[0.85, 0.15])


@pytest.mark.parametrize("kind", ["recall", "precision"])
def test_a_target_holds_on_new_rows_and_evaluation_uses_the_same_rule(client, name, kind):
    labels, new_labels = (np.array(["good", "bad"])[y] for y in (Y, NEW_Y))
    model = client.train(name, X, labels, decide={kind: 0.8})
    answer = client.classify(name, NEW_X, probabilities=True)
    flagged, bad = answer.labels == "bad", NEW_Y == 1
    found = (flagged & bad).sum() / (bad if kind == "recall" else flagged).sum()
    assert 0.78 < found < 0.88
    assert model.decisions.expected[kind] == pytest.approx(found, abs=0.04)
    assert np.array_equal(flagged, answer.probabilities[:, 0] >= model.decisions.threshold)
    assert getattr(client.evaluate(name, NEW_X, new_labels), kind)[0] == pytest.approx(found)


def test_the_validation_rows_set_nothing_and_are_scored_by_the_rule(client, name):
    options = {"calibrate": True, "decide": {"recall": 0.9}}
    plain = client.train(name, X, Y, **options)
    model = client.train(name, X, Y, validation=(NEW_X[:2000], NEW_Y[:2000]), **options)
    assert model.decisions == plain.decisions
    evaluation = client.evaluate(model, NEW_X[:2000], NEW_Y[:2000])
    assert np.array_equal(model.validation.confusion, evaluation.confusion)


def test_costs_give_the_label_with_the_least_expected_cost(client, name):
    x, y = softmax_rows(1500, 3)
    costs = {2: {0: 10, 1: 4}, 0: {0: -1}}
    model = client.train(name, x, y, "nearest_centroid", decide={"costs": costs})
    table = np.array([[-1, 1, 1], [1, 0, 1], [10, 4, 0]])  # true class, answered class
    answer = client.classify(name, x, probabilities=True)
    assert np.array_equal(answer.labels, (answer.probabilities @ table).argmin(axis=1))
    assert model.decisions.decide == {"costs": costs} and model.decisions.calibrated
    assert model.decisions.expected["cost"] == pytest.approx(
        table[y, answer.labels].mean(), abs=0.05
    )


def test_the_answered_rows_reach_the_accuracy_and_the_share_is_foreseen(client, call, name):
    (x, y), (new_x, new_y) = softmax_rows(3000, 4), softmax_rows(20_000, 4, seed=1)
    model = client.train(name, x, y, abstain={"accuracy": 0.9})
    answer = client.classify(name, new_x)
    accuracy = (answer.labels == new_y)[~answer.unsure].mean()
    assert 0.885 < accuracy < 0.93
    share = model.decisions.expected["answered_share"]
    assert share == pytest.approx(1 - answer.unsure.mean(), abs=0.03)
    assert client.evaluate(name, new_x, new_y).answered_accuracy == pytest.approx(accuracy)
    alone = [client.classify(name, [row], scores=False).unsure[0] for row in new_x[:30]]
    assert alone == answer.unsure[:30].tolist()
    values = {"fp64_contents": new_x[:30].ravel().tolist()}
    tensor = {"name": "x", "datatype": "FP64", "shape": [30, 5], "contents": values}
    reply = call("ModelInfer", model_name=name, inputs=[tensor], outputs=[{"name": "unsure"}])
    assert reply.outputs[0].contents.bool_contents == alone


def test_a_target_out_of_reach_names_the_best_that_can_be_met(client, name):
    with pytest.raises(InvalidArgument) as refusal:
        client.train(name, X[:, 1:], Y, decide={"precision": 0.99})
    assert refusal.value.reason == "TARGET_NOT_REACHABLE"
    best = float(re.search(r"vouch for is ([\d.]+\d)", str(refusal.value))[1])
    assert client.train(name, X[:, 1:], Y, decide={"precision": best}).version == 1


def test_a_rare_class_keeps_its_promise_when_the_held_answers_are_thinned(client, name):
    x, y = softmax_rows(400_000, 2, shares=[0.99, 0.01])
    model = client.train(name, x[:100_000], y[:100_000], "lda", decide={"precision": 0.3})
    found = client.evaluate(name, x[100_000:], y[100_000:])
    assert model.decisions.held_rows == 10_000 and 0.28 < found.precision[1] < 0.38
    assert model.decisions.expected["recall"] == pytest.approx(found.recall[1], abs=0.04)


@pytest.mark.slow
def test_folds_stop_where_early_stopping_stopped_the_model(client, name):
    params = {"rounds": 300, "learning_rate": 0.5}
    options = {"early_stopping": 3, "calibrate": True, "decide": {"recall": 0.8}}
    model = client.train(name, X, Y, "gradient_boosting", params, **options)
    assert model.stop_reason == "early_stopping"
    assert 0.77 < client.evaluate(name, NEW_X, NEW_Y).recall[1] < 0.87


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"decide": {"recall": 80}}, "below 1"),
        ({"decide": {"recall": 1}}, "vouch for 1"),
        ({"decide": {"threshold": float("nan")}}, "from 0 to 1"),
        ({"decide": {"recall": 0.8, "precision": 0.8}}, "exactly one"),
        ({"decide": 0.8}, "exactly one"),
        ({"decide": {"recall": "high"}}, "a number"),
        ({"decide": {"recall": 0.8}}, "two classes"),
        ({"decide": {"costs": {0: {7: 1}}}}, "not one of the classes"),
        ({"decide": {"costs": {0: 3}}}, "true class to the answered"),
        ({"decide": {"costs": {}}}, "none is given"),
        ({"decide": {"costs": {0: {1: float("inf")}}}}, "finite"),
        ({"abstain": {"recall": 0.8}}, "accuracy, below"),
        ({"abstain": {"accuracy": 0}}, "above 0"),
        ({"calibrate": "isotonic"}, "calibrate cannot be"),
        ({"calibrate": True, "algorithm": "linear_regression"}, "regression"),
    ],
)
def test_a_bad_option_is_refused_before_a_job_starts(client, name, options, words):
    with pytest.raises(InvalidArgument, match=words):
        client.submit(name, *softmax_rows(30, 3), **options)
    assert not client.jobs(name)


@pytest.mark.parametrize("rows", [0, 1, 40, 30_000])  # the last is a stream
def test_top_gives_the_most_probable_classes_and_not_the_others(client, name, rows):
    x, y = softmax_rows(300, 5)
    client.train(name, x, np.array([*"abcde"])[y])
    answer = client.classify(name, NEW_X[:rows], top=3)
    probabilities = client.predict_proba(name, NEW_X[:rows])
    order = np.argsort(-probabilities, axis=1)[:, :3]
    assert np.array_equal(answer.top_labels, np.array([*"abcde"])[order])
    assert np.array_equal(answer.top_probabilities, np.take_along_axis(probabilities, order, 1))
    assert answer.scores is None and answer.probabilities is None
    assert answer.unsure.tolist() == [False] * rows


def test_top_goes_by_score_without_probabilities_and_is_refused_for_a_regression(client, name):
    x, y = softmax_rows(300, 5)
    answer = client.classify(client.train(name, x, y, "nearest_centroid"), x, top=2, scores=True)
    assert np.array_equal(answer.top_labels, np.argsort(-answer.scores, axis=1)[:, :2])
    assert answer.top_probabilities is None
    with pytest.raises(InvalidArgument, match="1 or more"):
        client.classify(name, x, top=0)
    with pytest.raises(FailedPrecondition, match="classifiers"):
        client.classify(client.train(name, x, y, "linear_regression", force=True), x, top=2)


def _true_precisions(slope, target):
    """For each seed whose target is taken on. P(positive) is slope × u, for a uniform score u."""
    found = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        score = rng.random(400)
        try:
            cut = thresholds.for_precision(
                score, rng.random(400) < slope * score, np.ones(400), target
            )
        except InvalidInput:
            continue
        found.append(slope * (1 + cut) / 2)
    return np.array(found)


def test_a_precision_chosen_on_few_noisy_rows_holds_on_average_and_in_most_fits():
    found = _true_precisions(1.0, 0.8)
    assert len(found) > 250 and 0.8 < found.mean() < 0.84 and (found >= 0.8).mean() > 0.75


def test_a_precision_out_of_reach_is_seldom_taken_on_by_luck():
    assert len(_true_precisions(0.7, 0.8)) < 6


@pytest.mark.slow
def test_a_fit_that_is_stopped_keeps_probabilities_and_says_which_rule_it_lacks(client, name):
    noise = np.random.default_rng(0).normal(size=(3000, 20))  # no plane separates it
    endless = {"max_epochs": 10**12}
    job = running(client.submit(name, noise, Y, "perceptron", endless, decide={"recall": 0.8}))
    job.cancel(keep=True)
    model = job.result()
    assert model.stop_reason == "stopped" and model.decisions.decide is None
    assert model.has_probabilities and any("lacks the rule" in note for note in model.notes)
