"""Sends a server of our own mutated requests for every RPC, over gRPC and HTTP, and model files.

Only answers and clean refusals may come back.
"""

import argparse
import gzip
import json
import random
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from urllib.parse import quote

import grpc
import httpx
from google.protobuf import json_format
from safetensors.numpy import load_file

from separatrix.v1.registry_pb2 import ImportModelRequest
from separatrix_server.api.descriptors import is_unary
from separatrix_server.predictor.files import FORMAT
from tests.production import mutations
from tests.production.released_formats import unpacked
from tests.production.sample_models import SAMPLES, Y
from tests.production.valid_requests import ValidRequests, features_of
from tests.servers import Server
from tests.stubs import ALL_METHODS, METHODS, Stubs, request_for
from tests.web.rpcs import JSON, path_of

CLEAN_CODES = {
    *("OK", "INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS"),
    *("FAILED_PRECONDITION", "ABORTED", "RESOURCE_EXHAUSTED"),
}
CLEAN_STATUSES = {200, 400, 404, 409, 429}
# The inference protocol's requests that are all in their paths.
_GET_PATHS = {
    "ServerLive": "/v2/health/live",
    "ServerReady": "/v2/health/ready",
    "ServerMetadata": "/v2",
    "ModelMetadata": "/v2/models/{name}/versions/{version}",
    "ModelReady": "/v2/models/{name}/versions/{version}/ready",
}
# Half of the requests go to these, which have the most to read.
_WITH_ROWS = ["Predict", "Predict", "Evaluate", "Explain", "Train", "Update", "ModelInfer"]
# Parameters may ask for a long or a large fit, and that is no fault.
_LIMITS = {"max_fit_seconds": 60, "max_fit_bytes": "1GB"}


def _inference_document(request, rng):
    """The JSON of an inference over HTTP, and the binary tensors that follow it."""
    (tensor,), raw = request.inputs, rng.choice([b"", request.raw_input_contents[0]])
    described = {"name": tensor.name, "datatype": tensor.datatype, "shape": tensor.shape[:]}
    row = ["cat", None] if tensor.datatype == "BYTES" else [1, 2, 3]
    data = {"data": rng.choice([row, [row]])}
    described |= {"parameters": {"binary_data_size": len(raw)}} if raw else data
    outputs = [{"name": "predict", "parameters": {"binary_data": rng.random() < 0.5}}]
    return {"id": "1", "inputs": [described], "outputs": outputs}, raw


def _mutated(request, rng):
    for _ in range(rng.randint(1, 3)):
        mutations.mutate_message(request, rng)
    return request


def _mutated_json(document, rng):
    if document and rng.random() < 0.8:
        mutations.mutate_document(document, rng)
    text = json.dumps(document).encode()
    return mutations.mutate_json_text(text, rng) if rng.random() < 0.2 else text


def _mutated_protobuf(request, rng):
    if rng.random() < 0.25:
        return mutations.mutate_bytes(request.SerializeToString(), rng)
    return _mutated(request, rng).SerializeToString()


def _mutated_body(request, rng):
    """A body for the Connect protocol, and its headers."""
    if (draw := rng.random()) < 0.5:
        return _mutated_json(json_format.MessageToDict(request), rng), JSON
    if draw < 0.8:
        with suppress(json_format.Error, ValueError):  # a record in JSON cannot hold a NaN
            return json_format.MessageToJson(_mutated(request, rng)).encode(), JSON
    return _mutated_protobuf(request, rng), {"Content-Type": "application/proto"}


class Fuzzer:
    """Each of `cases` makes one case from a random generator. `codes` counts the outcomes."""

    def __init__(self, call, http, folder):
        self._call, self._http, self._folder = call, http, folder
        self.valid, self.codes = ValidRequests(call, folder), Counter()
        self.cases = self.model_file, self.grpc_request, self.http_request

    def send(self, rpc, request):
        """Send a message or bytes over gRPC, and return the name of the status code."""
        method, code, details = ALL_METHODS[rpc], "OK", ""
        try:
            reply = self._call.send(rpc, iter([request]) if method.client_streaming else request)
            if method.server_streaming:
                list(islice(reply, 1 if rpc == "Watch" else None))  # a watch never ends
                reply.cancel()
        except grpc.RpcError as error:
            code, details = error.code().name, error.details()
        self.codes[rpc, code] += 1
        assert code in CLEAN_CODES, f"{rpc}: {code}: {details}"
        return code

    def send_over_http(self, rpc, request, rng, mutate=True):
        """Return the status. The HTTP port refuses a stream as unimplemented."""
        if rpc in _GET_PATHS:
            fields = (_mutated(request, rng) if mutate else request).DESCRIPTOR.fields_by_name
            parts = {name: quote(getattr(request, name), safe="") for name in fields}
            response = self._http.get(_GET_PATHS[rpc].format(**parts))
        else:
            path, body, headers = self._post(rpc, request, rng, mutate)
            if rng.random() < 0.2:
                body, headers = gzip.compress(body, mtime=0), headers | {"Content-Encoding": "gzip"}
                body = mutations.mutate_bytes(body, rng) if mutate and rng.random() < 0.5 else body
            response = self._http.post(path, content=body, headers=headers)
        self.codes[rpc, str(status := response.status_code)] += 1
        clean = CLEAN_STATUSES | {503} if rpc == "ModelReady" else CLEAN_STATUSES
        assert status in (clean if is_unary(METHODS[rpc]) else {501}), f"{rpc}: {response.text}"
        return status

    def _post(self, rpc, request, rng, mutate):
        """The path, the body and the headers."""
        if rpc == "ModelInfer":
            document, raw = _inference_document(request, rng)
            text = _mutated_json(document, rng) if mutate else json.dumps(document).encode()
            headers = {"Inference-Header-Content-Length": str(len(text))}
            return f"/v2/models/{request.model_name}/infer", text + raw, headers
        if mutate:
            return path_of(rpc), *_mutated_body(request, rng)
        return path_of(rpc), json_format.MessageToJson(request).encode(), JSON

    def grpc_request(self, rng, rpc=None):
        rpc = rpc or rng.choice(rng.choice([_WITH_ROWS, list(ALL_METHODS)]))
        self.send(rpc, _mutated_protobuf(self.valid.of(rpc, rng), rng))

    def http_request(self, rng, rpc=None):
        rpc = rpc or rng.choice(rng.choice([_WITH_ROWS, list(METHODS)]))
        self.send_over_http(rpc, self.valid.of(rpc, rng), rng)

    def model_file(self, rng):
        path = self._folder / f"{rng.choice(list(SAMPLES))}.sepx"
        if rng.random() < 0.9:
            data = mutations.forged_file(load_file(path), rng)
        else:
            data = mutations.mutate_bytes(path.read_bytes(), rng)
        imported = ImportModelRequest(name="forged", chunk=data, force=True)
        if self.send("ImportModel", imported) != "OK":
            return
        features = features_of(SAMPLES[path.stem][0])
        asked = {"model": "forged", "features": features, "probabilities": rng.random() < 0.5}
        self.send("Predict", request_for("Predict", **asked))
        data = {"features": features, "labels": {"ints": Y.tolist()}}
        self.send("Update", request_for("Update", model="forged", data=data))


@contextmanager
def fuzzing(folder):
    """A fuzzer, with a server of its own on the latest format's store, since it deletes things."""
    released = unpacked(FORMAT, folder / "released")
    with (
        Server(folder, data_dir=released / "store", log_level="debug", **_LIMITS) as server,
        httpx.Client(base_url=server.http_url, timeout=120, trust_env=False) as http,
    ):
        call = Stubs(server.address)
        with call.channel:
            yield Fuzzer(call, http, released)
    faults = [line for line in server.log.splitlines() if "internal error" in line]
    assert not faults, "\n".join(faults)


def run(folder, cases, first_seed):
    """Returns how many cases had a fault."""
    faults = 0
    with fuzzing(folder) as fuzzer:
        for seed in range(first_seed, first_seed + cases):
            try:
                fuzzer.cases[seed % len(fuzzer.cases)](random.Random(seed))
            except AssertionError as fault:
                faults += 1
                print(f"seed {seed}: {fault}", flush=True)
        for rpc in ALL_METHODS:
            print(rpc, {code: n for (of, code), n in sorted(fuzzer.codes.items()) if of == rpc})
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as temporary:
        raise SystemExit(run(Path(temporary), **vars(parser.parse_args())) > 0)
