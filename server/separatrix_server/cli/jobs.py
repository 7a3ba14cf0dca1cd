"""The commands about jobs."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from separatrix_server.cli.files.destination import replacing
from separatrix_server.cli.options import Connection, JobId, Json, argument, option
from separatrix_server.cli.reports import describe_state, local_time, report_outcome
from separatrix_server.cli.terminal import note, say, say_json, say_result, say_table
from separatrix_server.errors import NotPossible

if TYPE_CHECKING:
    from separatrix import Client, Job
    from separatrix.jobs import JobStatus


def jobs(
    name: Annotated[str | None, argument("[NAME]", "Only this model's.")] = None,
    *,
    state: Annotated[
        Literal["queued", "running", "succeeded", "failed", "cancelled"] | None,
        option("Only jobs in this state."),
    ] = None,
    limit: Annotated[int, option("The most jobs to list.", min=1)] = 100,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """List jobs, the newest first."""
    with connection.open() as client:
        found = [job.status for job in client.jobs(name, state=state, limit=limit + 1)]
    if len(found) > limit:
        note(f"These are the newest {limit}; --limit lists more.")
    if as_json:
        return say_json([job.to_dict() for job in found[:limit]])
    if not found:
        note("There are no jobs.")
    say_table(["job", "model", "algorithm", "state", "rows", "created"], map(_row, found[:limit]))


def _row(job: "JobStatus") -> tuple[object, ...]:
    model = job.model.ref if job.model else job.name
    return job.id, model, job.algorithm, job.state, job.rows, local_time(job.create_time)


def watch(
    job_id: JobId,
    *,
    after: Annotated[int, option("Start after this event.", min=0)] = 0,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Replay a job's events, follow it live, and show its model.

    With --json, each event is a line, and so is the model. Ctrl-C leaves the job running.
    """
    from separatrix.progress import describe_step

    with connection.open() as client:
        job = client.job(job_id)
        try:
            for step in job.iterations(after):
                if as_json:
                    say_json(step.to_dict())
                else:
                    say(f"{step.sequence:>5}  {step.seconds:6.2f}s  {describe_step(step)}")
        except KeyboardInterrupt:
            note(describe_state(job.refresh()))
            raise
        job.result()
        report_outcome(job.status, as_json)


def cancel(
    job_id: JobId,
    *,
    keep: Annotated[bool, option("Keep the model so far.", "--keep")] = False,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """End a job. One that has already ended is left as it is."""
    with connection.open() as client:
        status = client.job(job_id).cancel(keep)
    say_result(describe_state(status), status.to_dict(), as_json)


def plot(
    subject: Annotated[str, argument("JOB_OR_MODEL", "A job's id, or the model that it fitted.")],
    *,
    output: Annotated[
        Path | None, option("Default: the model's name, with .html.", "--output", "-o")
    ] = None,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Write a fit's curves and decision regions to one standalone HTML file."""
    from separatrix_server.web.dashboard.standalone import render_page

    with connection.open() as client:
        job = _job_of(client, subject)
        if not job.status.ended:
            note(f"Waiting for job {job.id} to end.")
        page = render_page(*job.recording())
    output = output or Path(f"{job.name}.html")
    with replacing(output) as draft:
        draft.write_text(page, "utf-8")
    say_result(f"Wrote {output}", {"job_id": job.id, "path": str(output)}, as_json)


def _job_of(client: "Client", subject: str) -> "Job":
    import separatrix

    with suppress(separatrix.NotFound, separatrix.InvalidArgument):
        (job := client.job(subject)).refresh()
        return job
    model = client.model(subject)
    if model.job_id is None:
        raise NotPossible(f"{model.ref} was imported, so there is no job of it to plot")
    return client.job(model.job_id)
