"""Each name's rollout.

`versions.py` starts and ends them, since it logs that with the moves of the aliases.
"""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Text, bindparam, delete, insert, select, update

from separatrix.v1.model_pb2 import RolloutState
from separatrix_server.storage.sql.schema import rollouts


class Rollout(NamedTuple):
    name: str
    live: int
    candidate: int
    share: float  # 0 if the candidate shadows
    started: float

    def state(self) -> RolloutState:
        state = RolloutState(
            candidate_version=self.candidate,
            live_version=self.live,
            share=self.share,
            shadow=not self.share,
        )
        state.start_time.FromNanoseconds(int(self.started * 1e9))
        return state


class Agreement(NamedTuple):
    """Counts of rows."""

    compared: int = 0
    agreed: int = 0
    dropped: int = 0


_OWN = rollouts.c.name == bindparam("of", type_=Text)
_FIND = select(*rollouts.c[Rollout._fields]).where(_OWN)
_AGREEMENT = select(*rollouts.c[Agreement._fields]).where(_OWN)


def find(sql: Connection, name: str) -> Rollout | None:
    row = sql.execute(_FIND, {"of": name}).first()
    return Rollout(*row) if row else None


def agreement(sql: Connection, name: str) -> Agreement:
    return Agreement(*sql.execute(_AGREEMENT, {"of": name}).first() or ())


def forget(sql: Connection, name: str) -> None:
    sql.execute(delete(rollouts).where(rollouts.c.name == name))


def _is(rollout: Rollout) -> ColumnElement[bool]:
    return (rollouts.c.name == rollout.name) & (rollouts.c.started == rollout.started)


def store(sql: Connection, rollout: Rollout) -> None:
    """A rollout that keeps its start keeps its counts."""
    if not sql.execute(update(rollouts).where(_is(rollout)).values(share=rollout.share)).rowcount:
        forget(sql, rollout.name)
        sql.execute(insert(rollouts), rollout._asdict() | Agreement()._asdict())


def count(sql: Connection, rollout: Rollout, counts: Agreement) -> None:
    """Add to a rollout's counts, unless it has ended."""
    sums = {field: rollouts.c[field] + value for field, value in counts._asdict().items()}
    sql.execute(update(rollouts).where(_is(rollout)).values(sums))
