"""Runs the fit of any algorithm, step by step.

Between steps it logs events, validates on held-out rows, and stops early or when it is told to. So
an algorithm has only its own mathematics.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from separatrix_server.errors import Cancelled, InvalidInput
from separatrix_server.learning.contract import Fit, Outcome, Report, Step, StopReason, next_report
from separatrix_server.learning.early_stopping import EarlyStopping
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.model import Model

# Validation costs as much as a prediction, so it is thinned as if it were one of many parts.
_VALIDATION_PARTS = 20


@dataclass(frozen=True)
class Supervision:
    """What the owner of a fit wants to know and to decide."""

    log: Callable[[Sequence[Report]], None] = lambda reports: None
    # A reason to stop now and keep the model so far, or None. It raises to abandon the fit.
    interruption: Callable[[], StopReason | None] = lambda: None
    # Scores a model on held-out rows.
    validate: Callable[[Model], Mapping[str, float]] | None = None
    patience: int = 0  # checkpoints with no improvement before stopping early; 0 is never
    # Early stopping goes by the first of these that `validate` gives, and the next breaks a tie.
    watched: Sequence[str] = ("log_loss", "accuracy", "rmse")
    last_checkpoint: int | None = None  # at which the fit ends, as if it had stopped early


class _Thinner:
    """Chooses the events to log: every early one of a part, and ever fewer later."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due: dict[str, tuple[int, float]] = {}  # each part's next iteration, and time

    def keep(self, reports: Sequence[Report]) -> list[Report]:
        now = time.monotonic()
        # A slow fit still logs four times a second, or less often if it is long or has many parts.
        deadline = now + max(0.25, (now - self._started) / 100) * max(1, len(self._due) // 10)
        kept = []
        for report in reports:
            iteration, moment = self._due.get(report.part, (0, 0.0))
            if report.keep or report.iteration >= iteration or now >= moment:
                due = next_report(report.iteration, len(self._due) or 1)
                self._due[report.part] = (due, deadline)
                kept.append(report)
        return kept


class _Validator:
    """Counts checkpoints, scores them on held-out rows, and keeps the best for early stopping."""

    def __init__(self, supervision: Supervision) -> None:
        self._validate, self.stopping = supervision.validate, EarlyStopping(supervision.patience)
        self._watched, self.checkpoints, self._due = supervision.watched, 0, 0
        self.best: Model | None = None

    def check(self, step: Step) -> list[Report]:
        if not (step.checkpoint and step.snapshot):
            return []
        self.checkpoints += 1
        if not self._validate or (not self.stopping.patience and self.checkpoints < self._due):
            return []
        self._due = next_report(self.checkpoints, _VALIDATION_PARTS)
        model = step.snapshot()
        metrics = self._validate(model)
        losses = [Metric(name).as_loss(metrics[name]) for name in self._watched if name in metrics]
        loss, tie, *_ = *losses, math.inf, math.inf
        if self.stopping.patience and self.stopping.improved(loss, tie=tie):
            self.best = model
        iteration = max((report.iteration for report in step.reports), default=self.checkpoints)
        return [Report(iteration, {f"validation_{name}": v for name, v in metrics.items()})]


def _merged(reports: Sequence[Report], validation: list[Report]) -> Sequence[Report]:
    """Put validation metrics on the whole model's own event, where there is one."""
    if validation and reports and not reports[-1].part and reports[-1].row is None:
        metrics = {**reports[-1].metrics, **validation[0].metrics}
        return [*reports[:-1], reports[-1]._replace(metrics=metrics)]
    return [*reports, *validation]


def _run(fit: Fit, supervision: Supervision, validator: _Validator) -> Outcome:
    thinner = _Thinner()
    metrics: Mapping[str, float] = {}
    while True:
        try:
            step = next(fit)
        except StopIteration as end:
            outcome: Outcome = end.value
            return outcome
        if kept := thinner.keep(_merged(step.reports, validator.check(step))):
            supervision.log(kept)
        if step.reports and not step.reports[-1].part:
            metrics = step.reports[-1].metrics
        if validator.stopping.out_of_patience and validator.best:
            return Outcome(validator.best, "early_stopping")
        if validator.checkpoints == supervision.last_checkpoint and step.snapshot:
            return Outcome(step.snapshot(), "early_stopping")
        reason = supervision.interruption()
        if reason and step.snapshot:
            return Outcome(step.snapshot(), reason, metrics)
        if reason == "stopped":  # one that is out of time goes on until it has a model
            raise Cancelled("the fit was stopped before it had a model to keep")


def drive(fit: Fit, supervision: Supervision | None = None) -> Outcome:
    """Run a fit until it ends or is told to."""
    supervision = supervision or Supervision()
    validator = _Validator(supervision)
    with closing(fit), np.errstate(all="ignore"):
        outcome = _run(fit, supervision, validator)
    if names := outcome.model.non_finite:
        raise InvalidInput(
            f"the fit overflowed: its {names[0]} are not finite. "
            'Use scale="standard", or a smaller learning rate',
            "NOT_FINITE",
        )
    return outcome._replace(checkpoints=validator.checkpoints)
