"""The server on the lowest version of each dependency that pyproject.toml allows."""

import shutil
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.environments import ROOT
from tests.install.installation import PROJECT, UV, Installation

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# Tests of this suite that, between them, reach every dependency.
SELECTIONS = {
    "commands and files": ["tests/cli"],
    "calls and routes": [
        "tests/service/test_contract.py",
        "tests/production/test_inference_protocol.py",
        "tests/web/test_api.py",
        "tests/web/test_connect.py",
        "tests/web/test_event_stream.py",
        "tests/web/test_metrics.py",
    ],
    "PostgreSQL and Dask": [
        "tests/storage/test_schema.py",
        "tests/cluster/test_replicas.py::test_each_job_runs_once_whichever_replicas_are_asked",
        "tests/cluster/test_replicas.py::test_any_replica_streams_and_stops_any_job",
        "tests/cluster/test_dask.py::test_an_update_continues_its_parent",
        "tests/cluster/test_dask.py::test_parts_do_not_wait_behind_another_job",
    ],
    "pretrained encoders": ["tests/service/encoders"],
    "every algorithm": ["tests/learning/test_every_algorithm.py"],
}


def declared_bounds():
    """Each dependency's lower bound. Where the server's is above the client's, it counts."""
    extras, bounds = PROJECT["optional-dependencies"], {}
    for requirement in map(
        Requirement, PROJECT["dependencies"] + extras["server"] + extras["cluster"] + extras["text"]
    ):
        if (name := canonicalize_name(requirement.name)) != "separatrix":
            lower = [Version(s.version) for s in requirement.specifier if s.operator == ">="]
            assert lower, f"{name} has no lower bound"
            bounds[name] = max(*lower, bounds.get(name, Version("0")))
    return bounds


@pytest.fixture(scope="module")
def lowest(tmp_path_factory, wheel):
    """The tests' own tools are at whatever versions fit round the bounds."""
    folder, wheels_only = tmp_path_factory.mktemp("lowest"), ["--only-binary", ":all:"]
    pins, extras = folder / "pins.txt", ["--extra", "cluster", "--extra", "text"]
    resolve = [*UV, "pip", "compile", ROOT / "pyproject.toml", *extras, *wheels_only]
    choice = ["--python", sys.executable, "--resolution", "lowest-direct", "--output-file", pins]
    subprocess.run([*resolve, *choice], check=True)
    requirements = [f"{wheel}[test]", "--constraint", pins, *wheels_only]
    yield Installation.by_uv(folder, sys.executable, requirements)
    shutil.rmtree(folder)


def test_what_is_installed_is_each_declared_bound(lowest):
    bounds, installed = declared_bounds(), lowest.versions()
    assert {name: Version(installed[name]) for name in bounds} == bounds


@pytest.mark.parametrize("selection", SELECTIONS)
def test_the_server_works_on_them(lowest, selection):
    tests = [f"{ROOT}/{path}" for path in SELECTIONS[selection]]
    lowest.run("pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *tests)
