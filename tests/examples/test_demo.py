import subprocess
import sys

from tests.environments import ROOT
from tests.servers import environment


def test_the_demo_streams_scores_well_and_leaves_nothing_behind(tmp_path):
    # What the caller has set up for a real server is not the demo's to use.
    variables = environment(token_file=tmp_path / "token") | {"TMPDIR": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/demo.py"], cwd=tmp_path, env=variables, text=True
    )
    assert "iteration 2: loss" in output
    assert float(output.split()[-1]) > 0.95
    assert not list(tmp_path.iterdir())
