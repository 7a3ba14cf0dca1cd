"""Accuracy before the labels come: the mean of each answer's calibrated chance of being right.

This is NannyML's confidence-based performance estimation. It holds while a row's label depends on
its columns as it did in training, however the mix of rows changes.
"""

import math
from collections.abc import Sequence

from separatrix.names import listed
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.profile.answers import RIGHT
from separatrix_server.predictor.profile.profile import Profile

_UNCALIBRATED = (
    "Accuracy is not estimated, because this version has too few answers to rows that it did not "
    "learn from, and so its confidence cannot be checked. Train it with `calibrate` or "
    "`validation`, so that 100 rows or more are held out."
)


def estimated_accuracy(profile: Profile, counts: Array) -> float | None:
    """The estimate, whatever has drifted, or None if the version can give none."""
    rows, answers, _ = profile.split(counts)
    if not (rows and len(profile.answers.offsets)):
        return None
    return min(1.0, max(0.0, answers.item(RIGHT) / rows))


def judged_estimate(
    profile: Profile, counts: Array, broken: Sequence[str]
) -> tuple[float | None, str]:
    """A classifier's estimate, unless these columns break it, and the note that goes with it."""
    if (estimate := estimated_accuracy(profile, counts)) is None:
        return None, _UNCALIBRATED
    if broken:
        return None, (
            f"Accuracy is not estimated, because of the change in {listed(broken)}. The model's "
            "confidence means little on rows unlike any that it learned from. Mend the inputs or "
            "train again, and send feedback to measure the accuracy."
        )
    rows = profile.answers.rows
    right = (profile.answers.training.item(RIGHT) + 1) / (rows + 2)
    points = 196 * math.sqrt(max(0.0, right * (1 - right)) / max(1.0, rows))
    source = "held-out" if profile.answers.basis == "held" else "training"
    return estimate, (
        "The estimated accuracy assumes that a row's label depends on its columns as it did in "
        f"training, which only feedback can check. It is calibrated on {rows:,.0f} {source} rows, "
        f"which leave it in doubt by about {points:.1f} points."
    )
