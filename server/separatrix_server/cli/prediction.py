"""The commands that predict with a model, and score it."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from separatrix_server.cli.files.options import FileOptions, LabelOptions
from separatrix_server.cli.options import Connection, Json, ModelRef, RowsFile, option
from separatrix_server.cli.reports import report_evaluation, report_gaps
from separatrix_server.cli.terminal import note, say_json
from separatrix_server.errors import InvalidInput

Rejects = Annotated[
    Path | None,
    option("Write bad rows here, with their lines and reasons, and go on.", metavar="FILE"),
]


@dataclass(frozen=True)
class AnswerOptions:
    """The columns of the output, beside `prediction`."""

    probabilities: Annotated[bool, option("Add each class's probability.", "--probabilities")] = (
        False
    )
    scores: Annotated[
        bool, option("Add each class's score, and the ambiguity flag.", "--scores")
    ] = False
    top: Annotated[
        int | None, option("Add the best N classes, with their probabilities.", min=1, metavar="N")
    ] = None
    explain: Annotated[
        bool, option("Add the main reasons, and each column's contribution.", "--explain")
    ] = False
    with_version: Annotated[bool, option("Add the version's number.", "--with-version")] = False
    carry: Annotated[
        list[str] | None, option("Copy this column. Repeatable.", metavar="COLUMN")
    ] = None
    id_column: Annotated[
        str | None,
        option(
            "Copy this column of ids, and keep the answers for `feedback`.",
            "--id",
            metavar="COLUMN",
        ),
    ] = None


def predict(
    model: ModelRef,
    file: RowsFile,
    *,
    output: Annotated[
        Path | None,
        option(".csv, .tsv, .xlsx, .parquet or .jsonl. Default: print CSV.", "--output", "-o"),
    ] = None,
    columns: AnswerOptions,
    rejects: Rejects = None,
    reading: FileOptions,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Write one row for each of a file's rows, in order, with the column `prediction`.

    separatrix predict penguins new.csv -o answers.csv --carry id --probabilities
    """
    from separatrix_server.cli.files.formats import InputFile
    from separatrix_server.cli.files.writing import writing
    from separatrix_server.cli.scoring.answers import Answers

    output = None if output == Path("-") else output
    _check_outputs(file, output, rejects)
    with connection.open() as client, writing(output, as_json) as write:
        answers = Answers(client, model, InputFile(file, reading), columns)
        version, counts = answers.version, answers.write(write, rejects)
    _report_answers(counts)
    if output:
        note(f"Wrote {counts['rows']:,} predictions of {version.ref} to {output}")
    if output and as_json:
        facts = {
            name: counts[name] for name in ("filled", "unseen", "unreadable", "rows", "rejected")
        }
        say_json({"name": version.name, "version": version.version, **facts, "path": str(output)})


def _check_outputs(file: Path, output: Path | None, rejects: Path | None) -> None:
    from separatrix_server.cli.files.writing import check_output

    for path in filter(None, (output, rejects)):
        check_output(path, file)
    if rejects == Path("-") or (output and rejects and output.resolve() == rejects.resolve()):
        raise InvalidInput("--rejects needs a file of its own")


def _report_answers(counts: Counter[str]) -> None:
    report_gaps(counts["filled"], counts["unseen"])
    if unreadable := counts["unreadable"]:
        note(f"{unreadable:,} text(s) were empty, or had no term that the model knows.")
    if ambiguous := counts["ambiguous"]:
        note(f"{ambiguous:,} row(s) are ambiguous, and have their best label; --scores marks them.")
    if unsure := counts["unsure"]:
        note(f"{unsure:,} row(s) are marked `unsure`, and have their best label.")


def evaluate(
    model: ModelRef,
    file: RowsFile,
    *,
    labelling: LabelOptions,
    rejects: Rejects = None,
    reading: FileOptions,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Score a model on labelled rows, and show its confusion matrix."""
    from separatrix_server.cli.files.formats import InputFile
    from separatrix_server.cli.files.inputs import Expectations
    from separatrix_server.cli.files.reading import LabelledReader
    from separatrix_server.cli.scoring.evaluation import evaluate_file

    _check_outputs(file, None, rejects)
    with connection.open() as client:
        version = client.model(model)
        expected = replace(Expectations.of(version), group_column=version.group_column)
        reader = LabelledReader(InputFile(file, reading), labelling, expected)
        evaluation, rejected = evaluate_file(client, version, reader, labelling, rejects)
    report_gaps(evaluation.filled, evaluation.unseen)
    if as_json:
        document = evaluation.to_dict()
        return say_json(document["metrics"] | document | {"rejected": rejected})
    report_evaluation(evaluation)
