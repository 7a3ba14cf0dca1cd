"""The threads that run calls."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from typing import Any, TypeAlias

_Inbox: TypeAlias = SimpleQueue[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]]


class WarmestFirstPool(Executor):
    """Gives each call to the thread that was busy last, whose stack is still in the cache.

    ThreadPoolExecutor takes turns among all the threads that it ever needed, and that costs a
    one-row Predict 8% of its rate. gRPC's `maximum_concurrent_rpcs` bounds the number of threads.
    """

    def __init__(self) -> None:
        self._idle: list[_Inbox] = []

    def submit(self, fn: Callable[..., Any], /, *args: Any, **_: Any) -> Future[Any]:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._work, args=[inbox], name="rpc", daemon=True).start()
        done: Future[Any] = Future()
        inbox.put((done, fn, args))
        return done

    def _work(self, inbox: _Inbox) -> None:
        while True:
            done, function, arguments = inbox.get()
            try:
                function(*arguments)  # gRPC's own wrapper, which handles every error
            finally:
                done.set_result(None)
            del done, function, arguments  # or an idle thread would keep its last request
            self._idle.append(inbox)
