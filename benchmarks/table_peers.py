"""What AutoGluon, CatBoost and LightGBM reach on a table. Results are saved, since it is slow."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.datasets import Split
from benchmarks.report import RESULTS, save

PEERS = ("autogluon", "catboost", "lightgbm")

_OPTIONS = {"autogluon": {"time_limit": 60}}
_PYTHON = Path(__file__).parents[1] / ".tools/autogluon/bin/python"
_SCRIPT = Path(__file__).parent / "peers/on_tables.py"


def saved_result(peer: str, name: str) -> dict[str, float] | None:
    path = RESULTS / f"{peer}.json"
    return json.loads(path.read_text()).get(name) if path.exists() else None


def measure(peer: str, name: str, data: Split) -> dict[str, float]:
    figures = _fitted(peer, data, _OPTIONS.get(peer, {}))
    save(peer, name, figures)
    return figures


def best_quality(data: Split, seconds: float) -> dict[str, float]:
    """AutoGluon's strongest preset. The result depends on the time given, so it is not saved."""
    return _fitted("autogluon", data, {"presets": "best_quality", "time_limit": seconds})


def _fitted(peer: str, data: Split, options: dict[str, object]) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        train, test, result = (Path(folder, part) for part in ("train", "test", "result"))
        data.x.assign(label=data.y).to_parquet(train, index=False)
        data.test_x.assign(label=data.test_y).to_parquet(test, index=False)
        arguments = [peer, train, test, result, json.dumps(options)]
        subprocess.run([_PYTHON, "-P", _SCRIPT, *arguments], check=True)
        return json.loads(result.read_text())
