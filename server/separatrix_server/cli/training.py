"""The commands that start a fit, and the one that lists the algorithms."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from separatrix_server.cli.files.options import FileOptions, LabelOptions
from separatrix_server.cli.fit_options import FitOptions, ModelOptions
from separatrix_server.cli.options import (
    Connection,
    Json,
    ModelRef,
    Name,
    RowsFile,
    argument,
    pairs,
)
from separatrix_server.cli.reports import describe_state, report_outcome
from separatrix_server.cli.terminal import note, say, say_json, say_result

if TYPE_CHECKING:
    from separatrix import Job
    from separatrix.progress import Progress

_READING = "reading the file. No job was started"
_SENDING = "sending the rows. If they all arrived, `separatrix jobs` lists the job"


def train(
    name: Name,
    file: RowsFile,
    labelling: LabelOptions,
    model: ModelOptions,
    fit: FitOptions,
    reading: FileOptions,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Fit a model on a file's rows, and serve it.

    separatrix train penguins penguins.csv --target species --validation 0.2
    """
    from separatrix.options import train_request
    from separatrix_server.cli.files.inputs import Expectations
    from separatrix_server.cli.fit_files import read_fit_files, with_split_columns

    params, keywords = pairs(model.settings, "--set"), model.keywords()
    train_request(name, model.algorithm, params, keywords)  # refuses a mistake before a long read
    expected = Expectations(
        keywords["columns"] or {},
        regression=model.algorithm == "linear_regression",
        missing=model.missing or (),
    )
    with connection.open() as client:
        with _noting_interruption(_READING):
            expected = with_split_columns(expected, model.time_column, model.group_column)
            rows, held = read_fit_files(file, fit.validation_file, reading, labelling, expected)
        classes = model.class_order(rows)
        keywords = {**keywords, **fit.keywords(rows, held), "classes": classes, "tags": rows.tags}
        keywords["positive"] = model.positive_class(rows)
        with rows.places.locating():
            with _noting_interruption(_SENDING):
                job = client.submit(name, rows.X, rows.labels, model.algorithm, params, **keywords)
            del rows, held
            _wait_and_report(job, fit.detach, as_json)


def update(
    model: ModelRef,
    file: RowsFile,
    labelling: LabelOptions,
    fit: FitOptions,
    reading: FileOptions,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Continue a model on new rows, as its next version."""
    from separatrix_server.cli.files.inputs import Expectations
    from separatrix_server.cli.fit_files import read_fit_files, with_split_columns

    with connection.open() as client:
        with _noting_interruption(_READING):
            parent = client.model(model)
            expected = Expectations.of(parent)
            if fit.validation or fit.promote == "if_better":
                expected = with_split_columns(expected, parent.time_column, parent.group_column)
            rows, held = read_fit_files(file, fit.validation_file, reading, labelling, expected)
        with rows.places.locating():
            with _noting_interruption(_SENDING):
                job = client.submit_update(model, rows.X, rows.labels, **fit.keywords(rows, held))
            del rows, held
            _wait_and_report(job, fit.detach, as_json)


@contextmanager
def _noting_interruption(doing: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note(f"Interrupted while {doing}.")
        raise


@contextmanager
def _progress_of(job: "Job") -> Iterator["Progress"]:
    """A live bar on a terminal. In a log, the client's line every few seconds."""
    if not sys.stderr.isatty():
        yield True
        return
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    from separatrix.progress import describe_step

    # Most fits end when they converge, so their bar has no length.
    total = job.status.params.get("trees") or job.status.params.get("rounds")
    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Bar(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=total)
        yield lambda step: bar.update(
            task, completed=step.iteration, description=describe_step(step)
        )


def _wait_and_report(job: "Job", detach: bool, as_json: bool) -> None:
    import pyarrow as pa

    if detach:
        note(f"Started. Follow it with: separatrix watch {job.id}")
        return say_result(job.id, job.to_dict(), as_json)
    # Arrow keeps the memory of the rows for reuse, and a fit on this machine may need it.
    pa.default_memory_pool().release_unused()
    try:
        note(f"Job {job.id}: {job.status.algorithm} on {job.status.rows:,} rows.")
        with _progress_of(job) as progress:
            job.result(progress=progress)
    except KeyboardInterrupt:
        # Left to run, it would replace the live model against the person's wish.
        with _noting_interruption(f"cancelling job {job.id}, which may still be running"):
            note(describe_state(job.cancel()))
        raise
    report_outcome(job.status, as_json)


def algorithms(
    name: Annotated[str | None, argument("[NAME]", "Default: all.")] = None,
    as_json: Json = False,
) -> None:
    """List the algorithms, or one's parameters with their defaults and bounds."""
    from separatrix.wire.params import encode_algorithm
    from separatrix_server.cli.reference import describe_algorithms

    encode_algorithm(name)  # refuses an unknown name
    found = [d for d in describe_algorithms().values() if name in (None, d.name)]
    if as_json:
        return say_json([asdict(description) for description in found])
    for description in found:
        say(f"{description.name}: {description.summary}")
        if name is None:
            settings = (f"{p.name}={p.default}".rstrip("=") for p in description.parameters)
            say(f"    {' '.join(settings) or 'no parameters'}")
            continue
        for parameter in description.parameters:
            default = parameter.default and f"; default {parameter.default}"
            say(f"\n  {parameter.name} ({parameter.values}{default})\n      {parameter.meaning}")
            for word, meaning in parameter.choices.items():
                say(f"      {word}: {meaning}")
