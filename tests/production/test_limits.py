import os
from contextlib import ExitStack

import grpc
import numpy as np
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from scipy import sparse

from separatrix import NotFound, ResourceExhausted
from separatrix_server.app.model_cache import ModelCache
from tests.servers import Server
from tests.storage.stores import store_of
from tests.stubs import examples, request_for
from tests.textbook import THREE_POINTS, blobs, running, submit_endless
from tests.waiting import eventually

LIMITS = {
    "max_rows": 50_000,
    "max_columns": 2_000_000,
    "max_classes": 40,
    "max_dataset_bytes": "8MB",
    "max_stored_bytes": "12MB",
    "max_message_bytes": "4MiB",
    "max_fit_bytes": "300MB",
    "max_queued_jobs": 2,
    "max_watchers": 3,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("limited"), workers=1, **LIMITS) as limited:
        yield limited
    assert "internal error" not in limited.log, limited.log


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture
def store(server):
    with store_of(server) as opened:
        yield opened


def wide(columns, classes):
    return sparse.eye_array(classes, columns, format="csr"), np.arange(classes)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (blobs(50_001, 1), "MAX_ROWS"),
        (wide(2_000_001, 2), "MAX_COLUMNS"),
        (blobs(41, 1, 41), "MAX_CLASSES"),
        (blobs(40_000, 30), "MAX_DATASET_BYTES"),
        (wide(2_000_000, 40), r"needs about [\d.,]+ [GM]iB.*MAX_FIT_BYTES"),
    ],
)
def test_data_past_a_limit_is_refused_by_name_and_leaves_nothing(server, client, name, data, words):
    with pytest.raises(ResourceExhausted, match=words):
        client.submit(name, *data)
    assert client.jobs(name) == [] and not any((server.data_dir / "datasets").iterdir())


def test_a_full_store_refuses_more_until_there_is_room(client):
    data = blobs(30_000, 30)
    first = client.upload(*data)
    with pytest.raises(ResourceExhausted, match="MAX_STORED_BYTES"):
        client.upload(*data)
    client.delete_dataset(first)
    client.delete_dataset(client.upload(*data))


def test_a_reply_past_the_message_limit_points_to_the_stream(client, call, name):
    client.train(name, *blobs(80, 1, 40), "nearest_centroid")
    rows = {"rows": [[0]] * 20_000}
    code, message = call.refusal("Predict", model=name, features=rows, scores=True)
    assert code == "RESOURCE_EXHAUSTED" and "PredictStream" in message


def test_overload_is_refused_while_health_and_predict_answer(client, call, name):
    client.train(name, *THREE_POINTS)
    with ExitStack() as stack:
        jobs = [running(submit_endless(client, "busy"))]
        jobs += [submit_endless(client, "busy") for _ in range(2)]
        for job in jobs:
            stack.callback(job.cancel)
        refusal = call.refusal("Train", name="busy", data=examples(*THREE_POINTS))
        assert refusal[0] == "RESOURCE_EXHAUSTED" and "MAX_QUEUED_JOBS" in refusal[1]
        kept = call("UploadDataset", chunk=examples(*THREE_POINTS), single_use=True).dataset_id
        for _ in range(2):  # the second try still finds its data set
            assert call.refusal("Train", name="busy", dataset_id=kept) == refusal
        client.delete_dataset(kept)

        def watch():
            stream = call.send(
                "StreamIterations", request_for("StreamIterations", job_id=jobs[0].id)
            )
            try:
                return next(stream) and stream
            except grpc.RpcError:
                return None

        watchers = [eventually(watch) for _ in range(3)]
        assert call.refusal("StreamIterations", job_id=jobs[0].id)[0] == "RESOURCE_EXHAUSTED"
        assert (
            health_pb2_grpc.HealthStub(call.channel).Check(health_pb2.HealthCheckRequest()).status
        )
        assert client.predict(name, [[1, 1]]).tolist() == [-1]
        watchers[0].cancel()
        eventually(watch)


@pytest.mark.slow
def test_a_fit_that_runs_out_of_time_keeps_its_model_and_litter_is_collected(start_server):
    server = start_server(max_fit_seconds=0.3, abandoned_seconds=0.5, dataset_idle_seconds=1)
    with server.client() as client:
        model = submit_endless(client, "m").result()
        assert model.stop_reason == "time_limit"
        data = client.upload(*THREE_POINTS)
        litter = [
            server.data_dir / folder / "stray" for folder in ("models", "datasets", "scratch")
        ]
        for path in litter:
            path.touch()
            os.utime(path, (0, 0))
        eventually(lambda: not any((server.data_dir / "datasets").iterdir()))
        assert not any(path.exists() for path in litter)
        with pytest.raises(NotFound):
            client.train("m", data)
        assert len(client.predict(model, np.zeros((1, 20)))) == 1


def test_the_cache_drops_the_least_recently_used_model(store, client, name):
    for _ in range(3):
        client.train(name, *THREE_POINTS)
    size = ModelCache(store, 2**30).get(f"{name}:1").size
    cache = ModelCache(store, int(2.5 * size))
    first, second = cache.get(f"{name}:1"), cache.get(f"{name}:2")
    cache.get(f"{name}:1"), cache.get(f"{name}:3")
    assert cache.size <= 2.5 * size
    assert cache.get(f"{name}:1") is first and cache.get(f"{name}:2") is not second


def test_the_cache_lets_go_of_a_version_once_no_alias_names_it(store, client, name):
    client.train(name, *THREE_POINTS, "nearest_centroid")
    cache = ModelCache(store, 2**30)
    client.set_alias(name, "first")
    size = cache.get(name).size
    for version in range(2, 7):
        client.update(name, *THREE_POINTS)
        cache.refresh(name)
        assert cache.get(name).record.version == version
    assert 1.5 * size < cache.size < 2.5 * size


def test_chunks_that_share_no_columns_cannot_claim_a_huge_table(server, call):
    def chunk(number, rows, columns):
        request = request_for("UploadDataset", chunk={"labels": {"ints": [0] * rows}})
        for column in range(columns):
            request.chunk.features.table.columns.add(
                name=f"{number}.{column}", numbers=bytes(8 * rows)
            )
        return request

    with pytest.raises(grpc.RpcError, match="1,001 different columns"):
        call.send("UploadDataset", iter([chunk(0, 10_000, 1), chunk(1, 1, 1000)]))
    assert not any((server.data_dir / "datasets").iterdir())


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_fits_give_up_a_core_only_while_predictions_flow(server, client, name):
    client.train(name, *THREE_POINTS)
    job = running(submit_endless(client, "busy"))
    serving, (worker,) = psutil.Process(server.process.pid), server.workers()
    eventually(
        lambda: (
            [client.predict(name, [[1, 1]]) for _ in range(20)]
            and len(worker.cpu_affinity()) == len(os.sched_getaffinity(0)) - 1
        )
    )
    assert {*serving.cpu_affinity()} == os.sched_getaffinity(0)
    eventually(
        lambda: {*worker.cpu_affinity()} == {*serving.cpu_affinity()} == os.sched_getaffinity(0)
    )
    job.cancel()
