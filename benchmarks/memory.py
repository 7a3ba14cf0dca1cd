"""The peak memory of running processes, mapped files included."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path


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
