"""The commands about versions and their aliases."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from separatrix.names import name_of
from separatrix_server.cli.options import Connection, Force, Json, ModelRef, Name, argument, option
from separatrix_server.cli.reports import local_time, report_model
from separatrix_server.cli.terminal import (
    figure,
    note,
    say,
    say_json,
    say_result,
    say_table,
    visible,
)
from separatrix_server.errors import InvalidInput

if TYPE_CHECKING:
    from separatrix import Model
    from separatrix.results import Move

_FEATURES_SHOWN = 20
Expected = Annotated[
    int | None, option("Move only if it is now at this version (0: at none).", min=0)
]


def models(
    name: Annotated[str | None, argument("[NAME]", "List this model's versions.")] = None,
    *,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """List the models, or one model's versions."""
    with connection.open() as client:
        if name is None:
            summaries = client.models()
            versions = [summary.current for summary in summaries]
        else:
            versions = client.versions(name)
    if as_json:
        return say_json([item.to_dict() for item in (summaries if name is None else versions)])
    if not versions:
        note("There are no models yet. Fit one with: separatrix train NAME FILE --target COLUMN")
    say_table(
        ["model", "version", "aliases", "algorithm", "rows", "validation", "created"],
        map(_row, versions),
    )


def _row(model: "Model") -> tuple[object, ...]:
    scored = (name for name in (model.metric, "accuracy") if f"validation_{name}" in model.metrics)
    name = next(scored, None)
    score = f"{name} {figure(model.metrics[f'validation_{name}'])}" if name else ""
    aliases, created = ",".join(model.aliases), local_time(model.create_time)
    return model.name, model.version, aliases, model.algorithm, model.rows, score, created


def show(
    model: ModelRef,
    *,
    weights: Annotated[
        bool, option("Add a linear model's heaviest features.", "--weights")
    ] = False,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Describe one version: its parameters, columns, metrics and notes."""
    with connection.open() as client:
        version = client.model(model)
    by_feature = version.feature_weights() if weights else {}
    if as_json:
        return say_json(version.to_dict() | ({"weights": by_feature} if weights else {}))
    report_model(version)
    rows: list[Any] = [
        (name, *(w if isinstance(w, list) else [w])) for name, w in by_feature.items()
    ]
    if rows:
        say("\nThe heaviest features, with a weight for each plane")
        say_table(None, sorted(rows, key=lambda row: -max(map(abs, row[1:])))[:_FEATURES_SHOWN])


def importances(model: ModelRef, connection: Connection, as_json: Json = False) -> None:
    """Show each column's share of what moves a model's answers, the greatest first."""
    with connection.open() as client:
        shares = client.importances(model)
    if as_json:
        return say_json(shares)
    rows = [[str(column), f"{share:.1%}"] for column, share in shares.items()]
    say_table(["column", "importance"], rows)


def _cause(move: "Move") -> str:
    return "shadow" if move.shadow else f"share {move.share:g}" if move.share else move.cause


def history(name: Name, connection: Connection, as_json: Json = False) -> None:
    """List the moves of a model's aliases and rollouts, the newest first."""
    with connection.open() as client:
        moves = client.history(name)
    if as_json:
        return say_json([move.to_dict() for move in moves])
    say_table(
        ["time", "alias", "from", "to", "cause"],
        [
            (local_time(m.time), m.alias, m.from_version or "", m.to_version or "", _cause(m))
            for m in moves
        ],
    )


def promote(
    model: ModelRef,
    *,
    expected_version: Expected = None,
    force: Force = False,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Make a version the live one."""
    with connection.open() as client:
        version = client.promote(model, expected_version=expected_version, force=force)
    _report_move(version, "live", as_json)


def rollback(
    name: Name, *, expected_version: Expected = None, connection: Connection, as_json: Json = False
) -> None:
    """Return to the version that was live before this one."""
    with connection.open() as client:
        _report_move(client.rollback(name, expected_version=expected_version), "live", as_json)


def alias(
    model: ModelRef,
    alias: Annotated[str, argument("ALIAS", "Such as canary.")],
    *,
    remove: Annotated[bool, option("Remove the alias instead.", "--remove")] = False,
    expected_version: Expected = None,
    force: Force = False,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Point an alias at a version, which is then also name@alias."""
    if remove and expected_version is not None:
        raise InvalidInput("--remove cannot be made conditional with --expected-version")
    with connection.open() as client:
        if not remove:
            version = client.set_alias(model, alias, expected_version=expected_version, force=force)
            return _report_move(version, f"{version.name}@{alias}", as_json)
        move = client.delete_alias(model, alias)
    say_result(f"Removed {move.name}@{move.alias}.", move.to_dict(), as_json)


def _report_move(version: "Model", role: str, as_json: bool) -> None:
    say_result(f"{version.ref} is now {role}.", version.to_dict(), as_json)


def delete(
    model: Annotated[str, argument("MODEL", "name:3 for one version, name for all of them.")],
    *,
    yes: Annotated[bool, option("Do not ask on a terminal.", "--yes", "-y")] = False,
    connection: Connection,
    as_json: Json = False,
) -> None:
    """Delete a version, or a model with all its versions."""
    if not yes and ":" not in model and sys.stdin.isatty():
        typer.confirm(visible(f"Delete every version of {model}?"), abort=True, err=True)
    with connection.open() as client:
        versions = client.delete(model)
    name = name_of(model)
    sentence = f"Deleted version(s) {', '.join(map(str, versions))} of {name}."
    say_result(sentence, {"name": name, "versions": versions}, as_json)
