"""A candidate takes a share of a name's calls, or shadows them, and is compared with live."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from separatrix import Aborted, FailedPrecondition, InvalidArgument, NotFound
from tests.waiting import eventually

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2000, 2))
SIGNAL = X.sum(axis=1) + RANDOM.normal(0, 0.5, len(X))
Y = np.where(SIGNAL > 0, "yes", "no")
IDS = np.arange(len(X))


@pytest.fixture
def pair(client, name):
    """Version 1 is live, and has learned only the first column. Version 2 has learned both."""
    client.train(name, X * [1, 0], Y)
    client.train(name, X, Y, promote="never")
    return name


def test_each_id_keeps_its_side_and_raising_the_share_keeps_those_moved(client, pair):
    own = {n: client.classify(f"{pair}:{n}", X, probabilities=True, top=1) for n in (1, 2)}
    client.rollout(f"{pair}:2", share=0.1)
    answer = client.classify(pair, X, ids=IDS, probabilities=True, top=1)
    moved = answer.versions == 2
    assert answer.version == 1 and 0.07 < moved.mean() < 0.13
    for field in ("labels", "probabilities", "top_labels", "top_probabilities"):
        for version, rows in ((1, ~moved), (2, moved)):
            assert np.array_equal(getattr(answer, field)[rows], getattr(own[version], field)[rows])
    for row in (*np.flatnonzero(moved)[:3], *np.flatnonzero(~moved)[:3]):
        alone = client.classify(pair, X[row], ids=str(row), scores=False)
        assert alone.version == answer.versions[row] and alone.scores is None
    client.rollout(f"{pair}:2", share=0.5)
    more = client.classify(pair, X, ids=IDS).versions == 2
    assert more[moved].all() and 0.45 < more.mean() < 0.55


def test_a_call_without_ids_goes_whole_to_one_side_and_named_versions_stay(client, pair):
    client.set_alias(f"{pair}:1", "stable")
    client.rollout(f"{pair}:2", share=0.5)
    answers = [client.classify(pair, X[:5]) for _ in range(40)]
    assert {answer.version for answer in answers} == {1, 2}
    assert all((answer.versions == answer.version).all() for answer in answers)
    client.rollout(f"{pair}:2", share=1)
    for model, version in [(pair, 2), (f"{pair}:1", 1), (f"{pair}@stable", 1)]:
        assert set(client.classify(model, X, ids=IDS).versions) == {version}


def test_a_call_of_many_messages_is_routed_as_one(client, pair):
    client.rollout(f"{pair}:2", share=0.5)
    rows = np.resize(X, (200_000, 2)).astype(np.float32)
    ids = np.resize(IDS, len(rows))
    few = client.classify(pair, rows[: len(X)], ids=IDS, top=2, scores=True)
    many = client.classify(pair, rows, ids=ids, top=2, scores=True)
    assert np.array_equal(many.versions, few.versions[ids])
    assert np.array_equal(many.scores, few.scores[ids])
    assert len(set(client.classify(pair, rows.astype(float)).versions)) == 1


def test_both_sides_classes_make_one_list(client, pair):
    wider = client.train(pair, X, np.where(SIGNAL > 2, "always", Y), promote="never")
    client.predict_proba(pair, X[:1])
    with pytest.raises(FailedPrecondition, match="one more, for 'always'"):
        client.rollout(wider, share=0.5)
    client.rollout(wider, share=0.5, force=True)
    answer = client.classify(pair, X, ids=IDS, probabilities=True, top=3)
    moved = answer.versions == 3
    assert answer.classes == ["no", "yes", "always"] and answer.top_labels.shape == (len(X), 2)
    assert np.array_equal(answer.labels[moved], client.predict(wider, X[moved]))
    expected = client.predict_proba(wider, X[moved])[:, [1, 2, 0]]
    assert np.array_equal(answer.probabilities[moved], expected)
    assert not answer.probabilities[~moved, 2].any()
    assert {client.predict_proba(pair, X[:1]).shape for _ in range(10)} == {(1, 3)}


def test_sides_with_other_classes_are_compared_by_one_metric(client, pair):
    truth = np.where(SIGNAL > 2, "always", Y)
    wider = client.train(pair, X, truth, promote="never")
    client.rollout(wider, shadow=True)
    old = np.c_[np.zeros(len(X)), client.predict_proba(pair, X, ids=IDS)]
    client.feedback(pair, IDS, truth)
    new, found = client.predict_proba(wider, X), client.monitor(pair).rollout
    before, after = (roc_auc_score(truth, each, multi_class="ovr") for each in (old, new))
    assert found.metric == "auc" and found.difference == pytest.approx(after - before)


def test_a_refusal_names_the_callers_row_and_keeps_no_answer(client, name):
    for promote in ("if_safe", "never"):
        client.train(name, {"size": X[:, 0]}, Y, promote=promote)
    client.rollout(f"{name}:2", share=0.5)
    for row in (17, 18, 19):
        sizes = ["large" if n == row else "1" for n in range(20)]
        with pytest.raises(InvalidArgument, match=f"row {row},"):
            client.predict(name, {"size": sizes}, ids=range(20))
    assert client.feedback(name, range(20), Y[:20]).matched == 0


def test_a_shadow_is_compared_on_the_same_rows_and_no_caller_sees_it(client, pair):
    live, candidate = (client.evaluate(f"{pair}:{n}", X, Y) for n in (1, 2))
    agreement = np.mean(client.predict(f"{pair}:1", X) == client.predict(f"{pair}:2", X))
    client.rollout(f"{pair}:2", shadow=True)
    assert set(client.classify(pair, X, ids=IDS).versions) == {1}
    client.feedback(pair, IDS[:10], Y[:10])
    assert client.monitor(pair).rollout.verdict == "too_early"
    client.feedback(pair, IDS, Y)
    report = client.monitor(pair)
    found = report.rollout
    assert (found.compared_rows, found.agreement, found.dropped_rows) == (len(X), agreement, 0)
    assert (found.verdict, found.metric) == ("better", "auc")
    assert found.difference == pytest.approx(candidate.auc - live.auc)
    assert 0 < found.interval[0] < found.difference < found.interval[1]
    assert found.candidate.rows == len(X) and found.candidate.latency
    assert found.candidate.observed.accuracy == candidate.accuracy
    assert report.observed.accuracy == live.accuracy and report.versions[2].observed is None
    assert "Version 2 is better than version 1" in str(report)


@pytest.mark.parametrize(("scale", "verdict"), [(3, "worse"), (1, "no_clear_difference")])
def test_a_share_is_judged_on_each_sides_own_rows(client, scale, verdict):
    name = f"judged-by-{scale}"  # the sides follow from the name, and one split in 20 would mislead
    client.train(name, X, SIGNAL, "linear_regression", metric="rmse")
    client.train(name, X, scale * SIGNAL, "linear_regression", promote="never")
    client.rollout(f"{name}:2", share=0.3)
    answer = client.classify(name, X, ids=IDS)
    client.feedback(name, IDS, SIGNAL)
    found, moved = client.monitor(name).rollout, answer.versions == 2
    old, new = (np.sqrt(np.mean((answer.labels - SIGNAL)[rows] ** 2)) for rows in (~moved, moved))
    assert found.verdict == verdict and found.difference == pytest.approx(new - old)
    assert (found.compared_rows, found.agreement) == (moved.sum(), scale == 1)


def test_the_guard_applies_and_a_forced_shadows_errors_reach_no_caller(client, pair):
    client.predict(pair, X[:1])
    narrow = client.train(pair, X[:, :1], Y, promote="never")
    for options in ({"share": 0.1}, {"shadow": True}):
        with pytest.raises(FailedPrecondition, match=r"it takes 1.*force"):
            client.rollout(narrow, **options)
    client.rollout(narrow, shadow=True, force=True)
    assert len(client.predict(pair, X, ids=IDS)) == len(X)
    report = client.monitor(pair)
    assert sum(report.rollout.candidate.errors.values()) == 1 and not report.errors


@pytest.mark.slow
def test_a_candidate_that_cannot_be_loaded_has_errors_until_it_can(start_server):
    server, files = start_server(), {}
    with server.client() as client:
        for name, options in (("shared", {"share": 1}), ("shadowed", {"shadow": True})):
            client.train(name, X, Y)
            before = set((server.data_dir / "models").iterdir())
            client.rollout(client.train(name, X, Y, promote="never"), **options)
            (file,) = set((server.data_dir / "models").iterdir()) - before
            files[file] = file.read_bytes()
    server.stop()
    for file, content in files.items():
        file.write_bytes(content[:100])
    with server.start().client() as client:
        for name in ("shared", "shadowed"):
            assert {client.classify(name, X[:5]).version for _ in range(3)} == {1}
            found = client.monitor(name).rollout
            assert sum(found.candidate.errors.values()) == 3 and not found.live.errors
            assert found.dropped_rows == 0 and "3 failed calls" in str(found)
        assert "a candidate cannot be loaded" in server.log
        for file, content in files.items():
            file.write_bytes(content)
        eventually(lambda: client.classify("shared", X[:5]).version == 2)


def test_calls_that_the_candidate_answers_guard_the_name_too(client, pair):
    client.rollout(f"{pair}:2", share=1)
    client.predict(pair, X[:1])
    with pytest.raises(FailedPrecondition, match="by position"):
        client.train(pair, X[:, :1], Y)


def test_a_rollout_that_makes_no_sense_is_refused(client, pair):
    for options in ({}, {"share": 10}, {"share": np.nan}, {"share": 0.1, "shadow": True}):
        with pytest.raises(InvalidArgument, match="share"):
            client.rollout(f"{pair}:2", **options)
    with pytest.raises(FailedPrecondition, match="already live"):
        client.rollout(pair, share=0.1)
    with pytest.raises(NotFound):
        client.rollout(f"{pair}:9", share=0.1)
    numbered = client.train(pair, X, Y == "yes", promote="never")
    with pytest.raises(FailedPrecondition, match="booleans"):
        client.rollout(numbered, share=0.1, force=True)


def test_any_move_of_live_ends_it_and_the_log_says_so(client, pair):
    for end, live in [
        (lambda: client.end_rollout(pair), 1),
        (lambda: client.rollback(pair), 1),
        (lambda: client.promote(f"{pair}:1"), 1),
        (lambda: client.update(pair, X[:5], Y[:5]), 3),
        (lambda: client.promote(f"{pair}:2"), 2),
    ]:
        for _ in range(2):  # a repeat is logged once
            state = client.rollout(f"{pair}:2", share=1)
        assert next(each for each in client.models() if each.name == pair).rollout == state
        assert client.classify(pair, X[:1]).version == 2
        end()
        assert client.classify(pair, X[:1]).version == live and not client.monitor(pair).rollout
    moves = [(m.cause, m.from_version, m.to_version, m.share) for m in client.history(pair)[:4]]
    assert moves == [
        ("promote", 3, 2, None),
        ("end_rollout", 2, None, None),
        ("rollout", None, 2, 1),
        ("update", 1, 3, None),
    ]
    assert client.end_rollout(pair).from_version is None
    assert client.rollback(pair).version == 3


def test_a_rollout_that_the_caller_has_not_seen_is_neither_replaced_nor_ended(client, pair):
    third = client.train(pair, X, Y, promote="never")
    state = client.rollout(f"{pair}:2", share=0.1, expected_version=1, expected_candidate=0)
    for expected, message in [
        ({"expected_candidate": 0}, "to have no rollout, but has a rollout of version 2"),
        ({"expected_candidate": 3}, "to have a rollout of version 3"),
        ({"expected_candidate": 2, "expected_version": 3}, "to be version 3, but is 1"),
    ]:
        with pytest.raises(Aborted, match=message):
            client.rollout(third, shadow=True, **expected)
        with pytest.raises(Aborted, match=message):
            client.end_rollout(pair, **expected)
    assert client.monitor(pair).rollout.state == state
    assert client.end_rollout(pair, expected_version=1, expected_candidate=2).from_version == 2
    with pytest.raises(Aborted, match="but has no rollout"):
        client.rollout(f"{pair}:2", share=0.5, expected_candidate=2)


def test_drift_that_only_a_shadow_sees_is_in_the_comparison(client, pair):
    client.rollout(f"{pair}:2", shadow=True)
    client.predict(pair, X * [1, 0])
    found = client.monitor(pair).rollout
    assert (found.live.drifted, found.candidate.drifted) == ([], ["column 1"])
    assert "drift in column 1" in str(found)


def test_the_summary_gives_the_metric_in_words(client, name):
    for promote in ("if_safe", "never"):
        client.train(name, X, Y, metric="log_loss", promote=promote)
    client.rollout(f"{name}:2", share=0.5)
    client.predict(name, X, ids=IDS)
    client.feedback(name, IDS, Y)
    found = client.monitor(name).rollout
    assert found.metric == "log_loss" and "Its log loss is" in found.summary


def test_a_reply_in_parts_is_one_call_to_each_side(client, call, name):
    for promote in ("if_safe", "never"):
        client.train(name, X, IDS % 200, "nearest_centroid", promote=promote)
    client.rollout(f"{name}:2", share=0.5)
    rows, ids = np.resize(X, (5000, 2)), [str(row) for row in range(5000)]
    asked = {"model": name, "features": {"rows": rows.tolist()}, "scores": True, "ids": ids}
    replies = call("PredictStream", **asked)
    assert [reply.more for reply in replies] == [True, True, False]
    report = client.monitor(name)
    versions = np.concatenate([reply.row_versions for reply in replies])
    for number, own in report.versions.items():
        assert (own.calls, own.rows) == (1, (versions == number).sum())
    assert report.rows == 5000 and report.rollout.compared_rows == (versions == 2).sum()
    whole = client.classify(name, rows, ids=ids, scores=True)
    assert np.array_equal(versions, whole.versions)
    assert np.array_equal(np.concatenate([reply.scores for reply in replies]), whole.scores.ravel())


@pytest.mark.parametrize("share", [0.0004, 1])
def test_a_reply_in_parts_is_one_call_to_a_side_that_has_few_rows_or_all(client, call, share):
    name = f"parted-{share > 0.5}"  # the sides follow from the name
    for promote in ("if_safe", "never"):
        client.train(name, X, IDS % 200, "nearest_centroid", promote=promote)
    client.rollout(f"{name}:2", share=share)
    rows, ids = np.resize(X, (9000, 2)), [str(row) for row in range(9000)]
    replies = call(
        "PredictStream", model=name, features={"rows": rows.tolist()}, scores=True, ids=ids
    )
    assert {own.calls for own in client.monitor(name).versions.values()} == {1}
    versions = [r.row_versions or [r.version] * len(r.labels.ints) for r in replies]
    assert all(2 in part for part in versions) == (share == 1)
    expected = client.classify(name, rows, ids=ids, scores=False).versions
    assert np.array_equal(np.concatenate(versions), expected) and 2 in expected


def test_a_refusal_in_a_later_part_names_the_callers_row(client, call, name):
    for promote in ("if_safe", "never"):
        client.train(name, {"size": X[:, 0]}, IDS % 200, "nearest_centroid", promote=promote)
    client.rollout(f"{name}:2", share=0.5)
    records = [{"size": "large" if row == 4321 else "1"} for row in range(5000)]
    asked = {"model": name, "features": {"records": records}, "scores": True}
    for ids in ([], [str(row) for row in range(5000)]):
        assert "row 4321," in call.refusal("PredictStream", **asked, ids=ids)[1]


def test_a_candidate_is_neither_deleted_nor_pruned_but_goes_with_its_name(client, pair):
    client.rollout(f"{pair}:2", shadow=True)
    with pytest.raises(FailedPrecondition, match="candidate of a rollout"):
        client.delete(f"{pair}:2")
    assert client.prune(pair, keep_versions=0, older_than_days=0).versions == []
    client.delete(pair)
    client.train(pair, X, Y)
    assert client.monitor(pair).rollout is None
