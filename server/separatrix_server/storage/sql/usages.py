"""The ways in which each name has been called."""

from sqlalchemy import Connection, Text, bindparam, delete, insert, select
from xxhash import xxh3_128_hexdigest

from separatrix_server.storage.sql.schema import usages

_SINCE = select(usages.c.usage, usages.c.seen).where(
    usages.c.name == bindparam("of", type_=Text), usages.c.seen >= bindparam("since")
)


def seen_since(sql: Connection, name: str, moment: float) -> dict[str, float]:
    """Each usage as JSON, and when it was last seen."""
    return {row.usage: row.seen for row in sql.execute(_SINCE, {"of": name, "since": moment})}


def store(sql: Connection, name: str, usage: str, seen: float) -> None:
    digest = xxh3_128_hexdigest(usage.encode())
    sql.execute(delete(usages).where(usages.c.name == name, usages.c.digest == digest))
    sql.execute(insert(usages), {"name": name, "digest": digest, "usage": usage, "seen": seen})


def forget(sql: Connection, name: str, before: float) -> None:
    sql.execute(delete(usages).where(usages.c.name == name, usages.c.seen < before))
