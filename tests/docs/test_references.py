"""What the pages list is what the code has, and their links lead somewhere."""

import ast
import os
import re

import pytest

from separatrix.v1 import monitoring_pb2, prediction_pb2, registry_pb2, training_pb2
from separatrix_server import errors
from separatrix_server.app.registry.promotion import BreaksCallers
from separatrix_server.learning.catalog import find_algorithm
from separatrix_server.settings import Settings
from separatrix_server.storage.sql.database import DatabaseUnavailable
from separatrix_server.web.replies import WrongVerb
from tests.environments import ROOT
from tests.pages import FENCED, code_words, table_rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    """Each link within the project, as its file and its anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        (target, anchor)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links(readme)}


def test_every_setting_is_listed_with_its_default(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("SEPARATRIX_")]:
        monkeypatch.delenv(variable)
    listed = {
        name.lower(): code_words(default)
        for names, default, _ in table_rows("docs/production.md", "Setting")
        for name in code_words(names)
    }
    assert listed.keys() == Settings.model_fields.keys()
    spelled = {name: default[0] for name, default in listed.items() if default}
    assert Settings(**spelled) == Settings()
    constant = {n for n, f in Settings.model_fields.items() if not f.default_factory and f.default}
    assert constant == spelled.keys()


def test_every_reason_is_listed_under_its_code():
    listed = {
        (code.strip("`"), reason)
        for code, reasons, _ in table_rows("docs/api.md", "Code")
        for reason in code_words(reasons)
    }
    kinds = {kind.__name__: kind for kind in errors.CODES}
    raised = {
        (errors.CODES[kinds[call.func.id]], call.args[1].value)
        for source in (ROOT / "server").rglob("*.py")
        for call in ast.walk(ast.parse(source.read_text()))
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) in kinds
        if len(call.args) == 2 and isinstance(call.args[1], ast.Constant)
    }
    special = errors.DiskFull, errors.Overloaded, DatabaseUnavailable, BreaksCallers, WrongVerb
    defaults = {(errors.code_of(kind("")), kind.reason) for kind in [*errors.CODES, *special]}
    assert raised <= listed <= raised | defaults


def test_every_rpc_is_listed():
    listed = {
        code_words(service)[0]: set(code_words(methods))
        for service, methods in table_rows("docs/api.md", "Service")
    }
    assert listed == {
        name: set(service.methods_by_name)
        for module in (training_pb2, prediction_pb2, registry_pb2, monitoring_pb2)
        for name, service in module.DESCRIPTOR.services_by_name.items()
    }


def test_the_table_of_algorithms_says_which_take_sparse_rows_and_updates():
    rows = [row for row in table_rows("docs/algorithms.md", "Algorithm") if len(row) == 5]
    assert rows
    for name, _, sparse, update, _ in rows:
        algorithm = find_algorithm(name.strip("`"))
        assert (sparse != "no", update != "no") == (
            "sparse" in algorithm.takes,
            algorithm.updatable,
        )
