"""Whether the calls that one version answers would fail, or be misread, with another."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from separatrix.names import ColumnNames, listed
from separatrix.v1.data_pb2 import ColumnType
from separatrix.v1.model_pb2 import ColumnInfo, ModelVersion
from separatrix.wire.enums import enum_words
from separatrix.wire.labels import decode_labels
from separatrix_server.app.registry.usage import Usage
from separatrix_server.errors import quoted

_TYPES = enum_words(ColumnType.DESCRIPTOR)
_NUMERIC = {"number", "boolean", "ignore"}  # the types that a matrix can hold
_WORDS = {"category", "text"}  # both read any string, and more rows can turn one into the other
_LABEL_TYPES = {"i": "integers", "b": "booleans", "O": "strings"}


def _type(column: ColumnInfo) -> str:
    return _TYPES[column.type]


def _used(columns: Iterable[ColumnInfo]) -> list[ColumnInfo]:
    return [column for column in columns if _type(column) != "ignore"]


def _names(columns: Iterable[ColumnInfo]) -> list[str]:
    return [column.name for column in columns]


def _in_order(version: ModelVersion, usage: Usage) -> Sequence[ColumnInfo]:
    """The columns that a version takes the values of a row for, when they come by position."""
    used = _used(version.columns)
    return used if len(used) == usage.width else version.columns


def _refusal_of_rows(version: ModelVersion, usage: Usage) -> str:
    """Why a version would refuse rows that are sent in this way. Empty if it would not."""
    if usage.form == "names" and version.columns:
        sent = ColumnNames(usage.names)
        missing = [name for name in _names(_used(version.columns)) if not sent.matching(name)]
        return f"it needs the column {listed(missing)}, which calls do not send" if missing else ""
    columns = _in_order(version, usage)
    if (width := len(columns) or version.inputs) != usage.width:
        return f"calls send {usage.width:,} columns by position, and it takes {width:,}"
    return _not_numbers(columns) if usage.form == "matrix" else ""


def _not_numbers(columns: Sequence[ColumnInfo]) -> str:
    if others := [column.name for column in columns if _type(column) not in _NUMERIC]:
        return f"calls send numbers by position, and its column {listed(others)} is not a number"
    return ""


def _type_change(old: ColumnInfo, new: ColumnInfo, usage: Usage) -> Iterator[str]:
    types = {_type(old), _type(new)}
    if usage.form == "matrix" or "ignore" in types or types <= _WORDS:
        return
    if len(types) > 1:
        yield f"its column {quoted(new.name)} is of type {_type(new)}, and not {_type(old)}"
    elif types == {"vector"} and new.length not in (0, old.length):
        yield f"its column {quoted(new.name)} has {new.length:,} numbers, and not {old.length:,}"


def _misread_by_name(live: ModelVersion, new: ModelVersion, usage: Usage) -> Iterator[str]:
    if live.columns and not new.columns:
        yield "calls send columns by name, and it has no names, so it would take them in any order"
    known = ColumnNames(_names(live.columns))
    for column in new.columns:
        for at in known.matching(column.name)[:1]:
            yield from _type_change(live.columns[at], column, usage)


def _misread_by_position(live: ModelVersion, new: ModelVersion, usage: Usage) -> Iterator[str]:
    before, after = _in_order(live, usage), _in_order(new, usage)
    if not (before and after):  # with no names on one side, only the types can be compared
        if refusal := _not_numbers(after):
            yield refusal
        elif _not_numbers(before):
            yield "calls send columns that are not numbers, and it takes only numbers"
        return
    known = ColumnNames(_names(before))
    moved = [
        at
        for at, column in enumerate(after)
        if _type(column) != "ignore" and at not in known.matching(column.name)
    ]
    if moved:
        yield (
            "calls send columns by position, and it would read "
            f"{listed([before[at].name for at in moved])} as "
            f"{listed([after[at].name for at in moved])}"
        )
        return
    for old, column in zip(before, after, strict=True):
        yield from _type_change(old, column, usage)


def answer_type(version: ModelVersion) -> str:
    classes = decode_labels(version.classes)
    return f"classes that are {_LABEL_TYPES[classes.dtype.kind]}" if len(classes) else "numbers"


def _classes(version: ModelVersion) -> list[object]:
    return decode_labels(version.classes).tolist()


def _changed_answers(live: ModelVersion, new: ModelVersion, usage: Usage) -> Iterator[str]:
    if usage.output == "projection":
        if not new.algorithm.HasField("lda"):
            yield "calls ask for a projection, which only an lda model has"
    elif answer_type(new) != answer_type(live):
        yield f"it answers with {answer_type(new)}, and calls get {answer_type(live)}"
    elif usage.output == "probabilities":
        before, after = _classes(live), _classes(new)
        shared = set(before) & set(after)
        if not new.has_probabilities:
            yield "calls ask for probabilities, and it has none"
        elif [c for c in before if c in shared] != [c for c in after if c in shared]:
            yield (
                f"calls get probabilities in the order {quoted(before)}, and its order is "
                f"{quoted(after)}"
            )


def _is_answered(version: ModelVersion, usage: Usage) -> bool:
    return not (_refusal_of_rows(version, usage) or any(_changed_answers(version, version, usage)))


def differences(live: ModelVersion, new: ModelVersion, usages: Collection[Usage]) -> list[str]:
    """What would go wrong for these usages, as clauses in which "it" is the new version.

    A usage that the live version does not answer, since a forced change, has nothing to lose.
    """
    found: list[str] = []
    for usage in sorted(usages):
        if usage.form == "names" and not usage.names:
            usage = usage._replace(names=tuple(_names(_used(live.columns))))
        if not _is_answered(live, usage):
            continue
        misread = _misread_by_name if usage.form == "names" else _misread_by_position
        refusal = _refusal_of_rows(new, usage)
        found += [refusal] if refusal else misread(live, new, usage)
        found += _changed_answers(live, new, usage)
    return list(dict.fromkeys(found))


def differences_in_rollout(
    live: ModelVersion, new: ModelVersion, usages: Collection[Usage]
) -> Iterator[str]:
    """What else would go wrong while the two share the calls, and so one list of classes."""
    known = set(_classes(live))
    added = [label for label in _classes(new) if label not in known]
    if added and any(usage.output == "probabilities" for usage in usages):
        yield f"calls get probabilities, and all would get one more, for {quoted(added[0])}"


def notes_for_callers(
    live: ModelVersion, new: ModelVersion, usages: Collection[Usage]
) -> Iterator[str]:
    """Notes on changed classes and rules, which are ordinary, and so are told and not refused."""
    before, after = _classes(live), _classes(new)
    if before != after[: len(before)] and any(u.output == "probabilities" for u in usages):
        yield (
            f"Its classes are {quoted(after)}, and those of version {live.version} are "
            f"{quoted(before)}. Callers that pick probabilities by position have to follow that."
        )
    for option in () if new.parent_version else ("decide", "abstain"):
        if live.decisions.HasField(option) and not new.decisions.HasField(option):
            yield (
                f"Version {live.version} has a rule for `{option}`, and this one has none. A new "
                "fit inherits no rule, so give it again if the callers rely on it."
            )
