"""What is deleted is in no file of the data directory, and what is there is private."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from separatrix import SeparatrixError
from separatrix.v1.training_pb2 import JOB_STATE_FAILED, Job, TrainRequest
from separatrix_server.storage.sql import jobs, versions
from tests.servers import Server
from tests.storage.stores import files_with, store_of
from tests.textbook import NINE_POINTS
from tests.waiting import eventually


def sentences(secret, count=200):
    rows = [{"note": f"patient {secret} number {n} was seen"} for n in range(count)]
    return rows, [f"{secret}-{n % 2}" for n in range(count)]


@pytest.mark.slow
def test_a_deleted_name_is_in_no_file_and_takes_its_jobs(server, client, name):
    secret = f"secret{name}"
    job = client.submit(name, *sentences(secret), "perceptron", {"trace": "update"})
    job.result()
    assert files_with(server.data_dir, secret)
    client.delete(name)
    assert files_with(server.data_dir, secret) == []
    with pytest.raises(SeparatrixError, match="no job"):
        job.picture()


@pytest.mark.slow
def test_copies_that_sqlite_left_when_it_moved_rows_between_pages_are_gone(start_server):
    server, random = start_server(workers=0), np.random.default_rng(0)
    with store_of(server) as store, store.database.write() as sql:
        for number in random.permutation(1500) % 150:
            job = Job(id=random.bytes(16).hex(), name=f"n{number:03}", state=JOB_STATE_FAILED)
            jobs.enqueue(sql, job, TrainRequest(), "")
            job.failure.message = f"secret{job.name}" * random.integers(5, 80)
            jobs.end(sql, job)
    with server.client() as client:
        for number in range(100):
            client.delete(f"n{number:03}")
            assert files_with(server.data_dir, f"secretn{number:03}") == []


def test_rows_that_were_sent_for_one_fit_go_when_it_ends(server, client, name):
    rows = [{"x": n % 2, "note": f"secret{name}"} for n in range(50)]
    client.train(name, rows, [0, 1] * 25, columns={"note": "ignore"})
    eventually(lambda: not files_with(server.data_dir, f"secret{name}"))


def test_a_name_whose_only_fit_failed_can_be_deleted(client, name):
    job = client.submit(name, [{"x": 1}, {"x": "a"}], [0, 1], columns={"x": "number"})
    with pytest.raises(SeparatrixError):
        job.result()
    client.delete(name)
    with pytest.raises(SeparatrixError, match="no job"):
        job.refresh()


def test_a_deletion_that_a_crash_cut_short_is_finished_by_any_replica(server, client, name):
    secret = f"secret{name}"
    client.train(name, *sentences(secret))
    with store_of(server) as store, store.database.write() as sql:
        versions.delete_versions(sql, name, versions.numbers_of(sql, name))
    eventually(lambda: not files_with(store.directory.models, secret))


def test_the_copy_of_a_backup_whose_server_died_is_erased(server):
    left = server.data_dir / "scratch" / "backup-left"
    (left / "copy").mkdir(parents=True)
    eventually(lambda: not left.exists())


@pytest.mark.slow
@pytest.mark.parametrize("progress", [False, lambda _: None], ids=["waiting", "streaming"])
def test_prune_does_not_take_a_job_from_the_caller_who_waits_for_it(client, name, progress):
    def train():
        return [client.train(name, *NINE_POINTS, "lda", progress=progress) for _ in range(15)]

    client.train(name, *NINE_POINTS, "lda")
    with ThreadPoolExecutor(3) as pool:
        training, deadline = [pool.submit(train) for _ in range(3)], time.monotonic() + 60
        while not all(each.done() for each in training) and time.monotonic() < deadline:
            client.prune(name, keep_versions=100, older_than_days=0)
    assert len({model.version for each in training for model in each.result()}) == 45


@pytest.mark.slow
def test_prune_on_one_replica_spares_a_job_that_another_is_about_to_report(
    postgresql, start_server, tmp_path
):
    shared = {"database": postgresql.new_database(), "data_dir": tmp_path / "shared"}
    waiting = start_server(workers=0, **shared)
    with waiting.client() as client, ThreadPoolExecutor(1) as pool:
        training = pool.submit(client.train, "m", *NINE_POINTS, "lda")
        eventually(client.jobs)
        with waiting.frozen(), start_server(**shared).client() as other:
            eventually(other.models)
            other.prune(older_than_days=0)
        assert training.result().version == 1


@pytest.mark.slow
def test_every_file_is_its_owners_alone(tmp_path):
    def open_to_others():
        return [path for path in server.data_dir.rglob("*") if path.stat().st_mode & 0o077]

    server = Server(tmp_path, workers=1, wrapper=("sh", "-c", 'umask 0 && exec "$@"', "sh"))
    server.data_dir.mkdir(mode=0o755)
    with server, server.client() as client:
        client.train("m", client.upload(*NINE_POINTS))
        assert open_to_others() == []
    for path in server.data_dir.rglob("*"):
        path.chmod(0o755)
    with server:
        assert open_to_others() == []
