"""Enum values as lower-case strings, both ways: STOP_REASON_NO_PROGRESS is "no_progress"."""

import reprlib
from functools import cache
from typing import Any

from separatrix.wire.errors import WireError


@cache
def enum_words(descriptor: Any) -> dict[int, str]:
    """The word of each value of an enum, such as `StopReason.DESCRIPTOR`, except UNSPECIFIED."""
    prefix = descriptor.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return {v.number: v.name.removeprefix(prefix).lower() for v in descriptor.values if v.number}


def enum_word(descriptor: Any, number: int) -> str:
    """The word for a value; empty if it is unspecified or unknown."""
    return enum_words(descriptor).get(number, "")


def enum_number(descriptor: Any, word: object, what: str) -> Any:
    words = enum_words(descriptor)
    for number, known in words.items():
        if isinstance(word, str) and word.strip().lower() == known:
            return number
    raise WireError(f"{what} must be one of {', '.join(words.values())}, not {reprlib.repr(word)}")
