"""Tells a fit that has converged from one whose loss blew up, or never came down."""

import numpy as np
from scipy.special import entr

from separatrix_server.learning.contract import Outcome, Problem

# As multiples of the loss of ignoring the features, which any classifier can reach. Round figures,
# wide enough for the noise of a stochastic loss, and for the wild first steps of a sound fit.
_CLEARLY_WORSE, _NO_BETTER, _BLOWN_UP = 1.5, 0.98, 100


def unless_diverged(outcome: Outcome, problem: Problem, loss: float, highest: float) -> Outcome:
    """The outcome, corrected if need be. `loss` is its mean log loss, and `highest` the fit's."""
    totals = np.bincount(problem.y, problem.weight)
    baseline = float(entr(totals / totals.sum()).sum())
    # An untrained model has about the loss of even odds, which is more if a class is rare.
    blew_up = highest > _BLOWN_UP * np.log(problem.classes)
    if loss <= (_NO_BETTER if blew_up else _CLEARLY_WORSE) * baseline:
        return outcome
    advice = "Use a smaller learning_rate" if blew_up else "Try another learning_rate"
    course = f"reached {highest:.3g} and ended" if blew_up else "ended"
    note = (
        f"The fit failed: its loss {course} at {loss:.3g}, where ignoring the columns gives "
        f"{baseline:.3g}. {advice}."
    )
    reason = "no_progress" if outcome.stop_reason == "converged" else outcome.stop_reason
    return outcome._replace(stop_reason=reason, notes=[*outcome.notes, note])
