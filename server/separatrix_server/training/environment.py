"""All that training needs from the place where it runs."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from separatrix_server.errors import Cancelled
from separatrix_server.learning.contract import Report, StopReason
from separatrix_server.numerics.compile_time import compile_time
from separatrix_server.numerics.threads import Executor
from separatrix_server.training.task import FitLimits


@dataclass(frozen=True)
class Interruption:
    """Tells a fit, or a part of one on another machine, that it is time to end."""

    keep_signal: Path  # see Task
    limit: float  # seconds since 1970, as are the others
    not_before: float = 0.0  # until then, only a cancellation ends the fit
    budget: tuple[float, float] = (math.inf, math.inf)  # its start and its end

    @property
    def deadline(self) -> float:
        """When the fit must end. A budget leaves out compiling, lest a first model be worse."""
        start, end = self.budget
        return min(self.limit, end + compile_time.since(start))

    def __call__(self) -> StopReason | None:
        """The reason to end now, if there is one. A cancellation raises."""
        if not os.access(self.keep_signal.parent, os.F_OK):
            raise Cancelled("the job was cancelled")
        if (now := time.time()) < self.not_before:
            return None
        if os.access(self.keep_signal, os.F_OK):
            return "stopped"
        return "time_limit" if now > self.deadline else None

    def within(self, seconds: float, start: float) -> "Interruption":
        """The same, but with a budget of so many seconds from that start."""
        return replace(self, budget=(start, start + seconds))


class Environment(NamedTuple):
    executor: Executor
    limits: FitLimits
    scratch: Path  # a folder that the executor's every machine sees
    started: float  # seconds since 1970
    interruption: Interruption
    log: Callable[[Sequence[Report]], None]
    keep_sample: Callable[[bytes], None]  # for the job's picture
