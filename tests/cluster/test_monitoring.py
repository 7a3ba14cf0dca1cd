"""Counts across replicas, processes, stops and backups."""

import signal
import tarfile

import httpx
import pytest

from tests.production.released_formats import FIXTURES
from tests.production.sample_models import SAMPLES
from tests.synthetic import loans
from tests.waiting import eventually
from tests.web.test_metrics import total

pytestmark = pytest.mark.slow
ROWS, LABELS = loans(300, 0)


def test_every_replica_shows_the_calls_of_all(replicas, name):
    with replicas[0].client() as first, replicas[1].client() as second:
        first.train(name, ROWS, LABELS, scale="standard")
        for client in (first, second, second):
            client.predict(name, ROWS)
        eventually(lambda: first.monitor(name).rows == second.monitor(name).rows == 900)
    for replica in replicas:
        text = httpx.get(f"{replica.http_url}/metrics", trust_env=False).text
        assert total(text, "separatrix_model_rows_total", model=name) == 900


def test_a_stop_loses_nothing_and_a_kill_nothing_that_was_reported(start_server):
    server = start_server(processes=2)
    for _ in range(6):  # each connection goes to either process
        with server.client() as client:
            if not client.models():
                client.train("m", ROWS, LABELS, scale="standard")
            client.predict("m", ROWS)
    assert server.stop() == 0
    server.settings["processes"] = 1
    with server.start().client() as client:
        client.predict("m", ROWS)
        assert client.monitor("m").rows == 2100
    server.stop(signal.SIGKILL)
    with server.start().client() as client:
        assert client.monitor("m").rows == 2100


def test_a_backup_has_the_counts_and_a_predict_token_sees_no_training_value(
    client, name, start_server, tmp_path
):
    client.train(name, ROWS, LABELS, scale="standard")
    client.predict(name, ROWS.assign(home="boat"))
    with tarfile.open(client.backup(tmp_path / "backup.tar")) as archive:
        archive.extractall(tmp_path / "store", filter="data")
    restored = start_server(data_dir=tmp_path / "store", predict_token="p", explain_token="e")
    with restored.client(token="p") as predicts, restored.client(token="e") as explains:
        plain, full = predicts.monitor(name), explains.monitor(name)
    assert (plain.rows, plain.drifted) == (full.rows, full.drifted) == (300, ["home"])
    assert "rent" in str(full.to_dict()) and "rent" not in str(plain.to_dict())


def test_a_version_of_format_1_is_counted_and_says_that_it_has_no_profile(start_server, tmp_path):
    with tarfile.open(FIXTURES / "format-1" / "store.tar.gz") as archive:
        archive.extractall(tmp_path / "store", filter="data")
    with start_server(data_dir=tmp_path / "store").client() as client:
        answers = client.predict("logistic", SAMPLES["logistic"][0])
        report = client.monitor("logistic")
    assert (report.rows, report.columns, report.estimated_accuracy) == (len(answers), {}, None)
    assert report.confidence and "without a training profile" in report.notes[0]
