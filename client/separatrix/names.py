"""When two names are the same. The client, the file readers and the encoders share this rule."""

import reprlib
import unicodedata
from collections.abc import Collection, Container, Iterable, Sequence
from difflib import get_close_matches

from separatrix.wire.errors import WireError

# Full-width ASCII and the minus sign. NFKC would do this too, but it also turns 10² into 102.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: ord("-")}
_MOST_LISTED, _LONGEST_LISTED = 20, 60  # names and characters: a message stays readable


def fold_letters(text: str) -> str:
    """The same text whatever its case and the way its accents are encoded."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def normal_name(text: str) -> str:
    """What two names or categories share if they differ only in case, spaces or encoding."""
    return " ".join(fold_letters(text if text.isascii() else text.translate(_NARROW)).split())


class ColumnNames:
    """The names of a table's columns, to look others up in. An exact match comes first."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact: dict[str, list[int]] = {}
        self._alike: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._exact.setdefault(name, []).append(position)
            self._alike.setdefault(normal_name(name), []).append(position)

    def matching(self, name: str, others: Container[str] = ()) -> list[int]:
        """The position of every column that goes by this name, and is not one of `others`."""
        if exact := self._exact.get(name):
            return exact
        alike = self._alike.get(normal_name(name), ())
        return [at for at in alike if self._names[at] not in others]

    def find(self, wanted: Sequence[str], unused: Iterable[str] = ()) -> list[int]:
        """The position of each wanted column, which must be there once. Others do not matter.

        `unused` names columns that are known and not wanted, so that none stands in for another.
        """
        known = {*wanted, *unused}
        matches = [self.matching(name, known) for name in wanted]
        if missing := [name for name, match in zip(wanted, matches, strict=True) if not match]:
            raise WireError(
                f"the rows have no column named {listed(missing)}; they have {listed(self._names)}"
            )
        taken: dict[int, str] = {}
        for name, match in zip(wanted, matches, strict=True):
            if len(match) > 1:
                raise WireError(
                    f"the column name is repeated in {listed([self._names[at] for at in match])}, "
                    f"so {name!r} could be either"
                )
            if (rival := taken.setdefault(match[0], name)) != name:
                raise WireError(
                    f"the column {self._names[match[0]]!r} could be {rival!r} or {name!r}; "
                    "spell those names exactly"
                )
        return [match[0] for match in matches]


def name_of(model: str) -> str:
    """The name in a reference to a version, such as "iris:3" or "iris@canary"."""
    return model.partition(":")[0].partition("@")[0]


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    shown = ", ".join(repr(name[:_LONGEST_LISTED]) for name in names[:_MOST_LISTED])
    return shown if len(names) <= _MOST_LISTED else f"{shown} and {len(names) - _MOST_LISTED} more"


def unknown_name(what: str, name: object, known: Collection[str], advice: str = "") -> WireError:
    """The refusal of a name that is not one of the `known`, such as that of a parameter."""
    close = get_close_matches(str(name).lower(), known, 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    choices = ", ".join(known) or "none"
    return WireError(f"there is no {what} {reprlib.repr(name)}.{hint}{advice} Known: {choices}")
