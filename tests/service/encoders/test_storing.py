"""Adding, exporting and deleting pretrained text encoders, and refusing bad ones."""

import sys
import tarfile
from contextlib import closing

import numpy as np
import pytest
from onnx import helper

from separatrix.table import Column, Table
from separatrix_server.app.model_cache import ModelCache
from separatrix_server.features.sentences.parts import Parts
from separatrix_server.predictor.files import checksum_of, read_arrays, read_export, write_arrays
from separatrix_server.storage.directory import DataDirectory
from separatrix_server.storage.sql.database import Database
from separatrix_server.storage.store import Store
from tests import tiny_encoders as tiny
from tests.service.encoders.common import NEW_X, TEXT, X, Y, new_graph, refusal
from tests.textbook import running, submit_endless


def test_an_encoder_is_stored_once_and_outlives_its_versions(client, server, name, own, tmp_path):
    file, twin = server.data_dir / "encoders" / own.digest, f"{name}-twin"
    assert client.add_encoder(name, tmp_path / "own").digest == own.digest
    assert client.add_encoder(twin, tmp_path / "own").digest == own.digest
    for _ in range(2):
        client.train(name, X, Y, text={"encoder": name}, **TEXT)
    assert {info.name: info.version_count for info in client.encoders()}[name] == 2
    error = refusal(client.delete_encoder, name)
    assert (error.reason, f"{name}:1, {name}:2" in str(error)) == ("ENCODER_IN_USE", True)
    client.delete_encoder(twin)
    assert file.stat().st_mode & 0o077 == 0
    client.delete(name)
    client.delete_encoder(name)
    assert not file.exists()
    assert refusal(client.delete_encoder, name).reason == "ENCODER_NOT_FOUND"


def test_a_name_cannot_be_given_to_another_encoder(client, server, name, own, tmp_path):
    before = set((server.data_dir / "encoders").iterdir())
    other = tiny.write(tmp_path / "other", new_graph())
    assert refusal(client.add_encoder, name, other).reason == "ENCODER_EXISTS"
    assert set((server.data_dir / "encoders").iterdir()) == before


def test_a_damaged_file_is_reported_and_adding_it_again_mends_it(
    client, server, name, own, tmp_path
):
    file = server.data_dir / "encoders" / own.digest
    file.write_bytes(file.read_bytes()[:-40] + bytes(40))
    options = TEXT | {"text": {"encoder": name}}
    assert refusal(client.train, name, X, Y, **options).reason == "MODEL_DAMAGED"
    client.add_encoder(name, tmp_path / "own")
    assert client.train(name, X, Y, **options).encoders == [name]


def test_an_export_holds_its_encoder(client, name, own, tmp_path):
    client.train(name, X, Y, text={"encoder": name}, **TEXT)
    expected = client.predict_proba(name, NEW_X)
    export = client.export_model(name, tmp_path / "model.sepx")
    assert client.import_model(export).encoders == [name]
    client.delete(name)
    client.delete_encoder(name)

    table = Table((Column("text", "string", np.arange(24, dtype=np.int32), (*NEW_X["text"],)),))
    answer = read_export(export)[0].answer(table, probabilities=True)
    assert np.array_equal(answer.probabilities, expected)

    client.add_encoder(name, tiny.write(tmp_path / "other", new_graph()))
    assert client.import_model(export).encoders == [f"{name}-{own.digest[:8]}"]
    assert np.array_equal(client.predict_proba(name, NEW_X), expected)


def custom_operator():
    return tiny.graph(then=[helper.make_node("Run", ["tokens"], ["out"], domain="ai.onnx.contrib")])


def context_file():
    node = helper.make_node("EPContext", ["tokens"], ["out"], domain="com.microsoft")
    return tiny.graph(then=[node])


def external_weights_in_a_branch():
    branch = tiny.with_external_weights("weights.bin").graph
    node = helper.make_node("If", ["tokens"], ["out"], then_branch=branch, else_branch=branch)
    return tiny.graph(then=[node])


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (tiny.with_external_weights("weights.bin"), "other files"),
        (external_weights_in_a_branch(), "other files"),
        (custom_operator(), "ai.onnx.contrib.Run"),
        (context_file(), "EPContext"),
        (tiny.graph(then=[helper.make_node("Loop", ["tokens"], ["out"])]), "Loop"),
        (tiny.graph(then=[helper.make_node("Log", ["tokens"], ["out"])]), "not a finite vector"),
        (tiny.graph(then=[helper.make_node("Sub", ["tokens"] * 2, ["out"])]), "the same vector"),
        (tiny.graph(then=[helper.make_node("Relu", ["tokens"], ["logits"])]), "logits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_graph_that_is_unsafe_or_useless_is_refused(client, name, tmp_path, model, words):
    error = refusal(client.add_encoder, name, tiny.write(tmp_path / "m", model))
    assert (error.reason, words in str(error)) == ("INVALID_ENCODER", True), error
    assert name not in [info.name for info in client.encoders()]


@pytest.mark.parametrize(
    ("file", "contents", "words"),
    [
        ("model.onnx", None, "has no onnx/model.onnx"),
        ("model.onnx", "version https://git-lfs", "ONNX model cannot be used"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{}", "tokenizer cannot be read"),
        ("tokenizer.json", tiny.tokenizer([*tiny.WORDS, "more"]), "ONNX model cannot be used"),
        ("modules.json", "[1]", "configuration files"),
        ("modules.json", '[{"type": "models.Dense", "path": "2"}]', "choose a pooling"),
    ],
    ids=range(7),
)
def test_a_bad_folder_is_refused_with_its_cause(client, name, tmp_path, file, contents, words):
    path = tiny.write(tmp_path / "m") / file
    path.write_text(contents) if contents else path.unlink()
    assert words in str(refusal(client.add_encoder, name, path.parent))


@pytest.mark.parametrize("forgery", ["named truly", "under the old digest", "left out"])
def test_an_import_cannot_bring_an_unsafe_graph_or_borrow_one(client, name, own, tmp_path, forgery):
    client.train(name, X, Y, text={"encoder": name}, **TEXT)
    arrays, metadata = read_arrays(client.export_model(name, path := tmp_path / "model.sepx"))
    parts = {part: arrays.pop(f"sentences.{own.digest}.{part}") for part in Parts._fields}
    graph = tiny.with_external_weights("weights.bin").SerializeToString()
    parts["graph"] = np.frombuffer(graph, np.uint8)
    digest = checksum_of(parts) if forgery == "named truly" else own.digest
    if forgery != "left out":
        arrays |= {f"sentences.{digest}.{part}": array for part, array in parts.items()}
    manifest = arrays["manifest"].tobytes().replace(own.digest.encode(), digest.encode())
    arrays["manifest"] = np.frombuffer(manifest, np.uint8)
    write_arrays(path, arrays, metadata | {"sha256": checksum_of(arrays)})
    reason = "INVALID_ENCODER" if forgery == "named truly" else "INVALID_MODEL_FILE"
    assert refusal(client.import_model, path).reason == reason
    assert len(client.versions(name)) == 1


@pytest.mark.slow
def test_a_queued_job_holds_its_encoder_and_a_backup_restores_it(start_server, folder, tmp_path):
    options = TEXT | {"text": {"encoder": "tiny"}}
    with start_server().client() as client:
        client.add_encoder("tiny", folder)
        busy = running(submit_endless(client, "busy"))
        queued = client.submit("topics", X, Y, **options)
        assert queued.id in str(refusal(client.delete_encoder, "tiny"))
        busy.cancel()
        expected = client.predict_proba(queued.result(), NEW_X)
        with tarfile.open(client.backup(tmp_path / "backup.tar")) as archive:
            archive.extractall(tmp_path / "restored", filter="data")
    with start_server(data_dir=tmp_path / "restored").client() as client:
        assert np.array_equal(client.predict_proba("topics", NEW_X), expected)
        assert refusal(client.delete_encoder, "tiny").reason == "ENCODER_IN_USE"


@pytest.mark.slow
def test_only_an_admin_brings_an_encoder_in(start_server, folder, tmp_path):
    server = start_server(token="admin", train_token="train")
    with server.client(token="admin") as admin, server.client(token="train") as trainer:
        assert refusal(trainer.add_encoder, "tiny", folder).reason == "FORBIDDEN"
        admin.add_encoder("tiny", folder)
        trainer.train("topics", X, Y, text={"encoder": "tiny"}, **TEXT)
        export = trainer.export_model("topics", tmp_path / "topics.sepx")
        assert refusal(trainer.import_model, export).reason == "FORBIDDEN"
        assert refusal(trainer.delete_encoder, "tiny").reason == "FORBIDDEN"


@pytest.mark.slow
def test_a_server_without_the_extra_says_how_to_get_it(
    client, name, shared, folder, start_server, tmp_path, monkeypatch
):
    export = client.export_model(client.train(name, X, Y, **shared), tmp_path / "model.sepx")
    hidden = "import sys; sys.modules['onnxruntime'] = None"
    program = f"{hidden}; from separatrix_server.__main__ import main; main()"
    monkeypatch.setattr("tests.servers.COMMAND", [sys.executable, "-c", program])
    with start_server(workers=0).client() as bare:
        errors = [
            refusal(bare.add_encoder, "tiny", folder),
            refusal(bare.train, name, X, Y, **shared),
            refusal(bare.import_model, export),
        ]
    assert {error.reason for error in errors} == {"EXTRA_MISSING"}
    assert all(str(error).endswith('pip install ".[text]"') for error in errors)


def test_versions_that_share_an_encoder_load_it_and_count_it_once(client, server, name, shared):
    refs = [client.train(name, X, Y, **shared).ref for _ in range(2)]
    with closing(Database(server.data_dir / "registry.db")) as database:
        cache = ModelCache(Store(database, DataDirectory(server.data_dir)), 2**30)
        loaded = [cache.get(ref) for ref in refs]
        (first,), (second,) = (each.predictor.sentence_encoders().values() for each in loaded)
        assert first.load() is second.load()
        assert cache.size == sum(each.size for each in loaded) + first.memory
        client.delete(name)
        cache.refresh(name)
        assert cache.size == 0
