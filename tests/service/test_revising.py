"""`revise`, and how updates carry a version's stages on."""

import numpy as np
import pytest

from separatrix import FailedPrecondition, InvalidArgument
from separatrix.warnings import NotLiveWarning
from tests.service.test_calibration import softmax_rows

X, Y = softmax_rows(3000, 2, shares=[0.8, 0.2])
NEW_X, NEW_Y = softmax_rows(20_000, 2, seed=1, shares=[0.8, 0.2])


def test_a_revision_is_what_training_with_that_rule_would_have_made(client, name):
    rules = {"decide": {"recall": 0.9}, "abstain": {"accuracy": 0.9}}
    trained = client.train(name, X, Y, calibrate=True, **rules)
    parent = client.train(name, X, Y, calibrate=True, decide={"precision": 0.8})
    child = client.revise(name, **rules)
    assert (child.version, child.parent_version, child.live, child.job_id) == (3, 2, True, None)
    assert child.decisions == trained.decisions != parent.decisions
    assert np.array_equal(client.predict(name, X), client.predict(trained, X))
    assert len(client.jobs(name)) == 2 and client.history(name)[0].cause == "revise"
    assert client.rollback(name).decisions == parent.decisions


def test_a_revision_shares_its_parents_arrays_and_outlives_it(client, server, name):
    parent = client.train(name, X, Y, "knn", calibrate=True)
    before = set(server.data_dir.glob("models/*"))
    child = client.revise(name, decide={"threshold": 0.3})
    (added,) = set(server.data_dir.glob("models/*")) - before
    assert added.stat().st_size < parent.size_bytes / 10
    expected = client.predict_proba(parent, X[:50])[:, 1] >= 0.3
    client.delete(parent)
    assert np.array_equal(client.predict(child, X[:50]), expected)
    assert client.revise(name, decide={"recall": 0.5}).decisions.held_rows == 3000


def test_a_stage_stays_unless_it_is_named_and_false_removes_it(client, name):
    client.train(name, X, Y, "linear_svm", decide={"recall": 0.9}, abstain={"below": 0.7})
    with pytest.raises(InvalidArgument, match="need calibrated"):
        client.revise(name, calibrate=False)
    kept = client.revise(name, abstain=False).decisions
    assert (kept.decide, kept.abstain, kept.below) == ({"recall": 0.9}, None, None)
    assert not client.classify(name, X).unsure.any()
    bare = client.revise(name, decide=False, calibrate=False)
    plain = client.train(name, X, Y, "linear_svm", promote="never")
    assert not bare.has_probabilities and bare.decisions.threshold is None
    assert np.array_equal(client.classify(bare, X).scores, client.classify(plain, X).scores)


@pytest.mark.parametrize("algorithm", ["logistic", "nearest_centroid"])
def test_a_version_with_validation_alone_can_be_revised(client, name, algorithm):
    parent = client.train(name, X, Y, algorithm, validation=0.3)
    assert (parent.decisions.held_rows, parent.decisions.held_from) == (900, "validation")
    child = client.revise(name, decide={"recall": 0.8})
    assert 0.78 < client.evaluate(child, NEW_X, NEW_Y).recall[1] < 0.9
    assert child.validation.recall[1] == pytest.approx(child.decisions.expected["recall"])
    assert any("flatter" in note for note in child.notes)


@pytest.mark.parametrize("algorithm", ["logistic", "linear_svm"])
def test_a_revision_has_the_validation_figures_of_its_own_rule(client, name, algorithm, tmp_path):
    held = NEW_X[:500], NEW_Y[:500]
    client.train(name, X, Y, algorithm, decide={"recall": 0.5}, validation=held, metric="f1")
    client.import_model(client.export_model(name, tmp_path / "model"))
    client.revise(name, decide={"recall": 0.9})
    child = client.revise(name, abstain={"below": 0.7})
    measured = client.evaluate(child, *held)
    assert child.validation.metrics == pytest.approx(measured.metrics)
    assert child.validation.interval == pytest.approx(measured.interval)
    assert child.metrics["validation_f1"] == pytest.approx(measured.score)


def test_a_revision_gives_no_interval_that_ignores_groups(client, call, name):
    rows = {"a": X[:, 0], "b": X[:, 1], "shop": np.arange(len(X)) % 30}
    options = {"group_column": "shop", "validation": 0.3, "metric": "accuracy"}
    parent = client.train(name, rows, Y, **options)
    assert (
        client.revise(name, abstain={"below": 0.7}).validation.interval
        == parent.validation.interval
    )
    assert client.revise(name, decide={"threshold": 0.1}).validation.interval is None
    first, last = (call("GetModel", model=f"{name}:{n}").model.validation for n in (1, 3))
    assert last.intervals["auc"] == first.intervals["auc"] and "f1" not in last.intervals


def test_a_version_with_nothing_kept_takes_the_rules_that_need_no_rows(client, name):
    client.train(name, X, Y)
    for rule in ({"decide": {"recall": 0.8}}, {"abstain": {"accuracy": 0.9}}, {"calibrate": True}):
        with pytest.raises(FailedPrecondition, match="train it again with"):
            client.revise(name, **rule)
    child = client.revise(name, decide={"threshold": 0.9}, abstain={"below": 0.6}, positive=0)
    answer = client.classify(child, X, probabilities=True)
    assert np.array_equal(answer.labels == 0, answer.probabilities[:, 0] >= 0.9)
    assert answer.unsure.any() and not child.decisions.expected
    assert "not calibrated" in client.revise(name, decide={"costs": {1: {0: 5}}}).notes[-1]


def test_a_revision_moves_only_the_alias_that_named_its_parent(client, name):
    first = client.train(name, X, Y)
    client.train(name, X, Y)
    with pytest.warns(NotLiveWarning):
        assert not client.revise(first, decide={"threshold": 0.2}).aliases
    client.set_alias(first, "canary")
    assert client.revise(f"{name}@canary", decide={"threshold": 0.2}).aliases == ["canary"]
    assert not client.revise(name, decide={"threshold": 0.2}, promote="never").aliases
    assert client.model(name).version == 2


def test_a_refused_revision_stores_nothing(client, name):
    client.train(name, X, Y, calibrate=True)
    for options, words in [
        ({}, "nothing to revise"),
        ({"decide": {"precision": 0.9999}}, "The best that"),
        ({"abstain": {"below": 2}}, "from 0 to 1"),
        ({"decide": {"recall": 0.5}, "promote": "if_better"}, "only a fit"),
    ]:
        with pytest.raises(InvalidArgument, match=words):
            client.revise(name, **options)
    assert len(client.versions(name)) == 1


def test_held_answers_are_not_among_a_versions_arrays(client, name):
    staged, plain = client.train(name, X, Y, calibrate=True), client.train(name, X, Y)
    assert set(staged.arrays) == set(plain.arrays)


def test_a_small_update_carries_the_stages_and_a_large_one_sets_them_afresh(client, name):
    parent = client.train(name, X, Y, "naive_bayes", calibrate=True, decide={"recall": 0.8})
    small = client.update(name, NEW_X[:50], NEW_Y[:50])
    assert small.decisions.threshold == pytest.approx(parent.decisions.threshold, abs=0.005)
    assert small.decisions.held_from == "ancestor" and "not checked" in small.notes[-1]
    large = client.update(name, NEW_X[:4000], NEW_Y[:4000])
    assert (large.decisions.held_from, large.decisions.held_rows) == ("folds", 4000)
    assert 0.78 < client.evaluate(large, NEW_X[4000:], NEW_Y[4000:]).recall[1] < 0.86


@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("algorithm", ["logistic", "linear_svm", "naive_bayes"])
def test_a_recall_holds_through_small_updates_that_move_the_odds(
    client, name, algorithm, calibrate
):
    options = {"class_weight": "balanced", "calibrate": calibrate, "decide": {"recall": 0.8}}
    client.train(name, X[:1000], Y[:1000], algorithm, **options)
    before = client.evaluate(name, NEW_X, NEW_Y).recall[1]
    for start in range(1000, 1600, 150):
        client.update(name, X[start : start + 150], Y[start : start + 150])  # with no weights
    assert client.evaluate(name, NEW_X, NEW_Y).recall[1] == pytest.approx(before, abs=0.02)


def test_a_new_class_keeps_calibration_and_abstention_but_not_a_rule_for_two(client, name):
    rules = {"decide": {"recall": 0.8}, "abstain": {"accuracy": 0.9}}
    client.train(name, X, Y, "naive_bayes", calibrate=True, **rules)
    far, third = X[:30] + 9, [-1] * 30
    with pytest.raises(FailedPrecondition, match="decide=False"):
        client.update(name, far, third)
    parent = client.revise(name, decide=False)
    child = client.update(name, far, third)
    assert child.decisions.calibrated and child.decisions.below == parent.decisions.below
    assert client.predict(name, far).tolist() == third
    assert client.evaluate(name, NEW_X, NEW_Y).accuracy > 0.85


def test_a_retrain_that_drops_the_rule_of_a_called_name_says_so(client, name):
    client.train(name, X, Y, decide={"recall": 0.8})
    client.predict(name, X[:1])
    assert "has a rule for `decide`" in client.train(name, X, Y).notes[-1]


@pytest.mark.slow
def test_a_revised_blend_has_validation_figures_and_reasons(client, name):
    held = NEW_X[:300], NEW_Y[:300]
    client.train(name, X[:300], Y[:300], "auto", validation=held)
    child = client.revise(name, decide={"recall": 0.8})
    assert child.validation.metrics == pytest.approx(client.evaluate(child, *held).metrics)
    why = client.explain(name, NEW_X[:2])
    assert why.base + why.contributions.sum(1) == pytest.approx(why.scores)
