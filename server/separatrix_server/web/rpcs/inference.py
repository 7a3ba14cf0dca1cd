"""The REST form of the Open Inference Protocol, with its extension for binary tensors."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from separatrix_server.api.inference.messages import SERVICE
from separatrix_server.api.inference.servicer import InferenceServicer, Inferred, Tensors
from separatrix_server.api.inference.tensors import datatype_of, json_tensor, raw_of, raw_tensor
from separatrix_server.api.methods import Method, message_of, methods_by_path
from separatrix_server.api.sizes import LIGHT_BYTES, LIGHT_PACKED_BYTES, STRING_INFLATION
from separatrix_server.app.budget import Caller
from separatrix_server.app.service import Service
from separatrix_server.errors import InvalidInput, Refusal, Unimplemented, quoted
from separatrix_server.numerics.arrays import Array
from separatrix_server.web.json.arrays import Place
from separatrix_server.web.json.text import (
    expect,
    free_lists,
    list_to_write,
    read_json,
    unknown_field,
    write_json,
)
from separatrix_server.web.replies import JSON, Headers, Reply, WrongVerb
from separatrix_server.web.rpcs.exchange import Exchange, integer_header

PREFIX = "/v2"
_MODEL_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer|)/?")
_JSON_LENGTH = b"inference-header-content-length"
_BINARY = b"content-type", b"application/octet-stream"
# kserve repeats the model's name and version in the body. Those of the path count.
_REQUEST_FIELDS = {"id", "parameters", "inputs", "outputs", "model_name", "model_version"}
_INPUT_FIELDS = {"name", "datatype", "shape", "parameters", "data"}
_OUTPUT_FIELDS = {"name", "parameters"}


def _json(document: dict[str, Any], status: int = 200) -> Reply:
    return Reply(status, [JSON], write_json(document))


def _described(tensor: Any) -> dict[str, Any]:
    return {"name": tensor.name, "datatype": tensor.datatype, "shape": tensor.shape[:]}


def _server_metadata(reply: Any) -> Reply:
    return _json(
        {"name": reply.name, "version": reply.version, "extensions": ["binary_tensor_data"]}
    )


def _server_ready(reply: Any) -> Reply:
    return _json({"ready": reply.ready}, 200 if reply.ready else 503)


def _model_ready(name: str, reply: Any) -> Reply:
    return _json({"name": name, "ready": reply.ready}, 200 if reply.ready else 503)


def _model_metadata(reply: Any) -> Reply:
    return _json(
        {
            "name": reply.name,
            "versions": reply.versions[:],
            "platform": reply.platform,
            "inputs": [*map(_described, reply.inputs)],
            "outputs": [*map(_described, reply.outputs)],
        }
    )


_SERVER_PATHS: dict[str, tuple[str, Callable[[Any], Reply]]] = {
    "/v2": ("ServerMetadata", _server_metadata),
    "/v2/health/live": ("ServerLive", lambda reply: _json({"live": reply.live})),
    "/v2/health/ready": ("ServerReady", _server_ready),
}


def _parameters(document: Any, known: set[str], where: str) -> dict[str, Any]:
    """Check an object's fields, and give its parameters, among which unknown ones are allowed."""
    if not known.issuperset(expect(dict, document, where)):
        raise unknown_field(min(document.keys() - known), sorted(known), where)
    return expect(dict, document.get("parameters") or {}, f"{where}.parameters")


def _float_tensors(document: Any) -> list[dict[str, Any]]:
    inputs = document.get("inputs") if type(document) is dict else None
    if type(inputs) is not list:
        return []
    return [t for t in inputs if type(t) is dict and t.get("datatype") in ("FP64", "FP32", "FP16")]


_FLOAT_DATA = Place("data", _float_tensors)


def _input(
    tensor: Any, where: str, body: bytes, start: int, caller: Caller
) -> tuple[str, Array, int]:
    """An input's name, its values, and how many bytes of the body it takes from `start` on."""
    size = _parameters(tensor, _INPUT_FIELDS, where).get("binary_data_size")
    name = expect(str, tensor.get("name"), f"{where}.name")
    datatype = expect(str, tensor.get("datatype"), f"{where}.datatype")
    shape, data = expect(list, tensor.get("shape"), f"{where}.shape"), tensor.get("data")
    if not all(type(length) is int and 0 <= length < 2**63 for length in shape):
        raise InvalidInput(f"{where}.shape must be whole numbers from 0, not {quoted(shape)}")
    is_array = type(data) is np.ndarray
    if size is None:
        data = data if is_array else expect(list, data, f"{where}.data")
        return name, json_tensor(name, datatype, shape, data), 0
    if type(size) is not int or size < 0 or is_array or data:
        raise InvalidInput(f"{where} needs either data, or a binary_data_size that counts bytes")
    if start + size > len(body):
        raise _wrong_length(body, start + size)
    if datatype == "BYTES" and len(body) > LIGHT_BYTES:
        caller.take_turn(STRING_INFLATION * size)
    return name, raw_tensor(name, datatype, shape, body[start : start + size]), size


def _wrong_length(body: bytes, taken: int) -> InvalidInput:
    return InvalidInput(
        f"the body has {len(body):,} bytes, but its JSON and binary inputs take {taken:,}"
    )


def _inputs(tensors: Any, body: bytes, end: int, caller: Caller) -> Tensors:
    """Binary contents follow the `end` of the JSON, in order."""
    inputs = []
    for index, tensor in enumerate(expect(list, tensors, "inputs")):
        name, values, size = _input(tensor, f"inputs[{index}]", body, end, caller)
        inputs.append((name, values))
        end += size
    if not inputs:
        raise InvalidInput("the request has no inputs")
    if end != len(body):
        raise _wrong_length(body, end)
    free_lists(tensors)
    return inputs


class _Infer:
    """One inference. Its request says which outputs the reply is to have in binary."""

    def __init__(self, name: str, version: str, json_bytes: int | None, message_bytes: int) -> None:
        """`json_bytes` is where the JSON ends, if binary tensors follow it."""
        self._name, self._version = name, version
        self._json_bytes, self._message_bytes = json_bytes, message_bytes
        self._id, self._all_binary = "", False
        self._binary: dict[str, bool] = {}  # by the outputs that are asked for

    def decode(self, body: bytes, caller: Caller) -> tuple[Any, ...]:
        """The arguments of `InferenceServicer.infer`, after the caller."""
        caller.request_bytes = len(body)
        if len(body) > LIGHT_PACKED_BYTES:
            caller.take_turn()
        end = len(body) if self._json_bytes is None else self._json_bytes
        document = read_json(body[:end], caller, self._message_bytes, _FLOAT_DATA)
        parameters = _parameters(document, _REQUEST_FIELDS, "the request")
        self._all_binary = bool(parameters.get("binary_data_output"))
        self._id = expect(str, document.get("id") or "", "id")
        for index, output in enumerate(expect(list, document.get("outputs") or [], "outputs")):
            parameters = _parameters(output, _OUTPUT_FIELDS, where := f"outputs[{index}]")
            name = expect(str, output.get("name"), f"{where}.name")
            self._binary[name] = bool(parameters.get("binary_data", self._all_binary))
        read_inputs = partial(_inputs, document.get("inputs"), body, end, caller)
        return self._name, self._version, read_inputs, [*self._binary]

    def encode(self, reply: Inferred) -> Reply:
        outputs, binary = [], []
        for name, values in reply.outputs:
            datatype = datatype_of(values.dtype)
            output: dict[str, Any] = {"name": name, "datatype": datatype, "shape": values.shape}
            if self._binary.get(name, self._all_binary):
                binary.append(raw_of(values))
                output["parameters"] = {"binary_data_size": len(binary[-1])}
            else:
                output["data"] = list_to_write(values.ravel(), np.ndarray.tolist)
                if datatype == "BYTES":
                    output["parameters"] = {"content_type": "str"}  # for MLServer's codecs
            outputs.append(output)
        named = {"model_name": reply.name, "model_version": reply.version}
        text = write_json(named | {"id": self._id, "outputs": outputs})
        if not binary:
            return Reply(200, [JSON], text)
        return Reply(200, [_BINARY, (_JSON_LENGTH, b"%d" % len(text))], b"".join([text, *binary]))


class Inference:
    def __init__(self, service: Service) -> None:
        self._message_bytes = int(service.settings.max_message_bytes)
        methods = methods_by_path(service, {SERVICE: (servicer := InferenceServicer(service))})
        self._methods = {method.name: method for method in methods.values()}
        # It has the policy and the metrics of ModelInfer, but its tensors never enter a message.
        self._infer = Method(
            service,
            self._methods["ModelInfer"].descriptor,
            lambda arguments, caller: servicer.infer(caller, *arguments),
        )

    def exchange(self, verb: str, path: str, headers: Headers) -> Exchange:
        if not (match := _MODEL_PATH.fullmatch(path)):
            if found := _SERVER_PATHS.get(path.removesuffix("/")):
                return self._get(verb, *found)
            raise Unimplemented(
                f"there is no path {quoted(path)}; to predict, POST to /v2/models/NAME/infer",
                "UNKNOWN_PATH",
            )
        name, version, action = match.groups("")
        if action == "/ready":
            encode = partial(_model_ready, name)
            return self._get(verb, "ModelReady", encode, name=name, version=version)
        if not action:
            return self._get(verb, "ModelMetadata", _model_metadata, name=name, version=version)
        if verb != "POST":
            raise WrongVerb("POST")
        infer = _Infer(name, version, integer_header(headers, _JSON_LENGTH), self._message_bytes)
        return Exchange(self._infer, infer.decode, infer.encode)

    def _get(self, verb: str, rpc: str, encode: Callable[[Any], Reply], **fields: str) -> Exchange:
        """The exchange of a GET, whose whole request is in its path."""
        if verb not in ("GET", "HEAD"):
            raise WrongVerb("GET")
        method = self._methods[rpc]
        return Exchange(method, lambda _body, _caller: method.request_type(**fields), encode)

    def error_document(self, refusal: Refusal) -> dict[str, Any]:
        return {"error": message_of(refusal), "reason": refusal.reason}
