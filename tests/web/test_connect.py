"""The unary RPCs over HTTP, by the Connect protocol."""

import asyncio
import gzip
import json
import re
import time
import zlib
from contextlib import suppress

import numpy as np
import pytest
from connectrpc.client import ConnectClientSync
from connectrpc.code import Code
from connectrpc.compat import google_protobuf_binary_codec, google_protobuf_json_codec
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from google.protobuf.json_format import MessageToDict
from google.rpc.error_details_pb2 import ErrorInfo

from separatrix.v1.prediction_pb2 import PredictRequest, PredictResponse
from separatrix_server.api.policy import policy_of
from separatrix_server.app.access import Scope
from separatrix_server.settings import Settings
from separatrix_server.web.rpcs.bodies import Bodies
from tests.servers import Server
from tests.stubs import examples, request_for
from tests.textbook import blobs
from tests.waiting import eventually
from tests.web.rpcs import (
    JSON,
    PREDICT,
    UNARY,
    all_that_comes,
    path_of,
    raw_connection,
    raw_request,
)

X, Y = blobs(60, 3)


@pytest.fixture
def http(plain_http):
    return plain_http


@pytest.fixture(scope="module")
def question(client):
    client.train("over-http", X, Y)
    return {"model": "over-http", "features": {"rows": X[:2].tolist()}, "probabilities": True}


def refusal(response):
    body = response.json()
    assert body["reason"] == response.headers["separatrix-reason"]
    return response.status_code, body["code"], body["reason"], body["message"]


def test_json_trains_and_predicts_as_grpc_does(http, call, name):
    data = examples(X.tolist(), Y.tolist())
    job = http.post(path_of("Train"), json={"name": name, "data": data}).json()["job"]
    assert job == MessageToDict(call("GetJob", job_id=job["id"]).job)
    for rows in (X[:1], X[:1], X, np.tile(X, (60, 1))):  # cold, brief, and on a thread
        asked = {"model": name, "features": {"rows": rows.tolist()}, "scores": True, "top": 2}
        assert http.post(PREDICT, json=asked).json() == MessageToDict(call("Predict", **asked))


@pytest.mark.parametrize("compress", [None, gzip.compress, zlib.compress])
@pytest.mark.parametrize("rows", [X[:1], np.tile(X, (100, 1))], ids=["brief", "large"])
def test_protobuf_is_answered_in_protobuf(http, call, question, rows, compress):
    request = request_for("Predict", **question | {"features": {"rows": rows.tolist()}})
    body, headers = request.SerializeToString(), {"Content-Type": "application/proto"}
    if compress:
        body = compress(body)
        headers["Content-Encoding"] = "gzip" if compress is gzip.compress else "deflate"
    response = http.post(PREDICT, content=body, headers=headers)
    assert response.headers["content-type"] == "application/proto"
    assert PredictResponse.FromString(response.content) == call.send("Predict", request)


@pytest.mark.parametrize("codec", [google_protobuf_binary_codec, google_protobuf_json_codec])
def test_a_stock_connect_client_gets_answers_and_errors(server, call, question, codec):
    method = MethodInfo(
        name="Predict",
        service_name="separatrix.v1.PredictionService",
        input=PredictRequest,
        output=PredictResponse,
        idempotency_level=IdempotencyLevel.UNKNOWN,
        stream_type=StreamType.UNARY,
    )
    request = request_for("Predict", **question)
    with ConnectClientSync(server.http_url, codec=codec(), timeout_ms=60_000) as stock:
        assert stock.execute_unary(request=request, method=method) == call.send("Predict", request)
        with pytest.raises(ConnectError, match="nobody") as caught:
            stock.execute_unary(request=PredictRequest(model="nobody"), method=method)
    (detail,) = caught.value.details
    assert (caught.value.code, detail.type_name) == (Code.NOT_FOUND, "google.rpc.ErrorInfo")
    assert ErrorInfo.FromString(detail.message_bytes).reason == "MODEL_NOT_FOUND"


@pytest.mark.parametrize("held", [None, Scope.PREDICT, Scope.TRAIN, Scope.ADMIN])
def test_every_unary_rpc_is_served_to_its_scope_alone(guarded, http_of, held):
    with http_of(guarded, held and f"secret-{held.name.lower()}") as http:
        for rpc, method in UNARY.items():
            needed = policy_of(method).scope
            expected = 401 if held is None else 403 if needed > held else 400
            assert http.post(path_of(rpc), json={"?": 1}).status_code == expected, rpc


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"model": "no-such-model"}, 404),
        ({"top": -1}, 400),
        ({"features": {"rows": [[1, 2]]}}, 400),
        ({"features": {"rows": [[1, 2, 3], [1, "2", 3]]}}, 400),
        ({"features": {"records": [{"a": 1}]}}, 400),
    ],
)
def test_an_error_has_grpcs_code_and_message(http, call, question, change, status):
    found, code, _, message = refusal(http.post(PREDICT, json=question | change))
    assert (code.upper(), message) == call.refusal("Predict", **question | change)
    assert found == status


@pytest.mark.parametrize(
    ("verb", "path", "headers", "status", "words"),
    [
        ("POST", PREDICT, {}, 415, "Content-Type: application/json"),
        ("POST", PREDICT, {"Content-Type": "text/plain"}, 415, "'text/plain'"),
        ("GET", PREDICT, {}, 405, "takes POST"),
        ("POST", PREDICT.lower(), JSON, 404, PREDICT),
        ("POST", "/predict", JSON, 404, "/separatrix.v1.SERVICE/METHOD"),
        ("POST", path_of("StreamIterations"), JSON, 501, "/api/jobs/JOB/events"),
        ("POST", path_of("UploadDataset"), JSON, 501, "over gRPC"),
        ("POST", PREDICT, JSON | {"Content-Encoding": "br"}, 501, "gzip"),
        ("POST", PREDICT, JSON | {"Content-Encoding": "gzip"}, 400, "not gzip"),
        ("POST", PREDICT, JSON | {"Connect-Timeout-Ms": "1s"}, 400, "connect-timeout-ms"),
        ("POST", PREDICT, JSON | {"Connect-Protocol-Version": "2"}, 400, "must be 1"),
        ("POST", PREDICT, JSON | {"Origin": "http://127.0.0.1:1"}, 403, "another site"),
        ("POST", PREDICT, JSON | {"Host": "elsewhere.test"}, 403, "ALLOWED_HOSTS"),
        ("POST", PREDICT, {"Content-Type": "application/proto"}, 400, "PredictRequest message"),
    ],
)
def test_what_is_no_call_is_told_why(http, verb, path, headers, status, words):
    response = http.request(verb, path, headers=headers, content=b"{}")
    found, *_, message = refusal(response)
    assert found == status and words in message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"model": "m", "probabilites": true}', "'probabilites'; did you mean 'probabilities'?"),
        (b'{"features": {"record": []}}', "PredictRequest.features has no field 'record'"),
        (b'{"features": [[1]]}', "features must be an object, not a list"),
        (b'{"features": {"rows": [1, 2]}}', "rows[0] must be a list"),
        (b'{"minRevision": 1, "min_revision": 2}', "both"),
        (b'{"features": {"records": [{"a": 1, "a": 2}]}}', 'duplicate key "a"'),
        (b'{"features": {"rows": [[NaN]]}}', "a gap is null"),
        (b'{"model": "over-http", "features": {"rows": [[1e999, 1, 1]]}}', "finite"),
        (b'{"features": {"rows": [[1' + b"0" * 400 + b"]]}}", "too large"),
        (b'{"top": 1' + b"0" * 10**5 + b"}", "out of range"),
        (b'{"top": 3000000000}', "PredictRequest.top"),
        (b'{"model": "\\ud800"}', "not valid JSON"),
        (b'{"model": "\xff"}', "not valid JSON"),
        (b'{"model": "m"} {}', "trailing"),
        (b"[" * 10**6, "recursion limit"),
        (b"[" * 300 + b" " * 2**22, "200 deep"),
        (b'{"features": {"rows": [[1]], "records": [{}], "table": null}}', "both 'rows' and"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_is_refused_with_its_cause(http, question, body, words):
    status, code, _, message = refusal(http.post(PREDICT, content=body, headers=JSON))
    assert (status, code) == (400, "invalid_argument") and words in message


def test_json_as_other_programs_write_it_is_read(http, question):
    headers = {"Content-Type": "Application/JSON; charset=UTF-8"}
    body = json.dumps(question, indent=2).encode("utf-8-sig")
    response = http.post(PREDICT, content=iter([body[:9], body[9:]]), headers=headers)
    assert response.json() == http.post(PREDICT, json=question).json()
    assert http.post(path_of("ListModels"), headers=JSON).json()["models"]


def test_a_long_body_is_read_whole(http, question):
    rows = np.tile(X, (3, 1)).tolist()
    asked = question | {"features": {"rows": rows, "records": [], "matrix": None}}
    spaced = json.dumps(asked, separators=("," + " " * 2**13, ":"))
    assert len(spaced) > 2**22
    reply = http.post(PREDICT, content=spaced, headers=JSON).json()
    assert reply == http.post(PREDICT, json=asked).json() and len(reply["probabilities"]) == 540


def test_a_body_over_a_limit_is_refused(server, http):
    bomb = gzip.compress(b" " * (2**26 + 1), 1)
    for response in (
        http.post(PREDICT, content=bomb, headers=JSON | {"Content-Encoding": "gzip"}),
        http.post(PREDICT, content=b"[" + b"[]," * 2**21 + b"[]]", headers=JSON),
    ):
        assert refusal(response)[:3] == (429, "resource_exhausted", "BODY_TOO_LARGE")
    with raw_connection(server) as connection:
        head = raw_request(PREDICT, {}).replace(b"Length: 2", b"Length: 99999999999")
        connection.sendall(head)
        assert connection.recv(4096).startswith(b"HTTP/1.1 429")


def test_a_caller_with_no_token_is_refused_before_its_body(guarded):
    with raw_connection(guarded) as connection:
        connection.sendall(raw_request(PREDICT, {}, "Expect: 100-continue")[:-2])
        assert connection.recv(4096).startswith(b"HTTP/1.1 401")


def test_an_offer_to_upgrade_is_passed_over(server, question):
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"
    connection = raw_connection(server)
    connection.sendall(raw_request(PREDICT, question, *offer) * 2)
    connection.sendall(raw_request(PREDICT, question, "Connection: close"))
    assert all_that_comes(connection).count(b'"probabilities":[') == 3


@pytest.mark.parametrize(
    "headers", [b"X: " + b"x" * 2**16, b"X: x\r\n" * 300], ids=["long", "many"]
)
def test_endless_headers_are_refused(server, headers):
    connection = raw_connection(server)
    connection.sendall(b"GET /live HTTP/1.1\r\n" + headers)
    assert all_that_comes(connection).startswith(b"HTTP/1.1 400")


def test_pipelined_calls_are_answered_in_order_up_to_a_limit(server, question):
    tops = [1, 2, 3] * 14
    asked = question | {"features": {"rows": [[1, 2, 3]]}}
    connection = raw_connection(server)
    connection.sendall(b"".join(raw_request(PREDICT, asked | {"top": top}) for top in tops))
    answered = re.findall(rb'"top":(\d)', all_that_comes(connection))
    assert [*map(int, answered)] == tops[:33]


@pytest.mark.slow
def test_a_reply_that_is_read_a_little_at_a_time_is_cut_short(tmp_path):
    with Server(tmp_path, silence_seconds=1) as server, server.client() as client:
        client.train("wide", np.tile(X, (5, 1))[:300], np.arange(300) % 100, "lda")
        rows = X[:1].tolist() * 30_000
        asked = {"model": "wide", "features": {"rows": rows}, "probabilities": True}
        with raw_connection(server) as connection, connection.makefile("rb") as stream:
            connection.sendall(raw_request(PREDICT, asked))
            promised, got = int(re.search(rb"content-length: (\d+)", stream.read(200))[1]), 0
            with suppress(ConnectionResetError):
                while got < promised and (piece := stream.read(2**20)):
                    got += len(piece)
                    time.sleep(0.1)  # never silent for long, but the whole would take six seconds
        assert got < promised / 2


def test_arriving_bodies_share_a_limit():
    async def arrive(size):
        events = iter([{"body": bytes(size), "more_body": True}, {"body": b"", "more_body": False}])

        async def receive():
            await asyncio.sleep(0)
            return {"type": "http.request"} | next(events)

        return sum(map(len, await bodies.gather({}, receive)))

    async def together(*sizes):
        return await asyncio.gather(*map(arrive, sizes), return_exceptions=True)

    bodies = Bodies(Settings(max_message_bytes="4MiB", max_call_bytes="8MiB"))
    first, second, light = asyncio.run(together(3 << 20, 3 << 20, 100))
    assert (first, second.reason, light) == (3 << 20, "OVERLOADED", 100)
    assert asyncio.run(together(4 << 20)) == [4 << 20]
    assert asyncio.run(together(5 << 20))[0].reason == "BODY_TOO_LARGE"


def test_a_wait_ends_at_its_deadline_or_when_its_caller_goes(guarded, http_of, name):
    def ended(code):
        line = f'separatrix_calls_total{{code="{code}",method="GetJob"}}'
        return line in http.get("/metrics").text

    with http_of(guarded, "secret-train") as http:  # no worker will ever take the job
        train = {"name": name, "data": examples(X.tolist(), Y.tolist()), "detach": True}
        waiting = {
            "jobId": http.post(path_of("Train"), json=train).json()["job"]["id"],
            "wait": True,
        }
        late = http.post(path_of("GetJob"), json=waiting, headers={"Connect-Timeout-Ms": "20"})
        assert refusal(late)[:2] == (504, "deadline_exceeded") and ended("DEADLINE_EXCEEDED")
        with raw_connection(guarded) as connection:
            token = "Authorization: Bearer secret-train"
            connection.sendall(raw_request(path_of("GetJob"), waiting, token))
        eventually(lambda: ended("CANCELLED"))
        del waiting["wait"]
        assert "CANCELLED" in http.post(path_of("CancelJob"), json=waiting).json()["job"]["state"]
