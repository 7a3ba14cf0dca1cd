"""Fits on a real Dask cluster of two single-threaded workers."""

import time
from functools import partial

import numpy as np
import pytest
from scipy.sparse import csr_array

from separatrix import Cancelled, InvalidArgument
from separatrix_server.learning.catalog import algorithm_names
from tests.cluster.programs import Dask
from tests.servers import Server
from tests.textbook import blobs, running, submit_endless
from tests.waiting import eventually

distributed = pytest.importorskip("distributed", reason="Dask is not installed")


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.add_workers("a", "b")
        yield cluster


@pytest.fixture(scope="module")
def dask_server(dask, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("on-dask"), "--scheduler", dask.address) as server:
        yield server
    assert "internal error" not in server.log, server.log


@pytest.fixture
def remote(dask_server):
    with dask_server.client() as connected:
        yield connected


def assert_same_model(model, expected):
    assert (model.stop_reason, model.params) == (expected.stop_reason, expected.params)
    assert set(model.arrays) == set(expected.arrays)
    for key in expected.arrays:
        np.testing.assert_array_equal(model.arrays[key], expected.arrays[key], err_msg=key)


def workers_of_parts(dask, fit):
    """What `fit` returns, and the workers that ran parts meanwhile."""
    dask.client.get_task_stream(count=0)  # the scheduler records from the first request on
    started = time.time()
    result = fit()
    tasks = dask.client.get_task_stream(start=started)
    return result, {task["worker"] for task in tasks if "part" in task["key"]}


# Each worker has to load an algorithm's compiled code, so only three are always run.
@pytest.mark.parametrize(
    "algorithm",
    [
        pytest.param(a, marks=() if a in ("logistic", "svm", "random_forest") else pytest.mark.slow)
        for a in algorithm_names()
    ],
)
def test_every_algorithm_gives_the_local_model_and_events(client, remote, name, algorithm):
    x, y = blobs(300, distance=1)
    jobs = [each.submit(name, x, y, algorithm, seed=3) for each in (remote, client)]
    assert_same_model(*(job.result() for job in jobs))
    assert next(jobs[0].iterations()).metrics == next(jobs[1].iterations()).metrics


def sparse_blobs(rows, features, classes):
    x, y = blobs(rows, features, classes, distance=0.3)
    return csr_array(x * (x > 0.5)), y


def assert_spread_and_same(dask, client, remote, name, data, algorithm, **options):
    """`data` yields ever more rows, until their parts take long enough to reach both workers."""
    for x, y in data:
        fit = partial(remote.train, name, x, y, algorithm, seed=5, **options)
        model, workers = workers_of_parts(dask, fit)
        if len(workers) == 2:
            break
    assert len(workers) == 2
    assert_same_model(model, client.train(name, x, y, algorithm, seed=5, **options))


@pytest.mark.parametrize(
    ("algorithm", "rows", "shape", "options"),
    [
        ("logistic", 600, {"distance": 0.5}, {"search": {"c": [0.01, 0.1, 1]}}),
        ("svm", 4000, {"features": 20, "classes": 6, "distance": 0.3}, {}),
        ("random_forest", 12_000, {"features": 16, "distance": 0.5}, {"params": {"trees": 48}}),
    ],
    ids=["search", "pairs", "trees"],
)
def test_parts_run_on_both_workers_and_give_the_local_model(
    dask, client, remote, name, algorithm, rows, shape, options
):
    data = (blobs(times * rows, **shape) for times in (1, 2, 4))
    assert_spread_and_same(dask, client, remote, name, data, algorithm, **options)


@pytest.fixture
def sending_brief_parts(dask):
    """A pass over the rows is otherwise worth sending only if they take gigabytes."""

    def swap_threshold(seconds):
        from separatrix_server.workers.dask import executor

        before, executor._WORTH_SENDING_SECONDS = executor._WORTH_SENDING_SECONDS, seconds
        return before

    usual, *_ = dask.client.run(swap_threshold, 0.0).values()
    yield
    dask.client.run(swap_threshold, usual)


@pytest.mark.slow
@pytest.mark.usefixtures("sending_brief_parts")
@pytest.mark.parametrize(
    ("algorithm", "shape", "params"),
    [
        ("perceptron", (60_000, 50, 8), {"multiclass": "ovo", "max_epochs": 30}),
        ("linear_svm", (60_000, 100, 6), {}),
        ("logistic", (400_000, 100, 10), {}),
        ("lda", (100_000, 500, 3), {}),
    ],
)
def test_passes_over_many_rows_run_on_both_workers_and_give_the_local_model(
    dask, client, remote, name, algorithm, shape, params
):
    data = sparse_blobs(*shape) if algorithm == "linear_svm" else blobs(*shape, distance=0.3)
    assert_spread_and_same(dask, client, remote, name, [data], algorithm, params=params)


@pytest.mark.slow
def test_a_search_on_a_table_with_text_gives_the_local_leaderboard(client, remote, name):
    x, y = blobs(6000, distance=0.5)
    words = [f"row {i} says word{i % 97} and tone{label + i % 2}" for i, label in enumerate(y)]
    table = {"a": x[:, 0], "b": x[:, 1], "note": words}
    models = [
        each.train(name, table, y, search={"c": [0.1, 1]}, folds=2) for each in (remote, client)
    ]
    assert_same_model(*models)
    scores = [[entry.fold_scores for entry in model.leaderboard] for model in models]
    assert scores[0] == scores[1]


def test_an_update_continues_its_parent(remote, name):
    remote.train(name, [[0], [10]], ["a", "b"], "nearest_centroid")
    assert remote.update(name, [[4]], ["a"]).arrays["centroids"].tolist() == [[2], [10]]


def test_a_refusal_on_a_worker_reaches_the_caller(remote, name):
    with pytest.raises(InvalidArgument, match="5 folds need as many rows"):
        remote.train(name, [[0], [1]], [0, 1], search={"c": [1, 2]})


def test_jobs_take_a_worker_each_and_the_rest_wait_in_the_queue(dask, dask_server, remote, name):
    jobs = [submit_endless(remote, name) for _ in range(3)]
    for job in jobs[:2]:
        running(job)
    assert sorted(dask.running("job")) == ["a", "b"]
    assert (jobs[2].state, dask_server.workers()) == ("queued", [])
    for job in jobs:
        job.cancel()


def test_parts_do_not_wait_behind_another_job(remote, name):
    endless = running(submit_endless(remote, name))
    assert remote.train(name, *blobs(), search={"c": [0.1, 1]}, timeout=60).version == 1
    endless.cancel()


def is_fitting():
    import sys
    import traceback

    stacks = map(traceback.extract_stack, sys._current_frames().values())
    return any(frame.name == "drive" for stack in stacks for frame in stack)


def endless_search(remote, name):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2000, 20)), rng.integers(2, size=2000)
    return remote.submit(name, x, y, "perceptron", {"max_epochs": 10**12}, search={}, folds=9)


@pytest.mark.parametrize("submit", [submit_endless, endless_search])
def test_cancel_ends_the_work_on_every_worker(dask, dask_server, remote, name, submit):
    job = submit(remote, name)
    eventually(lambda: any(dask.client.run(is_fitting).values()))
    job.cancel()
    with pytest.raises(Cancelled):
        job.result()
    eventually(lambda: not dask.running("separatrix"))
    eventually(lambda: not any(dask.client.run(is_fitting).values()))
    assert not any((dask_server.data_dir / "scratch").iterdir())


@pytest.mark.slow
def test_a_worker_that_is_paused_for_memory_still_finishes_its_fit(dask, remote, name):
    def set_status(word, dask_worker):
        dask_worker.status = distributed.Status[word]

    x, y = blobs(3000, 10, distance=0.3)
    job = running(remote.submit(name, x, y, "svm", search={"c": [1, 2]}))
    dask.client.run(set_status, "paused")
    try:
        assert job.result(timeout=60).version == 1
    finally:
        dask.client.run(set_status, "running")


@pytest.mark.slow
def test_losing_workers_costs_a_part_or_an_attempt_and_no_more(dask, client, remote, name):
    x, y = blobs(3000, 10, distance=0.3)
    search = {"c": [0.5, 1, 2]}
    job = running(remote.submit(name, x, y, "svm", search=search))
    (host,) = dask.running(job.id)
    dask.workers["a" if host == "b" else "b"].kill()
    assert_same_model(job.result(), client.train(name, x, y, "svm", search=search))
    assert job.status.attempt == 1

    job = running(submit_endless(remote, name))
    dask.workers[host].kill()
    dask.add_workers("a", "b")
    next(step for step in job.iterations() if step.attempt == 2)
    job.cancel(keep=True)
    assert (job.result().version, job.result().stop_reason) == (2, "stopped")
    sequences = [step.sequence for step in job.iterations()]
    assert sequences == list(range(1, len(sequences) + 1))


def test_no_item_is_lost_when_the_pace_of_parts_changes(dask, dask_server, tmp_path):
    def spread(root, scratch, workloads):
        from separatrix_server.storage.directory import DataDirectory
        from separatrix_server.workers.dask.executor import DaskExecutor
        from separatrix_server.workers.dask.prerequisites import Prerequisites

        distributed.secede()
        needs = Prerequisites(DataDirectory(root), scratch)
        executors = [DaskExecutor(distributed.get_client(), needs) for _ in workloads]
        return [
            list(executor.map(sum, items))
            for executor, items in zip(executors, workloads, strict=True)
        ]

    workloads = [[range(10**6 * size), *map(range, range(7))] for size in (1, 2, 4)]
    sums = dask.client.submit(spread, dask_server.data_dir, tmp_path, workloads).result()
    assert sums == [list(map(sum, items)) for items in workloads]


@pytest.mark.slow
def test_stages_are_set_on_a_cluster_as_on_one_machine(remote, client, name):
    x, y = blobs(600, 3)
    options = {"calibrate": True, "abstain": {"below": 0.9}}
    for each in (remote, client):
        each.train(name, x, y, "naive_bayes", **options)
        each.update(name, x, y)  # its folds continue the parent, which travels with them
    assert remote.model(name).decisions == client.model(name).decisions
    assert remote.model(name).decisions.held_from == "folds"
    np.testing.assert_array_equal(remote.predict_proba(name, x), client.predict_proba(name, x))


@pytest.mark.slow
def test_auto_runs_on_both_workers_and_gives_the_local_blend(dask, remote, client, name):
    x, y = blobs(1500, 6, 2, distance=0.5)
    table = {"x": x[:, 0] * x[:, 1], "z": x[:, 2], "shop": [f"s{n % 40}" for n in range(len(y))]}

    def fit(where):
        return where.train(name, table, y, "auto", time_budget=3000)

    _, workers = workers_of_parts(dask, lambda: fit(remote))
    assert len(workers) == 2 and fit(client).converged
    assert (remote.predict_proba(name, table) == client.predict_proba(name, table)).all()
