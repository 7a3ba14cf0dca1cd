"""The `feedback` and `rollout` commands."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from separatrix_server.cli.files.options import FileOptions, LabelOptions
from separatrix_server.cli.options import Connection, Json, Name, argument, option
from separatrix_server.cli.terminal import note, say_result
from separatrix_server.errors import InvalidInput, quoted

if TYPE_CHECKING:
    from separatrix import Client, Model

_IDS_SHOWN, _IDS_LISTED = 5, 10_000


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


def _parse_share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InvalidInput(f"--share takes a number such as 0.1 or 10%, not {text!r}") from None


def rollout(
    model: Annotated[str, argument("MODEL", "name:3 to try that version, or name.")],
    *,
    share: Annotated[
        str | None, option("Let it answer this share of the calls: 0.1, or 10%.", metavar="NUMBER")
    ] = None,
    shadow: Annotated[bool, option("Let it answer every call, for nobody.", "--shadow")] = False,
    end: Annotated[bool, option("Give all calls back to the live version.", "--end")] = False,
    expected_version: Annotated[
        int | None, option("Act only if this version is live.", min=0)
    ] = None,
    expected_candidate: Annotated[
        int | None, option("Act only if this version is the candidate now (0: none is).", min=0)
    ] = None,
    force: Annotated[
        bool, option("Even if recent calls to the model would fail or be misread.", "--force")
    ] = False,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Try a version beside the live one. With no option, show how the two compare.

    separatrix rollout churn:3 --share 10%
    """
    name = model.partition(":")[0].partition("@")[0]
    if (share is not None) + shadow + end > 1:
        raise InvalidInput("give only one of --share, --shadow and --end")
    with connection.open() as client:
        if end:
            move = client.end_rollout(
                name, expected_version=expected_version, expected_candidate=expected_candidate
            )
            ended = f"Ended the rollout of {name}:{move.from_version}."
            sentence = ended if move.from_version else f"{name} had no rollout."
            return say_result(sentence, move.to_dict(), as_json)
        if share is not None or shadow:
            part = None if share is None else _parse_share(share)
            state = client.rollout(
                model,
                share=part,
                shadow=shadow,
                expected_version=expected_version,
                expected_candidate=expected_candidate,
                force=force,
            )
            role = "shadows" if shadow else f"takes {100 * state.share:g}% of the calls to"
            sentence = f"{name}:{state.candidate_version} now {role} {name}:{state.live_version}."
            return say_result(sentence, state.to_dict(), as_json)
        found = client.monitor(name).rollout
    idle = f"{name} has no rollout. Start one with --share or --shadow."
    say_result(str(found or idle), found and found.to_dict(), as_json)
