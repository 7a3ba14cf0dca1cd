import inspect
import json
import pkgutil
import sqlite3
import sys
from contextlib import closing
from importlib import import_module

import pytest

from separatrix_server import features, predictor
from separatrix_server.features.codecs.codec import Codec
from separatrix_server.features.encoder import Encoder
from separatrix_server.learning import models
from separatrix_server.learning.model import Model
from separatrix_server.predictor.files import FORMAT, read_export
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.profile.measures import Measure
from separatrix_server.storage.model_files import load_model
from separatrix_server.storage.references import Reference
from separatrix_server.storage.sql import versions
from separatrix_server.storage.sql.schema import metadata
from separatrix_server.storage.store import open_store
from tests.production.released_formats import (
    IDS,
    LABELLED,
    ROWS,
    TRUTH,
    WATCHED,
    answers,
    monitoring,
    unpacked,
)
from tests.production.sample_models import PARTIES, SAMPLES, Y
from tests.stubs import Stubs

# Runs the server's command with the clock set back to the moment in its first argument.
WITH_CLOCK = """
import runpy, sys, time
now, offset = time.time, float(sys.argv[1]) - time.time()
time.time = lambda: now() + offset
sys.argv = sys.argv[4:]
runpy.run_module(sys.argv[0], run_name="__main__")
"""


BASES = Predictor, Encoder, Codec, Model, Measure
# Their rows last only while a job or an erasure is under way.
PASSING_TABLES = {"requests", "removals", "trims"}


def declared_kinds():
    """Every class of stage, encoder, codec, model and drift measure that a version can hold."""
    kinds = set()
    for package in (features, predictor, models):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            classes = inspect.getmembers(import_module(found.name), inspect.isclass)
            kinds |= {kind for _, kind in classes if kind.__module__ == found.name}
    return {kind for kind in kinds if issubclass(kind, BASES) and not inspect.isabstract(kind)}


def kinds_in(predictors):
    """The classes of all the objects that these hold, at any depth."""
    seen, waiting = {}, list(predictors)
    while waiting:
        if id(held := waiting.pop()) in seen:
            continue
        seen[id(held)] = held
        if isinstance(held, list | tuple | dict):
            waiting += held.values() if isinstance(held, dict) else held
        elif type(held).__module__.startswith("separatrix_server."):
            waiting += getattr(held, "__dict__", {}).values()
    return set(map(type, seen.values()))


def test_the_latest_store_and_exports_hold_every_kind(tmp_path):
    folder, declared = unpacked(FORMAT, tmp_path), declared_kinds()
    assert all(any(issubclass(kind, base) for kind in declared) for base in BASES)
    exported = [read_export(path)[0] for path in folder.glob("*.sepx")]
    store = open_store(folder / "store")
    with closing(store.database), store.database.read() as sql:
        found = [versions.find(sql, Reference(name, 1)) for name in SAMPLES]
    stored = [load_model(store.directory.models, version).predictor for version in found]
    assert declared - kinds_in(stored) == declared - kinds_in(exported) == set()


def test_the_latest_store_has_rows_of_every_kind(tmp_path):
    with closing(sqlite3.connect(unpacked(FORMAT, tmp_path) / "store" / "registry.db")) as sql:

        def distinct(column, table):
            return {value for (value,) in sql.execute(f"SELECT {column} FROM {table}")}

        assert {table for table in metadata.tables if not distinct(1, table)} <= PASSING_TABLES
        assert distinct("labelled", "segments") == distinct("shadow", "traffic") == {False, True}
        assert distinct("base IS NULL", "files") == {False, True}


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_store_and_its_exports_open_whole(start_server, tmp_path, number):
    folder = unpacked(number, tmp_path / "released")
    expected = json.loads((folder / "answers.json").read_text())

    def check_answers(model, name):
        found = answers(client, model, SAMPLES[name][0])
        for what, values in expected[name].items():
            assert found[what] == pytest.approx(values, rel=1e-5, abs=1e-6), (model, what)

    with start_server(data_dir=folder / "store").client() as client:
        assert {summary.name for summary in client.models()} - {WATCHED} == set(expected)
        for name in expected:
            check_answers(name, name)
        for export in folder.glob("*.sepx"):
            check_answers(client.import_model(export, f"imported-{export.stem}"), export.stem)
        client.import_model(folder / "table.sepx")
        check_answers("table:1", "table")
        assert bool(client.monitor("table").columns) == (number > 1)
        if number > 1:
            client.predict("lda:2", PARTIES)
            assert client.monitor("lda:2").estimated_accuracy > 0.9
        for version in client.versions("table"):
            assert client.predict(version, SAMPLES["table"][0]).tolist() == Y.tolist()
        child = client.update("table:1", SAMPLES["table"][0], Y, promote="never")
        client.delete("table:1")  # whose file still holds the encoder
        copy = client.import_model(client.export_model(child, tmp_path / "child"))
        assert client.predict(copy, SAMPLES["table"][0]).tolist() == Y.tolist()
        canary = client.model("logistic@canary")
        assert (canary.version, canary.parent_version) == (2, 1)
        assert list(client.job(canary.job_id).iterations()) and client.job(canary.job_id).picture()
        assert client.update("logistic@canary", SAMPLES["logistic"][0], Y).version == 3


@pytest.mark.slow
@pytest.mark.parametrize("number", range(2, FORMAT + 1))
def test_a_released_store_keeps_its_traffic_answers_labels_rollout_and_data_set(
    start_server, tmp_path, number
):
    """All of those but the rollout expire, so the server runs on the day that they were stored."""
    folder = unpacked(number, tmp_path / "released")
    expected = json.loads((folder / "monitoring.json").read_text())
    wrapper = sys.executable, "-c", WITH_CLOCK, str(expected["time"] + 60)
    server = start_server(data_dir=folder / "store", wrapper=wrapper, workers=0)
    with server.client() as client:
        assert 60 <= client.monitor(WATCHED).end_time.timestamp() - expected["time"] < 3600
        assert monitoring(client) == expected["report"]
        shadowed = client.monitor("logistic").rollout
        assert (shadowed.state.shadow, shadowed.compared_rows) == (True, len(Y))
        assert client.feedback(WATCHED, IDS[LABELLED:], TRUTH[LABELLED:]).unknown_ids == []
        assert client.monitor(WATCHED).observed.rows == len(IDS)
        assert client.classify(WATCHED, ROWS, ids=IDS).versions.tolist() == expected["versions"]
        uploaded = Stubs(server.address)("Evaluate", model="knn", dataset_id=expected["dataset"])
        assert uploaded.evaluation.rows == len(Y)
