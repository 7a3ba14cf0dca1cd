"""Versions share what an update leaves as it was, and a deletion erases exactly the rest."""

import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

from separatrix import DataLoss, InvalidArgument, NotFound, ResourceExhausted
from separatrix.v1.registry_pb2 import ImportModelRequest
from separatrix_server.storage import backup
from separatrix_server.storage import store as stores
from separatrix_server.storage.sql import files, versions
from tests.storage.stores import store_of
from tests.stubs import Stubs
from tests.waiting import eventually

WIDTH = 24


def rows(count, seed):
    return np.random.default_rng(seed).random((count, WIDTH))


def train(client, name, count=400):
    return client.train(name, rows(count, 0), np.arange(count) % 2, "knn", {"k": 1})


def update(client, model, seed):
    """With one row, which is known by its seed."""
    return client.update(model, rows(1, seed), [seed % 2], promote="never")


def model_files(server):
    return set((server.data_dir / "models").iterdir())


def size(paths):
    return sum(path.stat().st_size for path in paths if path.is_file())


def rows_on_disk(server, seeds):
    paths = [*model_files(server), *(server.data_dir / "scratch").rglob("*")]
    stored = b"".join(path.read_bytes() for path in paths if path.is_file())
    return {seed for seed in seeds if rows(1, seed).tobytes() in stored}


def rows_exported(client, model, seeds, folder):
    """An export reads the files anew, where an answer might come from memory."""
    stored = client.export_model(model, folder / "export").read_bytes()
    return {seed for seed in seeds if rows(1, seed).tobytes() in stored}


@pytest.mark.slow
def test_a_stream_of_updates_adds_about_its_rows_and_keeps_chains_short(server, client, name):
    first, before = train(client, name, 10_000), model_files(server)
    assert first.size_bytes > 2e6
    for seed in range(1, 81):
        last = update(client, f"{name}:{seed}", seed)
    added = model_files(server) - before
    assert size(added) < 80 * 2500
    asked = np.vstack([rows(1, seed) for seed in range(1, 81)])
    assert client.predict(last, asked).tolist() == [seed % 2 for seed in range(1, 81)]
    client.promote(last)
    client.prune(name, keep_versions=1, older_than_days=0)
    assert len(model_files(server) & added) == 5  # one for each 16 updates


def test_a_versions_size_is_that_of_its_export_though_its_file_is_smaller(
    server, client, name, tmp_path
):
    first, before = train(client, name), model_files(server)
    child = update(client, name, 1)
    assert first.size_bytes == size([client.export_model(first, tmp_path / "first")])
    exported = size([client.export_model(child, tmp_path / "child")])
    assert child.size_bytes == pytest.approx(exported, abs=512)  # the headers differ
    assert size(model_files(server) - before) < exported / 10


@pytest.mark.slow
def test_deleting_in_any_order_erases_the_rows_that_no_version_has(server, client, name, tmp_path):
    random, before, seeds = np.random.default_rng(0), model_files(server), range(1001, 1041)
    held = {train(client, name).version: set()}
    for seed in seeds:
        parent = max(held) if random.random() < 0.9 else random.choice(list(held))
        held[update(client, f"{name}:{parent}", seed).version] = held[parent] | {seed}
    client.promote(train(client, name, 4))
    for number in random.permutation(list(held)):
        client.delete(f"{name}:{number}")
        del held[number]
        assert rows_on_disk(server, seeds) == set().union(*held.values())
        for other in random.permutation(list(held))[:2]:
            assert rows_exported(client, f"{name}:{other}", seeds, tmp_path) == held[other]
    assert len(model_files(server) - before) == 1


def test_an_update_shares_the_encoder_and_outlives_its_parents_weights(server, client, name):
    texts, before = {"note": [f"word{n} and word{n + 1}" for n in range(400)]}, model_files(server)
    options = {"columns": {"note": "text"}, "promote": "never"}  # or a rollback would need it
    first = client.train(name, texts, [0, 1] * 200, "naive_bayes", **options)
    (file,) = model_files(server) - before
    second = client.update(first, texts, [0, 0, 1, 1] * 100, promote="always")
    dry = client.prune(name, keep_versions=1, older_than_days=0, dry_run=True)
    assert client.prune(name, keep_versions=1, older_than_days=0).size_bytes == dry.size_bytes
    left = load_file(file)
    assert "record" not in left and any(key.startswith("encoder.") for key in left)
    assert dry.size_bytes == first.size_bytes - sum(array.nbytes for array in left.values())
    assert client.update(second, texts, [0, 1] * 200).rows == 1200


def test_damage_is_the_loss_of_only_the_versions_that_use_it(server, client, name, tmp_path):
    train(client, name)
    before = model_files(server)
    update(client, f"{name}:1", 1)
    (file,) = model_files(server) - before
    update(client, f"{name}:2", 2)
    update(client, f"{name}:1", 3)
    file.write_bytes(file.read_bytes().replace(rows(1, 1).tobytes(), rows(1, 9).tobytes()))
    for number in (2, 3):
        with pytest.raises(DataLoss, match=f"{name}:{number}"):
            client.predict(f"{name}:{number}", rows(1, 1))
    assert rows_exported(client, f"{name}:4", range(1, 4), tmp_path) == {3}
    file.unlink()
    client.delete(f"{name}:2")
    client.delete(name)
    assert not model_files(server) - before


def test_an_export_is_whole_and_a_file_of_the_store_is_not_one(server, client, name, tmp_path):
    train(client, name)
    before = model_files(server)
    child = update(client, name, 1)
    (file,) = model_files(server) - before
    with pytest.raises(InvalidArgument, match="not valid"):
        client.import_model(file)
    exported = client.export_model(child, tmp_path / "export")
    with safe_open(exported, "numpy") as opened:
        assert opened.metadata().keys() == {"separatrix", "sha256"}
        assert json.loads(opened.get_tensor("manifest").tobytes())["then"]["stage"] == "score"
    client.delete(name)
    assert client.predict(client.import_model(exported), rows(1, 1)).tolist() == [1]


def test_a_trim_that_a_crash_cut_short_is_finished_and_its_draft_removed(server, client, name):
    train(client, name)
    before = model_files(server)
    update(client, f"{name}:1", 1)
    (file,) = model_files(server) - before
    update(client, f"{name}:2", 2)
    drafts = server.data_dir / "scratch" / files.drafts_of(file.name)
    drafts.mkdir()
    (drafts / "draft").write_bytes(file.read_bytes())
    with store_of(server) as store, store.database.write() as sql:
        versions.delete_versions(sql, name, [2])
    eventually(lambda: "record" not in load_file(file) and not drafts.exists())
    assert client.predict(f"{name}:3", rows(1, 1)).tolist() == [1]


def test_a_slow_trim_cannot_bring_back_a_file_that_was_erased(server, client, name, monkeypatch):
    before, write_trimmed = model_files(server), stores.write_trimmed
    train(client, name)
    update(client, name, 1)
    drafts = []

    def write_and_fall_behind(source, keep, draft):
        write_trimmed(source, keep, draft)
        drafts.append(draft.read_bytes())
        client.delete(name)
        draft.parent.mkdir(exist_ok=True)
        draft.write_bytes(drafts[0])

    monkeypatch.setattr(stores, "write_trimmed", write_and_fall_behind)
    with store_of(server) as store:
        with store.database.write() as sql:
            versions.delete_versions(sql, name, [1])
            trims = files.pending_trims(sql)
        monkeypatch.setattr(files, "pending_trims", lambda _: trims)  # though the server sees them
        store.erase()
    assert drafts and model_files(server) <= before
    assert not any(path.is_file() for path in store.directory.scratch.rglob("*"))


def test_updates_and_deletions_can_race(server, client, name, tmp_path):
    train(client, name)
    held, seeds = {1: set()}, range(2001, 2041)

    def add(seed):
        with suppress(NotFound):
            parent = max(held)
            inherited = held.get(parent, set())
            held[update(client, f"{name}:{parent}", seed).version] = inherited | {seed}
            if seed % 3 and parent > 1:
                client.delete(f"{name}:{parent}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, seeds))
    left = [model.version for model in client.versions(name)]
    for number in left:
        assert rows_exported(client, f"{name}:{number}", seeds, tmp_path) == held[number]
    eventually(lambda: rows_on_disk(server, seeds) == set().union(*map(held.get, left)))


@pytest.mark.slow
def test_a_backup_is_whole_though_a_file_is_trimmed_under_it(
    server, client, name, tmp_path, start_server, monkeypatch
):
    train(client, name)
    client.promote(update(client, name, 1))
    sizes = files.sizes

    def sizes_and_then_a_deletion(sql):
        found = sizes(sql)
        monkeypatch.undo()
        with store.database.write() as writing:
            versions.delete_versions(writing, name, [1])
        store.erase()
        return found

    monkeypatch.setattr(files, "sizes", sizes_and_then_a_deletion)
    with store_of(server) as store:
        (tmp_path / "tar").write_bytes(b"".join(backup.backup_chunks(store)))
    with tarfile.open(tmp_path / "tar") as archive:
        archive.extractall(tmp_path / "restored", filter="data")
    with start_server(data_dir=tmp_path / "restored", workers=0).client() as restored:
        assert [model.version for model in restored.versions(name)] == [2]
        assert restored.predict(name, rows(1, 1)).tolist() == [1]


@pytest.mark.slow
def test_shared_bytes_count_once_towards_the_limit(start_server):
    with start_server(max_stored_bytes=150_000).client() as client:
        assert train(client, "m").size_bytes > 80_000
        for seed in range(1, 6):
            client.promote(update(client, "m", seed))
        client.delete("m:1")
        with pytest.raises(ResourceExhausted, match="MAX_STORED_BYTES"):
            train(client, "other")
        client.delete("m")
        train(client, "other")


@pytest.mark.slow
def test_an_import_is_refused_if_the_store_fills_while_it_arrives(start_server, tmp_path):
    server = start_server(max_stored_bytes=150_000)
    with server.client() as client:
        exported = client.export_model(train(client, "m"), tmp_path / "export")
        client.delete("m")

        def overtaken():
            yield ImportModelRequest(name="late", chunk=exported.read_bytes())
            eventually(lambda: size((server.data_dir / "scratch").iterdir()) > 0)
            client.import_model(exported)

        stubs = Stubs(server.address)
        with stubs.channel, pytest.raises(grpc.RpcError, match="MAX_STORED_BYTES"):
            stubs.send("ImportModel", overtaken())
        assert [model.name for model in client.models()] == ["m"]
        assert len(model_files(server)) == 1
