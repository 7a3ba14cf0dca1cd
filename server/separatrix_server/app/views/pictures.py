"""What the dashboard draws for a job: its sample, and the model's planes and regions over it.

Coordinates are in the user's own units. Planes, like those of events, are in the model's: each
axis says how to get from one to the other.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from separatrix_server.app.service import Service
from separatrix_server.app.views.coefficients import boundaries, fitted_line
from separatrix_server.app.views.projection import project
from separatrix_server.errors import Damaged, NotFound
from separatrix_server.learning.model import Decision, Model
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix
from separatrix_server.numerics.threads import blocks
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.storage.sql import jobs
from separatrix_server.training.picture_sample import Axis, Sample, read_sample
from separatrix_server.training.stages.decisions import without_encoding

# These are round figures, chosen for how the picture looks and for how long it may take.
_PADDING = 0.18  # around the points, as a share of their extent
_OUTLYING_SHARE = 0.02  # at each end of an axis: the most points that can be left off it
_LEAST_POINTS_WITH_OUTLIERS = 50
_COARSEST_GRID, _FINEST_GRID = 24, 480  # cells along an axis
_FINEST_REGRESSION_GRID = 96  # its values do not come in runs, so every cell is sent
_GRID_SECONDS = 0.25  # for predicting all the cells
_SCORES_AT_ONCE = 2**20  # 8 MB
_AMBIGUOUS = -1  # in place of a cell's class

_Decider = Callable[[Matrix], Decision]


def _numbers(values: Array) -> list[Any]:
    return np.nan_to_num(values).tolist()


def _unscaled(x: Array, axes: list[Axis]) -> Array:
    """Undo the scaling of features. A constant column has the factor 0, and equals its shift."""
    return x / [axis.factor or 1 for axis in axes] + [axis.shift for axis in axes]


def _extent(points: Array, sample: Sample) -> tuple[Array, Array]:
    """The least and greatest value on each axis, but for a few that are far from all the rest.

    Far is beyond the bulk by more than the bulk's own width. Each class keeps its median.
    """
    if len(points) < _LEAST_POINTS_WITH_OUTLIERS:
        return points.min(axis=0), points.max(axis=0)
    shares = [_OUTLYING_SHARE, 1 - _OUTLYING_SHARE]
    low, high = np.quantile(points, shares, axis=0, method="nearest")
    reach = np.where(high > low, high - low, np.inf)
    kept = [np.where((points < low - reach) | (points > high + reach), low, points)]
    if sample.classes:
        of_classes = (points[sample.y == own] for own in np.unique(sample.y))
        kept += [np.quantile(each, [0.5], axis=0, method="nearest") for each in of_classes]
    shown = np.concatenate(kept)
    return shown.min(axis=0), shown.max(axis=0)


def _ranges(low: Array, high: Array) -> Array:
    """(axes, 2) the least and greatest value to show on each axis.

    A fit's first planes pass near 0, so a range reaches down to it if that adds at most a half.
    Multiplying before subtracting avoids an overflow.
    """
    low = np.where(low <= high / 2 - low / 2, np.minimum(low, 0), low)
    padding = np.where(high > low, _PADDING * high - _PADDING * low, np.maximum(1, abs(low) * 1e-6))
    return np.nan_to_num(np.column_stack([low - padding, high + padding]))


def _grid(sample: Sample, ranges: Array, side: int) -> Array:
    """The features at the centre of each cell, the first axis changing fastest. Flags are 0."""
    axes, share = sample.axes, (np.arange(side) + 0.5) / side
    lines = [
        (low * (1 - share) + high * share - axis.shift) * axis.factor
        for axis, (low, high) in zip(axes, ranges, strict=True)
    ]
    grid = np.zeros((side ** len(axes), sample.shape[1]))
    for place, (axis, values) in enumerate(zip(axes, np.meshgrid(*lines), strict=True)):
        grid[:, axis.feature or place] = values.ravel()
    return as_matrix(np.nan_to_num(grid))


def _decider(predictor: Predictor, model: Model) -> _Decider:
    """What answers features as the version does, with labels that index the learned classes."""
    if predictor is predictor.core:
        return model.decide
    stages = without_encoding(predictor)

    def decide(x: Matrix) -> Decision:
        answer = stages.answer(x, scores=True)
        assert answer.scores is not None
        return Decision(stages.learned.searchsorted(answer.labels), answer.scores, answer.ambiguous)

    return decide


def _grid_side(decide: _Decider, sample: Sample, ranges: Array, finest: int) -> int:
    """The most cells along an axis that the model can predict in about `_GRID_SECONDS`.

    It is timed on the coarsest grid, because models differ widely in what a row costs.
    """
    trial = _grid(sample, ranges, _COARSEST_GRID)
    decide(trial[:1])  # the first call loads its compiled code
    started = time.perf_counter()
    decide(trial)
    growth = (_GRID_SECONDS / (time.perf_counter() - started)) ** (1 / len(sample.axes))
    return int(np.clip(_COARSEST_GRID * growth, _COARSEST_GRID, finest))


def _regions(decide: _Decider, sample: Sample, ranges: Array) -> dict[str, Any]:
    """The model's answer in each cell, as runs of equal cells."""
    finest = _FINEST_GRID if sample.classes else _FINEST_REGRESSION_GRID
    side = _grid_side(decide, sample, ranges, finest)
    grid = _grid(sample, ranges, side)
    parts = blocks(len(grid), _SCORES_AT_ONCE // (len(sample.classes) + 1))
    decisions = (decide(grid[part]) for part in parts)
    cells = np.concatenate([np.where(d.ambiguous, _AMBIGUOUS, d.labels) for d in decisions])
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    lengths = np.diff(starts, append=len(cells))
    return {"side": side, "values": _numbers(cells[starts]), "lengths": lengths.tolist()}


def _picture(sample: Sample, model: Model | None, decide: _Decider | None) -> dict[str, Any]:
    if sample.axes:
        axes, points = sample.axes, _unscaled(sample.x, sample.axes)
    else:
        points, names = project(sample.x, sample.y)
        axes = [Axis(name, "number", 0.0, 1.0) for name in names]
    ranges = _ranges(*_extent(points, sample))
    return {
        "training_rows": sample.shape[0],
        "features": sample.shape[1],
        "projected_from": 0 if sample.axes else sample.x.shape[1],
        "classes": sample.classes,
        "axes": [a._asdict() | {"range": r} for a, r in zip(axes, ranges.tolist(), strict=True)],
        "rows": sample.rows.tolist(),
        "numbers": None if sample.numbers is None else sample.numbers.tolist(),
        "points": _numbers(points),
        "labels": sample.y.tolist(),
        "planes": boundaries(model, sample) if model and sample.axes else [],
        "line": fitted_line(model, sample) if model else None,
        "regions": _regions(decide, sample, ranges)
        if decide and 0 < len(sample.axes) < 3
        else None,
    }


@lru_cache(maxsize=16)
def _cached_json(service: Service, stored: bytes, version: str) -> str:
    sample, model, decide = read_sample(stored), None, None
    if version and sample.axes:
        with suppress(NotFound, Damaged):  # the points are still worth seeing
            predictor = service.cache.get(version).predictor
            if leaf := predictor.only_leaf():  # a blend has no one space of features
                model, decide = leaf.model, _decider(predictor, leaf.model)
    with np.errstate(all="ignore"):
        return json.dumps(_picture(sample, model, decide), separators=(",", ":"))


def picture_json(service: Service, job_id: str) -> str:
    """A job's picture as JSON, which is `null` until the job has encoded its rows."""
    with service.store.database.read() as sql:
        version, stored = jobs.get(sql, job_id).model, jobs.sample_of(sql, job_id)
    if not stored:
        return "null"
    return _cached_json(
        service, stored, f"{version.name}:{version.version}" if version.version else ""
    )
