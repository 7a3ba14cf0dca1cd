"""What the event loop answers itself, and what it leaves to a thread."""

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict

from separatrix.v1.prediction_pb2 import PredictRequest
from separatrix.v1.training_pb2 import PROMOTION_ALWAYS
from separatrix_server.api.prediction import _rows_of
from separatrix_server.app.budget import Caller
from separatrix_server.app.prediction.question import Question
from separatrix_server.app.registry.promotion import Intent
from separatrix_server.app.service import Service
from separatrix_server.blocking import WouldBlock, without_blocking
from separatrix_server.numerics.jit import jit
from separatrix_server.settings import Settings
from separatrix_server.storage.store import open_store
from separatrix_server.web.json.messages import read_message
from tests.textbook import blobs


@pytest.fixture(scope="module")
def service(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    store = open_store(folder, None)
    service = Service(store, Settings(data_dir=folder), [], sole_owner=True)
    for name, rows, algorithm in (("light", 60, "logistic"), ("heavy", 4000, "knn")):
        client.train(f"loop-{name}", *blobs(rows, 1000), algorithm)
        exported = client.export_model(f"loop-{name}", folder / name).read_bytes()
        service.models.import_model(
            iter([exported]), name, Intent("import", PROMOTION_ALWAYS, False)
        )
    yield service
    service.drain()
    store.database.close()


def predict(service, reference, rows=1):
    model = service.prediction.version(reference)
    question = Question(np.zeros((rows, 1000)))
    return service.prediction.predict(model, question, Caller(service.budget))


def is_brief(function, *arguments):
    try:
        without_blocking(function, *arguments)
    except WouldBlock:
        return False
    return True


def test_only_a_few_rows_of_a_light_model_that_has_answered_are_brief(service):
    assert not is_brief(predict, service, "light") and not is_brief(predict, service, "unknown")
    predict(service, "light"), predict(service, "heavy")
    assert is_brief(predict, service, "light", 3)
    assert not is_brief(predict, service, "light", 2000) and not is_brief(predict, service, "heavy")
    assert service.reports.monitor("light", 1).report.calls == 2  # a try counts for nothing


@pytest.mark.parametrize("read", [read_message, ParseDict], ids=["json", "protobuf"])
def test_records_that_spread_into_a_large_table_are_not_brief(read):
    def decode(records):
        return _rows_of(read({"features": {"records": records}}, PredictRequest()))

    assert is_brief(decode, [{"a": 1, "b": "x"}] * 5)
    assert not is_brief(decode, [{f"k{n}": 1} for n in range(200)])
    assert not is_brief(decode, [{f"k{n}": 1 for n in range(200)}, {}])


def test_sql_and_the_compiler_are_never_brief(service):
    assert not is_brief(service.models.get, "light")
    doubled = jit(lambda x: 2 * x)
    assert not is_brief(doubled, 1)
    assert doubled(1) == 2 and is_brief(doubled, 1)
