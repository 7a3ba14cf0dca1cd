import csv
import io
import json
from dataclasses import dataclass

import pytest

from separatrix_server.cli.app import build


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def separatrix(server, capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty directory, against the shared server."""
    monkeypatch.setenv("SEPARATRIX_ADDRESS", server.address)
    monkeypatch.chdir(tmp_path)
    program = build()

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stopped:
            program.main([str(argument) for argument in arguments], "separatrix")
        outcome = Outcome(stopped.value.code or 0, *capsys.readouterr())
        assert outcome.code == code, outcome
        assert "unexpected" not in outcome.err, outcome
        return outcome

    return run


@pytest.fixture
def rows(tmp_path):
    """A small file that any algorithm fits without a mistake."""
    lines = [
        f"r{n},{n + 30 * (n > 9)},{'xy'[n % 2]},{'high' if n > 9 else 'low'}" for n in range(20)
    ]
    path = tmp_path / "rows.csv"
    path.write_text("\n".join(["id,size,shape,kind", *lines, ""]))
    return path
