"""The `rollout` command."""

from typing import Annotated

from separatrix.names import name_of
from separatrix_server.cli.options import Connection, Json, argument, option
from separatrix_server.cli.terminal import say_result
from separatrix_server.errors import InvalidInput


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
    name = name_of(model)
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
