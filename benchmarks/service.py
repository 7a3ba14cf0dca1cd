"""The server that the benchmarks measure."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tests.servers import Server


@contextmanager
def running_server(*flags: str, **settings: Any) -> Iterator[Server]:
    """On loopback, with an empty store."""
    with TemporaryDirectory() as folder, Server(Path(folder), *flags, **settings) as server:
        yield server
