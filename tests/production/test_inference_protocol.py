import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.environments import python_of
from tests.stubs import request_for
from tests.textbook import blobs

X, Y = blobs(60, 3)
LABELS = np.array(["ash", "été", "oak"])[Y]
TABLE = {"mass": X[:, 0].tolist(), "bark": [f"kind{n % 4}" for n in range(60)]}


def tensor(values, **changes):
    values = np.asarray(values)
    typed = {"fp64_contents": values.ravel().tolist()}
    return {
        "name": "x",
        "datatype": "FP64",
        "shape": list(values.shape),
        "contents": typed,
    } | changes


def test_typed_is_answered_typed_and_raw_is_answered_raw(client, call, name):
    client.train(name, X, Y)
    expected = client.predict(name, X.astype("<f4"))
    typed = call("ModelInfer", model_name=name, id="7", inputs=[tensor(X)])
    (output,) = typed.outputs
    assert (typed.id, typed.model_version, output.name, output.shape) == (
        "7",
        "1",
        "predict",
        [60, 1],
    )
    assert output.contents.int64_contents == expected.tolist() and not typed.raw_output_contents
    request = request_for(
        "ModelInfer", model_name=name, inputs=[tensor(X, datatype="FP32", contents=None)]
    )
    request.raw_input_contents.append(X.astype("<f4").tobytes())
    assert call.send("ModelInfer", request).raw_output_contents == [
        expected.astype("<i8").tobytes()
    ]


def test_metadata_describes_the_live_version_and_a_bad_request_is_refused(client, call, name):
    client.train(name, X, LABELS), client.train(name, TABLE, LABELS)
    described = call("ModelMetadata", name=name)
    assert described.versions == ["1", "2"]
    assert [(t.name, t.datatype) for t in described.inputs] == [("mass", "FP64"), ("bark", "BYTES")]
    assert not call("ModelReady", name=name, version="3").ready
    for change, code in [
        ({"model_version": "canary"}, "NOT_FOUND"),
        ({"inputs": [tensor(X, shape=[10**9, 10**9])]}, "INVALID_ARGUMENT"),
        ({"inputs": [tensor(X[:, :2])]}, "INVALID_ARGUMENT"),
        ({"outputs": [{"name": "logits"}]}, "INVALID_ARGUMENT"),
    ]:
        request = {"model_name": name, "model_version": "1", "inputs": [tensor(X)]} | change
        assert call.refusal("ModelInfer", **request)[0] == code


@pytest.mark.parametrize("shape", [[2], [2, 1]])
def test_a_lone_column_is_not_read_as_a_row(client, call, name, shape):
    client.train(name, {"a": [0, 1, 2, 3], "b": [1, 0, 1, 0]}, [0, 0, 1, 1])
    column = tensor(np.array([[1.0], [2.0]]), shape=shape) | {"name": "a"}
    code, message = call.refusal("ModelInfer", model_name=name, inputs=[column])
    assert code == "INVALID_ARGUMENT" and "'b'" in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "environment"), [("triton", "triton-client"), ("kserve", "kserve")]
)
@pytest.mark.parametrize("form", ["grpc", "http"])
def test_a_stock_client_gets_our_clients_answers(server, client, name, library, environment, form):
    client.train(name, X, LABELS)
    client.train(name, TABLE, LABELS)
    client.train(name, X, LABELS, "lda")
    client.set_alias(f"{name}:2", "canary")
    questions = [
        (name, "", {"x": X.tolist()}),
        (name, "1", {"x": X.tolist()}),
        (name, "canary", TABLE),
    ]
    script = Path(__file__).parent / "stock_clients" / f"with_{library}.py"
    address = server.address if form == "grpc" else server.http_url.removeprefix("http://")
    command = [python_of(environment), script, form, address]
    answered = subprocess.check_output(command, input=json.dumps(questions), text=True)
    assert json.loads(answered) == [
        [client.predict(model, rows).tolist(), client.predict_proba(model, rows).tolist()]
        for model, rows in [(name, X), (f"{name}:1", X), (f"{name}@canary", TABLE)]
    ]
