"""What a job, or a part of one, checks and sets up in the Dask worker that it lands on."""

import threading
import time
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil
from distributed import get_worker
from threadpoolctl import threadpool_limits

from separatrix_server.errors import Cancelled, NotPossible
from separatrix_server.registry.directory import DataDirectory
from separatrix_server.registry.mapped import release_pages

RELEASE = version("separatrix")

_RELEASE_PAGES_AT = 0.6  # of the worker's limit: Dask pauses it at 0.8, and kills it at 0.95
_FASTEST_READ = 3e10  # bytes a second


def memory_limit() -> int | None:
    return get_worker().memory_manager.memory_limit or None


def _keep_pages_under(most: float) -> None:
    """Dask counts the pages of a mapped file as the worker's own, though they can be read again."""
    process = psutil.Process()
    while True:
        room = most - process.memory_info().rss
        if room < 0:
            release_pages()
        time.sleep(max(0.002, room / _FASTEST_READ))


@cache
def _prepare_process() -> None:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be limited)

    threadpool_limits(1, "blas")
    if limit := memory_limit():
        most = _RELEASE_PAGES_AT * limit
        threading.Thread(target=_keep_pages_under, args=[most], daemon=True).start()


class Site(NamedTuple):
    """Where an attempt's files are, and which release of the server asks."""

    directory: DataDirectory
    scratch: Path
    release: str = RELEASE

    def check_wanted(self) -> None:
        if not self.scratch.exists():
            raise Cancelled("the job was cancelled")

    def enter(self) -> None:
        if self.release != RELEASE:
            raise NotPossible(
                f"a Dask worker has Separatrix {RELEASE}, and the server has {self.release}. "
                "Install the same release on both"
            )
        if not self.directory.identity.exists():
            raise NotPossible(
                f"a Dask worker cannot see the data directory {self.directory.root}. "
                "Mount it on every worker, at the same path"
            )
        self.check_wanted()
        _prepare_process()
