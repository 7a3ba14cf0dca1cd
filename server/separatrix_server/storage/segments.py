"""Segments: immutable files of one version's answers, sorted by the keys of their ids.

A file has the first key of each block of records, and then the records. It is read with plain
reads, because on a shared volume a mapped file that another replica removes ends the process.
"""

import logging
import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from separatrix_server.logs import log
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.hashing import common_keys, key_order
from separatrix_server.storage.directory import new_id, private, remove

AMBIGUOUS, UNSURE, FLAGS_UNSURE, SHADOW = 1, 2, 4, 8  # the third: the row could have been unsure
_BLOCK_ROWS = 512  # a round figure: it trades the size of the index against that of one read
_KEY = np.dtype("<u8")


@lru_cache(maxsize=256)
def record_type(classes: int, labelled: bool) -> np.dtype[Any]:
    """The type of one answer. A regression has 0 classes, and a label adds fields at the end."""
    fields: list[Any] = [
        ("key", _KEY),
        ("time", "<f8"),  # of the answer
        ("label", np.min_scalar_type(classes).newbyteorder("<") if classes else "<f8"),
        ("flags", "u1"),
        # Probabilities, if the version has any. float32 would make ties that change an AUC.
        ("scores", "<f8", (classes,)),
    ]
    # A true class indexes the version's classes, followed by its other labels.
    feedback = [("truth", "<i4" if classes else "<f8"), ("label_time", "<f8")]
    return np.dtype(fields + feedback * labelled)


class Segment(NamedTuple):
    file: str
    name: str
    version: int
    classes: int
    labelled: bool  # its answers have had feedback
    rows: int
    size: int
    oldest: float  # the times of its answers
    newest: float

    @property
    def dtype(self) -> np.dtype[Any]:
        return record_type(self.classes, self.labelled)


def _opaque(records: Array) -> Array:
    """numpy copies a structured array field by field, and this view a record at a time."""
    return records.view(f"V{records.itemsize}")


def set_scores(records: Array, scores: Array) -> None:
    """Copy scores in a row at a time, which for a few classes is far quicker than one by one."""
    row = f"V{8 * scores.shape[1]}"
    records["scores"].view(row)[:] = np.ascontiguousarray(scores, "<f8").view(row)


def with_room_for_labels(records: Array) -> Array:
    labelled = np.zeros(len(records), record_type(records["scores"].shape[1], labelled=True))
    starts = np.ndarray(len(records), f"V{records.itemsize}", labelled, 0, labelled.strides)
    starts[:] = _opaque(records)
    return labelled


def take(records: Array, rows: Array) -> Array:
    return _opaque(records).take(rows).view(records.dtype)


def join(parts: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([_opaque(part) for part in (np.empty(0, dtype), *parts)]).view(dtype)


def latest_rows(keys: Array, times: Array) -> Array:
    """In the order of the keys, the row of each that has the latest time, or else comes last."""
    order = key_order(keys)
    in_order = keys[order]
    if (differs := in_order[1:] != in_order[:-1]).all():
        return order
    is_first, times = np.append(True, differs), times[order]
    starts = np.flatnonzero(is_first)
    is_latest = times == np.maximum.reduceat(times, starts)[np.cumsum(is_first) - 1]
    latest: Array = np.maximum.reduceat(np.where(is_latest, order, -1), starts)
    return latest


def _recency(records: Array) -> Array:
    """The times that decide which of an id's records is the latest."""
    return records["label_time" if "label_time" in (records.dtype.names or ()) else "time"]


def latest(records: Array) -> Array:
    """The last answer to each id, or its last label, sorted by key."""
    return take(records, latest_rows(np.ascontiguousarray(records["key"]), _recency(records)))


def superseded(records: Array, others: Array) -> Array:
    """Which records have a later one among the others. Both are as `latest` gives them."""
    here, there = common_keys(*(np.ascontiguousarray(each["key"]) for each in (records, others)))
    found = np.zeros(len(records), bool)
    found[here] = _recency(records)[here] < _recency(others)[there]
    return found


def write_segment(folder: Path, name: str, version: int, records: Array) -> Segment:
    """`records` are as `latest` gives them. The file is on disk, but its folder is not synced."""
    path, times = folder / new_id(), records["time"]
    try:
        with open(path, "wb", opener=private) as file:
            file.write(records["key"][::_BLOCK_ROWS].tobytes())
            file.write(records.view(np.uint8).data)
            file.flush()
            os.fsync(file.fileno())
            size = file.tell()
    except BaseException:
        remove(path)
        raise
    classes, labelled = records["scores"].shape[1], "truth" in (records.dtype.names or ())
    span = float(times.min()), float(times.max())
    return Segment(path.name, name, version, classes, labelled, len(records), size, *span)


def _read_blocks(folder: Path, segment: Segment, choose: Callable[[Array], Array]) -> Array:
    """The blocks that `choose` marks, given their first keys. A file that is gone has none."""
    dtype, blocks = segment.dtype, -(-segment.rows // _BLOCK_ROWS)
    try:
        with (folder / segment.file).open("rb") as file:
            if os.fstat(file.fileno()).st_size != segment.size:
                log("a file of answers is damaged", logging.WARNING, file=segment.file)
                return np.empty(0, dtype)
            chosen = np.zeros(blocks + 2, bool)
            chosen[1:-1] = choose(np.frombuffer(file.read(blocks * _KEY.itemsize), _KEY))
            edges = np.minimum(
                np.flatnonzero(chosen[1:] != chosen[:-1]) * _BLOCK_ROWS, segment.rows
            )
            runs = (edges * dtype.itemsize).reshape(-1, 2).tolist()
            found = np.empty(sum(stop - start for start, stop in runs), np.uint8)
            done = 0
            for start, stop in runs:
                file.seek(blocks * _KEY.itemsize + start)
                done += file.readinto(found[done : done + stop - start].data)
            return found.view(dtype)
    except FileNotFoundError:
        return np.empty(0, dtype)


def read_range(folder: Path, segment: Segment, low: int = 0, high: int = 2**64 - 1) -> Array:
    """The records with keys from `low` to `high`, both included."""
    least, most = np.uint64(low), np.uint64(high)

    def overlapping(firsts: Array) -> Array:
        chosen: Array = firsts <= most
        chosen[:-1] &= firsts[1:] > least
        return chosen

    records = _read_blocks(folder, segment, overlapping)
    keys = np.ascontiguousarray(records["key"])
    return records[np.searchsorted(keys, least) : np.searchsorted(keys, most, "right")]


def look_up(folder: Path, segment: Segment, keys: Array) -> Array:
    """The records of those of the keys that it has. The keys are sorted and distinct."""

    def holding_any(firsts: Array) -> Array:
        before = np.searchsorted(keys, firsts)
        chosen: Array = before < len(keys)
        chosen[:-1] = before[1:] > before[:-1]
        return chosen

    if not len(records := _read_blocks(folder, segment, holding_any)):
        return records
    return take(records, common_keys(np.ascontiguousarray(records["key"]), keys)[0])
