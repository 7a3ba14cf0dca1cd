"""The time and the peak memory of processes, mapped files included."""

import re
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

T = TypeVar("T")


class Run(NamedTuple):
    seconds: float
    peak: int  # in bytes, of the command and the processes that work for it, together
    server_peak: int
    output: str


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _status(pid: int, field: str) -> int:
    text = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", text)[0]) * 1024


def growth(pids: Sequence[int], action: Callable[[], object]) -> int:
    """The most that any of the processes grew by, at any moment of the action."""
    before = {}
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the high-water mark
        before[pid] = _status(pid, "VmRSS")
    action()
    return max(_status(pid, "VmHWM") - size for pid, size in before.items())


def in_fresh_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss
    return 0


def run_command(
    command: Sequence[object], server_pid: int | None = None, workers: Sequence[psutil.Process] = ()
) -> Run:
    """Runs a command that prints little, and samples resident sizes until it ends."""
    serving = [psutil.Process(server_pid)] if server_pid else []
    peak, server_peak, started = 0, 0, time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen(list(map(str, command)), text=True, **pipes) as process:
        while process.poll() is None:
            peak = max(peak, sum(map(_resident, [process, *workers])))
            server_peak = max(server_peak, sum(map(_resident, serving)))
            time.sleep(0.02)
        seconds, (output, errors) = time.perf_counter() - started, process.communicate()
    if process.returncode:
        raise RuntimeError(errors)
    return Run(seconds, peak, server_peak, output)
