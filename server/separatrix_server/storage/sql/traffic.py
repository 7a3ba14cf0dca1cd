"""Counts of calls, by version and period."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Connection,
    Table,
    bindparam,
    delete,
    exists,
    func,
    insert,
    literal_column,
    select,
    union_all,
)

from separatrix.v1.model_pb2 import ModelVersion
from separatrix_server.storage.references import LIVE
from separatrix_server.storage.sql.schema import (
    aliases,
    rollouts,
    traffic,
    traffic_totals,
    versions,
)

_BYTES_AROUND_A_ROW = 200  # its other columns, and its entries in the indexes


class PeriodKey(NamedTuple):
    name: str
    version: int
    shadow: bool
    start: int  # seconds since 1970
    seconds: int


class Totals(NamedTuple):
    """What is kept of a version beside its periods. The last four are packed by their writer."""

    name: str
    version: int
    seen: int  # the start of the last minute in which it was called
    tally: bytes  # of all its calls
    earlier: bytes  # those two are its latest rows
    later: bytes
    verdict: str  # on them


def _matching(table: Table, columns: Collection[str]) -> list[Any]:
    return [table.c[column] == bindparam(column) for column in columns]


_IS_PERIOD = _matching(traffic, PeriodKey._fields)
_IS_VERSION = _matching(traffic_totals, ("name", "version"))
_TAKE_PERIOD = delete(traffic).where(*_IS_PERIOD).returning(traffic.c.tally)
_TOTALS = select(*traffic_totals.c[Totals._fields]).where(*_IS_VERSION)
_DROP_TOTALS = delete(traffic_totals).where(*_IS_VERSION)
_ADD_PERIOD, _ADD_TOTALS = insert(traffic), insert(traffic_totals)
# A version is in service if it has an alias, or is a rollout's candidate.
_IN_SERVICE = exists().where(
    aliases.c.name == traffic_totals.c.name, aliases.c.version == traffic_totals.c.version
) | exists().where(
    rollouts.c.name == traffic_totals.c.name, rollouts.c.candidate == traffic_totals.c.version
)


def take_period(sql: Connection, key: PeriodKey) -> bytes | None:
    """Delete a period. Returns its tally, if there was one."""
    packed: bytes | None = sql.scalar(_TAKE_PERIOD, key._asdict())
    return packed


def add_period(
    sql: Connection, key: PeriodKey, tally: bytes, calls: int, rows: int, failed: int
) -> None:
    counts = {"calls": calls, "rows": rows, "failed": failed}
    size = len(tally) + _BYTES_AROUND_A_ROW
    sql.execute(_ADD_PERIOD, key._asdict() | counts | {"size": size, "tally": tally})


def periods_before(sql: Connection, seconds: int, moment: int, most: int) -> list[PeriodKey]:
    """The periods of this length that start before the moment, each version's together."""
    key = traffic.c[PeriodKey._fields]
    query = select(*key).where(traffic.c.seconds == seconds, traffic.c.start < moment)
    return [PeriodKey(*row) for row in sql.execute(query.order_by(*key).limit(most))]


def _of(name: str, version: int | None, shadow: bool, since: int) -> list[Any]:
    conditions = [traffic.c.name == name, traffic.c.shadow == shadow, traffic.c.start >= since]
    return conditions if version is None else [*conditions, traffic.c.version == version]


def periods(
    sql: Connection, name: str, version: int | None, shadow: bool, since: int
) -> Iterator[tuple[int, int, bytes]]:
    """The version, the start and the tally of each period of one version, or of all."""
    query = select(*traffic.c["version", "start", "tally"]).where(
        *_of(name, version, shadow, since)
    )
    yield from sql.execute(query)


def called_versions(
    sql: Connection, name: str, version: int | None, shadow: bool, since: int
) -> Iterator[ModelVersion]:
    """The records of the versions that have such periods, the most used first."""
    used = select(traffic.c.version, func.sum(traffic.c.rows).label("answered"))
    called = used.where(*_of(name, version, shadow, since)).group_by(traffic.c.version).subquery()
    query = select(versions.c.record).where(
        versions.c.name == name, versions.c.version == called.c.version
    )
    records = sql.scalars(query.order_by(called.c.answered.desc(), called.c.version.desc()))
    return map(ModelVersion.FromString, records)


def hourly_sums(
    sql: Connection, names: Collection[str], since: int
) -> Iterator[tuple[str, int, int, int, int]]:
    """A name, an hour since 1970, and the calls, rows and failed calls in it."""
    hour = (traffic.c.start // literal_column("3600", BigInteger)).label("hour")
    summed = (func.sum(column) for column in traffic.c["calls", "rows", "failed"])
    query = select(traffic.c.name, hour, *summed).group_by(traffic.c.name, hour)
    query = query.where(traffic.c.name.in_(names), ~traffic.c.shadow, traffic.c.start >= since)
    for name, number, calls, rows, failed in sql.execute(query):
        yield name, number, int(calls), int(rows), int(failed)


def totals(sql: Connection, name: str, version: int) -> Totals | None:
    row = sql.execute(_TOTALS, {"name": name, "version": version}).first()
    return None if row is None else Totals(*row)


def store_totals(sql: Connection, row: Totals) -> None:
    size = sum(map(len, (row.tally, row.earlier, row.later, row.verdict))) + _BYTES_AROUND_A_ROW
    sql.execute(_DROP_TOTALS, {"name": row.name, "version": row.version})
    sql.execute(_ADD_TOTALS, row._asdict() | {"size": size})


def live_versions(sql: Connection, names: Collection[str]) -> dict[str, int]:
    query = select(*aliases.c["name", "version"])
    rows = sql.execute(query.where(aliases.c.name.in_(names), aliases.c.alias == LIVE))
    return {row.name: row.version for row in rows}


def verdicts_in_service(
    sql: Connection, names: Collection[str], since: int
) -> list[tuple[str, int, str]]:
    """The name, number and verdict of these names' versions in service, if called since then."""
    own = traffic_totals.c
    query = select(*own["name", "version", "verdict"]).order_by(own.version)
    return list(sql.execute(query.where(own.name.in_(names), own.seen >= since, _IN_SERVICE)))


def last_called(
    sql: Connection, since: int, in_service: bool, most: int
) -> list[tuple[str, int, bytes, str]]:
    """The versions in service, or the others, that were called since then, the latest first.

    Each comes as its name, its number, and its `tally` and `verdict`.
    """
    own = traffic_totals.c
    query = select(*own["name", "version", "tally", "verdict"]).where(own.seen >= since)
    query = query.where(_IN_SERVICE if in_service else ~_IN_SERVICE)
    order = own.seen.desc(), own.name, own.version.desc()
    return list(sql.execute(query.order_by(*order).limit(most)))


def sizes_by_time(sql: Connection) -> list[tuple[int, int]]:
    """The bytes that date from each moment, the latest first."""
    both = union_all(
        select(*traffic.c["start", "size"]), select(*traffic_totals.c["seen", "size"])
    ).subquery()
    query = select(both.c.start, func.sum(both.c.size)).group_by(both.c.start)
    return [(start, int(size)) for start, size in sql.execute(query.order_by(both.c.start.desc()))]


def forget(sql: Connection, until: int) -> None:
    """Delete what dates from that moment or before."""
    sql.execute(delete(traffic).where(traffic.c.start <= until))
    sql.execute(delete(traffic_totals).where(traffic_totals.c.seen <= until))
