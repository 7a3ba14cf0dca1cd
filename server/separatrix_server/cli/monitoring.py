"""The commands about a live model's traffic and its true labels."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from separatrix_server.cli.files.options import FileOptions, LabelOptions
from separatrix_server.cli.options import Connection, Json, Name, argument, option
from separatrix_server.cli.terminal import note, say_result
from separatrix_server.errors import InvalidInput, quoted

if TYPE_CHECKING:
    from separatrix import Client, Model

_IDS_SHOWN, _IDS_LISTED = 5, 10_000
_DRIFTED = 4  # the exit status. The lower ones mean that the command itself failed


def monitor(
    model: Annotated[str, argument("MODEL", "name for all its versions, or name:3 or name@alias.")],
    *,
    hours: Annotated[float, option("How far to look back.")] = 24,
    check: Annotated[
        bool, option(f"Exit with {_DRIFTED} if a column or the answers have drifted.", "--check")
    ] = False,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Report a model's traffic, drift and accuracy."""
    with connection.open() as client:
        report = client.monitor(model, hours)
    say_result(str(report), report.to_dict(), as_json)
    if check and (report.drifted or (report.answer_drift and report.answer_drift.drifted)):
        raise typer.Exit(_DRIFTED)


def feedback(
    name: Name,
    file: Annotated[Path, argument("FILE", "A table with a column of ids and one of labels.")],
    *,
    id_column: Annotated[
        str, option("The column of ids, as they were predicted.", "--id", metavar="COLUMN")
    ] = "id",
    labelling: LabelOptions,
    reading: FileOptions,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Give the true labels of rows that were predicted with ids. It is safe to repeat.

    separatrix feedback churn outcomes.csv --id customer --target left
    """
    from separatrix_server.cli.files.formats import InputFile
    from separatrix_server.cli.files.inputs import Expectations
    from separatrix_server.cli.files.reading import FeedbackReader, report_skipped

    matched, count, unknown, skipped = 0, 0, list[str](), Counter[str]()
    with connection.open() as client:
        source, version = InputFile(file, reading), _current(client, name)
        reader = FeedbackReader(source, labelling, Expectations.of(version), id_column)
        for grid in reader.blocks:
            ids, labels = reader.read(grid)
            result = client.feedback(name, ids, labels)
            matched, count = matched + result.matched, count + len(ids)
            unknown += result.unknown_ids[: _IDS_LISTED - len(unknown)]
            skipped.update(grid.skipped)
    reader.check_rows(count, skipped)
    report_skipped(source.source, skipped)
    if unknown:
        examples = ", ".join(map(quoted, unknown[:_IDS_SHOWN]))
        problem = f"no kept answer, such as {examples}"
        if not matched:
            raise InvalidInput(f"all the ids have {problem}. Check --id, and predict with ids")
        note(f"{count - matched:,} id(s) have {problem}.")
    facts = {"name": name, "matched": matched, "unknown": count - matched, "unknown_ids": unknown}
    say_result(f"Joined {matched:,} of {count:,} label(s) to answers of {name}.", facts, as_json)


def _current(client: "Client", name: str) -> "Model":
    """The version whose classes say how labels are read: the live one, or else the newest."""
    from separatrix import NotFound

    try:
        return client.model(name)
    except NotFound:
        return client.versions(name)[-1]
