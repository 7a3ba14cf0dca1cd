"""The routes behind the pages of jobs."""

from contextlib import closing

from starlette.responses import JSONResponse, Response

from separatrix.v1.storage_pb2 import IterationBatch
from separatrix.v1.training_pb2 import CancelJobRequest, JobState
from separatrix.wire.enums import enum_number
from separatrix_server.app.job_feed import Caller
from separatrix_server.app.overview import store_stamp
from separatrix_server.app.pictures import picture_json
from separatrix_server.app.textbook import textbook_requests
from separatrix_server.registry.pages import PageRequest
from separatrix_server.web.calls import Call, whole_number
from separatrix_server.web.documents import abridge, document

_JOBS_ON_A_PAGE = 50
_LOG_BYTES = 2**22  # a reply ends soon after this many


def list_jobs(call: Call) -> Response:
    def build() -> object:
        word, page = call.query("state"), PageRequest(_JOBS_ON_A_PAGE, call.query("page"))
        state = enum_number(JobState.DESCRIPTOR, word, "state") if word else 0
        jobs, token = call.service.training.list_jobs(call.query("name"), state, page)
        for job in jobs:
            if job.HasField("model"):
                abridge(job.model)
        return {"jobs": [document(job) for job in jobs], "next_page": token}

    return call.unless_unchanged(store_stamp(call.service), build)


def get_job(call: Call) -> Response:
    job = call.service.training.get(call.path("job"))
    stamp = f"{job.state}.{job.attempt}.{job.last_sequence}"
    return call.unless_unchanged(stamp, lambda: document(job))


def read_log(call: Call) -> Response:
    """The next stored events, as an IterationBatch.

    They stay in protobuf because turning 100,000 of them into JSON would hold up Predict for a
    second. Joined messages parse as one.
    """
    job = call.service.training.get(call.path("job"))
    after, joined = whole_number(call.query("after"), "after"), bytearray()
    with closing(call.service.feed.follow(job.id, Caller(), after)) as feed:
        while after < job.last_sequence and len(joined) < _LOG_BYTES:
            events = next(feed)
            assert isinstance(events, list)  # the outcome only comes after the last event
            joined += IterationBatch(iterations=events).SerializeToString()
            after = events[-1].sequence
    return Response(memoryview(joined), media_type="application/x-protobuf")


def get_picture(call: Call) -> Response:
    return Response(picture_json(call.service, call.path("job")), media_type="application/json")


def cancel_job(call: Call) -> Response:
    call.service.training.cancel(call.path("job"), call.parse(CancelJobRequest()).keep)
    return JSONResponse({})


def train_textbook(call: Call) -> Response:
    jobs = [call.service.training.submit(request) for request in textbook_requests()]
    return JSONResponse({"jobs": [job.id for job in jobs]})
