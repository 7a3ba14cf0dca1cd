"""Shares, amounts and bins as a person would write them."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.profile.histograms import BINS
from separatrix_server.predictor.profile.measures import NO_KEYWORD, OTHER, Role

_LONGEST_NAME = 60
_FIXED_NAMES = {
    "boolean": ["false", "true"],
    "date": ["long before", "before", "as in training", "later", *[""] * (BINS - 5), "long after"],
    "unknown": ["all familiar", *(f"{tenths}0% unfamiliar words" for tenths in range(1, 11))],
}


def percent(share: float) -> str:
    if share < 0.0005:
        return "0%"
    return f"{share:.1%}" if share < 0.0095 or 0.9905 < share < 0.9995 else f"{share:.0%}"


def amount(value: float, digits: int = 3) -> str:
    """A number to so many significant digits. Whole numbers such as years keep all of theirs."""
    if abs(value) < 1e-290:  # an edge beside 0
        return "0"
    return (
        f"{value:,.0f}"
        if 10**digits <= abs(value) < 1e12 and digits > 2
        else f"{float(f'{value:.{digits}g}'):,.12g}"
    )


def factor_in_words(octaves: float, error: float) -> tuple[str, float]:
    """Words such as "100 times smaller", and that factor. A power of ten is taken if near."""
    decades = min(abs(octaves) * math.log10(2), 300)
    is_round = round(decades) and abs(decades - round(decades)) <= 0.05 + min(error, 0.2)
    times = 10.0 ** (round(decades) if is_round else decades)
    words = f"{amount(times, 2)} times {'larger' if octaves > 0 else 'smaller'}"
    return words, times if octaves > 0 else 1 / times


def _edge_names(edges: Array) -> list[str]:
    """The edges, with as few digits as tell them apart. The last is above the largest value."""
    own, distinct = edges.tolist(), len(set(edges[:-1].tolist()) - {edges[-1]})
    for digits in (3, 4, 6):
        names = [amount(edge, digits) for edge in own]
        if len(set(names[:distinct])) == distinct:
            break
    return names


def bin_names(role: Role, edges: Array, names: Sequence[str]) -> list[str]:
    """A name for each of the BINS. One that can hold nothing may have an empty name."""
    own = [name[:_LONGEST_NAME] for name in _FIXED_NAMES.get(role, names)]
    if role in _FIXED_NAMES or role == "hash":
        return (own + [""] * BINS)[:BINS]
    if role == "category":
        return [*(own + [""] * OTHER)[:OTHER], "(other)", "(never seen)"]
    if role == "keyword":
        return [*(own + [""] * NO_KEYWORD)[:NO_KEYWORD], "(other)"]
    ends = _edge_names(edges)
    inner = [low if low == high else f"{low} to {high}" for low, high in pairwise(ends)]
    return [f"under {ends[0]}", *inner, f"over {ends[-1]}"]


def range_in_words(bins: Array, edges: Array) -> str:
    """Words such as "under 3" for a run of consecutive bins."""
    first, last = np.flatnonzero(bins)[[0, -1]].tolist()
    ends = _edge_names(edges)
    if first == 0:
        return f"{'up to' if edges[last] == edges[-1] else 'under'} {ends[last]}"
    if last == BINS - 1 or edges[last] == edges[-1]:
        return f"over {ends[-1]}" if edges[first - 1] == edges[-1] else f"{ends[first - 1]} or more"
    return f"at least {ends[first - 1]} and under {ends[last]}"


def shift_in_words(training: Array, window: Array) -> str:
    """Which way values have moved, by the chance that a new one is above one of training."""
    before, now = training / training.sum(), window / window.sum()
    lead = now @ (np.cumsum(before) - before / 2) - 0.5
    return (
        "are spread differently" if abs(lead) < 0.04 else f"are {'higher' if lead > 0 else 'lower'}"
    )
