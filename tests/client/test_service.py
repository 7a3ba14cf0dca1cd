"""Both clients against a real server."""

import asyncio
import json
import tarfile
import threading

import numpy as np
import pandas as pd
import pytest
import trustme
from scipy import sparse

from separatrix import (
    Aborted,
    AlreadyExists,
    AsyncClient,
    Cancelled,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    Tls,
    Unauthenticated,
    Unavailable,
    retries,
)
from tests.textbook import THREE_POINTS, submit_endless

POINTS, SIGNS = THREE_POINTS
LINE, KINDS = [[0], [1], [9], [10]], ["lo", "lo", "hi", "hi"]
CENTROID = "nearest_centroid"


def test_a_job_streams_the_textbook_updates(either, name):
    job = either.submit(name, POINTS, SIGNS, algorithm="perceptron", params={"trace": "update"})
    steps = list(either.job(job.id).iterations(after=0))
    updates = [(s.row, *s.weights, s.bias) for s in steps if s.row is not None]
    assert (len(updates), updates[0], updates[-1]) == (7, (0, 3, 3, 1), (2, 1, 1, -3))
    assert list(job.iterations(after=3)) == steps[3:]
    model = job.result()
    assert (model.version, model.classes, model.stop_reason) == (1, [-1, 1], "converged")
    assert model.feature_weights() == {"x0": 1, "x1": 1}
    assert model.arrays["bias"].tolist() == [-3]
    outcome, events, picture = job.recording()
    assert (outcome.id, len(events), json.loads(picture)) == (job.id, len(steps), job.picture())
    (listed,) = either.jobs(name, state="succeeded")
    assert json.loads(json.dumps(listed.to_dict()))["model"]["params"]["trace"] == "update"


def test_answers_agree_with_one_another(either, name):
    model = either.train(name, LINE, KINDS, "lda")
    answer = either.classify(name, LINE, probabilities=True)
    assert either.predict(model, LINE).tolist() == answer.labels.tolist() == KINDS
    assert [answer.classes[best] for best in answer.scores.argmax(axis=1)] == KINDS
    np.testing.assert_array_equal(either.predict_proba(name, LINE), answer.probabilities)
    scored = either.evaluate(name, LINE, ["lo", "hi", "hi", "hi"])
    assert (scored.accuracy, scored.confusion.tolist()) == (0.75, [[2, 1], [0, 1]])
    assert (scored.precision.tolist(), scored.recall.tolist()) == ([1, 0.5], [2 / 3, 1])


def test_versions_move_between_aliases_and_files(either, name, tmp_path):
    either.train(name, [[0], [10]], ["a", "b"], CENTROID)
    assert either.update(name, [[20]], ["c"]).parent_version == 1
    assert not either.submit_update(name, [[30]], ["d"], promote=False).result().live
    either.set_alias(f"{name}:3", "canary")
    models = [name, f"{name}:1", f"{name}@canary"]
    assert [either.predict(model, [30])[0] for model in models] == ["c", "b", "d"]
    with pytest.raises(Aborted):
        either.promote(f"{name}:3", expected_version=1)
    assert (either.promote(f"{name}:3").version, either.rollback(name).version) == (3, 2)
    assert either.delete_alias(name, "canary").from_version == 3
    assert [move.cause for move in either.history(name, limit=3)][1:] == ["rollback", "promote"]
    path = either.export_model(f"{name}:3", tmp_path / "model")
    assert either.delete(f"{name}:3") == [3]
    assert either.import_model(path).classes == list("abcd")
    assert [model.version for model in either.versions(name)] == [1, 2, 4]
    assert [m.live_version for m in either.models() if m.name == name] == [4]
    assert either.prune(name, keep_versions=1, older_than_days=0).versions == [f"{name}:1"]
    either.delete(name)
    with pytest.raises(NotFound, match=name):
        either.model(name)


def test_a_request_past_the_message_limit_keeps_its_row_order(either, name):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=33_000)
    X = rng.normal(size=(33_000, 16)) + 20 * np.eye(16)[y]
    model = either.train(name, X, y, "lda")
    for rows in (X, sparse.csr_array(X)):
        np.testing.assert_array_equal(either.predict(name, rows), y)
    assert (model.rows, either.evaluate(name, X, y).accuracy) == (33_000, 1)
    np.testing.assert_allclose(either.transform(name, X)[-2:], either.transform(name, X[-2:]))


def test_a_reply_past_the_message_limit_keeps_its_row_order(either, name):
    either.train(name, np.arange(50.0)[:, None], range(50), CENTROID)
    y = np.arange(11_000) % 50
    answer = either.classify(name, y[:, None])
    assert answer.ambiguous.shape == y.shape
    np.testing.assert_array_equal([answer.labels, answer.scores.argmax(axis=1)], [y, y])


def test_a_refusal_in_the_middle_of_a_stream_keeps_its_error(either, name):
    X = np.zeros((40_000, 100))
    X[5, 7] = np.inf
    for _ in range(10):  # the refusal races with the next write
        with pytest.raises(NotFound, match=name):
            either.predict(name, X)
        with pytest.raises(InvalidArgument, match="row 5"):
            either.train(name, X, np.arange(len(X)) % 2)


def test_a_table_is_matched_by_name_and_by_category(either, name):
    trees = {"tree": ["oak", "pine"] * 4, "p": [1.0, 1, None, 1] * 2, "kind": [True, False] * 4}
    model = either.train(name, pd.DataFrame(trees), "kind")
    assert [(c.name, c.type) for c in model.columns] == [("tree", "category"), ("p", "number")]
    weights = model.feature_weights()
    assert "oak" in max(weights, key=weights.get)
    assert either.predict(name, {"p": 1, "extra": 0, "tree": "pine"}).tolist() == [False]
    answer = either.classify(name, [{"tree": "oak", "p": None}, {"tree": "elm", "p": 1}])
    assert (answer.labels[0], answer.filled, answer.unseen) == (True, 1, 1)


def test_an_upload_serves_many_calls_and_remembers_the_class_order(either, name):
    order = ["lo", "hi"]
    data = either.upload(LINE, pd.Categorical(KINDS, order, ordered=True))
    assert either.train(name, data, algorithm=CENTROID).classes == order
    assert either.evaluate(name, data).accuracy == 1
    either.delete_dataset(data)
    with pytest.raises(NotFound):
        either.train(name, data)


def test_options_reach_the_fit(client, name):
    X, y = [[0], [8], [7], [900]], list("AABB")
    assert (
        client.predict(client.train(name, X, y, CENTROID, sample_weight=[3, 1, 1, 0]), [5]) == "B"
    )
    client.train(name, [[0]] * 2, ["a", "b"], class_weight={"b": 3})
    np.testing.assert_allclose(client.predict_proba(name, [0]), [[0.25, 0.75]], atol=1e-3)
    model = client.train(name, LINE * 5, KINDS * 5, "knn", search={"k": np.array([1, 3])}, folds=2)
    assert {(c.params["k"], len(c.fold_scores)) for c in model.leaderboard} == {(1, 2), (3, 2)}
    model = client.train(name, LINE * 5, KINDS * 5, scale="standard", seed=4, promote="if_better")
    assert (model.scale, model.seed, model.validation.rows) == ("standard", 4, 4)
    assert (model.comparison.live_version, model.live) == (3, False)


def test_a_request_id_names_one_fit(client, name):
    fits = [client.train(name, LINE, KINDS, CENTROID, request_id=name) for _ in range(2)]
    assert fits[0] == fits[1]
    with pytest.raises(AlreadyExists):
        client.train(name, POINTS, SIGNS, CENTROID, request_id=name)


def test_progress_goes_to_standard_error_or_to_a_function(either, name, capsys):
    steps = []
    either.train(name, POINTS, SIGNS, "perceptron", progress=steps.append)
    either.train(name, POINTS, SIGNS, "perceptron", progress=True)
    out, err = capsys.readouterr()
    assert (out, f"iteration {steps[-1].iteration}" in err.splitlines()[-1]) == ("", True)


def test_a_failed_job_raises_its_error(either, name):
    either.train(name, LINE, KINDS, "decision_tree")
    with pytest.raises(FailedPrecondition):
        either.submit_update(name, LINE, KINDS).result()


def test_a_job_is_cancelled_or_kept(client, name):
    dropped = submit_endless(client, name)
    assert dropped.cancel().state == "cancelled"
    with pytest.raises(Cancelled):
        dropped.result()
    kept = submit_endless(client, name)
    next(kept.iterations())
    assert kept.state == "running"
    kept.cancel(keep=True)
    assert kept.result().stop_reason == "stopped"


def test_coroutines_share_a_client_and_await_what_is_lazy(server, name):
    async def scenario():
        async with AsyncClient(server.address) as client:
            model = await client.train(name, POINTS, SIGNS, "perceptron")
            labels = await asyncio.gather(*(client.predict(name, row) for row in POINTS))
            return (await client.job(model.job_id)).state, await model.arrays, labels

    state, arrays, labels = asyncio.run(scenario())
    assert (state, arrays["weights"].tolist()) == ("succeeded", [[1, 1]])
    assert np.concatenate(labels).tolist() == SIGNS


@pytest.mark.slow
def test_a_watcher_rides_out_a_restart(start_server, name):
    server = start_server()
    with server.client() as client:
        job = submit_endless(client, name)
        steps = job.iterations()
        seen = [next(steps)]
        server.kill()
        restart = threading.Thread(target=server.start)
        restart.start()
        while seen[-1].attempt == 1:
            seen.append(next(steps))
        restart.join()
        job.cancel()
        assert [*seen, *steps] == list(job.iterations())


@pytest.mark.slow
def test_mutual_tls_and_a_token_guard_the_store(start_server, tmp_path, name, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE", 0.1)
    authority = trustme.CA()
    ca, pair = tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    token = "a-long-enough-secret"
    server = start_server(token=token, tls_cert=pair, tls_key=pair, tls_client_ca=ca)
    identity = authority.issue_cert("caller.test")
    tls = Tls(ca, identity.cert_chain_pems[0].bytes(), identity.private_key_pem.bytes())

    with server.client(token=token, tls=tls) as client:
        model = client.train(name, POINTS, SIGNS, "perceptron")
        assert tarfile.is_tarfile(client.backup(tmp_path / "backup.tar"))
    assert model.arrays["bias"] == -3

    async def predict(**options):
        async with AsyncClient(server.address, **options) as client:
            return await client.predict(name, POINTS)

    assert asyncio.run(predict(token=token, tls=tls)).tolist() == SIGNS
    with pytest.raises(Unauthenticated):
        asyncio.run(predict(token="wrong", tls=tls))
    for lacking in (ca, None):
        with pytest.raises(Unavailable):
            asyncio.run(predict(token=token, tls=lacking))
