"""A job's log as Server-Sent Events."""

from contextlib import closing, suppress

import anyio
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from separatrix.v1.training_pb2 import Iteration, Job
from separatrix_server.app.budget import Caller
from separatrix_server.app.service import Service
from separatrix_server.errors import OverLimit, Refusal
from separatrix_server.numerics.threads import blocks
from separatrix_server.web.calls import Call, refusal_response, whole_number
from separatrix_server.web.dashboard.documents import compact_json, document

_OUTCOME_ID = "end"
_QUIET_SECONDS = 15  # proxies cut a connection that says nothing for a minute
_EVENTS_AT_ONCE = 200


def _frame(name: str, identity: object, message: Iteration | Job) -> str:
    return f"id: {identity}\nevent: {name}\ndata: {compact_json(document(message))}\n\n"


async def _write(send: Send, text: str, more: bool = True) -> None:
    await send({"type": "http.response.body", "body": text.encode(), "more_body": more})


class _EventStream(StreamingResponse):
    """The feed blocks, so each stream has a thread, as each gRPC watcher has."""

    def __init__(self, service: Service, job_id: str, after: int) -> None:
        super().__init__((), headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")
        self._service, self._job_id, self._after = service, job_id, after
        self._caller = Caller(service.budget)
        self._caller.woken.clear()  # this creates the event, before two threads race to do so

    def _relay(self, send: Send) -> None:
        """A refusal only ends the stream: the watcher comes back, and is then told why."""
        feed = self._service.feed.follow(self._job_id, self._caller, self._after)
        with closing(feed), suppress(Refusal):
            for news in feed:
                if isinstance(news, Job):
                    anyio.from_thread.run(_write, send, _frame("outcome", _OUTCOME_ID, news))
                    continue
                for block in blocks(len(news), _EVENTS_AT_ONCE):
                    text = "".join(_frame("iteration", e.sequence, e) for e in news[block])
                    anyio.from_thread.run(_write, send, text)

    async def _keep_alive(self, receive: Receive, send: Send) -> None:
        """Send a comment whenever the stream is quiet, until the watcher leaves."""
        try:
            while True:
                with anyio.move_on_after(_QUIET_SECONDS):
                    return await self.listen_for_disconnect(receive)
                await _write(send, ":\n\n")
        finally:
            self._caller.hang_up()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with self._service.capacity.lanes["watch"]:
                start = {"status": self.status_code, "headers": self.raw_headers}
                await send({"type": "http.response.start", **start})
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._keep_alive, receive, send)
                    own_thread = anyio.CapacityLimiter(1)  # not one of those that requests share
                    await anyio.to_thread.run_sync(self._relay, send, limiter=own_thread)
                    tasks.cancel_scope.cancel()
                await _write(send, "", more=False)
        except OverLimit as refusal:
            await refusal_response(refusal)(scope, receive, send)


def follow_job(call: Call) -> Response:
    job = call.service.training.get(call.path("job"))
    last = call.request.headers.get("last-event-id")
    if last == _OUTCOME_ID:
        return Response(status_code=204)  # which tells an EventSource not to come back
    after = whole_number(last or call.query("after"), "Last-Event-ID" if last else "after")
    return _EventStream(call.service, job.id, after)
