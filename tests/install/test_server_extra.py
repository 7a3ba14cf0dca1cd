"""The `server` extra, with the newest dependencies and nothing compiled, as a new user gets it."""

import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.environments import ROOT, program
from tests.pages import blocks, promised_output
from tests.servers import Server

pytestmark = pytest.mark.slow

STATIC = ROOT / "server/separatrix_server/web/static"


def check_the_dashboard(server):
    def fetch(path):
        with build_opener(ProxyHandler({})).open(server.http_url + path) as reply:
            return reply.read()

    assert fetch("/") == (STATIC / "index.html").read_bytes()
    for file in STATIC.rglob("*.*"):
        assert fetch(f"/static/{file.relative_to(STATIC)}") == file.read_bytes()
    assert b"plotly.js" in fetch("/static/plotly.min.js")


def check_a_first_use(installed, monkeypatch):
    (installed.folder / "new.csv").write_text("width,height\n78,152\n105,90\n")
    monkeypatch.setattr("tests.servers.COMMAND", [installed.bin / "separatrix"])
    with Server(installed.folder / "server", workers=1) as server:
        check_the_dashboard(server)
        (code,) = blocks("README.md", "python", server.address)
        assert installed.run("python", "-c", code).stdout.splitlines() == promised_output(code)
        answers = installed.run("separatrix", "predict", "fruit", "new.csv", address=server.address)
        assert answers.stdout.split() == ["prediction", "pear", "apple"]
        assert server.stop() == 0


@pytest.fixture
def git_url(tmp_path):
    """A new repository with the checkout's files as they are now, committed or not."""
    repository = tmp_path / "separatrix.git"
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    git = [program("git"), *author, "--git-dir", repository, "--work-tree", ROOT]
    subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "-m", "Snapshot"], check=True)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("python", [None, "3.13"], ids=["this Python", "3.13"])
def test_a_wheel_serves_the_dashboard_trains_and_predicts(install, wheel, python, monkeypatch):
    check_a_first_use(install(f"{wheel}[server]", python=python), monkeypatch)


def test_a_git_url_serves_the_dashboard_trains_and_predicts(install, git_url, monkeypatch):
    check_a_first_use(install(f"separatrix[server] @ {git_url}"), monkeypatch)
