"""Starts the servers that ours is measured beside, each from its own environment."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib

from benchmarks.load import PINNED
from tests.postgresql import free_port

_SCRIPTS = Path(__file__).parent / "peers"
_TOOLS = Path(__file__).parent.parent / ".tools"


def _mlserver(folder: Path, port: int, http_port: int) -> list[Any]:
    """With no worker pool and no log line for each call, which is its fastest."""
    settings = {"host": "127.0.0.1", "grpc_port": port, "parallel_workers": 0, "debug": False}
    settings |= {"http_port": http_port, "metrics_port": free_port()}
    (folder / "settings.json").write_text(json.dumps(settings))
    for model in folder.glob("*/model.joblib"):
        name = model.parent.name
        described = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel"}
        described |= {"parameters": {"content_type": "pd"}} if name == "table" else {}
        model.with_name("model-settings.json").write_text(json.dumps(described))
    return [_TOOLS / "mlserver/bin/mlserver", "start", folder]


@contextmanager
def peer_server(peer: str, estimators: Mapping[str, Any]) -> Iterator[str]:
    """Serves fitted scikit-learn estimators by name, and gives the address."""
    port = free_port()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, estimator in estimators.items():
            (folder / name).mkdir()
            joblib.dump(estimator, folder / name / "model.joblib")
        command = {
            "Empty handler": lambda: [sys.executable, _SCRIPTS / "empty.py", port],
            "MLServer": lambda: _mlserver(folder, port, free_port()),
            "MLServer, REST": lambda: _mlserver(folder, free_port(), port),
            "FastAPI": lambda: [_TOOLS / "kserve/bin/python", _SCRIPTS / "on_fastapi.py", port],
            "KServe": lambda: [
                _TOOLS / "kserve/bin/python",
                _SCRIPTS / "on_kserve.py",
                port,
                free_port(),
            ],
            "Triton": lambda: [_TOOLS / "triton/bin/python", _SCRIPTS / "on_triton.py", port],
        }[peer]()
        libraries = {"LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}  # Triton's libpython
        with subprocess.Popen(
            [*PINNED, *map(str, command)],
            cwd=folder,
            env=os.environ | libraries,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        ) as process:
            try:
                yield f"127.0.0.1:{port}"
            finally:
                os.killpg(process.pid, signal.SIGKILL)
