"""The dashboard's files, and the data that no unary RPC gives it."""

import time

from starlette.responses import FileResponse, JSONResponse, Response

from separatrix.v1.training_pb2 import Iteration
from separatrix_server.app.views.coefficients import category_choices, heaviest_features
from separatrix_server.errors import NotFound
from separatrix_server.storage.sql import jobs, overview
from separatrix_server.web.calls import Call, whole_number
from separatrix_server.web.dashboard.assets import PLOTLY, STATIC
from separatrix_server.web.dashboard.documents import log_json

_ENOUGH_EVENTS = 2_000  # for one reply: a round figure between many requests and a late first curve
# A request only picks from this list, and so can name no other file.
_FILES = {p.relative_to(STATIC).as_posix(): p for p in STATIC.rglob("*") if p.is_file()}
_FILES[PLOTLY.name] = PLOTLY


def static_file(call: Call) -> Response:
    path = _FILES.get(call.request.path_params.get("file", "index.html"))
    if path is None:
        raise NotFound("there is no such file")
    response = FileResponse(path, headers={"Cache-Control": "no-cache"}, stat_result=path.stat())
    response.chunk_size = 2**20
    if call.request.headers.get("if-none-match") == response.headers["etag"]:
        return Response(status_code=304, headers={"Cache-Control": "no-cache"})
    return response


def stamp(call: Call) -> Response:
    """What a page polls. It is read from the database, so it shows other replicas' changes too."""
    with call.service.store.database.read() as sql:
        current = overview.stamp(sql)
    wait = call.shared.pacer.wait_seconds()
    return JSONResponse({"stamp": current, "wait_seconds": wait, "time": time.time()})


def read_log(call: Call) -> Response:
    """The next few thousand events after a sequence number."""
    after, events = whole_number(call.query("after"), "after"), list[Iteration]()
    with call.service.store.database.read() as sql:
        job_id = jobs.get(sql, call.path("job")).id
        while len(events) < _ENOUGH_EVENTS and (more := jobs.events_after(sql, job_id, after)):
            events += more
            after = more[-1].sequence
    return Response(log_json(events), media_type="application/json")


def features(call: Call) -> Response:
    """A version's heaviest features, and the values of its categories for the form of a record."""
    predictor = call.service.models.load(call.path("model")).predictor
    sides = (whole_number(call.query(side), side) for side in ("towards", "against"))
    return JSONResponse(
        {"heaviest": heaviest_features(predictor, *sides), "choices": category_choices(predictor)}
    )
