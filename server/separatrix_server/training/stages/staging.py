"""Finds what a job's stages are set from: its folds, its validation rows or its parent's stages."""

from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from separatrix.v1.model_pb2 import Decisions
from separatrix_server.errors import InvalidInput
from separatrix_server.predictor.couple import Couple, coupled
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.stages import Encode
from separatrix_server.training.environment import Environment
from separatrix_server.training.preparation import ParentVersion
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.search.trials import OUT_OF_TIME, STOPPED, CrossValidation
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.stages.calibration import fit_curves
from separatrix_server.training.stages.decisions import Evidence, Staged, evidence_of, set_stages
from separatrix_server.training.stages.held_answers import answer_held, most_kept
from separatrix_server.training.stages.out_of_fold import out_of_fold
from separatrix_server.training.stages.realignment import realigned
from separatrix_server.training.stages.rules import PROMISES
from separatrix_server.training.targets import class_indices

# An svm's `probability` promises no recall or accuracy, so it pays for fewer folds. A round figure.
_ROWS_FOR_PROBABILITY = 2_000
# An update sets its stages afresh from half as many rows as its parent's were, and from no fewer
# than this. Fewer would trade a threshold that is a little out of date for one that is noisy.
_LEAST_ROWS_OF_AN_UPDATE = 200


def keeping_validation(staged: Staged, scorer: Predictor, held: Subset, scratch: Path) -> Staged:
    """The same version, which also keeps its answers to the validation rows for a later revision.

    If it has no stages, they are what that revision's stages will be set from. `scorer` is its
    core, for the rows in the form that `held` has them.
    """
    core = staged.predictor.core
    if not len(core.classes):
        return staged
    most, seed = most_kept(len(core.classes)), held.splitter.seed
    answers = answer_held(scorer, held, most, seed, scratch)
    if answers is None:
        return staged
    if staged.predictor is core and not staged.decisions.ByteSize():
        asked, evidence = Decisions(held_from="validation"), Evidence(answers)
    else:
        asked = staged.decisions
        evidence = evidence_of(staged.predictor)._replace(validation=answers)
    kept = set_stages(core, asked, evidence, held.targets.metric.positive)
    return staged._replace(predictor=kept.predictor, decisions=kept.decisions)


def _inherited(core: Predictor, parent: Predictor) -> tuple[Predictor, Evidence]:
    """The child's core, scored in the parent's way, and what the parent's stages were set from."""
    earlier = parent.core
    if len(parent.learned) == 2 or (
        isinstance(earlier, Encode) and isinstance(earlier.then, Couple)
    ):
        core = coupled(core)
    held, curves, _ = evidence_of(parent)
    if (len(core.classes), len(core.learned)) == (len(parent.classes), len(parent.learned)):
        # The curves of many classes would take far longer to fit again than the update did.
        if held and len(core.learned) == 2 and (moved := realigned(held, earlier, core)):
            return core, Evidence(moved)
        return core, Evidence(held, curves)
    if curves:  # a new class takes the mean of the others' curves
        values = np.tile(curves.values.mean(axis=0), (len(core.learned), 1))
        known = class_indices(parent.classes[parent.learned], core.classes)
        values[np.searchsorted(core.learned, known)] = curves.values
        curves = curves._replace(values=values)
    return core, Evidence(None, curves)


@dataclass(frozen=True)
class Staging:
    """Sets the stages of one job, once its model is fitted."""

    asked: Decisions
    recipe: Recipe
    validation: CrossValidation  # over the rows that the model learned from
    where: Environment
    searched: HeldAnswers | None = None  # out-of-fold answers that a search already has

    def add_stages(self, core: Predictor, checkpoint: int | None) -> Staged:
        """The core with its stages. If it stopped early, the folds end at that checkpoint too."""
        parent = self.validation.parent
        if parent and not self._can_set_afresh(core):
            return self._carried(core, parent)
        held, failure = None if checkpoint else self.searched, ""
        if held is None:
            most = most_kept(len(core.classes))
            wanted = most if self.recipe.staged else _ROWS_FOR_PROBABILITY
            validation = replace(self.validation, last_checkpoint=checkpoint)
            held, failure = out_of_fold(validation, self.recipe, wanted, self.where)
        if held is None and parent:
            return self._carried(core, parent)
        asked = copy(self.asked)
        asked.calibrated |= bool(self.recipe.params.get("probability"))
        if held is None:
            return self._without_folds(coupled(core), asked, failure)
        asked.held_from = "folds"
        return set_stages(coupled(core), asked, Evidence(held), self._positive)

    @property
    def _positive(self) -> int:
        return self.validation.data.targets.metric.positive

    def _can_set_afresh(self, core: Predictor) -> bool:
        data = self.validation.data
        enough = data.size >= max(_LEAST_ROWS_OF_AN_UPDATE, self.asked.held_rows / 2)
        return enough and len(np.unique(data.targets.y)) == len(core.learned)

    def _carried(self, core: Predictor, parent: ParentVersion) -> Staged:
        core, evidence = _inherited(core, parent.predictor)
        asked = copy(self.asked)
        asked.held_from = "ancestor" if evidence.held else ""
        staged = set_stages(core, asked, evidence, self._positive)
        staged.notes.append(
            f"Its stages rest on the held answers of version {parent.record.version}, because "
            "the new rows are too few to set them afresh, or lack a class. They were not checked "
            "on this model, so evaluate it, and train again after many updates."
        )
        return staged

    def _without_folds(self, core: Predictor, asked: Decisions, failure: str) -> Staged:
        """No target can be promised, but a model that was to have probabilities still gets some."""
        interrupted = failure in (OUT_OF_TIME, STOPPED)
        why = "the job ended before a fold was done" if interrupted else failure
        why, notes = why or "there are too few rows to hold any out", []
        for option in ("decide", "abstain"):
            kind = getattr(asked, option).WhichOneof("rule")
            if kind in PROMISES:
                if not interrupted:
                    raise InvalidInput(f"no {kind} can be promised: {why}", "TARGET_NOT_REACHABLE")
                asked.ClearField(option)
                notes.append(f"It lacks the rule for {kind} that was asked for, because {why}.")
        curves, asked.calibrated = None, not core.has_probabilities
        if core.has_probabilities:
            notes.append(f"It is not calibrated, because {why}.")
        else:
            data, seed = self.validation.data, self.recipe.seed
            most = min(_ROWS_FOR_PROBABILITY, most_kept(len(core.classes)))
            own = answer_held(core, data, most, seed, self.where.scratch, oversample=False)
            assert own
            curves = fit_curves(own, core.learned, are_probabilities=False)
            notes.append(
                "Its probabilities were fitted to the rows that it learned from, and may be too "
                f"confident, because {why}."
            )
        staged = set_stages(core, asked, Evidence(None, curves), self._positive)
        cut_short = self.validation.interruption() if interrupted else None
        return staged._replace(notes=notes + staged.notes, cut_short=cut_short)
