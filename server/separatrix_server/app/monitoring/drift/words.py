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
    "unknown": [
        f"{tenths}0% unfamiliar words".lstrip("0") if tenths else "all familiar"
        for tenths in range(11)
    ],
}


def percent(share: float) -> str:
    if share < 0.0005:
        return "0%"
    return f"{share:.1%}" if share < 0.0095 or 0.9905 < share < 0.9995 else f"{share:.0%}"


def amount(value: float, digits: int = 3) -> str:
    """With so many significant digits, but whole numbers such as years are not rounded further."""
    if abs(value) < 1e-290:  # an edge beside 0
        return "0"
    return (
        f"{value:,.0f}"
        if 10**digits <= abs(value) < 1e12 and digits > 2
        else f"{float(f'{value:.{digits}g}'):,.12g}"
    )


def factor_in_words(octaves: float, error: float) -> tuple[str, float]:
    """Such as "100 times smaller", and that factor. A power of ten is taken if it is near."""
    decades = min(abs(octaves) * math.log10(2), 300)
    is_round = round(decades) and abs(decades - round(decades)) <= 0.05 + min(error, 0.2)
    times = 10.0 ** (round(decades) if is_round else decades)
    words = f"{amount(times, 2)} times {'larger' if octaves > 0 else 'smaller'}"
    return words, times if octaves > 0 else 1 / times


def _edge_names(edges: Array) -> list[str]:
    """With as few digits as tell them apart. The last is just above the largest value."""
    own, distinct = edges.tolist(), len(set(edges[:-1].tolist()) - {edges[-1]})
    for digits in (3, 4, 6):
        names = [amount(edge, digits) for edge in own]
        if len(set(names[:distinct])) == distinct:
            break
    return names


def bin_names(role: Role, edges: Array, names: Sequence[str]) -> list[str]:
    """BINS names. A bin that can hold nothing may have an empty one."""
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
    """Of consecutive bins."""
    first, last = np.flatnonzero(bins)[[0, -1]].tolist()
    ends = _edge_names(edges)
    if first == 0:
        return f"{'up to' if edges[last] == edges[-1] else 'under'} {ends[last]}"
    if last == BINS - 1 or edges[last] == edges[-1]:
        return f"over {ends[-1]}" if edges[first - 1] == edges[-1] else f"{ends[first - 1]} or more"
    return f"at least {ends[first - 1]} and under {ends[last]}"


def shift_in_words(training: Array, window: Array) -> str:
    """By the chance that a value of the window is above one of training."""
    before, now = training / training.sum(), window / window.sum()
    lead = now @ (np.cumsum(before) - before / 2) - 0.5
    return (
        "are spread differently" if abs(lead) < 0.04 else f"are {'higher' if lead > 0 else 'lower'}"
    )
