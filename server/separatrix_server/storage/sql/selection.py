"""Lists that are searched, sorted and paged by position, for a person who browses them."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any, Generic, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, select

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.registry_pb2 import Move
from separatrix.v1.training_pb2 import Job, JobState
from separatrix.wire.enums import enum_word
from separatrix_server.errors import InvalidInput, quoted
from separatrix_server.storage.sql.pages import M, Page, PageRequest, abridged, fitting

_METRIC = "metric:"
_MOST_SEARCH_LETTERS = 200
_MOST_SKIPPED = 10**9
_ROWS_AT_ONCE = 200


class Fields(NamedTuple, Generic[M]):
    """What a search reads of a message, and what it can be sorted by. A key may be None."""

    words: Callable[[M], Iterable[str]]
    keys: Mapping[str, Callable[[M], Any]]
    metric: Callable[[str, M], float | None] | None = None


def _algorithm(version: ModelVersion | Job) -> str:
    return version.algorithm.WhichOneof("kind") or ""


def _version_words(version: ModelVersion) -> list[str]:
    tags = (f"{key}={value}" for key, value in version.tags.items())
    day = version.create_time.ToJsonString()[:10]
    return [f"{version.name}:{version.version}", _algorithm(version), day, *version.aliases, *tags]


def _job_words(job: Job) -> list[str]:
    state, day = enum_word(JobState.DESCRIPTOR, job.state), job.create_time.ToJsonString()[:10]
    version = _version_words(job.model) if job.HasField("model") else []
    return [job.name, job.id, _algorithm(job), state, day, *version]


def _move_words(move: Move) -> list[str]:
    ends = (f"{move.name}:{number}" for number in (move.from_version, move.to_version) if number)
    return [move.alias, move.cause, move.time.ToJsonString()[:10], *ends]


def _duration(job: Job) -> int | None:
    has_run = job.HasField("start_time") and job.HasField("end_time")
    return job.end_time.ToNanoseconds() - job.start_time.ToNanoseconds() if has_run else None


def _held_out_figure(metric: str, version: ModelVersion) -> float | None:
    for name in (f"validation_{metric}", f"out_of_fold_{metric}"):
        if name in version.metrics:
            return version.metrics[name]
    searched = version.metric == metric and version.leaderboard
    return version.leaderboard[0].score if searched else None


JOBS = Fields[Job](
    _job_words,
    {
        "name": lambda job: job.name,
        "state": lambda job: job.state,
        "algorithm": _algorithm,
        "rows": lambda job: job.rows,
        "duration": _duration,
    },
)
VERSIONS = Fields[ModelVersion](
    _version_words,
    {"algorithm": _algorithm, "rows": lambda version: version.rows},
    _held_out_figure,
)
MOVES = Fields[Move](
    _move_words,
    {
        "alias": lambda move: move.alias,
        "cause": lambda move: move.cause,
        "version": lambda move: move.to_version,
    },
)


def _key(fields: Fields[M], order_by: str) -> Callable[[M], Any]:
    if not order_by:
        return lambda item: 0  # the sort is stable, so the query's order stays
    if fields.metric and order_by.startswith(_METRIC):
        return partial(fields.metric, order_by.removeprefix(_METRIC))
    if order_by not in fields.keys:
        known = ", ".join([*fields.keys, *([f"{_METRIC}NAME"] if fields.metric else [])])
        raise InvalidInput(f"order_by must be empty or one of {known}, not {quoted(order_by)}")
    return fields.keys[order_by]


def _scan(items: Iterable[M], fields: Fields[M], page: PageRequest) -> tuple[list[M], int]:
    """The page of those that match, and their number. It holds none that come after the page."""
    assert page.selection is not None
    words, key = page.selection.search.casefold().split(), _key(fields, page.selection.order_by)
    ascending, skip, total = page.selection.ascending, page.selection.skip, 0

    def matching() -> Iterator[M]:
        nonlocal total
        for item in items:
            text = " ".join(fields.words(item)).casefold() if words else ""
            if all(word in text for word in words):
                total += 1
                yield item

    def rank(item: M) -> tuple[Any, ...]:
        value = key(item)
        return (ascending,) if value is None else (not ascending, value)  # None is last either way

    first = heapq.nsmallest if ascending else heapq.nlargest
    return first(skip + page.size, matching(), key=rank)[skip:], total


def selected_page(
    sql: Connection,
    query: Select[Any],
    age: ColumnElement[Any],
    build: Callable[[Any], M],
    fields: Fields[M],
    page: PageRequest,
) -> Page[M]:
    """`age` is the column that rises with time. Only a search or another order reads every row."""
    selection = page.selection
    assert selection is not None
    if page.token or not 0 <= selection.skip <= _MOST_SKIPPED:
        raise InvalidInput(f"a selection takes a skip from 0 to {_MOST_SKIPPED}, and no page_token")
    if len(selection.search) > _MOST_SEARCH_LETTERS:
        raise InvalidInput(f"a search may have {_MOST_SEARCH_LETTERS} characters")
    ordered = query.order_by(age if selection.ascending else age.desc())
    if selection.search.strip() or selection.order_by:
        with sql.execute(ordered.execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
            # An abridged message keeps the memory of the whole one, unless it is copied.
            items, total = _scan((copy(abridged(build(row))) for row in rows), fields, page)
    else:
        total = sql.scalar(select(func.count()).select_from(query.subquery())) or 0
        rows = sql.execute(ordered.offset(selection.skip).limit(page.size))
        items = [abridged(build(row)) for row in rows]
    return Page(fitting(items), "", total)
