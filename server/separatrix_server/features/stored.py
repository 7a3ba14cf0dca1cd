"""An encoder's stored settings and arrays. An imported file may hold anything."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.features.sentences.encoder import FindEncoder, find_none
from separatrix_server.numerics.arrays import Array, read_only

T = TypeVar("T")


def packed(words: Sequence[str]) -> Array:
    """Strings as an array: there can be too many for the settings."""
    return np.frombuffer(json.dumps(words, ensure_ascii=False).encode(), np.uint8)


def packed_lines(lines: Sequence[str]) -> Array:
    """As `packed`, for strings with no line break. A longer list's array starts with this one."""
    return np.frombuffer("\n".join([*lines, ""]).encode(), np.uint8)


@dataclass(frozen=True, slots=True)
class Stored:
    """One part of a stored model. It gives only what has the type and shape that is asked for."""

    settings: object
    arrays: Mapping[str, Array]
    prefix: str = ""  # of the names of this part's arrays
    find_encoder: FindEncoder = find_none
    part: str = "encoder"  # of the model, for a refusal

    def require(self, condition: object, name: str) -> None:
        if not condition:
            name = self.prefix + name
            raise InvalidInput(f"the model's {self.part} has a bad or missing {name!r}")

    def _setting(self, name: str) -> Any:
        return self.settings.get(name) if isinstance(self.settings, dict) else None

    def has(self, name: str) -> bool:
        """Whether there is such a setting or array."""
        return self._setting(name) is not None or self.prefix + name in self.arrays

    def value(self, name: str, kind: type[T]) -> T:
        value = self._setting(name)
        self.require(type(value) is kind, name)
        return value

    def choice(self, name: str, choices: tuple[object, ...]) -> Any:
        value = self._setting(name)
        self.require(any(type(value) is type(one) and value == one for one in choices), name)
        return value

    def array(self, name: str, dtype: type, length: int | None = None) -> Array:
        """A finite vector."""
        array: Any = self.arrays.get(self.prefix + name)
        self.require(
            isinstance(array, np.ndarray)
            and array.dtype == dtype
            and array.ndim == 1
            and length in (None, len(array))
            and np.isfinite(array).all(),
            name,
        )
        return read_only(np.ascontiguousarray(array))

    def positions(self, name: str, width: int) -> Array:
        """Distinct ascending int64 positions in a row of this width."""
        positions = self.array(name, np.int64)
        # Clipped, so that no difference overflows.
        steps = np.diff(positions.clip(-1, width), prepend=-1, append=width)
        self.require((steps > 0).all(), name)
        return positions

    def lines(self, name: str) -> list[str]:
        """What `packed_lines` was given."""
        return self.array(name, np.uint8).tobytes().decode(errors="replace").split("\n")[:-1]

    def words(self, name: str) -> list[str]:
        """What `packed` was given."""
        try:
            words = json.loads(self.array(name, np.uint8).tobytes().decode())
            "".join(words).encode()  # JSON can also spell numbers, and half a surrogate pair
        except (ValueError, TypeError, RecursionError):
            words = None
        self.require(isinstance(words, list), name)
        return words
