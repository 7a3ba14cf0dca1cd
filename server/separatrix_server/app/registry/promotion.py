"""The rules of promotion: when an alias may move to a version, and why a new one is held back.

Every function works inside its caller's write transaction, so what it has read stays true.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection

from separatrix.v1.model_pb2 import STOP_REASON_STOPPED, STOP_REASON_TIME_LIMIT, ModelVersion
from separatrix.v1.registry_pb2 import Move
from separatrix.v1.training_pb2 import (
    PROMOTION_ALWAYS,
    PROMOTION_IF_BETTER,
    PROMOTION_IF_SAFE,
    PROMOTION_NEVER,
    Job,
    TrainRequest,
    UpdateRequest,
)
from separatrix.wire.params import decode_algorithm
from separatrix_server.app.registry.compatibility import (
    differences,
    differences_in_rollout,
    notes_for_callers,
)
from separatrix_server.app.registry.usage import Usage, UsageLog
from separatrix_server.errors import InvalidInput, NotPossible
from separatrix_server.storage.model_files import ModelFile
from separatrix_server.storage.references import LIVE, Reference, parse_reference
from separatrix_server.storage.sql import overtaking, rollouts, versions
from separatrix_server.training.recipe import AUTO

_MOST_CONTESTS = 3  # of one `if_better` job, against a live version that keeps changing
_MOST_DIFFERENCES = 3  # in one message
_FORCE = "force=True (--force)"


class Intent(NamedTuple):
    """What a caller asks for a new version."""

    cause: str  # as in Move
    promote: int = PROMOTION_IF_SAFE
    force: bool = False  # skip the guard for live callers
    alias: str = LIVE  # the one to move: that through which the version's parent was named

    @classmethod
    def of(cls, request: TrainRequest | UpdateRequest) -> "Intent":
        if isinstance(request, TrainRequest):
            return cls("train", request.promote, request.force)
        alias = parse_reference(request.model).alias or LIVE
        return cls("update", request.promote, request.force, alias)

    @property
    def is_conditional(self) -> bool:
        return self.promote not in (PROMOTION_ALWAYS, PROMOTION_NEVER)

    @property
    def is_guarded(self) -> bool:
        return self.is_conditional and self.alias == LIVE and not self.force


class Added(NamedTuple):
    revision: int  # of the name
    held_back: str  # as in Job


class Outdated(Exception):
    """The alias that a fit started from has moved, so the fit has to be made again."""


class BreaksCallers(NotPossible):
    reason = "BREAKS_CALLERS"


class _Callers(NamedTuple):
    """A name's live version, and how it has been called in the last week."""

    live: ModelVersion
    usages: set[Usage]

    def harm(self, new: ModelVersion, shares_calls: bool = False) -> str:
        """What another version would do to them, as the rest of a sentence. Empty if nothing."""
        clauses = differences(self.live, new, self.usages)
        clauses += differences_in_rollout(self.live, new, self.usages) if shares_calls else ()
        found = "; ".join(clauses[:_MOST_DIFFERENCES])
        return found and f"does not suit the calls to {self.live.name!r} of the last week: {found}"


def _refusal_to_store(harm: str) -> BreaksCallers:
    return BreaksCallers(
        f"the new version {harm}. Nothing was stored. Make it match the live version, use another "
        'name, store it with promote="never" (--promote never) until the callers have changed, '
        f"or make it live regardless with {_FORCE}"
    )


def _current(sql: Connection, record: ModelVersion, intent: Intent) -> int:
    """The version that a new one would replace, or 0."""
    if record.parent_version:  # a model that was deleted meanwhile must not come back as its child
        versions.find(sql, Reference(record.name, record.parent_version))
    return versions.aliases_of(sql, record.name).get(intent.alias, 0)


def _other_parent(record: ModelVersion, intent: Intent, current: int) -> str:
    """Why a child may not replace a version other than its parent, whose rows it could lack."""
    if not intent.is_conditional or record.parent_version in (0, current):
        return ""
    continues = f"it continues {record.name}:{record.parent_version}, which is not {intent.alias}"
    if not current:
        return continues
    return (
        f"{continues}, and lacks whatever version {current} has gained (name "
        f'"{Reference(record.name, alias=intent.alias)}" to continue that one)'
    )


def _cut_short(job: Job, record: ModelVersion, max_fit_seconds: float) -> str:
    """Why a fit ended before it had finished. `auto` is meant to use up its own budget."""
    if record.stop_reason == STOP_REASON_STOPPED:
        return "its fit was stopped before it had finished"
    if record.stop_reason != STOP_REASON_TIME_LIMIT:
        return ""
    algorithm, params = decode_algorithm(job.algorithm)
    if algorithm == AUTO and params["time_budget"] <= max_fit_seconds:
        return ""
    return f"its fit was cut short at {max_fit_seconds:g} s (SEPARATRIX_MAX_FIT_SECONDS)"


def _overtake(sql: Connection, name: str, act: str, alias: str | None) -> list[str]:
    """Let a person's act stand against every fit that is under way. Returns their jobs."""
    return overtaking.mark(sql, name, f"{act} after its fit was submitted", alias)


def move(
    sql: Connection, name: str, alias: str, version: int, cause: str, expected: int | None = None
) -> Move:
    """As `versions.move`, for a person. Promoting the live version also says that it is to stay."""
    moved = versions.move(sql, name, alias, version, cause, expected)
    act = f"version {version} was made {alias}" if version else f"the alias {alias} was removed"
    if cause == "rollback":
        act = f"{name} was rolled back to version {version}"
    _overtake(sql, name, act, alias)
    return moved


def rollback_target(sql: Connection, name: str) -> int:
    """The earlier live version. With none, a rollback can still end a rollout."""
    try:
        return versions.previous_live(sql, name)
    except NotPossible:
        if rollout := rollouts.find(sql, name):
            return rollout.live
        raise


def check_unused(sql: Connection, record: ModelVersion) -> None:
    """Refuse to delete a version that calls can be sent to."""
    name, rollout = record.name, rollouts.find(sql, record.name)
    if record.aliases:
        problem = f"is still {' and '.join(record.aliases)}. Move that"
    elif rollout and rollout.candidate == record.version:
        problem = "is the candidate of a rollout. End that"
    else:
        return
    raise NotPossible(
        f"{name}:{record.version} {problem} first, or delete the whole of {name!r}",
        "VERSION_IN_USE",
    )


def note_deletion(sql: Connection, name: str) -> list[str]:
    """Keep the fits that are under way from bringing a name back into service. Returns them."""
    return _overtake(sql, name, f"{name} was deleted", None)


def prunable(sql: Connection, name: str, keep: int, before: float) -> dict[str, list[int]]:
    """As `versions.prunable`, less each name's candidate and what a rollback would return to."""
    old = versions.prunable(sql, name, keep, before)
    for each, numbers in old.items():
        needed = [rollout.candidate] if (rollout := rollouts.find(sql, each)) else []
        with suppress(NotPossible):
            needed.append(versions.previous_live(sql, each))
        numbers[:] = [number for number in numbers if number not in needed]
    return {each: numbers for each, numbers in old.items() if numbers}


class Promoter:
    """Stores new versions, and guards the callers of live ones."""

    def __init__(self, usage: UsageLog, max_fit_seconds: float) -> None:
        self._usage, self._max_fit_seconds = usage, max_fit_seconds

    def _callers(self, sql: Connection, name: str) -> _Callers | None:
        usages = self._usage.recent(sql, name)
        if not (usages and LIVE in versions.aliases_of(sql, name)):
            return None
        return _Callers(versions.find(sql, Reference(name, alias=LIVE)).record, usages)

    def harm(self, sql: Connection, record: ModelVersion) -> str:
        """A sentence on what a stored version would do to its name's callers. Empty if nothing."""
        callers = self._callers(sql, record.name)
        harm = callers.harm(record) if callers else ""
        return harm and f"{record.name}:{record.version} {harm}"

    def guard(self, sql: Connection, record: ModelVersion) -> None:
        """Refuse to let a stored version answer its name's callers, if it does not suit them."""
        if harm := self.harm(sql, record):
            raise BreaksCallers(f"{harm}. To make it live regardless, give {_FORCE}")

    def guard_rollout(self, sql: Connection, record: ModelVersion, shares_calls: bool) -> None:
        """As `guard`, for a candidate. A shadow that failed on every call would tell nothing."""
        callers = self._callers(sql, record.name)
        if callers and (harm := callers.harm(record, shares_calls)):
            raise BreaksCallers(
                f"{record.name}:{record.version} {harm}. To roll it out regardless, give {_FORCE}"
            )

    def guard_ahead(
        self, sql: Connection, name: str, forecast: Callable[[ModelVersion], ModelVersion]
    ) -> None:
        """Refuse a fit before it starts. `forecast` is given the live version, if it is called.

        This alone may be given a read transaction, since the end of the fit is guarded too.
        """
        callers = self._callers(sql, name)
        if callers and (harm := callers.harm(forecast(callers.live))):
            raise _refusal_to_store(harm)

    def _review(self, sql: Connection, record: ModelVersion, intent: Intent) -> str:
        """The harm that a new version would do. What is only worth knowing goes in its notes."""
        if not (intent.is_guarded and (callers := self._callers(sql, record.name))):
            return ""
        if not (harm := callers.harm(record)):
            record.notes.extend(notes_for_callers(callers.live, record, callers.usages))
        return harm

    def add(self, sql: Connection, record: ModelVersion, file: ModelFile, intent: Intent) -> Added:
        """Number and store a version that no job made, and move the alias to it if that is due."""
        if intent.promote == PROMOTION_IF_BETTER:
            raise InvalidInput("if_better needs validation rows, so only a fit can ask for it")
        held_back = _other_parent(record, intent, _current(sql, record, intent))
        if held_back or intent.promote == PROMOTION_NEVER:
            return Added(versions.add(sql, record, file, None), held_back)
        if harm := self._review(sql, record, intent):
            raise _refusal_to_store(harm)
        revision = versions.add(sql, record, file, intent.cause, intent.alias)
        _overtake(
            sql, record.name, f"version {record.version} was made {intent.alias}", intent.alias
        )
        return Added(revision, "")

    def _obstacle(
        self, sql: Connection, job: Job, record: ModelVersion, intent: Intent, premise: int | None
    ) -> tuple[int, str]:
        """The version that a fit's would replace, and why it may not, whatever its quality."""
        current = _current(sql, record, intent)
        if intent.is_conditional:
            if overtaken := overtaking.reason(sql, job.id):
                return current, overtaken
            if current and (cut_short := _cut_short(job, record, self._max_fit_seconds)):
                return current, cut_short
        if intent.promote != PROMOTION_NEVER and premise not in (None, current):
            if job.update or job.attempt < _MOST_CONTESTS:
                raise Outdated
            return current, "the version that it had to beat changed during each of its attempts"
        return current, _other_parent(record, intent, current)

    def add_fitted(
        self,
        sql: Connection,
        job: Job,
        record: ModelVersion,
        file: ModelFile,
        intent: Intent,
        premise: int | None,
    ) -> BreaksCallers | None:
        """As `add`, for a job, on which it sets `revision`, `promoted` and `held_back`.

        `premise` is the version that the alias named at the start, if the fit depends on that.
        A refusal is returned and not raised, because the version is stored even so.
        """
        current, job.held_back = self._obstacle(sql, job, record, intent, premise)
        loses = intent.promote == PROMOTION_IF_BETTER and current and not job.comparison.better
        wanted = not (intent.promote == PROMOTION_NEVER or job.held_back or loses)
        harm = self._review(sql, record, intent) if wanted else ""
        cause = intent.cause if wanted and not harm else None
        job.revision = versions.add(sql, record, file, cause, intent.alias)
        job.promoted = LIVE in record.aliases
        if cause:
            reason = f"version {record.version}, from a later fit, was made {intent.alias} first"
            overtaking.mark(sql, job.name, reason, intent.alias, earlier_than=job.id)
        if not harm:
            return None
        stored = f"{record.name}:{record.version}"
        return BreaksCallers(
            f"{stored} {harm}. It is stored, but is not live. Train a version that matches the "
            f"live one, or change the callers and promote {stored} with {_FORCE}"
        )
