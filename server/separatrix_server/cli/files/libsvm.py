"""LIBSVM text: a label, then index:value pairs, on each line."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from separatrix_server.cli.files.cells import Cells
from separatrix_server.cli.files.options import FileOptions
from separatrix_server.cli.files.text import read_text
from separatrix_server.cli.terminal import note
from separatrix_server.errors import InvalidInput

_PAIR = r"^\d{1,9}:[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def read_libsvm(path: Path, options: FileOptions, width: int | None) -> tuple[csr_array, Cells]:
    """The matrix, `width` wide if that is given, and the labels as cells."""
    lines, words = _words(path, options.encoding)
    tokens, rows = words.flatten(), pc.list_parent_indices(words).to_numpy()
    is_pair = pc.match_substring_regex(tokens, _PAIR).to_numpy(zero_copy_only=False)
    is_first = np.diff(rows, prepend=-1) > 0
    if len(others := np.flatnonzero(~is_pair & ~is_first)):
        wrong = ~pc.starts_with(tokens.take(others), "qid:").to_numpy(zero_copy_only=False)
        if wrong.any():
            at = others[wrong.argmax()]
            raise InvalidInput(
                f"{path}, line {lines[rows[at]]}: {tokens[at].as_py()!r} is not index:value"
            )
    labels = pc.if_else(is_pair[is_first], None, tokens.filter(is_first))
    cells = Cells(str(path), ("label",), (pa.chunked_array([labels]),), lines)
    halves = pc.split_pattern(tokens.filter(is_pair), ":")
    indices = pc.list_element(halves, 0).cast(pa.int32()).to_numpy()
    values = pc.list_element(halves, 1).cast(pa.float64()).to_numpy()
    rows = rows[is_pair]
    indices = indices - _first_index(indices, options.first_index, width, path)
    if width is None:
        width = int(indices.max(initial=0)) + 1
    elif not (known := indices < width).all():
        note(f"{path}: {(~known).sum()} value(s) lie beyond the model's {width} features.")
        rows, indices, values = rows[known], indices[known], values[known]
    return csr_array((values, (rows, indices)), shape=(len(lines), width)), cells


def _words(path: Path, encoding: str | None) -> tuple[NDArray[np.int64], pa.Array]:
    """The numbers of the lines that hold a row, and the words of each."""
    text = pa.array([read_text(path, encoding)], pa.large_string())
    lines = pc.split_pattern_regex(text, r"\r\n|\r|\n").flatten()
    lines = pc.utf8_trim_whitespace(pc.list_element(pc.split_pattern(lines, "#"), 0))
    used = np.flatnonzero(pc.binary_length(lines).to_numpy())
    if not len(used):
        raise InvalidInput(f"{path} is empty")
    return used + 1, pc.ascii_split_whitespace(lines.take(used))


def _first_index(
    indices: NDArray[np.int32], given: int | None, width: int | None, path: Path
) -> int:
    """0 unless told: a guess from the numbers that a file happens to use differs between files."""
    has_zero = bool((indices == 0).any())
    if has_zero and given == 1:
        raise InvalidInput(f"{path} has a feature numbered 0, but --first-index is 1")
    if given is None and not has_zero and width and indices.max(initial=0) == width:
        raise InvalidInput(
            f"{path} has a feature numbered {width}, and the model's end at {width - 1}. Pass "
            "--first-index 1 if the file's 1 is the model's first column, or else --first-index 0."
        )
    return given or 0
