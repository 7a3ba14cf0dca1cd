"""A request that succeeds, for every RPC, on a server that has the sample models."""

from base64 import b64encode

from google.protobuf.json_format import MessageToDict
from scipy import sparse

from separatrix.v1.data_pb2 import Features
from separatrix.wire.chunks import to_rows
from separatrix.wire.features import write_features
from separatrix.wire.params import ALGORITHMS
from tests import tiny_encoders
from tests.production.sample_models import SAMPLES, TABLE, X, Y
from tests.stubs import request_for

MOVED = "moved"  # the name whose versions are promoted, rolled out and deleted
_LABELS = {"ints": Y.tolist()}
_IDS = [f"order-{row}" for row in range(len(Y))]
_ALGORITHMS = [name for name in ALGORITHMS if name != "auto"]  # which takes half a minute
_PAGE = {"page_size": 2}
_LISTS = [_PAGE, _PAGE | {"selection": {"search": "a", "skip": 1}}]


def features_of(rows):
    write_features(features := Features(), to_rows(rows))
    return MessageToDict(features)


_MATRIX = features_of(X)
_DATA = {"features": _MATRIX, "labels": _LABELS}
# A model that can be updated, and its rows in each form.
_FORMS = [
    ("logistic:1", _MATRIX),
    ("logistic:1", features_of(sparse.csr_array(X))),
    ("knn:1", {"rows": X.tolist()}),
    ("table:1", features_of(TABLE)),
    ("table:1", {"records": [{name: cells[3] for name, cells in TABLE.items()}] * len(Y)}),
]
# A model, and the datatype, width and raw contents of one row for it.
_TENSORS = [
    ("logistic", "FP64", 3, X[0].tobytes()),
    ("logistic", "INT8", 3, bytes([1, 2, 3])),
    ("rates", "BYTES", 2, b"\3\0\0\0cat\6\0\0\0desk 1"),
]


def _base64(data):
    return b64encode(data).decode()


class ValidRequests:
    """Each request first makes what it names, since an earlier one may have deleted that."""

    def __init__(self, call, folder):
        """`folder` has the samples' exports."""
        self._call = call
        self._export = _base64((folder / "lda.sepx").read_bytes())
        self._encoder = {
            "name": "added",
            "exact": True,
            "graph": _base64(tiny_encoders.graph().SerializeToString()),
            "tokenizer": _base64(tiny_encoders.tokenizer().encode()),
        }
        for name in SAMPLES:
            call("SetAlias", model=f"{name}:1", alias="kept")  # or a Prune could delete it

    def _job(self):
        return self._call("Train", name="fitted", data=_DATA, algorithm={"lda": {}}).job.id

    def _dataset(self):
        return self._call("UploadDataset", chunk=_DATA).dataset_id

    def _version(self, hold=True):
        """A new version of MOVED, which by default is not live."""
        added = self._call("ImportModel", name=MOVED, chunk=self._export, hold=hold, force=True)
        return f"{MOVED}:{added.model.version}"

    def _candidate(self):
        self._version(hold=False)
        return self._version()

    def _after(self, rpc, fields, **earlier):
        """The fields, once this other call has been made."""
        self._call(rpc, **earlier)
        return fields

    def _training(self, rng):
        model, features = rng.choice(_FORMS)
        data = {"features": features, "labels": _LABELS}
        algorithm = {rng.choice(_ALGORITHMS) if features is _MATRIX else "logistic": {}}
        rules = {"calibrate": True, "abstain": {"below": 0.6}}
        return {
            "Train": lambda: {"name": "fitted", "data": data, "algorithm": algorithm},
            "Update": lambda: {"model": model, "data": data, "promote": "PROMOTION_NEVER"},
            "Revise": lambda: {"model": "decided:1", "promote": "PROMOTION_NEVER"} | rules,
            "UploadDataset": lambda: {"chunk": data, "total_rows": len(Y)},
            "DeleteDataset": lambda: {"dataset_id": self._dataset()},
            "ListJobs": lambda: rng.choice(_LISTS),
        } | dict.fromkeys(
            ("GetJob", "CancelJob", "GetPicture", "StreamIterations"),
            lambda: {"job_id": self._job()},
        )

    def _prediction(self, rng):
        model, features = rng.choice(_FORMS)
        rows = {"model": model, "features": features}
        asked = rows | {"scores": True} | rng.choice([{}, {"top": 2, "ids": _IDS}])
        labelled = {"name": "lda", "ids": _IDS, "labels": _LABELS}
        return {
            "Predict": lambda: asked,
            "PredictStream": lambda: asked,
            "Explain": lambda: rows,
            "ExplainStream": lambda: rows,
            "Evaluate": lambda: {"model": model, "data": {"features": features, "labels": _LABELS}},
            "Transform": lambda: {"model": "lda:1", "features": _MATRIX},
            "GetImportances": lambda: {"model": model},
            "Monitor": lambda: {"model": rng.choice([model, "lda", "watched"]), "hours": 1},
            "ListHealth": lambda: {"names": ["lda", "table", "watched"]},
            "Feedback": lambda: self._after(
                "Predict", labelled, model="lda", features=_MATRIX, ids=_IDS
            ),
        }

    def _registry(self, rng):
        named, sample = {"name": MOVED}, {"model": f"{rng.choice(list(SAMPLES))}:1"}
        alias = {"alias": "canary"}
        return {
            "ListModels": lambda: _PAGE,
            "ListEncoders": lambda: _PAGE,
            "ListVersions": lambda: {"name": "logistic"} | rng.choice(_LISTS),
            "ListMoves": lambda: {"name": "logistic"} | rng.choice(_LISTS),
            "GetModel": lambda: sample,
            "GetArrays": lambda: sample,
            "ExportModel": lambda: sample,
            "ImportModel": lambda: named | {"chunk": self._export},
            "Promote": lambda: {"model": self._version()},
            "Rollback": lambda: self._after("Promote", named, model=self._candidate()),
            "Rollout": lambda: {"model": self._candidate(), "share": 0.5},
            "EndRollout": lambda: self._after("Rollout", named, model=self._candidate(), share=1),
            "SetAlias": lambda: alias | {"model": self._version()},
            "DeleteAlias": lambda: self._after(
                "SetAlias", named | alias, model=self._version(), **alias
            ),
            "DeleteModel": lambda: {"model": rng.choice([self._version(), MOVED])},
            "Prune": lambda: {"keep_versions": 2, "older_than_days": 0},
            "Backup": dict,
            "AddEncoder": lambda: self._encoder | {"name": f"added-{rng.randrange(2**60)}"},
            "DeleteEncoder": lambda: self._after("AddEncoder", {"name": "added"}, **self._encoder),
        }

    def _standard(self, rng):
        """The Open Inference Protocol, health and reflection."""
        name, datatype, width, raw = rng.choice(_TENSORS)
        inference = {
            "model_name": name,
            "inputs": [{"name": "x", "datatype": datatype, "shape": [1, width]}],
            "outputs": [{"name": "predict"}],
            "raw_input_contents": [_base64(raw)],
        }
        return {
            "ModelInfer": lambda: inference,
            "ModelReady": lambda: {"name": "table", "version": "1"},
            "ModelMetadata": lambda: {"name": "table", "version": "kept"},
            "ServerReflectionInfo": lambda: {"file_containing_symbol": "separatrix.v1.Job"},
        } | dict.fromkeys(("ServerLive", "ServerReady", "ServerMetadata", "Check", "Watch"), dict)

    def of(self, rpc, rng):
        groups = self._training, self._prediction, self._registry, self._standard
        makers = {name: make for group in groups for name, make in group(rng).items()}
        return request_for(rpc, **makers[rpc]())
