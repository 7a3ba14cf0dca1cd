"""Reads JSON, a long text in pieces, since the reader holds the GIL for as long as it works.

A scan finds the brackets and commas outside strings, as simdjson's first stage does. A long list or
object is then cut at its own commas. Every byte still goes through the reader, which alone judges.
"""

from collections.abc import Callable
from typing import Any

import jiter
import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import blocks

_MOST_DEPTH = 200  # the reader's own limit
_COMMA, _QUOTE = b',"'
_IS_MARK = np.isin(np.arange(256), [*b'[]{},"'])
_STEPS = np.isin(np.arange(256), [*b"[{"]).astype(np.int8) - np.isin(np.arange(256), [*b"]}"])


def load(text: bytes) -> Any:
    """Repeated keys, NaN, lone surrogates and deep nesting are each a ValueError."""
    # A cache of all strings would keep some of the callers' values for as long as the process.
    return jiter.from_json(text, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")


def _marks(text: bytes, block_bytes: int) -> tuple[Array, Array]:
    """Where each bracket and comma outside the strings is, and the depth just after it."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes, places, depths = np.frombuffer(text, np.uint8), [], []
    quotes = depth = 0
    for block in blocks(len(codes), block_bytes):
        found = np.flatnonzero(_IS_MARK.take(codes[block])) + block.start
        is_quote = codes[found] == _QUOTE
        found = found[~is_quote & ((quotes + np.cumsum(is_quote)) % 2 == 0)]
        quotes += int(np.count_nonzero(is_quote))
        after = depth + np.cumsum(_STEPS[codes[found]])
        if after.min(initial=0) < 0 or after.max(initial=0) > _MOST_DEPTH:
            raise ValueError(f"its brackets do not match, or are over {_MOST_DEPTH} deep")
        depth = after[-1] if len(after) else depth
        places.append(found.astype(np.int32))
        depths.append(after.astype(np.uint8))
    if depth or quotes % 2:
        raise ValueError("it is cut short, or its brackets or quotes do not match")
    return np.concatenate(places), np.concatenate(depths)


class _Pieces:
    def __init__(self, text: bytes, piece_bytes: int, before_each: Callable[[], None]) -> None:
        self._text, self._piece_bytes, self._before_each = text, piece_bytes, before_each
        self._places, self._depths = _marks(text, piece_bytes)
        self._is_comma = np.frombuffer(text, np.uint8)[self._places] == _COMMA

    def whole(self) -> Any:
        if len(self._places) < 2:
            return load(self._text)
        self._load(self._around(0, len(self._places) - 1, 0, len(self._text)), 0)
        return self._container(0, len(self._places) - 1)

    def _load(self, piece: bytes, start: int) -> Any:
        self._before_each()
        try:
            return load(piece)
        except ValueError as error:
            raise ValueError(f"{error}, counted from byte {start:,}") from None

    def _around(self, first: int, last: int, start: int, stop: int) -> bytes:
        """The text from start to stop, with an empty list for what is between two marks."""
        text, places = self._text, self._places
        return b"%s[]%s" % (text[start : places[first]], text[places[last] + 1 : stop])

    def _container(self, first: int, last: int) -> Any:
        """The list or the object whose brackets are these two marks."""
        text, inner = self._text, slice(first + 1, last)
        own = self._is_comma[inner] & (self._depths[inner] == self._depths[first])
        cuts = np.concatenate([[first], first + 1 + np.flatnonzero(own), [last]])
        places = self._places[cuts].astype(np.int64)
        brackets = b"%c%%s%c" % (text[places[0]], text[places[-1]])
        whole, at = self._load(brackets % b"", places[0]), 0
        while at < len(cuts) - 1:
            end = max(at + 1, int(np.searchsorted(places, places[at] + self._piece_bytes)) - 1)
            start, stop = places[at] + 1, places[end]
            if stop - start > self._piece_bytes and cuts[end] - cuts[at] > 2:  # one long container
                marks = cuts[at] + 1, cuts[end] - 1
                part = self._load(brackets % self._around(*marks, start, stop), start - 1)
                part[0 if type(part) is list else next(iter(part))] = self._container(*marks)
            else:
                part = self._load(brackets % text[start:stop], start - 1)
            if not part and len(cuts) > 2:
                raise ValueError(f"expected a value at byte {start:,}")
            _extend(whole, part)
            at = end
        return whole


def _extend(whole: Any, part: Any) -> None:
    if type(whole) is list:
        return whole.extend(part)
    if repeated := whole.keys() & part.keys():
        raise ValueError(f'duplicate key "{min(repeated)}"')
    return whole.update(part)


def load_in_pieces(text: bytes, piece_bytes: int, before_each: Callable[[], None]) -> Any:
    """As `load`. `before_each` may wait, or raise to stop."""
    return _Pieces(text, piece_bytes, before_each).whole()
