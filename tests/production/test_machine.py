"""The server fits itself to the limits that its process really has."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import grpc
import pytest

from separatrix import Unavailable
from separatrix_server import machine
from separatrix_server.serve.tuning import cores_to_clear
from tests.production.unruly import OWN_CONNECTION, http_status
from tests.servers import Server
from tests.stubs import request_for
from tests.textbook import THREE_POINTS, running, submit_endless
from tests.waiting import eventually
from tests.web.rpcs import path_of

WATCH = path_of("StreamIterations")
VERSION_1 = {
    "own": "5:pids:/a/b\n4:memory:/a/b\n3:cpu,cpuacct:/a/b\n0::/a/b",
    "memory/a/b/memory.limit_in_bytes": "9223372036854771712",
    "memory/a/memory.limit_in_bytes": "1000000",
    "cpu/a/b/cpu.cfs_quota_us": "-1",
    "cpu/a/b/cpu.cfs_period_us": "100000",
    "cpu/cpu.cfs_quota_us": "50000",
    "cpu/cpu.cfs_period_us": "100000",
    "pids/a/b/pids.max": "77",
}
VERSION_2 = {
    "own": "0::/system.slice/s.service",
    "system.slice/s.service/memory.max": "max",
    "system.slice/memory.max": "1000000",
    "system.slice/s.service/cpu.max": "50000 100000",
    "system.slice/cpu.max": "max 100000",
    "system.slice/s.service/pids.max": "77",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2], ids=["cgroup v1", "systemd"])
def test_limits_come_from_the_control_group_or_any_above_it(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    found = machine.memory_bytes(), machine.core_count.__wrapped__(), machine.thread_limit()
    assert found == (1_000_000, 1, 77)


def test_fits_leave_only_the_cores_that_serving_uses():
    assert [cores_to_clear(64, 1, busy) for busy in (0.02, 1, 6, 60)] == [1, 2, 8, 32]
    assert [cores_to_clear(2, processes, 1) for processes in (1, 2)] == [1, 0]


def answer_if_connected(client):
    """The refused watchers keep reconnecting, and race it for each connection that idles out."""
    with suppress(Unavailable):
        return client.predict("m", [[1, 1]]).tolist()


def watch_and_go_on(server, watchers, connections):
    """Returns how many watchers were admitted."""
    with server.client() as client, ExitStack() as stack:
        client.train("m", *THREE_POINTS)
        job = running(submit_endless(client, "endless"))
        request = request_for("StreamIterations", job_id=job.id).SerializeToString()
        channels = [
            stack.enter_context(grpc.insecure_channel(server.address, [OWN_CONNECTION]))
            for _ in range(connections)
        ]
        streams, admitted = [], 0
        for number in range(watchers):
            streams.append(channels[number % connections].unary_stream(WATCH)(request, timeout=200))
            try:
                admitted += bool(next(streams[-1]))
            except grpc.RpcError as error:
                assert error.code().name in ("RESOURCE_EXHAUSTED", "UNAVAILABLE")
        with server.client() as newcomer:
            assert eventually(lambda: answer_if_connected(newcomer), 90) == [-1]
            assert newcomer.train("m", *THREE_POINTS).version == 2
        assert http_status(f"{server.http_url}/health") == 200
        job.cancel()
    assert "internal error" not in server.log and len(server.log) < 100_000
    return admitted


@pytest.mark.slow
@pytest.mark.parametrize(("limits", "least"), [("1024:1024", 100), ("1024:8192", 1000)])
def test_more_watchers_than_open_files(tmp_path, limits, least):
    machine.claim_open_files()
    with Server(tmp_path, wrapper=("prlimit", f"--nofile={limits}")) as server:
        assert least <= watch_and_go_on(server, 1030, 1030) < 1030


# The system's refusal, which root is not subject to, and which the server is not warned of.
FEW_THREADS = """
import runpy, sys, threading
start = threading.Thread.start
def limited(self):
    if threading.active_count() >= 60:
        raise RuntimeError("can't start new thread")
    start(self)
threading.Thread.start = limited
sys.argv = sys.argv[3:]
runpy.run_module("separatrix_server", run_name="__main__")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrapper",
    [("prlimit", "--nproc=200"), (sys.executable, "-c", FEW_THREADS)],
    ids=["known", "unforeseen"],
)
def test_more_watchers_than_threads(tmp_path, wrapper):
    if wrapper[0] == "prlimit" and os.geteuid():
        pytest.skip("the limit would count this user's other processes")
    with Server(tmp_path, wrapper=wrapper) as server:
        assert 20 < watch_and_go_on(server, 250, 1) < 200


@pytest.mark.slow
def test_both_ports_take_both_families_on_the_ipv6_wildcard(tmp_path):
    if not socket.has_dualstack_ipv6():
        pytest.skip("needs IPv6")
    with Server(tmp_path, "--host", "::", workers=0, token="t") as server:
        assert http_status(f"http://127.0.0.1:{server.settings['http_port']}/health") == 200
        with server.client(token="t") as client:
            assert client.models() == []


READ_ONLY = """
mount --bind "$SEPARATRIX_DATA_DIR" "$SEPARATRIX_DATA_DIR"
for place in / /tmp /var/tmp /dev/shm; do
    if mountpoint -q $place; then mount -o remount,bind,ro $place; fi
done
test ! -w /tmp && NUMBA_CACHE_DIR=/nowhere exec "$@"
"""


@pytest.mark.slow
def test_only_the_data_directory_has_to_be_writable(tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    server = Server(tmp_path, wrapper=("unshare", "-m", "sh", "-ec", READ_ONLY, "sh"), processes=2)
    server.data_dir.mkdir()
    with server, server.client() as client:
        client.train("secret", [[0], [1]], ["secret-a", "secret-b"], "nearest_centroid")
        assert client.predict("secret", [[0.9]]).tolist() == ["secret-b"]
        client.delete("secret")
        assert http_status(f"{server.http_url}/metrics") == 200
    assert "internal error" not in server.log, server.log
