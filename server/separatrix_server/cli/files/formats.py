"""Which reader a file takes. Those with a library of their own are imported on use."""

import re
import shutil
import sys
import weakref
from collections.abc import Collection
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from separatrix_server.cli.files.arff import read_arff
from separatrix_server.cli.files.blocks import BLOCK_BYTES, Blocks
from separatrix_server.cli.files.delimited.table import read_delimited
from separatrix_server.cli.files.options import FileOptions, Format
from separatrix_server.cli.files.records import read_records
from separatrix_server.cli.files.text import COMPRESSIONS, TextFile
from separatrix_server.errors import InvalidInput

STANDARD_INPUT = Path("-")
_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "xlsx": (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"),
    "parquet": (".parquet", ".pq"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "arff": (".arff",),
}
_PARQUET_START = b"PAR1\x15"  # with the first byte of a header, as PAR1 may name a CSV's column
# How text in each format begins, after any comments. A LIBSVM row may have no features.
_BEGINNINGS: dict[Format, re.Pattern[str]] = {
    "arff": re.compile(r"(?:\s|%.*)*+@relation\s", re.IGNORECASE),
    "libsvm": re.compile(
        r"(?:\s|#.*|[-+]?[\d.]+[ \t]*[\r\n])*+"
        r"(?:[-+]?[\d.]+|\d+:[-+\d.eE]+)"
        r"(?:[ \t]+(?:\d+|qid):[-+]?[\d.][-+\d.eE]*)++[ \t]*(?:[\r\n#]|\Z)"
    ),
    "jsonl": re.compile(r'\s*+(?:\[\s*+)?\{\s*+"[^"]*+"\s*+:'),
}


def suffix_of(path: Path) -> str:
    """The suffix that names the format: ".csv" for ROWS.CSV.gz."""
    compressed = path.suffix.lower() in COMPRESSIONS
    return (Path(path.stem) if compressed else path).suffix.lower()


def format_of(path: Path) -> Format:
    """The format that a name shows."""
    suffix = suffix_of(path)
    return next((name for name in _SUFFIXES if suffix in _SUFFIXES[name]), "csv")


class InputFile:
    """A file of rows, a folder of Parquet files, or "-" for standard input."""

    def __init__(self, path: Path, options: FileOptions, whole: bool = False) -> None:
        """With `whole`, it is read as one block."""
        self.source = "standard input" if path == STANDARD_INPUT else str(path)
        self.options, self._block_bytes = options, None if whole else BLOCK_BYTES
        self._path = path if path != STANDARD_INPUT and not _is_pipe(path) else self._copy(path)
        self._text = TextFile(self._path, self.source, options.encoding, self._block_bytes)

    def _copy(self, pipe: Path) -> Path:
        """A copy that lasts as long as this object, since a pipe cannot be read twice."""
        self._folder = TemporaryDirectory(prefix="separatrix-")
        weakref.finalize(self, self._folder.cleanup)
        copy = Path(self._folder.name, pipe.name)
        opened = nullcontext(sys.stdin.buffer) if pipe == STANDARD_INPUT else pipe.open("rb")
        with opened as file, copy.open("wb") as target:
            shutil.copyfileobj(file, target)
        return copy

    @cached_property
    def format(self) -> Format:
        """The format that is given, or else that which the name or the beginning shows."""
        options, named = self.options, "parquet" if self._path.is_dir() else format_of(self._path)
        if options.format or named != "csv" or options.separator or options.sheet:
            return options.format or named
        with self._path.open("rb") as file:
            if file.read(len(_PARQUET_START)) == _PARQUET_START:
                return "parquet"
        opening = self._text.opening.data.decode()
        return next((name for name, start in _BEGINNINGS.items() if start.match(opening)), "csv")

    def blocks(self, expected: Collection[str]) -> Blocks:
        """The file's rows. The `expected` names help to find the header."""
        path, source, options, text = self._path, self.source, self.options, self._text
        match self.format:
            case "xlsx":
                from separatrix_server.cli.files.workbook import read_workbook

                return read_workbook(path, source, options, expected)
            case _ if options.sheet is not None:
                raise InvalidInput(f"--sheet is for workbooks, and {source} is not one")
            case "parquet":
                from separatrix_server.cli.files.parquet import read_parquet

                return read_parquet(path, source, self._block_bytes)
            case "libsvm":
                from separatrix_server.cli.files.libsvm import read_libsvm

                return read_libsvm(text)
            case "jsonl":
                return read_records(text, [*expected, *(options.ignore or ())])
            case "arff":
                return Blocks.of(lambda: [read_arff(source, text.whole())])
        return read_delimited(text, options, expected)


def _is_pipe(path: Path) -> bool:
    return path.exists() and not (path.is_file() or path.is_dir())
