"""Runs `auto` for a job, and gives the blend its stages and its summary."""

import numpy as np
from scipy.special import expit, logit

from separatrix.v1.model_pb2 import Candidate
from separatrix.v1.training_pb2 import TrainRequest
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.predictor.predictor import Predictor, slice_rows
from separatrix_server.training.auto.assembly import Term, assemble
from separatrix_server.training.auto.corrections import Correction, correct
from separatrix_server.training.auto.members import members_for
from separatrix_server.training.auto.plan import Planned, plan
from separatrix_server.training.auto.stacking import Stack
from separatrix_server.training.description import Summary
from separatrix_server.training.environment import Environment
from separatrix_server.training.preparation import Prepared
from separatrix_server.training.search.grid import fold_count
from separatrix_server.training.search.leaderboard import candidate_message
from separatrix_server.training.splits.division import Division
from separatrix_server.training.stages.decisions import Evidence, Staged, set_stages
from separatrix_server.training.stages.rules import requested_decisions

# Of the time budget; the rest is for weighing the members and saving the model. A round figure.
_BUDGET_SHARE = 0.93
# By these metrics, the likelier of two classes is not the best answer if one of them is rare.
_BY_THRESHOLD, _THRESHOLDS = ("f1", "macro_f1", "balanced_accuracy"), 9


def _sample_note(planned: Planned, rows: int) -> str:
    if (taken := planned.stack.sample.size) == rows:
        return ""
    some = f"{taken:,} of the {rows:,} rows"
    if planned.cut_short == "stopped":
        return f"The job was stopped, so the blend so far learned from only {some}."
    if planned.cut_short:
        return (
            f"The time budget allowed for learning from {some}. A larger time_budget may give a "
            "better model."
        )
    if planned.lacked_memory:
        return f"The memory of a fit (SEPARATRIX_MAX_FIT_BYTES) allowed for learning from {some}."
    return f"It learned from {some}, since no member could be compared on more."


def _best_threshold(held: HeldAnswers, metric: Metric) -> tuple[float, float]:
    """The positive class's threshold that is best by a metric of labels, and that metric.

    Only a few are tried, from a half to the class's share, so that noise has little to choose from.
    """
    share = np.average(held.truth == metric.positive, weights=held.weight)
    thresholds, losses = expit(np.linspace(0, logit(share), _THRESHOLDS)).tolist(), []
    for threshold in thresholds:
        factors = np.where(np.arange(2) == metric.positive, 1 - threshold, threshold)
        losses.append(metric.loss(held.truth, held.weight, held.outputs * factors))
    best = int(np.argmin(np.nan_to_num(losses, nan=np.inf)))
    return thresholds[best], -losses[best]


def _blend(stack: Stack, correction: Correction | None) -> Predictor:
    """Each member is the mean of its folds' models."""
    parts: list[tuple[Prepared, list[Term]]] = []
    for entry in stack.members:
        models, encoding = stack.models.models(entry), stack.models.encoding(entry.recipe)
        parts.append((encoding.prepared, [Term(m, entry.weight / len(models)) for m in models]))
    parts += [(correction.prepared, correction.terms)] if correction else []
    unweighted = 1 - sum(entry.weight for entry in stack.members)
    return assemble(parts, unweighted * np.log(stack.models.shares))


def _staged(
    core: Predictor, stack: Stack, request: TrainRequest
) -> tuple[Staged, dict[str, float]]:
    """The blend with its stages, which are set from its out-of-fold answers, and its figures."""
    asked, metric = requested_decisions(request), stack.sample.targets.metric
    held, notes, figures = stack.held_answers(request.seed), [], stack.figures()
    if held is None:
        asked.calibrated = False
        notes.append("No row could be held out, so it is one linear model, and is not calibrated.")
    else:
        asked.held_from = "folds"
        is_free = not (asked.HasField("decide") or asked.calibrated)
        has_two = held.outputs.shape[1] == len(np.unique(held.truth)) == 2
        if is_free and has_two and metric.name in _BY_THRESHOLD:
            asked.decide.threshold, value = _best_threshold(held, metric)
            figures = dict.fromkeys(figures, value)
            notes.append(f"Its threshold was chosen for the best {metric.name} on held-out rows.")
    staged = set_stages(core, asked, Evidence(held), metric.positive)
    return staged._replace(notes=notes + staged.notes), figures


def _leaderboard(planned: Planned) -> list[Candidate]:
    """The blend's members, the heaviest first, and then the others."""
    members = sorted(planned.stack.members, key=lambda entry: -entry.weight)
    others = [entry for entry in planned.entries if entry not in members]
    for entry in others:
        entry.dropped = entry.dropped or "adds too little to the blend"
    others.sort(key=lambda entry: -len(entry.results))
    return [candidate_message(entry) for entry in (*members, *others)]


def train_auto(
    request: TrainRequest, division: Division, where: Environment
) -> tuple[Staged, Summary]:
    recipe, taught = division.recipe, division.taught
    seconds = _BUDGET_SHARE * recipe.params["time_budget"]
    where = where._replace(interruption=where.interruption.within(seconds, where.started))
    members = members_for(recipe, taught.rows, scale_is_given=bool(request.scale))
    folds = fold_count(request) if request.search.HasField("folds") else None
    planned = plan(members, taught, folds, where)
    stack = planned.stack
    correction = correct(stack, where) if recipe.params["neighbourhoods"] else None
    if reason := where.interruption():
        planned = planned._replace(cut_short=reason)
    staged, figures = _staged(_blend(stack, correction), stack, request)
    # This also compiles the blend's scoring code here, and not in the serving process.
    staged.predictor.answer(slice_rows(stack.sample.rows, slice(0, 1)))
    prepared = next(iter(stack.models.encodings.values())).prepared
    notes = [*prepared.notes, _sample_note(planned, taught.size)]
    notes += correction.notes if correction else []
    notes += division.notes(prepared.encoder.schema, searched=True)
    reason, notes = planned.cut_short or "converged", list(filter(None, notes))
    metric, leaderboard = taught.targets.metric, _leaderboard(planned)
    return staged, Summary(stack.sample.size, metric, reason, figures, notes, leaderboard)
