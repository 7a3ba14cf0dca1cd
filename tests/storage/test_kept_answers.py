"""Kept answers and labels on disk: merged, bounded, backed up, and gone with their version."""

import tarfile
import time

import numpy as np
import pytest

from separatrix_server.app.monitoring.feedback.answer_store import AnswerStore, Records
from separatrix_server.app.monitoring.feedback.ids import id_keys
from separatrix_server.app.monitoring.feedback.labelled import observe
from separatrix_server.settings import Settings
from separatrix_server.storage import segments
from separatrix_server.storage.sql import answers
from tests.storage.stores import files_with, store_of
from tests.waiting import eventually

X = np.random.default_rng(0).normal(size=(400, 2))
Y = np.where(X[:, 0] > 0, "up", "down")
IDS = np.arange(len(X))


def segments_of(server, name=None):
    with store_of(server) as store, store.database.read() as sql:
        return answers.segments_of(sql, name)


@pytest.mark.slow
def test_small_segments_merge_and_the_last_label_stands(server, client, name):
    client.train(name, X, Y)
    random, truth = np.random.default_rng(1), {}
    for _ in range(20):
        ids, labels = random.choice(30, 5), random.choice(["up", "down"], 5)
        client.predict(name, X[ids], ids=ids)
        client.feedback(name, ids, labels)
        truth |= dict(zip(ids, labels, strict=True))
    eventually(lambda: len(segments_of(server, name)) < 20)
    ids, observed = list(truth), client.monitor(name).observed
    right = client.predict(name, X[ids]) == list(truth.values())
    assert (observed.rows, observed.accuracy) == (len(ids), right.mean())


@pytest.mark.slow
def test_answers_and_labels_go_with_their_version_from_every_file(server, client, name):
    for version in (1, 2):
        client.train(name, X, Y)
        client.predict(name, X[:2], ids=[f"{name}{version}", "other"])
        client.feedback(name, [f"{name}{version}", "other"], [f"secret{name}", "up"])
    first, second = (id_keys([f"{name}{version}"], 1).tobytes() for version in (1, 2))
    assert files_with(folder := server.data_dir, first)
    client.delete(f"{name}:1")
    assert not files_with(folder, first) and files_with(folder, second)
    assert client.feedback(name, [f"{name}1"], ["up"]).matched == 0
    client.predict(name, X[:1], ids=[f"{name}2"])  # this one is still in memory
    client.delete(name)
    client.train(name, X, Y)
    assert client.feedback(name, [f"{name}2"], ["up"]).matched == 0
    assert not files_with(folder, second) and not files_with(folder, f"secret{name}")


@pytest.mark.slow
def test_a_backup_has_the_answers_the_labels_and_the_rollout(client, name, start_server, tmp_path):
    client.train(name, X, Y)
    state = client.rollout(client.train(name, X, Y, promote="never"), share=0.5)
    client.predict(name, X[:100], ids=IDS[:100])
    client.feedback(name, IDS[:100], Y[:100])
    versions = client.classify(name, X, ids=IDS).versions
    with tarfile.open(client.backup(tmp_path / "backup.tar")) as archive:
        archive.extractall(tmp_path / "restored", filter="data")
    with start_server(data_dir=tmp_path / "restored", workers=0).client() as restored:
        report = restored.monitor(name)
        assert (report.observed.rows, report.rollout.state) == (100, state)
        assert restored.feedback(name, IDS, Y).matched == len(X)
        assert np.array_equal(restored.classify(name, X, ids=IDS).versions, versions)


@pytest.mark.slow
def test_acknowledged_feedback_survives_a_kill_and_all_answers_a_stop(start_server, name):
    server = start_server()
    with server.client() as client:
        client.train(name, X, Y)
        client.predict(name, X[:200], ids=IDS[:200])
        client.feedback(name, IDS[:100], Y[:100])
    server.kill()
    with server.start().client() as client:
        assert client.monitor(name).observed.rows == 100
        client.predict(name, X[200:], ids=IDS[200:])
    server.stop()
    with server.start().client() as client:
        assert client.feedback(name, IDS, Y).matched == len(X)


@pytest.mark.slow
def test_the_largest_names_oldest_answers_make_room_and_labels_stay(start_server):
    server = start_server(max_answer_bytes="1MiB")
    with server.client() as client:
        for name in ("quiet", "busy"):
            client.train(name, X, Y)
            client.predict(name, X, ids=IDS)
        client.feedback("busy", IDS[:100], Y[:100])
        for start in range(1000, 121_000, 10_000):
            client.predict("busy", np.resize(X, (10_000, 2)), ids=np.arange(10_000) + start)
            assert client.feedback("busy", start, "up").matched == 1
        folder = server.data_dir / "answers"
        eventually(lambda: sum(each.size for each in segments_of(server)) <= 2**20)
        eventually(lambda: len(list(folder.iterdir())) < 40)
        assert client.feedback("busy", IDS, Y).unknown_ids == IDS[100:].tolist()
        assert client.feedback("busy", start + 1, "up").matched == 1
        assert client.feedback("quiet", IDS, Y).matched == len(X)


@pytest.mark.slow
def test_evicting_a_correction_does_not_bring_back_the_label_that_it_replaced(start_server, name):
    server, now = start_server(), time.time()
    with server.client() as client:
        client.train(name, X, Y)
    server.stop()

    def labelled(ids, truth):
        records = np.zeros(len(ids), segments.record_type(2, labelled=True))
        records["key"], records["time"] = id_keys(ids, len(ids)), now - 60 + ids / 1000
        records["truth"], records["label_time"] = truth, now + truth
        return Records(name, 1, segments.latest(records))

    with store_of(server) as store:
        kept = AnswerStore(store, Settings())
        # The corrections include the oldest answer, so their segment is the first to go.
        kept.add([labelled(np.arange(1, 20_000), truth=0), labelled(np.arange(10_000), truth=1)])
        AnswerStore(store, Settings(max_answer_bytes=2**20)).tidy()
        left = observe(kept, name, 0, lambda _: None).versions[1].records
    assert np.array_equal(left["key"], np.sort(id_keys(np.arange(10_000, 20_000), 10_000)))


@pytest.mark.slow
def test_answers_expire_but_a_label_can_still_be_corrected(start_server, name):
    server = start_server(answer_days=3 / 86_400)
    with server.client() as client:
        client.train(name, X, Y)

        def label_one():  # on a busy machine, the answer can expire first
            client.predict(name, [[5, 0], [5, 0]], ids=[1, 2])
            return client.feedback(name, 1, "up").matched

        eventually(label_one)
        eventually(lambda: len(list((server.data_dir / "answers").iterdir())) == 1)
        assert client.feedback(name, [1, 2], ["down", "up"]).unknown_ids == [2]
        assert client.monitor(name).observed.accuracy == 0


@pytest.mark.slow
def test_answers_that_cannot_be_kept_are_counted_and_fail_no_call(start_server, name):
    server = start_server(max_call_bytes="1MiB")
    with server.client() as client:
        client.train(name, X, Y)
        client.predict(name, np.resize(X, (40_000, 2)), ids=np.arange(40_000))
        (folder := server.data_dir / "answers").rmdir()
        client.predict(name, X, ids=IDS)
        assert client.feedback(name, IDS, Y).matched == 0
        assert any("40,400 answers of version 1" in note for note in client.monitor(name).notes)
        folder.mkdir()
        client.predict(name, X, ids=IDS)
        assert client.feedback(name, IDS, Y).matched == len(X)
