"""Showing a fit's events as they arrive."""

import math
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeAlias

from separatrix.results import Iteration

Progress: TypeAlias = bool | Callable[[Iteration], object]
_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 5.0
_UNSHOWN = ("score", "lower_is_better")  # for programs: a fold's score also has its metric's name


def describe_step(step: Iteration) -> str:
    """An event's part, number and figures, in one line."""
    figures = [f"{name} {v:.6g}" for name, v in step.metrics.items() if name not in _UNSHOWN]
    text = "  ".join(filter(None, [step.part, f"iteration {step.iteration}", *figures]))
    # A part is named after labels, which must not reach a terminal as escape sequences.
    return "".join(filter(str.isprintable, text))


class _Line:
    """One line on standard error: redrawn on a terminal, repeated now and then in a log."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = -math.inf
        self._unshown: Iteration | None = None
        self._width = 0

    def update(self, step: Iteration) -> None:
        self._unshown = step
        if (now := monotonic()) >= self._due:
            self._due = now + (_REDRAW_SECONDS if self._terminal else _LOG_SECONDS)
            self._draw(step)

    def _draw(self, step: Iteration) -> None:
        text = f"{step.seconds:.1f}s  {describe_step(step)}"
        if self._terminal:
            text = text[: shutil.get_terminal_size().columns - 1]
            print(f"\r{text:{self._width}}", end="", file=sys.stderr, flush=True)
            self._width = len(text)
        else:
            print(text, file=sys.stderr, flush=True)
        self._unshown = None

    def close(self) -> None:
        if self._unshown:
            self._draw(self._unshown)
        if self._width:
            print(file=sys.stderr)


@contextmanager
def reporter(progress: Progress) -> Iterator[Callable[[Iteration], object]]:
    """The caller's own function, or else the progress line."""
    if callable(progress):
        yield progress
        return
    line = _Line()
    try:
        yield line.update
    finally:
        line.close()
