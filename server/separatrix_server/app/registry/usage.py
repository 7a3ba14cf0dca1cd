"""Remembers how each name's live version has been called in the last week.

A call only looks its usage up in a dict. One that is new, or was last noted some minutes ago, is
handed to a chore, which writes it to the database for other processes and later starts.
"""

import json
import threading
import time
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple, TypeAlias

from sqlalchemy import Connection

from separatrix.table import Table
from separatrix_server.app.model_cache import Loaded
from separatrix_server.features.encoder import Rows
from separatrix_server.storage.sql import usages, versions
from separatrix_server.storage.sql.database import Database

_WEEK_SECONDS = 7 * 86_400
_RENEWAL_SECONDS = 600  # a round figure: it trades writes against how exactly the week ends
# Round figures that bound memory and the table, since callers may send any names. Past either, a
# usage is kept without its names, and counts as sending only what the live version reads.
_MOST_USAGES, _MOST_CHARACTERS = 32, 2**16

# A tensor of the inference protocol is by position, like a matrix, but it may also hold strings.
Form: TypeAlias = Literal["names", "matrix", "tensor"]
Output: TypeAlias = Literal["labels", "probabilities", "projection"]


class Usage(NamedTuple):
    """One way of calling a model: what is sent, and what is asked for."""

    form: Form
    width: int
    names: tuple[str, ...]  # of the columns, in the order sent
    output: Output

    def bounded(self, known: Collection[object], inputs: int) -> "Usage":
        """Itself if there is room for it beside those that are known, or else without names."""
        has_room = len(known) < _MOST_USAGES and sum(map(len, self.names)) <= _MOST_CHARACTERS
        return self if has_room or not self.names else self._replace(width=inputs, names=())


class _Call(NamedTuple):
    name: str
    version: int
    inputs: int
    usage: Usage


def _parse(text: str) -> Usage:
    form, width, names, output = json.loads(text)
    return Usage(form, width, tuple(names), output)


class UsageLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: dict[_Call, float] = {}  # each with its time
        self._writing = threading.Lock()
        self.has_news = threading.Event()

    def note(self, model: Loaded, rows: Rows, output: Output, tensor: bool = False) -> None:
        """Note a call that was answered. It counts only if it asked for the live version."""
        if (renewals := model.usage_renewals) is None:
            return
        # A plain tuple equals the Usage with the same fields, and is quicker to make.
        key: tuple[Form, int, tuple[str, ...], Output]
        if isinstance(rows, Table) and not tensor:
            key = "names", len(rows.columns), tuple([c.name for c in rows.columns]), output
        else:
            key = "tensor" if tensor else "matrix", rows.shape[1], (), output
        now = time.time()
        if renewals.get(key, 0.0) > now:
            return
        record, usage = model.record, Usage(*key)
        if usage not in renewals:
            usage = usage.bounded(renewals, record.inputs)
        if renewals.get(usage, 0.0) <= now:
            self._unwritten[_Call(record.name, record.version, record.inputs, usage)] = now
            renewals[usage] = now + _RENEWAL_SECONDS
            self.has_news.set()

    def recent(self, sql: Connection, name: str) -> set[Usage]:
        """The week's usages, with those that this process has yet to write.

        In a read transaction this must be the first query, or one written meanwhile is missed.
        """
        unwritten = self._unwritten.copy()
        found = set(map(_parse, usages.seen_since(sql, name, time.time() - _WEEK_SECONDS)))
        for call in unwritten:
            if call.name == name and versions.existing(sql, name, [call.version]):
                found.add(call.usage)
        return found

    def write(self) -> None:
        """Store what has been noted. After a failure it is still there for the next time."""
        with self._writing:
            if not (calls := self._unwritten.copy()):
                return
            with self._database.read() as sql:  # most new versions are called as the last was
                is_due = any(_due_rows(sql, calls))
            if is_due:
                with self._database.write() as sql:
                    for name, usage, seen in _due_rows(sql, calls):
                        usages.forget(sql, name, before=seen - _WEEK_SECONDS)
                        usages.store(sql, name, usage, seen)
            for call in calls:
                del self._unwritten[call]


def _due_rows(sql: Connection, calls: dict[_Call, float]) -> Iterator[tuple[str, str, float]]:
    """The rows to write. A deleted version has none, so nothing outlives a deleted name."""
    for (name, version, inputs, usage), seen in calls.items():
        stored = usages.seen_since(sql, name, seen - _WEEK_SECONDS)
        if (text := json.dumps(usage)) not in stored:
            text = json.dumps(usage.bounded(stored, inputs))
        is_stale = stored.get(text, 0.0) <= seen - _RENEWAL_SECONDS
        if is_stale and versions.existing(sql, name, [version]):
            yield name, text, seen
