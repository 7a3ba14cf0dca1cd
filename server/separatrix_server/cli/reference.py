"""The algorithms and their parameters in words, all taken from algorithms.proto.

`python -m separatrix_server.cli.reference` prints docs/parameters.md.
"""

from dataclasses import dataclass
from typing import Any

from separatrix.wire.enums import enum_words
from separatrix.wire.params import ALGORITHMS, DEFAULT_ALGORITHM, rule_of
from separatrix_server.api.descriptors import proto_comments

_INTRODUCTION = f"""\
# Algorithms and their parameters

<!-- Generated from algorithms.proto by `python -m separatrix_server.cli.reference`. -->

Set a parameter with `params={{"c": 10}}` in Python, with `--set c=10` on the command line, or in
the algorithm's message over gRPC. The default algorithm is `{DEFAULT_ALGORITHM}`.
`separatrix algorithms NAME` prints the same as this page.
"""


@dataclass(frozen=True)
class Parameter:
    name: str
    values: str
    default: str  # empty where `meaning` says what unset means
    meaning: str
    choices: dict[str, str]  # the meaning of each word that needs one


@dataclass(frozen=True)
class Description:
    name: str
    summary: str
    parameters: list[Parameter]


def describe_algorithms() -> dict[str, Description]:
    comments = proto_comments()
    return {
        name: Description(
            name, comments[message.full_name], [_parameter(f, comments) for f in message.fields]
        )
        for name, message in ALGORITHMS.items()
    }


def _parameter(field: Any, comments: dict[str, str]) -> Parameter:
    choices = {}
    if enum := field.enum_type:
        for number, word in enum_words(enum).items():
            if meaning := comments.get(f"{enum.full_name}.{enum.values_by_number[number].name}"):
                choices[word] = meaning
    default = rule_of(field).default
    return Parameter(field.name, _values(field), default, comments[field.full_name], choices)


def _values(field: Any) -> str:
    if field.enum_type:
        return ", ".join(enum_words(field.enum_type).values())
    if field.type == field.TYPE_BOOL:
        return "true, false"
    rule: Any = rule_of(field)
    signs = {"min": ">=", "above": ">", "max": "<="}
    bounds = [f"{sign} {getattr(rule, b):g}" for b, sign in signs.items() if rule.HasField(b)]
    kind = "number" if field.type == field.TYPE_DOUBLE else "integer"
    return f"{kind if field.has_presence else f'list of {kind}s'} {' and '.join(bounds)}".strip()


def reference_page() -> str:
    lines = [_INTRODUCTION]
    for description in describe_algorithms().values():
        lines += [f"## `{description.name}`", "", description.summary, ""]
        if description.parameters:
            lines += ["| Parameter | Values | Default | Meaning |", "|---|---|---|---|"]
            lines += [*map(_table_row, description.parameters), ""]
    return "\n".join(lines)


def _table_row(parameter: Parameter) -> str:
    choices = "".join(f"<br>`{word}`: {meaning}" for word, meaning in parameter.choices.items())
    default = parameter.default and f"`{parameter.default}`"
    cells = [f"`{parameter.name}`", parameter.values, default, parameter.meaning + choices]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(reference_page(), end="")
