"""Every route but those of the RPCs, and the token check, admission and errors that wrap each."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from separatrix_server.app.access import Scope
from separatrix_server.app.budget import Caller
from separatrix_server.app.service import Service
from separatrix_server.errors import Unimplemented, quoted
from separatrix_server.logs import as_refusal
from separatrix_server.web.calls import Call, Shared, refusal_response
from separatrix_server.web.dashboard import event_stream, handlers, session
from separatrix_server.web.metrics.gauges import Gauges
from separatrix_server.web.rpcs.openapi import description


class Endpoint(NamedTuple):
    handler: Callable[[Call], Response]
    scope: Scope
    lane: str | None  # None: it never waits, so it needs no thread and answers under any load


def _live(call: Call) -> Response:
    """It fails only where a restart would help."""
    if call.service.health.live:
        return JSONResponse({"status": "serving"})
    return JSONResponse({"status": "gRPC is not answering"}, 503)


def _health(call: Call) -> Response:
    if call.service.health.stopping:
        return JSONResponse({"status": "stopping"}, 503)
    return _live(call)


def _metrics(call: Call) -> Response:
    return Response(call.shared.gauges.exposition(), media_type=CONTENT_TYPE_LATEST)


def _openapi(_: Call) -> Response:
    return Response(description(), media_type="application/json")


# By path. All are for GET, since only RPCs change anything.
ROUTES = {
    "/health": Endpoint(_health, Scope.PUBLIC, None),
    "/live": Endpoint(_live, Scope.PUBLIC, None),
    # The files are the same for everyone. They hold no data, and they are how a person signs in.
    "/": Endpoint(handlers.static_file, Scope.PUBLIC, None),
    "/static/{file:path}": Endpoint(handlers.static_file, Scope.PUBLIC, None),
    "/metrics": Endpoint(_metrics, Scope.PREDICT, "other"),
    "/openapi.json": Endpoint(_openapi, Scope.PREDICT, "other"),
    "/api/session": Endpoint(session.session, Scope.PREDICT, None),
    "/api/stamp": Endpoint(handlers.stamp, Scope.PREDICT, "other"),
    "/api/jobs/{job}/log": Endpoint(handlers.read_log, Scope.TRAIN, "watch"),
    "/api/jobs/{job}/events": Endpoint(event_stream.follow_job, Scope.TRAIN, "other"),
    # The names of features are words from the training rows.
    "/api/versions/{model}/features": Endpoint(handlers.features, Scope.TRAIN, "transfer"),
}


def _handle(endpoint: Endpoint, call: Call) -> Response:
    try:
        if endpoint.lane == "transfer":
            call.caller.take_turn()
        return endpoint.handler(call)
    finally:
        call.caller.release()


async def _answer(shared: Shared, endpoint: Endpoint, request: Request) -> Response:
    call = Call(shared, request, Caller(shared.service.budget))
    try:
        shared.service.access.check(call.authorization, endpoint.scope)
        if endpoint.lane is None:
            return endpoint.handler(call)
        with shared.service.capacity.lanes[endpoint.lane]:
            return await run_in_threadpool(_handle, endpoint, call)
    except Exception as error:
        return refusal_response(as_refusal(error))


async def _unknown_path(request: Request, _: Exception) -> Response:
    message = (
        f"there is no path {quoted(request.scope['path'])}; an RPC is a POST to "
        "/separatrix.v1.SERVICE/METHOD, and /openapi.json lists them"
    )
    return refusal_response(Unimplemented(message, "UNKNOWN_PATH"))


def make_application(service: Service, grpc_port: int) -> Starlette:
    shared = Shared(service, grpc_port, Gauges(service))
    routes = [
        Route(path, partial(_answer, shared, endpoint), methods=["GET"])
        for path, endpoint in ROUTES.items()
    ]
    return Starlette(routes=routes, exception_handlers={404: _unknown_path})
