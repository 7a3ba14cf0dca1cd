"""What is known of some calls to one version. Tallies add, over time and over processes."""

import json
import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from separatrix_server.numerics.arrays import Array

# Latency is counted in buckets of equal ratio, from a nanosecond up. Each is 10% wide.
BUCKETS_IN_A_DECADE = 24
BUCKET_OF_A_SECOND = 9 * BUCKETS_IN_A_DECADE

_NUMBERS = ("calls", "rows", "unsure", "weight", "squared_weight", "confidence")
_MAPS = {"errors": str, "latency": int, "answers": int}  # with the types of their keys
_counts: Callable[..., defaultdict[Any, int]] = partial(defaultdict, int)


def bucket_start(bucket: float) -> float:
    """The least latency in a bucket, in seconds."""
    return math.pow(10, (bucket - BUCKET_OF_A_SECOND) / BUCKETS_IN_A_DECADE)


@dataclass(slots=True)
class Tally:
    # These are exact.
    calls: int = 0  # with those that failed
    rows: int = 0
    unsure: int = 0
    errors: defaultdict[str, int] = field(default_factory=_counts)  # calls, by reason
    latency: defaultdict[int, int] = field(default_factory=_counts)  # answered calls, by bucket
    answers: defaultdict[int, int] = field(default_factory=_counts)  # rows, by class index
    # These are sums over a sample, in which a row's weight is the number of rows it stands for.
    weight: float = 0.0
    squared_weight: float = 0.0
    confidence: float = 0.0  # of weight × the probability of the answer; 0 without probabilities
    histograms: Array | None = None  # laid out by the version's profile
    layout: str = ""  # a digest that versions share if their columns' histograms can be added

    @property
    def failed(self) -> int:
        return sum(self.errors.values())

    @property
    def effective_rows(self) -> float:
        """How many rows of equal weight would say as much as the sample (Kish)."""
        return self.weight**2 / self.squared_weight if self.weight else 0.0

    def add(self, other: "Tally") -> None:
        for name in _NUMBERS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for name in _MAPS:
            own = getattr(self, name)
            for key, count in getattr(other, name).items():
                own[key] += count
        if (more := other.histograms) is not None:  # never in place, since tallies share arrays
            self.histograms = more if self.histograms is None else self.histograms + more
            self.layout = other.layout

    @classmethod
    def sum(cls, tallies: Iterable["Tally"]) -> Self:
        total = cls()
        for tally in tallies:
            total.add(tally)
        return total

    def latency_quantiles(self, *shares: float) -> list[float]:
        """The quantiles in seconds, for rising shares. Empty if no call was answered."""
        found: list[float] = []
        total, below = sum(self.latency.values()), 0
        for bucket, count in sorted(self.latency.items()):
            while (
                len(found) < len(shares) and (rank := shares[len(found)] * total) <= below + count
            ):
                found.append(bucket_start(bucket + (rank - below) / count))
            below += count
        return found

    def pack(self) -> bytes:
        """A line of JSON and then the histograms as float32, compressed."""
        counts = json.dumps({name: getattr(self, name) for name in (*_NUMBERS, *_MAPS, "layout")})
        histograms = b"" if self.histograms is None else self.histograms.astype("<f4").tobytes()
        return zlib.compress(counts.encode() + b"\n" + histograms, 1)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        line, _, histograms = zlib.decompress(packed).partition(b"\n")
        counts = json.loads(line)
        for name, key_type in _MAPS.items():
            counts[name] = _counts({key_type(key): n for key, n in counts[name].items()})
        if histograms:
            counts["histograms"] = np.frombuffer(histograms, "<f4").astype(np.float64)
        return cls(**counts)
