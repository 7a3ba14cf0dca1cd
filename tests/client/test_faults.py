"""What the client does when calls fail, against servers that fail on cue."""

import pickle
import socket
import threading
import time

import grpc
import numpy as np
import pytest

from separatrix import (
    DeadlineExceeded,
    FailedPrecondition,
    InvalidArgument,
    ResourceExhausted,
    SeparatrixError,
    Tls,
    Unavailable,
    retries,
)
from separatrix.v1 import registry_pb2, training_pb2
from separatrix.v1.prediction_pb2 import PredictResponse

MODEL = {"name": "m", "version": 1}
DONE = {"id": "j", "name": "m", "state": "JOB_STATE_SUCCEEDED", "model": MODEL, "revision": 7}
LARGE = np.zeros((1000, 500))


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE", 0.3)


@pytest.fixture
def nobody():
    """An address that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def lose(context):
    context.abort(grpc.StatusCode.UNAVAILABLE, "Socket closed")


def lost_then(reply, times=1):
    left = iter(range(times))
    return lambda _, context: reply if next(left, None) is None else lose(context)


def answer(request, context):
    return PredictResponse(labels={"ints": [1] * request.features.matrix.rows}, **MODEL)


def test_with_no_server_the_error_says_how_to_start_one(connect, nobody):
    client = connect(nobody, token="hunter2")
    for call in (client.job("j").result, lambda: client.train("m", [[0], [1]], [0, 1])):
        with pytest.raises(Unavailable, match=f"{nobody}.*separatrix serve") as caught:
            call()
        assert caught.value.reason == "NO_SERVER"
        assert "hunter2" not in f"{caught.value!r} {client!r}"


def test_a_lost_train_is_repeated_identically_and_outlasts_other_calls(connect, scripted):
    server = scripted(Train=lost_then(training_pb2.TrainResponse(job=DONE), times=5))
    assert connect(server.address).train("m", [[0], [1]], [0, 1]).version == 1
    first, *repeats = server.calls
    assert first[1].request_id
    assert repeats == [first] * 5


def test_a_long_wait_survives_a_server_that_drains(connect, scripted):
    def drain_once(request, context):
        if len(server.calls) > 1:
            return training_pb2.TrainResponse(job=DONE)
        time.sleep(retries.PATIENCE + 0.05)
        context.set_trailing_metadata([("separatrix-reason", "UNAVAILABLE")])
        return lose(context)

    server = scripted(Train=drain_once)
    assert connect(server.address).train("m", [[0], [1]], [0, 1]).version == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.rollback("m"),
        lambda client: client.delete("m"),
        lambda client: client.promote("m:2", expected_version=1),
        lambda client: client.import_model(__file__),
    ],
)
def test_a_change_that_may_have_landed_is_not_repeated(connect, scripted, call):
    methods = ["Rollback", "DeleteModel", "Promote", "ImportModel"]
    server = scripted(**dict.fromkeys(methods, lost_then(None)))
    with pytest.raises(Unavailable, match="may or may not"):
        call(connect(server.address))
    assert len(server.calls) == 1


def test_a_change_that_was_never_sent_goes_to_another_address(connect, scripted, nobody):
    server = scripted(Rollback=lambda *_: registry_pb2.RollbackResponse(model=MODEL))
    client = connect([nobody, server.address])
    assert [client.rollback("m").version for _ in range(2)] == [1, 1]


def test_replicas_share_the_calls_and_each_is_told_of_the_last_write(connect, scripted):
    handlers = {"Train": lambda *_: training_pb2.TrainResponse(job=DONE), "Predict": answer}
    replicas = [scripted(**handlers), scripted(**handlers)]
    client = connect(",".join(replica.address for replica in replicas))
    client.train("m", [[0], [1]], [0, 1])
    for model in ["m", "m@live", "other", "other"]:
        client.predict(model, [[0]])
    for replica in replicas:
        assert [r.min_revision for method, r in replica.calls if method == "Predict"] == [7, 0]


def test_a_broken_predict_stream_starts_again_and_names_the_model_once(connect, scripted):
    def stream(requests, context):
        for request in requests:
            yield answer(request, context)
            if len(server.calls) == 1:
                lose(context)

    server = scripted(PredictStream=stream)
    assert len(connect(server.address).predict("m", LARGE)) == len(LARGE)
    assert [request.model for request in server.calls[1][1]] == ["m", "", "", ""]


def test_a_watcher_resumes_after_its_last_event(connect, scripted):
    def one_event_at_a_time(request, context):
        if request.after_sequence == 4:
            yield training_pb2.StreamIterationsResponse(outcome=DONE)
            return
        yield training_pb2.StreamIterationsResponse(
            iteration={"sequence": request.after_sequence + 1}
        )
        lose(context)

    job = connect(scripted(StreamIterations=one_event_at_a_time).address).job("j")
    assert [(s.sequence, s.weights) for s in job.iterations(after=1)] == [
        (2, None),
        (3, None),
        (4, None),
    ]
    assert job.result().version == 1


def test_a_refused_fit_is_not_repeated_and_its_upload_is_deleted(connect, scripted):
    def refuse(request, context):
        context.set_trailing_metadata([("separatrix-reason", "QUEUE_FULL")])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "the queue is full")

    server = scripted(
        UploadDataset=lambda *_: training_pb2.UploadDatasetResponse(dataset_id="d"),
        Train=refuse,
        DeleteDataset=lambda *_: training_pb2.DeleteDatasetResponse(),
    )
    with pytest.raises(ResourceExhausted) as caught:
        connect(server.address).train("m", LARGE, np.arange(1000) % 2)
    assert caught.value.__context__ is caught.value.__cause__ is None  # tblib would pickle them
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.reason) == ("the queue is full", "QUEUE_FULL")
    assert [method for method, _ in server.calls] == ["UploadDataset", "Train", "DeleteDataset"]


def test_a_chunk_that_cannot_be_encoded_fails_the_call_with_its_own_error(connect, scripted):
    server = scripted(PredictStream=lambda *_: iter([]))
    with pytest.raises(InvalidArgument, match="surrogate"):
        connect(server.address).predict("m", {"text": ["a"] * 999 + ["\ud800"]})


def test_every_call_has_a_deadline_except_the_wait_for_a_fit(connect, scripted):
    allowed, release = [], threading.Event()

    def train(request, context):
        allowed.append(context.time_remaining())
        return training_pb2.TrainResponse(job=DONE)

    server = scripted(Train=train, Predict=lambda *call: release.wait(5) and answer(*call))
    client = connect(server.address, timeout=0.1)
    client.train("m", [[0], [1]], [0, 1])
    assert allowed[0] > 1e6
    with pytest.raises(DeadlineExceeded, match=r"within 0\.1 s"):
        client.predict("m", [[0]])
    release.set()


def test_a_broken_export_leaves_the_old_file_alone(connect, scripted, tmp_path):
    def half(request, context):
        yield registry_pb2.ExportModelResponse(chunk=b"half")
        context.abort(grpc.StatusCode.DATA_LOSS, "damaged")

    (path := tmp_path / "model").write_bytes(b"old")
    with pytest.raises(SeparatrixError, match="damaged"):
        connect(scripted(ExportModel=half).address).export_model("m", path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_the_environment_gives_address_and_token_and_no_proxy_sees_loopback(
    connect, scripted, nobody, monkeypatch
):
    def echo_token(request, context):
        return PredictResponse(
            labels={"strings": [dict(context.invocation_metadata())["authorization"]]}
        )

    monkeypatch.setenv("SEPARATRIX_ADDRESS", scripted(Predict=echo_token).address)
    monkeypatch.setenv("SEPARATRIX_TOKEN", "hunter2\n")
    for variable in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("grpc_proxy", f"http://{nobody}")
    assert connect().predict("m", [0]).tolist() == ["Bearer hunter2"]


@pytest.mark.parametrize(
    "options",
    [{"token": "hunter2\nx"}, {"timeout": 0}, {"tls": "absent.pem"}, {"tls": Tls(key=b"hunter2")}],
)
def test_bad_settings_are_refused_without_showing_a_secret(connect, nobody, options):
    with pytest.raises(InvalidArgument) as caught:
        connect(nobody, **options)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"algorithm": "preceptron"}, "Did you mean 'perceptron'"),
        ({"params": {"c": -1}}, "'c' must be above 0"),
        ({"params": 3}, "params must be a dict"),
        ({"valdation": 0.2}, "no option 'valdation'. Did you mean 'validation'"),
        ({"k": 3}, "no option 'k'. An algorithm's parameters go in params"),
        ({"seed": "x"}, "seed cannot be 'x'"),
        ({"seed": np.ones((200, 4))}, "^seed cannot be .{,40}$"),
        ({"scale": "log"}, "scale must be one of"),
        ({"class_weight": "even"}, "class_weight must be"),
        ({"columns": {"a": "words"}}, "the type of 'a'"),
        ({"text": {"grams": 2}}, "no text option 'grams'"),
        ({"search": {"c": [{}]}}, "cannot try"),
        ({"classes": [0, "1"]}, "classes mixes types"),
    ],
)
def test_bad_options_are_refused_before_anything_is_sent(connect, nobody, options, complaint):
    with pytest.raises(InvalidArgument, match=complaint) as caught:
        connect(nobody).train("m", [[0], [1]], [0, 1], **options)
    assert caught.value.code is grpc.StatusCode.INVALID_ARGUMENT


def test_swapped_or_mistyped_arguments_are_refused_in_words(connect, nobody):
    with pytest.raises(InvalidArgument, match="or a Model, not list"):
        connect(nobody).predict([[0]], "m")
    with pytest.raises(InvalidArgument, match="hours cannot be 'day'"):
        connect(nobody).monitor("m", "day")


def test_a_closed_client_says_so(connect, nobody):
    client = connect(nobody)
    client.close()
    with pytest.raises(FailedPrecondition, match="closed"):
        client.models()
