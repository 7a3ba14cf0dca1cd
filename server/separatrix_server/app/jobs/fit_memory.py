"""The one budget of memory for all the fits on a machine, whichever process runs them.

A job's row holds what it needs: its estimate, or what it was seen to use if that is more. A job
that does not fit beside the running ones stays queued.
"""

import socket

from sqlalchemy import Connection

from separatrix_server.learning.contract import Shape
from separatrix_server.machine import core_count
from separatrix_server.settings import Settings
from separatrix_server.storage.sql import jobs
from separatrix_server.storage.sql.jobs import Lease
from separatrix_server.training.recipe import AUTO, Recipe

_MACHINE = socket.gethostname()
# A fit under this share of the budget counts as nothing, so that it never waits for a large one.
_NEGLIGIBLE = 1 / 64


def estimate(recipe: Recipe, shape: Shape, table: bool, searching: bool) -> int:
    """The memory of a job's fits, in bytes.

    A table is read and then encoded in memory. A job with folds fits a copy of one on each core.
    """
    automatic = recipe.name == AUTO
    one_fit = shape.stored_bytes if automatic else recipe.memory_needed(shape)
    if searching or automatic or recipe.needs_folds:
        one_fit = (one_fit + shape.stored_bytes) * core_count()
    return one_fit + 2 * shape.stored_bytes * table


def counted(settings: Settings, size: float) -> int:
    """What a fit of this size takes from the budget. A lone fit may take it all."""
    budget = settings.max_fit_bytes
    return 0 if size < _NEGLIGIBLE * budget else int(min(size, budget))


def machine(settings: Settings) -> jobs.Machine | None:
    """This machine and its budget, or None for fits on Dask, which limits its own workers."""
    return None if settings.scheduler else jobs.Machine(_MACHINE, settings.max_fit_bytes)


def must_make_way(sql: Connection, settings: Settings, lease: Lease) -> bool:
    """Whether the fits have outgrown the budget, and this is the latest of them."""
    running = jobs.memory_in_use(sql, _MACHINE)
    over = len(running) > 1 and sum(running.values()) > settings.max_fit_bytes
    return over and list(running)[-1] == lease.job_id
