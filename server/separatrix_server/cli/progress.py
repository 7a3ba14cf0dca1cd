"""The progress bar of a running fit."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from separatrix_server.cli.terminal import figure, visible

if TYPE_CHECKING:
    from separatrix import Iteration
    from separatrix.jobs import JobStatus
    from separatrix.progress import Progress


def describe_step(step: "Iteration") -> str:
    figures = (f"{name} {figure(value)}" for name, value in step.metrics.items())
    return "  ".join(filter(None, [step.part, f"iteration {step.iteration}", *figures]))


@contextmanager
def progress_of(job: "JobStatus") -> Iterator["Progress"]:
    """A live bar on a terminal. In a log, the client's line every few seconds."""
    if not sys.stderr.isatty():
        yield True
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    # Most fits end when they converge, so their bar has no length.
    total = job.params.get("trees") or job.params.get("rounds")
    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=total)
        yield lambda step: bar.update(
            task, completed=step.iteration, description=visible(describe_step(step))
        )
