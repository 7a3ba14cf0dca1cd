"""Versions, aliases, and moving them in and out of the store."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from separatrix.errors import InvalidArgument, as_invalid_argument
from separatrix.files import FilePath, count_chunks, read_chunks, save_chunks
from separatrix.model import Model, ModelRef, ModelSummary, reference
from separatrix.names import name_of
from separatrix.options import assign
from separatrix.results import Move, Pruned, Rollout
from separatrix.retries import Retry
from separatrix.session import Messages, Session
from separatrix.v1 import registry_pb2
from separatrix.warnings import warn


class RegistryCalls:
    _session: Session

    async def model(self, model: ModelRef) -> Model:
        """One version: "name" is the live one, or give "name:3" or "name@alias"."""
        request = registry_pb2.GetModelRequest(model=reference(model))
        reply = await self._session.call("GetModel", request)
        return Model.decode(reply.model, self._session.settings)

    async def models(self) -> list[ModelSummary]:
        """Every name that has a version, in order."""
        found = await self._session.pages("ListModels", registry_pb2.ListModelsRequest(), "models")
        return [ModelSummary.decode(summary, self._session.settings) for summary in found]

    async def versions(self, name: str) -> list[Model]:
        """A name's versions, the oldest first."""
        request = registry_pb2.ListVersionsRequest(name=name)
        found = await self._session.pages("ListVersions", request, "versions")
        return [Model.decode(version, self._session.settings) for version in found]

    async def _change(self, method: str, request: Any, retry: Retry, **expected: int | None) -> Any:
        """Move an alias or a rollout, provided that the versions are those which are expected."""
        with as_invalid_argument:
            assign(request, **expected)
        if any(version is not None for version in expected.values()):
            retry = Retry.UNSENT  # a repeat of a call that had worked would be a conflict
        reply = await self._session.call(method, request, retry=retry)
        self._session.wrote(reply.move.name, reply.move.revision)
        return reply

    async def _move(self, method: str, request: Any, expected: int | None, retry: Retry) -> Model:
        reply = await self._change(method, request, retry, expected_version=expected)
        if warning := getattr(reply, "warning", ""):
            warn(warning)
        return Model.decode(reply.model, self._session.settings)

    async def promote(
        self, model: ModelRef, *, expected_version: int | None = None, force: bool = False
    ) -> Model:
        """Make a version live; with `expected_version`, only if that one is live (0: none).

        Without `force`, it is refused if recent calls to the live version would fail or be misread.
        """
        request = registry_pb2.PromoteRequest(model=reference(model), force=bool(force))
        return await self._move("Promote", request, expected_version, Retry.SAFE)

    async def rollback(self, name: str, *, expected_version: int | None = None) -> Model:
        """Return to the version that was live before this one."""
        request = registry_pb2.RollbackRequest(name=name)
        return await self._move("Rollback", request, expected_version, Retry.UNSENT)

    async def rollout(
        self,
        model: ModelRef,
        *,
        share: float | None = None,
        shadow: bool = False,
        expected_version: int | None = None,
        expected_candidate: int | None = None,
        force: bool = False,
    ) -> Rollout:
        """Let a candidate answer a `share` of the live version's calls, or `shadow` them all.

        Call it again to change the share. With `expected_candidate`, it acts only if that version
        is the candidate now (0: none is). `expected_version` and `force` are as for `promote`.
        """
        request = registry_pb2.RolloutRequest(
            model=reference(model), shadow=bool(shadow), force=bool(force)
        )
        with as_invalid_argument:
            assign(request, share=share)
        reply = await self._change(
            "Rollout",
            request,
            Retry.SAFE,
            expected_version=expected_version,
            expected_candidate=expected_candidate,
        )
        return Rollout.decode(reply.rollout)

    async def end_rollout(
        self,
        name: str,
        *,
        expected_version: int | None = None,
        expected_candidate: int | None = None,
    ) -> Move:
        """Give all calls back to the live version. The move is from None if they were its own.

        The expected versions are as for `rollout`.
        """
        request = registry_pb2.EndRolloutRequest(name=name)
        reply = await self._change(
            "EndRollout",
            request,
            Retry.SAFE,
            expected_version=expected_version,
            expected_candidate=expected_candidate,
        )
        return Move.decode(reply.move)

    async def set_alias(
        self,
        model: ModelRef,
        alias: str,
        *,
        expected_version: int | None = None,
        force: bool = False,
    ) -> Model:
        """Point an alias at a version, which is then also "name@alias"."""
        request = registry_pb2.SetAliasRequest(
            model=reference(model), alias=alias, force=bool(force)
        )
        return await self._move("SetAlias", request, expected_version, Retry.SAFE)

    async def delete_alias(self, name: str, alias: str) -> Move:
        """Remove an alias other than "live"."""
        request = registry_pb2.DeleteAliasRequest(name=name, alias=alias)
        reply = await self._session.call("DeleteAlias", request, retry=Retry.UNSENT)
        self._session.wrote(name, reply.move.revision)
        return Move.decode(reply.move)

    async def history(self, name: str, *, limit: int | None = None) -> list[Move]:
        """The moves of a name's aliases and rollouts, the newest first."""
        request = registry_pb2.ListMovesRequest(name=name)
        moves = await self._session.pages("ListMoves", request, "moves", limit)
        return [Move.decode(move) for move in moves]

    async def delete(self, model: ModelRef) -> list[int]:
        """Delete "name:3", or every version of "name". Returns the numbers that were deleted."""
        request = registry_pb2.DeleteModelRequest(model=reference(model))
        reply = await self._session.call("DeleteModel", request, retry=Retry.UNSENT)
        self._session.wrote(name_of(request.model), reply.revision)
        if unfinished := ", ".join(reply.unfinished_jobs):
            warn(
                f"{request.model} has fits that have not ended, and may store versions that are "
                f"not live. To keep nothing, cancel them and delete it again: {unfinished}"
            )
        return reply.versions[:]

    async def export_model(
        self, model: ModelRef, path: FilePath, *, timeout: float | None = None
    ) -> Path:
        """Write a version, with its encoding, to one data-only file."""
        request = registry_pb2.ExportModelRequest(model=reference(model))
        save = partial(save_chunks, path, self._session.transport)
        return await self._session.gather("ExportModel", request, save, timeout)

    async def import_model(
        self,
        path: FilePath,
        name: str | None = None,
        *,
        promote: str | bool = True,
        force: bool = False,
        timeout: float | None = None,
    ) -> Model:
        """Store an exported file as the next version of `name`, by default its original one.

        `promote` and `force` are as for `train`, but for "if_better".
        """
        if promote not in (True, False, "if_safe", "always", "never"):
            raise InvalidArgument(f"promote must be if_safe, always or never, not {promote!r}")
        hold, force = promote in (False, "never"), bool(force) or promote == "always"

        def requests() -> Iterator[registry_pb2.ImportModelRequest]:
            yield registry_pb2.ImportModelRequest(name=name, hold=hold, force=force)
            for chunk in read_chunks(path):
                yield registry_pb2.ImportModelRequest(chunk=chunk)

        timeout = self._session.allow(timeout, count_chunks(path))
        reply = await self._session.call("ImportModel", Messages(requests), timeout, Retry.UNSENT)
        self._session.wrote(reply.model.name, reply.revision)
        return Model.decode(reply.model, self._session.settings)

    async def prune(
        self,
        name: str | None = None,
        *,
        keep_versions: int | None = None,
        older_than_days: float | None = None,
        dry_run: bool = False,
        timeout: float | None = None,
    ) -> Pruned:
        """Delete old versions and ended jobs, but none that an alias names or a rollback needs."""
        request = registry_pb2.PruneRequest(name=name, dry_run=dry_run)
        with as_invalid_argument:
            assign(request, keep_versions=keep_versions, older_than_days=older_than_days)
        reply = await self._session.call("Prune", request, timeout, Retry.UNSENT)
        return Pruned(reply.versions[:], reply.version_count, reply.job_count, reply.size_bytes)

    async def backup(self, path: FilePath, *, timeout: float | None = None) -> Path:
        """Write a consistent copy of the store, as a tar archive of a data directory."""
        save = partial(save_chunks, path, self._session.transport)
        return await self._session.gather("Backup", registry_pb2.BackupRequest(), save, timeout)
