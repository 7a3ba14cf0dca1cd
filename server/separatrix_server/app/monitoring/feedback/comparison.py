"""A rollout's verdict, from the answers that have had feedback since it began."""

import math

import numpy as np

from separatrix.v1.model_pb2 import Interval
from separatrix.v1.monitoring_pb2 import RolloutComparison
from separatrix_server.app.monitoring.feedback.labelled import Labelled, Observed
from separatrix_server.app.monitoring.feedback.scoring import Scored
from separatrix_server.learning.metrics import uncertainty
from separatrix_server.learning.metrics.figures import LOWER_IS_BETTER
from separatrix_server.numerics.hashing import common_keys
from separatrix_server.storage import segments
from separatrix_server.storage.sql.rollouts import Agreement, Rollout
from separatrix_server.training.comparison import first_defined

_FEWEST_ROWS = 50  # on each side. A round figure: the intervals rest on a normal approximation


def _sides(rollout: Rollout, observed: Observed) -> list[Labelled]:
    """The live version's rows and the candidate's, unless one has none. A shadow's are paired."""
    found = (observed.versions.get(number) for number in (rollout.live, rollout.candidate))
    sides = [side for side in found if side]
    if len(sides) < 2:
        return []
    if rollout.share:
        return [side.served() for side in sides]
    shared = common_keys(*(np.ascontiguousarray(side.records["key"]) for side in sides))
    return [
        side._replace(records=segments.take(side.records, rows))
        for side, rows in zip(sides, shared, strict=True)
    ]


def _judge(comparison: RolloutComparison, rollout: Rollout, sides: list[Labelled]) -> str:
    """Set the figures. Returns what they say, or nothing if they are not yet defined."""
    scored = Scored(sides)
    old, new = scored.figures_of_parts()
    name = first_defined(scored.metric or "accuracy", new, old)
    if not math.isfinite(gap := new.value(name) - old.value(name)):
        return ""
    compare = uncertainty.unpaired_difference if rollout.share else uncertainty.difference
    if not (bounds := compare(new, old, name)) or not math.isfinite(bounds[1] - bounds[0]):
        return ""
    low, high = bounds[:2]
    comparison.metric, comparison.lower_is_better = name, name in LOWER_IS_BETTER
    comparison.difference = gap
    comparison.interval.CopyFrom(Interval(low=low, high=high))
    if low <= 0 <= high:
        comparison.verdict, words = "no_clear_difference", "is not clearly better or worse than"
    else:
        comparison.verdict = "better" if (high < 0) == comparison.lower_is_better else "worse"
        words = f"is {comparison.verdict} than"
    rows = f"the same {len(new.truth):,}"
    if rollout.share:
        rows = f"{len(new.truth):,} and {len(old.truth):,}"
    return (
        f"Version {rollout.candidate} {words} version {rollout.live}. Its "
        f"{name.replace('_', ' ')} is {new.value(name):.4g} against {old.value(name):.4g} on "
        f"{rows} labelled rows, and the 95% interval of the difference is "
        f"{low:+.3g} to {high:+.3g}."
    )


def compare(rollout: Rollout, agreement: Agreement, observed: Observed) -> RolloutComparison:
    """A rollout's comparison, without the two versions' reports."""
    comparison = RolloutComparison(
        state=rollout.state(),
        compared_rows=agreement.compared,
        agreement=agreement.agreed / agreement.compared if agreement.compared else None,
        dropped_rows=agreement.dropped,
        verdict="too_early",
    )
    sides = _sides(rollout, observed)
    if (rows := min((len(side.records) for side in sides), default=0)) < _FEWEST_ROWS:
        comparison.summary = (
            f"It is too early to tell. A verdict needs feedback on {_FEWEST_ROWS} rows that "
            f"{'each version has' if rollout.share else 'both versions have'} answered since the "
            f"rollout began, and there are {rows}. Predict with ids, and send their labels."
        )
    else:
        comparison.summary = _judge(comparison, rollout, sides) or (
            "It is too early to tell, because the labels so far leave the metric undefined."
        )
    return comparison
