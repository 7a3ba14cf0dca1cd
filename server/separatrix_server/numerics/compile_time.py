"""The waits for code to be compiled or loaded, and a clock that leaves them out.

A function's first call with each type of array has such a wait, and a second fit will not.
"""

import threading
import time
from bisect import bisect

from numba.core import event

from separatrix_server.blocking import about_to_block


class _CompileTime(event.Listener):
    """How long any thread of this process has been compiling or loading code."""

    def __init__(self) -> None:
        self._lock, self._depth, self._began = threading.Lock(), 0, 0.0
        self._totals = [(0.0, 0.0)]  # when each wait ended, and the seconds of all up to then

    def on_start(self, _: event.Event) -> None:
        about_to_block()  # before anything is counted, since no `on_end` follows if it raises
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._began = time.time()

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._depth == 1:
                now = time.time()
                self._totals.append((now, self._totals[-1][1] + now - self._began))
            self._depth = max(0, self._depth - 1)

    def work_clock(self) -> float:
        """Seconds on a clock that stands still during those waits."""
        with self._lock:
            return (self._began if self._depth else time.time()) - self._totals[-1][1]

    def since(self, moment: float) -> float:
        """The seconds of the waits that had not ended at that moment, in seconds since 1970."""
        with self._lock:
            _, before = self._totals[bisect(self._totals, (moment,)) - 1]
            return self._totals[-1][1] - before + (time.time() - self._began if self._depth else 0)


compile_time = _CompileTime()
work_clock = compile_time.work_clock
