"""Other programs and Python environments that some tests need."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python_of(environment):
    """The interpreter of one of the environments that the Makefile builds."""
    python = ROOT / ".tools" / environment / "bin/python"
    if not python.exists():
        pytest.skip(f"needs `make .tools/{environment}`")
    return python


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")
