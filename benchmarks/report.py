"""Timing, and results as Markdown tables and JSON."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

T = TypeVar("T")

RESULTS = Path(__file__).parent / "results"


def with_seconds(action: Callable[..., T], *arguments: Any, **options: Any) -> tuple[T, float]:
    """What one run returns, and how long it takes."""
    started = time.perf_counter()
    return action(*arguments, **options), time.perf_counter() - started


def timed(action: Callable[[], Any], budget: float = 1.0, most: int = 7) -> float:
    """The median seconds of as many runs as fit in the budget, and of at least one."""
    seconds: list[float] = []
    while len(seconds) < most and sum(seconds) < budget:
        seconds.append(with_seconds(action)[1])
    return median(seconds)


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.3g} µs"


class Table:
    """Prints each row as it is measured."""

    def __init__(self, *headings: str) -> None:
        print()
        self.row(*headings)
        print("|---" * len(headings) + "|")

    def row(self, *cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def save(name: str, key: str, value: object) -> None:
    RESULTS.mkdir(exist_ok=True)
    path = RESULTS / f"{name}.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(known | {key: value}, indent=1))
