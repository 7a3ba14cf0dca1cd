"""The rules for starting and ending a rollout. `prediction/routing.py` applies one."""

import time
from typing import NamedTuple

from sqlalchemy import Connection

from separatrix.v1.model_pb2 import ModelVersion, RolloutState
from separatrix.v1.registry_pb2 import Move
from separatrix_server.app.model_cache import ModelCache
from separatrix_server.app.registry.compatibility import answer_type
from separatrix_server.app.registry.promotion import Promoter
from separatrix_server.errors import Conflict, InvalidInput, NotPossible
from separatrix_server.logs import log
from separatrix_server.storage.references import LIVE, Reference, check_name, parse_reference
from separatrix_server.storage.sql import rollouts, versions
from separatrix_server.storage.sql.database import Database
from separatrix_server.storage.sql.rollouts import Rollout


class Expected(NamedTuple):
    """The versions that a caller has seen, and on which its change depends. None is any."""

    live: int | None
    candidate: int | None  # 0: there is no rollout


def _current(sql: Connection, name: str, expected: Expected) -> Rollout | None:
    """The name's rollout. Refuses if the caller expects another."""
    versions.expect_alias(sql, name, LIVE, expected.live)
    rollout = rollouts.find(sql, name)
    if expected.candidate not in (None, candidate := rollout.candidate if rollout else 0):
        wanted, found = (
            f"a rollout of version {number}" if number else "no rollout"
            for number in (expected.candidate, candidate)
        )
        raise Conflict(f"{name} was expected to have {wanted}, but has {found}", "ROLLOUT_CHANGED")
    return rollout


def _check_share(share: float, shadow: bool) -> None:
    if shadow and share:
        raise InvalidInput("a candidate either takes a `share` of the calls or is a `shadow`")
    if not shadow and not 0 < share <= 1:
        raise InvalidInput(
            f"a rollout needs `shadow`, or a `share` above 0 and at most 1, such as 0.1 for 10% of "
            f"the calls; not {share:g}"
        )


def _check_comparable(live: ModelVersion, candidate: ModelVersion) -> None:
    """Refuse a candidate whose labels cannot share a reply with the live version's, even forced."""
    stored = f"{candidate.name}:{candidate.version}"
    if candidate.version == live.version:
        raise NotPossible(
            f"{stored} is already live. Name another version as the candidate, such as one "
            'trained with promote="never"',
            "ALREADY_LIVE",
        )
    if answer_type(candidate) != answer_type(live):
        raise NotPossible(
            f"{stored} answers with {answer_type(candidate)}, and the live version with "
            f"{answer_type(live)}, so their answers can be neither mixed nor compared. Promote it "
            "once the callers have changed",
            "BREAKS_CALLERS",
        )


class Rollouts:
    def __init__(self, database: Database, cache: ModelCache, promoter: Promoter) -> None:
        self._database, self._cache, self._promoter = database, cache, promoter

    def start(
        self, model: str, share: float, shadow: bool, force: bool, expected: Expected
    ) -> tuple[RolloutState, Move]:
        """Start a rollout, change its share, or replace it."""
        _check_share(share, shadow)
        name = (target := parse_reference(model)).name
        with self._database.read() as sql:
            number = versions.find(sql, target).record.version
        self._cache.get(f"{name}:{number}")  # calls must never go to a version that cannot answer
        with self._database.write(urgent=True) as sql:
            old = _current(sql, name, expected)
            candidate = versions.find(sql, Reference(name, number)).record
            live = versions.find(sql, Reference(name, alias=LIVE)).record
            _check_comparable(live, candidate)
            if old and old.candidate == number and bool(old.share) == bool(share):
                rollout, is_wider = old._replace(share=share), share > old.share
            else:
                rollout, is_wider = Rollout(name, live.version, number, share, time.time()), True
            if is_wider and not force:  # a step back is never refused
                self._promoter.guard_rollout(sql, candidate, shares_calls=not shadow)
            move = versions.set_rollout(sql, name, rollout)
        self._cache.refresh(name)
        log("rollout set", model=name, version=number, share=share, shadow=shadow)
        return rollout.state(), move

    def end(self, name: str, expected: Expected) -> Move:
        with self._database.write(urgent=True) as sql:
            versions.latest_of(sql, check_name(name))
            _current(sql, name, expected)
            move = versions.set_rollout(sql, name, None)
        self._cache.refresh(name)
        if move.from_version:
            log("rollout ended", model=name, version=move.from_version)
        return move
