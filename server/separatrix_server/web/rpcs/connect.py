"""The unary RPCs by the Connect protocol: https://connectrpc.com/docs/protocol."""

from base64 import b64encode
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import Any

from separatrix.v1.prediction_pb2 import PredictRequest
from separatrix_server.api.descriptors import is_unary
from separatrix_server.api.methods import Method, error_info, message_of, methods_by_path
from separatrix_server.api.servicers import own_servicers
from separatrix_server.app.budget import Caller
from separatrix_server.app.service import Service
from separatrix_server.errors import InvalidInput, Refusal, Unimplemented, code_of, quoted
from separatrix_server.web.json.arrays import Place
from separatrix_server.web.json.messages import message_document, read_message
from separatrix_server.web.json.text import free_lists, read_json, write_json
from separatrix_server.web.replies import JSON, Headers, Reply, WrongVerb
from separatrix_server.web.rpcs.exchange import Exchange

PREFIX = "/separatrix."
_PROTOBUF = b"content-type", b"application/proto"


def _features(document: Any) -> list[dict[str, Any]]:
    """A request's object of features, if it has one, whether at its top or in its `data`."""
    if type(document) is not dict:
        return []
    features = document.get("features")
    return [features] if type(features) is dict else _features(document.get("data"))


_ROWS = Place("rows", _features)


def _as_json(reply: Any) -> Reply:
    return Reply(200, [JSON], write_json(message_document(reply)))


def _as_protobuf(reply: Any) -> Reply:
    return Reply(200, [_PROTOBUF], reply.SerializeToString())


class Connect:
    def __init__(self, service: Service) -> None:
        self._message_bytes = int(service.settings.max_message_bytes)
        self._prediction = service.prediction
        self._methods = methods_by_path(service, own_servicers(service))
        self._exchanges = {  # by path, and then by content type
            path: {
                JSON[1]: Exchange(method, partial(self._from_json, method), _as_json),
                _PROTOBUF[1]: Exchange(method, method.parse, _as_protobuf),
            }
            for path, method in self._methods.items()
            if is_unary(method.descriptor)
        }

    def _from_json(self, method: Method, body: bytes, caller: Caller) -> Any:
        document = read_json(body or b"{}", caller, self._message_bytes, _ROWS)
        try:
            request = read_message(document, method.request_type())
        except Exception as error:
            if method.request_type is PredictRequest and type(document) is dict:
                self._count_bad_rows(document, error, caller)
            raise
        method.finish_reading(caller)
        free_lists(_features(document))
        return request

    def _count_bad_rows(self, document: dict[str, Any], error: Exception, caller: Caller) -> None:
        """As in gRPC, bad rows count against the version, if the rest of the request names one."""
        with suppress(Refusal):
            request = read_message(document | {"features": None}, PredictRequest())
            if not request.unmonitored:
                reference = request.model, request.min_revision
                self._prediction.failed(
                    self._prediction.version_to_predict(*reference, caller), error
                )

    def exchange(self, verb: str, path: str, headers: Headers) -> Exchange:
        if (exchanges := self._exchanges.get(path)) is None:
            raise self._not_served(path)
        if verb != "POST":
            raise WrongVerb("POST")
        if headers.get(b"connect-protocol-version", b"1") != b"1":
            raise InvalidInput("the header connect-protocol-version must be 1")
        sent = headers.get(b"content-type", b"")
        if found := exchanges.get(sent) or exchanges.get(sent.partition(b";")[0].strip().lower()):
            return found
        raise InvalidInput(
            f"the content type is {quoted(sent.decode('latin-1'))}; send the header "
            "`Content-Type: application/json`, or `application/proto` for protobuf",
            "WRONG_CONTENT_TYPE",
        )

    def _not_served(self, path: str) -> Refusal:
        if method := self._methods.get(path):
            events = ", or GET /api/jobs/JOB/events" if method.name == "StreamIterations" else ""
            return Unimplemented(
                f"{method.name} is a stream, and this port has only the unary RPCs; "
                f"call it over gRPC{events}"
            )
        # Anyone can ask this of the event loop, so only short names are compared.
        paths = {method.name: known for known, method in self._methods.items()}
        (closest,) = get_close_matches(path.rstrip("/").rpartition("/")[2][:20], paths, 1, cutoff=0)
        return Unimplemented(
            f"there is no RPC {quoted(path)}; the closest is {paths[closest]}", "UNKNOWN_PATH"
        )

    def error_document(self, refusal: Refusal) -> dict[str, Any]:
        info = error_info(refusal)
        packed = b64encode(info.SerializeToString()).decode().rstrip("=")
        return {
            "code": code_of(refusal).lower().replace("cancelled", "canceled"),
            "message": message_of(refusal),
            "reason": refusal.reason,
            "details": [{"type": info.DESCRIPTOR.full_name, "value": packed}],
        }
