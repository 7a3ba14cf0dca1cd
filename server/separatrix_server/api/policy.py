"""The scope and the admission lane of every RPC. One that is missing here cannot be served."""

from typing import Any, NamedTuple

from separatrix_server.app.access import Scope


class Policy(NamedTuple):
    scope: Scope
    lane: str  # a key of `Capacity.lanes`


PREDICT, EXPLAIN, TRAIN, ADMIN = Scope.PREDICT, Scope.EXPLAIN, Scope.TRAIN, Scope.ADMIN

POLICIES: dict[str, dict[str, Policy]] = {
    "separatrix.v1.TrainingService": {
        "Train": Policy(TRAIN, "wait"),
        "Update": Policy(TRAIN, "wait"),
        "Revise": Policy(TRAIN, "transfer"),
        "GetJob": Policy(TRAIN, "wait"),
        "StreamIterations": Policy(TRAIN, "watch"),
        "UploadDataset": Policy(TRAIN, "transfer"),
        "DeleteDataset": Policy(TRAIN, "other"),
        "ListJobs": Policy(TRAIN, "other"),
        "CancelJob": Policy(TRAIN, "other"),
        "GetPicture": Policy(TRAIN, "transfer"),  # it holds training rows
    },
    "separatrix.v1.PredictionService": {
        "Predict": Policy(PREDICT, "predict"),
        "PredictStream": Policy(PREDICT, "stream"),
        "Transform": Policy(PREDICT, "predict"),
        "Explain": Policy(EXPLAIN, "predict"),  # reasons reveal values of the training rows
        "ExplainStream": Policy(EXPLAIN, "stream"),
        "GetImportances": Policy(PREDICT, "predict"),
        "Evaluate": Policy(PREDICT, "transfer"),  # of a stored data set: TRAIN
    },
    "separatrix.v1.RegistryService": {
        "ListModels": Policy(PREDICT, "other"),
        "GetModel": Policy(PREDICT, "other"),
        "ListVersions": Policy(PREDICT, "other"),
        "ListMoves": Policy(PREDICT, "other"),
        "GetArrays": Policy(TRAIN, "transfer"),  # they can hold training rows
        "ExportModel": Policy(TRAIN, "transfer"),
        "Promote": Policy(ADMIN, "other"),
        "Rollback": Policy(ADMIN, "other"),
        "Rollout": Policy(ADMIN, "other"),
        "EndRollout": Policy(ADMIN, "other"),
        "SetAlias": Policy(ADMIN, "other"),
        "DeleteAlias": Policy(ADMIN, "other"),
        "DeleteModel": Policy(ADMIN, "other"),
        "ImportModel": Policy(ADMIN, "transfer"),  # it can bring an encoder, which is a program
        "Prune": Policy(ADMIN, "other"),
        "Backup": Policy(ADMIN, "transfer"),
        "ListEncoders": Policy(PREDICT, "other"),
        "AddEncoder": Policy(ADMIN, "transfer"),
        "DeleteEncoder": Policy(ADMIN, "other"),
    },
    "separatrix.v1.MonitoringService": {
        "Monitor": Policy(PREDICT, "other"),  # with histograms and changes in words: EXPLAIN
        "Feedback": Policy(TRAIN, "transfer"),  # labels decide verdicts, and ids tell who was seen
        "ListHealth": Policy(PREDICT, "other"),
    },
    "inference.GRPCInferenceService": {
        "ServerLive": Policy(Scope.PUBLIC, "health"),
        "ServerReady": Policy(Scope.PUBLIC, "health"),
        "ModelReady": Policy(PREDICT, "predict"),
        "ServerMetadata": Policy(PREDICT, "predict"),
        "ModelMetadata": Policy(PREDICT, "other"),
        "ModelInfer": Policy(PREDICT, "predict"),
    },
    "grpc.health.v1.Health": {
        "Check": Policy(Scope.PUBLIC, "health"),
        "Watch": Policy(Scope.PUBLIC, "health"),
    },
    "grpc.reflection.v1alpha.ServerReflection": {
        "ServerReflectionInfo": Policy(PREDICT, "stream"),
    },
}


def policy_of(method: Any) -> Policy:
    """The policy of the RPC that has this descriptor."""
    return POLICIES[method.containing_service.full_name][method.name]
