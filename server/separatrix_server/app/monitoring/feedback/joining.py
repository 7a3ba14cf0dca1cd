"""Joins true labels to kept answers.

The join is made when the labels come, and stored whole in segments of its own. So a report reads
only the answers that have labels, and those outlast the ones that never got any.
"""

import time
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.wire.labels import CodedLabels, decode_labels, encode_labels
from separatrix_server.app.budget import Caller
from separatrix_server.app.monitoring.feedback.answer_log import WRITE_SECONDS, AnswerLog
from separatrix_server.app.monitoring.feedback.answer_store import AnswerStore, Records
from separatrix_server.app.monitoring.feedback.shadow import Shadows
from separatrix_server.errors import InvalidInput, NotPossible
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.hashing import common_keys
from separatrix_server.settings import Settings
from separatrix_server.storage import segments
from separatrix_server.storage.references import LIVE, Reference, check_name
from separatrix_server.storage.segments import Segment
from separatrix_server.storage.sql import answers, rollouts, versions
from separatrix_server.training.metric_choice import evaluated_targets
from separatrix_server.training.targets import as_numbers, check_class_count, index_labels

# How long to look out for what other processes have yet to write, and how often.
_PATIENCE_SECONDS, _POLL_SECONDS = 2 * WRITE_SECONDS, 0.1
_COPIES_OF_A_RECORD = 4  # found, joined, sorted and labelled


class _Lookup:
    """Finds the answers to some ids, in a name's segments as they appear."""

    def __init__(self, store: AnswerStore, name: str, keys: Array, caller: Caller) -> None:
        self._store, self._name, self._keys, self._caller = store, name, keys, caller
        self._searched: set[Segment] = set()
        self.found: dict[tuple[int, bool], list[Array]] = defaultdict(list)  # by version, labelled

    def _look_in(self, segment: Segment) -> None:
        records = segments.look_up(self._store.folder, segment, self._keys)
        if segment.oldest < (oldest := self._store.oldest_kept(segment.labelled)):
            records = segments.take(records, np.flatnonzero(records["time"] >= oldest))
        if len(records):
            self._caller.take_turn(_COPIES_OF_A_RECORD * records.nbytes)
            self.found[segment.version, segment.labelled].append(records)

    def advance(self) -> None:
        self._caller.take_turn()  # first, or the files could be merged away during the wait
        with self._store.database.read() as sql:
            stored = answers.segments_of(sql, self._name)
        for segment in set(stored) - self._searched:
            self._look_in(segment)
        self._searched.update(stored)
        self._caller.pause()

    def answered(self, by: Container[int] | None = None, since: float = 0.0) -> Array:
        """Which of the ids have an answer since then, from these versions or from any."""
        known = np.zeros(len(self._keys), bool)
        for (version, _), parts in self.found.items():
            for records in parts if by is None or version in by else ():
                known[np.searchsorted(self._keys, records["key"][records["time"] >= since])] = True
        return known


class _Version(NamedTuple):
    record: ModelVersion
    classes: Array


def _scorable(found: Sequence[_Version], labels: CodedLabels) -> list[_Version]:
    """The versions that can be scored on the labels. Raises if Evaluate would, for all of them."""
    scorable, refusals = [], []
    for version in found:
        try:
            evaluated_targets(labels, None, version.classes, version.record)
        except InvalidInput as refusal:
            refusals.append(refusal)
            if refusal.reason != "UNKNOWN_LABELS":  # another version may have these classes
                continue
        scorable.append(version)
    if len(refusals) == len(found):
        raise refusals[0]
    return scorable


def _labelled(plain: list[Array], earlier: list[Array], classes: int) -> tuple[Array, Array]:
    """Each id's last answer with room for its label, and the labelled records that it had."""
    dtype = segments.record_type(classes, labelled=True)
    before = segments.latest(segments.join(earlier, dtype))
    records = segments.join([before, *(segments.with_room_for_labels(p) for p in plain)], dtype)
    rows = segments.latest_rows(np.ascontiguousarray(records["key"]), records["time"])
    return segments.take(records, rows), before


def _changed(records: Array, before: Array) -> Array:
    """The records that differ from what is stored, each timed after it, whatever the clock says."""
    records["label_time"] = now = time.time()
    places = common_keys(*(np.ascontiguousarray(each["key"]) for each in (records, before)))[0]
    records["label_time"][places] = np.maximum(now, np.nextafter(before["label_time"], np.inf))
    is_new = np.ones(len(records), bool)
    is_new[places] = (records["truth"][places] != before["truth"]) | (
        records["time"][places] != before["time"]
    )
    return segments.take(records, np.flatnonzero(is_new))


class Feedback:
    def __init__(
        self, store: AnswerStore, log: AnswerLog, shadows: Shadows, settings: Settings
    ) -> None:
        self._store, self._database, self._log, self._shadows = store, store.database, log, shadows
        self._max_classes = settings.max_classes
        self._patience = _PATIENCE_SECONDS if settings.shared else 0.0

    def _find(self, name: str, keys: Array, caller: Caller) -> _Lookup:
        with self._database.read() as sql:
            versions.latest_of(sql, name)
            rollout = rollouts.find(sql, name)
        self._shadows.catch_up(name)
        self._log.write(name)
        lookup, deadline = _Lookup(self._store, name, keys, caller), time.time() + self._patience
        while True:
            is_last = time.time() >= deadline
            lookup.advance()
            if is_last:
                return lookup
            awaited = ~lookup.answered()
            if rollout and not rollout.share:  # a shadow's answer comes after the live version's
                recent = lookup.answered([rollout.live], time.time() - 2 * self._patience)
                awaited |= recent & ~lookup.answered([rollout.candidate])
            if not awaited.any():
                return lookup
            caller.woken.clear()
            caller.woken.wait(_POLL_SECONDS)

    def _versions(self, name: str, numbers: set[int]) -> list[_Version]:
        """The versions that still exist, the newest first, or else one to check the labels by."""
        with self._database.read() as sql:
            live = versions.aliases_of(sql, name).get(LIVE) or versions.latest_of(sql, name)
            present = sorted(versions.existing(sql, name, numbers), reverse=True) or [live]
            records = [versions.find(sql, Reference(name, number)).record for number in present]
        return [_Version(record, decode_labels(record.classes)) for record in records]

    def _truth(self, version: _Version, labels: CodedLabels) -> Array:
        """The labels as a record holds them. One that is no class joins the version's others."""
        name, number, classes = version.record.name, version.record.version, version.classes
        if not len(classes):
            return as_numbers(labels)
        every, truth = index_labels(labels, classes)
        if len(every) > len(classes):
            with self._database.write() as sql:
                versions.find(sql, Reference(name, number))
                others = answers.other_labels(sql, name, number).astype(classes.dtype)
                every, truth = index_labels(labels, np.concatenate([classes, others]))
                check_class_count(len(every), max(self._max_classes, len(classes)))
                answers.set_other_labels(sql, name, number, encode_labels(every[len(classes) :]))
        return truth

    def _joined(
        self, lookup: _Lookup, version: _Version, keys: Array, labels: CodedLabels, rows: Array
    ) -> Iterator[Records]:
        """A version's answers with their new labels. `rows` has each key's place in `labels`."""
        name, number = version.record.name, version.record.version
        found = lookup.found[number, False], lookup.found[number, True]
        records, before = _labelled(*found, len(version.classes))
        if len(records):
            own = rows[np.searchsorted(keys, records["key"])]
            values, codes = labels
            chosen = CodedLabels(values[own]) if codes is None else CodedLabels(values, codes[own])
            records["truth"] = self._truth(version, chosen)
            if len(changed := _changed(records, before)):
                yield Records(name, number, changed)

    def give(self, name: str, keys: Array, labels: CodedLabels, caller: Caller) -> Array:
        """Store the labels, durably. Returns the rows whose ids have no kept answer."""
        if not self._log.is_on:
            raise NotPossible(
                "this server keeps no answers, so there is nothing to join labels to "
                "(SEPARATRIX_ANSWER_DAYS is 0)",
                "ANSWERS_NOT_KEPT",
            )
        rows = segments.latest_rows(keys, np.zeros(len(keys)))  # of an id's labels, the last counts
        lookup = self._find(check_name(name), distinct := keys[rows], caller)
        if not len(keys):
            return rows
        scorable = _scorable(self._versions(name, {version for version, _ in lookup.found}), labels)
        parts = [part for v in scorable for part in self._joined(lookup, v, distinct, labels, rows)]
        if parts:
            self._store.add(parts)
        unknown = distinct[~lookup.answered({version.record.version for version in scorable})]
        return np.flatnonzero(np.isin(keys, unknown))
