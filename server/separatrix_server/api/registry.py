"""RegistryService."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from separatrix.v1 import registry_pb2 as pb
from separatrix.v1.training_pb2 import PROMOTION_IF_SAFE, PROMOTION_NEVER
from separatrix.wire.packed import pack
from separatrix_server.app.budget import Caller
from separatrix_server.app.registry.promotion import Intent
from separatrix_server.app.registry.rollouts import Expected
from separatrix_server.app.service import Service
from separatrix_server.numerics.threads import blocks
from separatrix_server.storage.backup import backup_chunks
from separatrix_server.storage.references import LIVE
from separatrix_server.storage.sql.pages import PageRequest, abridged

_PIECE_BYTES = 2**21
_COPIES_OF_A_MODEL = 2  # its file, and its arrays


def page_of(request: Any) -> PageRequest:
    """The page that a request for a list asks for. Only some lists take a selection."""
    page = PageRequest(request.page_size, request.page_token)
    selects = hasattr(request, "selection") and request.HasField("selection")
    return page._replace(selection=request.selection) if selects else page


def _expected(request: Any) -> int | None:
    return request.expected_version if request.HasField("expected_version") else None


def _expected_rollout(request: pb.RolloutRequest | pb.EndRolloutRequest) -> Expected:
    candidate = request.expected_candidate if request.HasField("expected_candidate") else None
    return Expected(_expected(request), candidate)


class RegistryServicer:
    def __init__(self, service: Service) -> None:
        self._service, self._models = service, service.models

    def ListModels(self, request: pb.ListModelsRequest, _: Caller) -> pb.ListModelsResponse:
        page = self._models.list_models(page_of(request))
        models = map(abridged, page.items) if request.abridged else page.items
        return pb.ListModelsResponse(models=models, next_page_token=page.next_token)

    def GetModel(self, request: pb.GetModelRequest, _: Caller) -> pb.GetModelResponse:
        return pb.GetModelResponse(model=self._models.get(request.model))

    def ListVersions(self, request: pb.ListVersionsRequest, _: Caller) -> pb.ListVersionsResponse:
        return self._models.list_versions(request.name, page_of(request))

    def GetArrays(
        self, request: pb.GetArraysRequest, caller: Caller
    ) -> Iterator[pb.GetArraysResponse]:
        caller.take_turn()
        leaves = self._models.load(request.model).predictor.leaves()
        arrays = {leaf.prefix + n: a for leaf in leaves for n, a in leaf.model.arrays.items()}
        for name, array in arrays.items():
            flat = array.reshape(-1)
            for piece in blocks(max(1, array.size), _PIECE_BYTES // array.itemsize):
                kind, values = pack(flat[piece])
                yield pb.GetArraysResponse(name=name, shape=array.shape, type=kind, values=values)
        names = [leaf.prefix + n for leaf in leaves for n in leaf.encoder.schema.feature_names()]
        longest = 4 * max(map(len, names), default=0) + 8  # as UTF-8, with its tag
        for piece in blocks(len(names), _PIECE_BYTES // longest):
            yield pb.GetArraysResponse(feature_names=names[piece])

    def Promote(self, request: pb.PromoteRequest, _: Caller) -> pb.PromoteResponse:
        model, move = self._models.set_alias(request.model, LIVE, _expected(request), request.force)
        return pb.PromoteResponse(model=model, move=move)

    def Rollback(self, request: pb.RollbackRequest, _: Caller) -> pb.RollbackResponse:
        model, move, warning = self._models.rollback(request.name, _expected(request))
        return pb.RollbackResponse(model=model, move=move, warning=warning)

    def Rollout(self, request: pb.RolloutRequest, _: Caller) -> pb.RolloutResponse:
        state, move = self._service.rollouts.start(
            request.model, request.share, request.shadow, request.force, _expected_rollout(request)
        )
        return pb.RolloutResponse(rollout=state, move=move)

    def EndRollout(self, request: pb.EndRolloutRequest, _: Caller) -> pb.EndRolloutResponse:
        move = self._service.rollouts.end(request.name, _expected_rollout(request))
        return pb.EndRolloutResponse(move=move)

    def SetAlias(self, request: pb.SetAliasRequest, _: Caller) -> pb.SetAliasResponse:
        model, move = self._models.set_alias(
            request.model, request.alias, _expected(request), request.force
        )
        return pb.SetAliasResponse(model=model, move=move)

    def DeleteAlias(self, request: pb.DeleteAliasRequest, _: Caller) -> pb.DeleteAliasResponse:
        return pb.DeleteAliasResponse(move=self._models.delete_alias(request.name, request.alias))

    def ListMoves(self, request: pb.ListMovesRequest, _: Caller) -> pb.ListMovesResponse:
        moves, token, total = self._models.list_moves(request.name, page_of(request))
        return pb.ListMovesResponse(moves=moves, next_page_token=token, total_size=total)

    def DeleteModel(self, request: pb.DeleteModelRequest, _: Caller) -> pb.DeleteModelResponse:
        return self._models.delete(request.model)

    def ExportModel(
        self, request: pb.ExportModelRequest, caller: Caller
    ) -> Iterator[pb.ExportModelResponse]:
        caller.reserve(_COPIES_OF_A_MODEL * self._models.export_bytes(request.model))
        for chunk in self._models.export(request.model):
            caller.release()  # the model has been checked, and the rest is read from its file
            yield pb.ExportModelResponse(chunk=chunk)

    def ImportModel(
        self, requests: Iterator[pb.ImportModelRequest], caller: Caller
    ) -> pb.ImportModelResponse:
        first = next(requests, pb.ImportModelRequest())

        def chunks() -> Iterator[bytes]:
            size = 0
            for request in chain([first], requests):
                size += len(chunk := request.chunk)
                yield chunk
            caller.reserve(_COPIES_OF_A_MODEL * size)  # it is now read whole

        intent = Intent("import", PROMOTION_NEVER if first.hold else PROMOTION_IF_SAFE, first.force)
        model, revision = self._models.import_model(chunks(), first.name, intent)
        return pb.ImportModelResponse(model=model, revision=revision)

    def Prune(self, request: pb.PruneRequest, _: Caller) -> pb.PruneResponse:
        return self._models.prune(request)

    def Backup(self, request: pb.BackupRequest, _: Caller) -> Iterator[pb.BackupResponse]:
        self._service.write_out()
        yield from (pb.BackupResponse(chunk=c) for c in backup_chunks(self._service.store))

    def AddEncoder(
        self, requests: Iterator[pb.AddEncoderRequest], caller: Caller
    ) -> pb.AddEncoderResponse:
        first = next(requests, pb.AddEncoderRequest())
        added = self._service.encoders.add(first, chain([first], requests), caller)
        return pb.AddEncoderResponse(encoder=added)

    def ListEncoders(self, request: pb.ListEncodersRequest, _: Caller) -> pb.ListEncodersResponse:
        page = self._service.encoders.list_encoders(page_of(request))
        return pb.ListEncodersResponse(encoders=page.items, next_page_token=page.next_token)

    def DeleteEncoder(
        self, request: pb.DeleteEncoderRequest, _: Caller
    ) -> pb.DeleteEncoderResponse:
        self._service.encoders.delete(request.name)
        return pb.DeleteEncoderResponse()
