"""A file's bytes as UTF-8, in chunks of whole lines."""

import bz2
import codecs
import gzip
import logging
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from separatrix_server.cli.files.blocks import once
from separatrix_server.cli.terminal import note
from separatrix_server.errors import InvalidInput

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
LINE_ENDS = b"\r\n\x1a"  # Ctrl-Z is the end-of-file mark of DOS
_OPENING_BYTES = 1 << 18  # which are kept, as they are looked at many times. A round figure
# The blocks of a wide table are larger, since each column of each has a cost. Round figures.
_LEAST_LINES, _MOST_GROWTH = 1_000, 2
_SHOWN_CHARACTERS = 40  # before a damaged byte, by which to search for it
# Statistical detectors take some valid UTF-8 tables for Windows-1252, and short ones in that for
# Urdu, so only these are tried, in this order.
_ENCODINGS = ("utf-8", "windows-1252")

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of what is refused here


class Chunk(NamedTuple):
    data: bytes
    progress: float  # the share of the file that has been read
    is_last: bool


def opener_of(path: Path) -> Callable[..., Any]:
    """`open`, or its like for the compression that the name shows."""
    return COMPRESSIONS.get(path.suffix.lower(), open)


def count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in data:
        ends[:-1] |= (codes[:-1] == ord("\r")) & ~ends[1:]
    return int(np.count_nonzero(ends[:-1])) + bool(data)


class TextFile:
    """A text file, which messages call `source`. With no `block_bytes`, it is all one chunk."""

    def __init__(
        self, path: Path, source: str, encoding: str | None, block_bytes: int | None
    ) -> None:
        self.path, self.source, self.block_bytes = path, source, block_bytes
        self.note = cache(note)  # however often the file is read
        self._given, self._encoding = encoding, once(self._find_encoding)

    @cached_property
    def opening(self) -> Chunk:
        """The first lines, whatever the size of a block."""
        chunk = next(self._chunks(_OPENING_BYTES))
        if b"\0" in chunk.data[:8]:  # as many a binary format begins
            raise self._not_text("it begins with a NUL")
        return chunk

    def chunks(self) -> Iterator[Chunk]:
        """One or more chunks. Only the last can end with the file's closing run of line ends."""
        if self.opening.is_last and len(self.opening.data) < (self.block_bytes or _OPENING_BYTES):
            return iter([self.opening])
        if not (size := self.block_bytes):
            return self._chunks(-1)
        line_bytes = len(self.opening.data) // max(1, count_lines(self.opening.data))
        return self._chunks(min(max(size, _LEAST_LINES * line_bytes), _MOST_GROWTH * size))

    def from_opening(self) -> Iterator[Chunk]:
        """As `chunks`, for a reader that will seldom go past the opening."""
        yield self.opening
        if not self.opening.is_last:
            rest = self._chunks(_OPENING_BYTES)
            next(rest)
            yield from rest

    def whole(self) -> str:
        return "".join(chunk.data.decode() for chunk in self.chunks())

    def _chunks(self, size: int) -> Iterator[Chunk]:
        pieces = self._in_utf8(size)
        unfinished: list[bytes] = []
        piece, progress = next(pieces, (b"", 1.0))
        for following in pieces:
            end = len(piece)
            while end and piece[end - 1] in LINE_ENDS:
                end -= 1
            cut = piece.rfind(b"\n", 0, end) + 1
            if cut := piece.rfind(b"\r", cut, end) + 1 or cut:
                yield Chunk(b"".join([*unfinished, memoryview(piece)[:cut]]), progress, False)
                unfinished.clear()
            unfinished.append(piece[cut:])
            piece, progress = following
        yield Chunk(b"".join([*unfinished, piece]), 1.0, True)

    def _in_utf8(self, size: int) -> Iterator[tuple[bytes, float]]:
        """The pieces in UTF-8. The encoding is looked for only once a byte is not ASCII."""
        decoder, is_start = None, True
        try:
            for piece, progress in self._pieces(size):
                if self._given or not piece.isascii() or decoder:
                    decoder = decoder or codecs.getincrementaldecoder(self._encoding())()
                    piece = decoder.decode(piece).encode()
                yield piece.removeprefix(codecs.BOM_UTF8) if is_start else piece, progress
                is_start = False
            if decoder:
                decoder.decode(b"", True)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(self._encoding(), "replace")
            place = f" after {before[-_SHOWN_CHARACTERS:]!r}" if before else ""
            raise self._not_text(f"{self._encoding()} has no character for a byte{place}") from None
        except (UnicodeError, LookupError) as error:
            raise self._not_text(str(error)) from None

    def _pieces(self, size: int) -> Iterator[tuple[bytes, float]]:
        total, unpack = self.path.stat().st_size, COMPRESSIONS.get(self.path.suffix.lower())
        with self.path.open("rb") as raw, unpack(raw) if unpack else nullcontext(raw) as file:
            try:
                while piece := file.read(size):
                    yield piece, raw.tell() / max(1, total)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise InvalidInput(
                    f"{self.source} is not a whole {self.path.suffix} file: {error}"
                ) from None

    def _find_encoding(self) -> str:
        """The encoding of the byte-order mark, or as given, or of the first non-ASCII line.

        One line decides, so that a damaged byte further on is refused and does not garble the rest.
        """
        from bs4.dammit import UnicodeDammit

        with opener_of(self.path)(self.path, "rb") as file:
            line = file.read(4) if self._given else next(filterfalse(bytes.isascii, file))
        found = UnicodeDammit(line, user_encodings=_ENCODINGS)
        if named := found.detector.sniffed_encoding or self._given:
            "a".encode(named)  # which refuses the codecs that are not for text
            return named
        if found.original_encoding not in _ENCODINGS or found.contains_replacement_characters:
            raise self._not_text(f"the line {line[:_SHOWN_CHARACTERS]!r} is in none of them")
        if found.original_encoding != "utf-8":
            note(f"Read {self.source} as Windows-1252; --encoding names another.")
        return found.original_encoding

    def _not_text(self, why: str) -> InvalidInput:
        expected = self._given or "UTF-8, UTF-16 or Windows-1252"
        return InvalidInput(
            f"{self.source} is not text in {expected}: {why}. "
            "Name its encoding with --encoding or its format with --format, or unpack an archive."
        )
