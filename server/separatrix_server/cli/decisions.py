"""The options `--decide` and `--abstain`, and the command that revises a version with them."""

import json
from typing import Annotated, Any, Literal

from separatrix_server.cli.options import Connection, Force, Json, ModelRef, option
from separatrix_server.cli.reports import report_model, standing
from separatrix_server.cli.terminal import say, say_json
from separatrix_server.errors import InvalidInput

Decide = Annotated[
    str | None,
    option(
        'recall=0.8, precision=0.9, threshold=0.3, or costs={"TRUE": {"ANSWERED": 10}} as JSON.',
        panel="Decisions",
        metavar="RULE",
    ),
]
Abstain = Annotated[
    str | None,
    option("Flag unsure rows: accuracy=0.97, or below=0.6.", panel="Decisions", metavar="RULE"),
]


def parse_rule(text: str | None, flag: str) -> dict[str, Any] | None:
    """The client's argument for KIND=VALUE, or for "none"."""
    if text is None:
        return None
    if text.strip().lower() == "none":
        return {}
    kind, _, value = text.partition("=")
    try:
        return {kind.strip(): json.loads(value) if "{" in value else float(value)}
    except ValueError:
        example = "recall=0.8" if flag == "--decide" else "accuracy=0.97"
        raise InvalidInput(f"{flag} takes a rule such as {example}, not {text!r}") from None


def revise(
    model: ModelRef,
    *,
    decide: Decide = None,
    abstain: Abstain = None,
    calibrate: Annotated[
        bool | None,
        option("Add or remove calibration.", "--calibrate/--no-calibrate", panel="Decisions"),
    ] = None,
    positive: Annotated[
        str | None, option("The positive class of two.", panel="Decisions", metavar="CLASS")
    ] = None,
    promote: Annotated[
        Literal["if_safe", "always", "never"] | None,
        option("Go live if_safe (the default), always or never.", metavar="WHEN"),
    ] = None,
    force: Force = False,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Give a version other rules, as its next version, with no new fit. `none` removes a rule.

    separatrix revise credit --decide recall=0.9 --abstain none
    """
    from separatrix_server.cli.files.labels import as_label

    rules = parse_rule(decide, "--decide"), parse_rule(abstain, "--abstain")
    with connection.open() as client:
        label: Any = positive
        if positive is not None and (classes := client.model(model).classes):
            label = as_label(positive, type(classes[0]))
        child = client.revise(
            model,
            decide=rules[0],
            abstain=rules[1],
            calibrate=calibrate,
            positive=positive if label is None else label,
            promote=promote,
            force=force,
        )
    if as_json:
        return say_json(child.to_dict() | {"promoted": child.live})
    report_model(child)
    if not child.live:
        held_back = "" if child.aliases or promote == "never" else "its parent is not"
        say(f"\nIt {standing(child, held_back)}")
