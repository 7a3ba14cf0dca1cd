"""The segments of all names: adding them, merging small ones, and keeping within time and room.

A file is synced before its row is added, and listed for removal as its row is deleted. A segment
that has been merged keeps its file a little longer, for whoever had just listed it.
"""

import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from separatrix_server.app.monitoring.traffic.window import DAY
from separatrix_server.errors import DiskFull
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import blocks
from separatrix_server.settings import Settings
from separatrix_server.storage import segments
from separatrix_server.storage.directory import remove, sync
from separatrix_server.storage.segments import Segment
from separatrix_server.storage.sql import answers, versions
from separatrix_server.storage.store import Store

# Round figures. Larger segments make a search for one id quicker, and sorting and expiry coarser.
_SEGMENT_BYTES = 2**24
_SMALL_BYTES = 2**21  # a smaller segment is merged
_FAN_IN = 8  # so many of about one size are merged: it trades rewriting against their number
_SPANS = 16  # only segments from the same such part of the time that they are kept are merged
_READER_SECONDS = 30
_REVIEW_SECONDS = 30  # between looks at all the names, for what has merely grown old
_SPARE_BYTES = 2**26  # of the disk, left for models and the database


class Records(NamedTuple):
    name: str
    version: int
    records: Array  # as `segments.latest` gives them


def _merges(small: Sequence[Segment], is_closed: bool) -> Iterator[list[Segment]]:
    """The groups to merge. While more may come, each is of about one size, so few are rewritten."""
    tiers = defaultdict(list)
    for segment in sorted(small, key=lambda segment: segment.size):
        tiers[is_closed or segment.rows.bit_length() // (_FAN_IN.bit_length() - 1)].append(segment)
    for tier in tiers.values():
        chosen, size = [], 0
        for segment in tier:
            if (size := size + segment.size) <= _SEGMENT_BYTES:
                chosen.append(segment)
        if len(chosen) >= (2 if is_closed else _FAN_IN):
            yield chosen


def _evicted(stored: Sequence[Segment], most_bytes: int) -> Iterator[Segment]:
    """The segments that have to go: the oldest of whichever name has the most.

    Those with labels may fill half of the room.
    """
    queues, sizes = defaultdict(list), Counter[tuple[bool, str]]()
    for segment in sorted(stored, key=lambda segment: -segment.oldest):
        queues[segment.labelled, segment.name].append(segment)
        sizes[segment.labelled, segment.name] += segment.size
    while sizes.total() > most_bytes:
        labelled = sum(size for key, size in sizes.items() if key[0]) > most_bytes / 2
        largest = max((key for key in sizes if key[0] == labelled), key=sizes.__getitem__)
        yield (segment := queues[largest].pop())
        sizes[largest] -= segment.size


class AnswerStore:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.database, self.folder = store.database, store.directory.answers
        self._most_bytes = settings.max_answer_bytes
        self._kept_seconds = {False: settings.answer_days * DAY, True: settings.feedback_days * DAY}
        self._grown: set[str] = set()  # the names that this process has added to
        spans = [seconds / _SPANS for seconds in self._kept_seconds.values() if seconds]
        self._reviewed, self._review_seconds = 0.0, min(_REVIEW_SECONDS, *spans)

    def oldest_kept(self, labelled: bool) -> float:
        """The time of the oldest answers that still count, whatever is yet on disk."""
        return time.time() - self._kept_seconds[labelled]

    def _write(self, parts: Iterable[Records], written: list[Segment]) -> None:
        # Under a low bound, one segment must not be so large that evicting it empties the store.
        most_bytes = min(_SEGMENT_BYTES, self._most_bytes // _SPANS)
        for name, version, records in parts:
            if shutil.disk_usage(self.folder).free < records.nbytes + _SPARE_BYTES:
                raise DiskFull
            for block in blocks(len(records), most_bytes // records.itemsize):
                written.append(segments.write_segment(self.folder, name, version, records[block]))
        sync(self.folder)

    def add(self, parts: Iterable[Records]) -> None:
        """Store all of them durably, or none. Those of a deleted version are passed over."""
        with self.database.read() as sql:
            answers.stored_bytes(sql)  # if the database is down, fail before the work
        written, kept = list[Segment](), list[Segment]()
        try:
            self._write(parts, written)
            with self.database.write() as sql:
                for name in {segment.name for segment in written}:
                    own = [segment for segment in written if segment.name == name]
                    present = versions.existing(sql, name, {segment.version for segment in own})
                    kept += [segment for segment in own if segment.version in present]
                answers.add(sql, kept)
        except DiskFull:  # after any other failure, the commit may have worked
            kept.clear()
            raise
        finally:
            for segment in set(written) - set(kept):
                remove(self.folder / segment.file)
        self._grown.update(segment.name for segment in kept)

    def count_dropped(self, rows: Mapping[tuple[str, int], int]) -> None:
        with self.database.write() as sql:
            for (name, version), count in rows.items():
                if versions.existing(sql, name, [version]):
                    answers.count_dropped(sql, name, version, count)

    def _replace(self, sources: Sequence[Segment], records: Array) -> bool:
        """Store these records in place of theirs. False if another process has changed one."""
        first, merged = sources[0], []
        if len(records):
            merged.append(segments.write_segment(self.folder, first.name, first.version, records))
            sync(self.folder)
        is_stored = True  # after a failure other than a full disk, the commit may have worked
        try:
            with self.database.write() as sql:
                is_stored = answers.replace(sql, sources, merged)
        except DiskFull:
            is_stored = False
            raise
        finally:
            for segment in () if is_stored else merged:
                remove(self.folder / segment.file)
        return is_stored

    def _merge(self, sources: Sequence[Segment]) -> None:
        read = {source: segments.read_range(self.folder, source) for source in sources}
        if len(whole := [source for source in sources if len(read[source])]) > 1:
            records = segments.join(list(read.values()), whole[0].dtype)
            self._replace(whole, segments.latest(records))

    def _merge_small(self, stored: Iterable[Segment]) -> None:
        groups, now = defaultdict(list), time.time()
        for segment in stored:
            if segment.size < min(_SMALL_BYTES, self._most_bytes // _SPANS // _FAN_IN):
                span = self._kept_seconds[segment.labelled] / _SPANS or 1
                part = segment.newest // span
                is_closed = not segment.labelled and part < now // span  # labels come late
                key = segment.name, segment.version, segment.labelled, part
                groups[is_closed, key].append(segment)
        for (is_closed, _), small in groups.items():
            for sources in _merges(small, is_closed):
                self._merge(sources)

    def _drop_superseded(self, segment: Segment, newer: Array) -> bool:
        """Rewrite a segment without the records that those replace. False if it has changed."""
        keys = np.ascontiguousarray(newer["key"])
        if not segments.superseded(segments.look_up(self.folder, segment, keys), newer).any():
            return True
        records = segments.read_range(self.folder, segment)
        current = np.flatnonzero(~segments.superseded(records, newer))
        return self._replace([segment], segments.take(records, current))

    def _evict(self, stored: Sequence[Segment]) -> None:
        """Drop the excess. What a segment has replaced goes first, or it would count again."""
        evicted = list(_evicted(stored, self._most_bytes))
        for segment in evicted:
            with self.database.read() as sql:  # anew, since each eviction may rewrite some
                own = answers.segments_of(sql, segment.name)
            earlier = [
                other
                for other in set(own).difference(evicted)
                if (other.version, other.labelled) == (segment.version, segment.labelled)
                and other.oldest <= segment.newest
            ]
            if earlier:
                newer = segments.read_range(self.folder, segment)
                if not all(self._drop_superseded(other, newer) for other in earlier):
                    return
        self._drop([segment.file for segment in evicted])

    def _drop(self, files: Sequence[str]) -> None:
        if files:
            with self.database.write(urgent=True) as sql:
                answers.drop(sql, files)

    def _review(self) -> list[Segment]:
        """Drop what is too old or too much. Returns the rest."""
        with self.database.read() as sql:
            stored = answers.segments_of(sql)
            merged = answers.merged_before(sql, time.time() - _READER_SECONDS)
        expired = {each for each in stored if each.newest < self.oldest_kept(each.labelled)}
        self._drop(merged + [each.file for each in expired])
        self._evict([each for each in stored if each not in expired])
        with self.database.read() as sql:
            return answers.segments_of(sql)

    def tidy(self) -> None:
        grown = [self._grown.pop() for _ in range(len(self._grown))]
        is_due = time.time() - self._reviewed > self._review_seconds
        if not (grown or is_due):
            return
        with self.database.read() as sql:
            is_due = is_due or answers.stored_bytes(sql) > self._most_bytes
            stored = [each for name in grown for each in answers.segments_of(sql, name)]
        if is_due:
            self._reviewed, stored = time.time(), self._review()
        self._merge_small(stored)
