"""A version with other stages on the same model: no fit, and no rows."""

from copy import copy

from separatrix.v1.model_pb2 import Decisions, ModelVersion
from separatrix.v1.training_pb2 import ReviseRequest
from separatrix.wire.labels import encode_labels
from separatrix_server.errors import InvalidInput
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.training.metric_choice import named_positive, recorded_positive
from separatrix_server.training.profile.answers import with_revised_profile
from separatrix_server.training.stages.decisions import Staged, evidence_of, set_stages
from separatrix_server.training.stages.revalidation import revalidate
from separatrix_server.training.stages.rules import check_decisions

_CHANGES = ("calibrate", "decide", "abstain", "positive")


def _asked(request: ReviseRequest, before: Decisions, calibrated: bool) -> Decisions:
    """The parent's decisions with the request's changes, less the thresholds that those outdate."""
    if not any(map(request.HasField, _CHANGES)):
        raise InvalidInput(f"there is nothing to revise: give {', '.join(_CHANGES)}, or several")
    asked = copy(before)
    asked.calibrated = request.calibrate if request.HasField("calibrate") else calibrated
    for option in filter(request.HasField, ("decide", "abstain")):
        asked.ClearField(option)
        if (rule := getattr(request, option)).WhichOneof("rule"):
            getattr(asked, option).CopyFrom(rule)
    asked.ClearField("below")  # it depends on the labels, and so on every other stage
    if any(map(request.HasField, ("calibrate", "decide", "positive"))):
        asked.ClearField("threshold")
    return asked


def _child_record(parent: ModelVersion, staged: Staged) -> ModelVersion:
    """The parent's validation figures and notes are about other answers, so they are left out."""
    record = copy(parent)
    for field in ("version", "job_id", "aliases", "validation", "notes", "decisions"):
        record.ClearField(field)
    for name in [name for name in record.metrics if name.startswith("validation_")]:
        del record.metrics[name]
    record.parent_version = parent.version
    record.has_probabilities = staged.predictor.has_probabilities
    if staged.decisions.ByteSize():
        record.decisions.CopyFrom(staged.decisions)
    record.notes.append(
        f"It revises version {parent.version}, and has the same model. The notes of the fit stay "
        "with the version that was trained."
    )
    if staged.decisions.expected and staged.decisions.held_from == "ancestor":
        record.notes.append("Its held answers are those of the model before it was updated.")
    record.notes.extend(staged.notes)
    return record


def revise(
    request: ReviseRequest, predictor: Predictor, parent: ModelVersion
) -> tuple[Predictor, ModelVersion]:
    """The child and its record, which is not yet numbered."""
    classes, evidence = predictor.classes, evidence_of(predictor)
    asked = _asked(request, parent.decisions, calibrated=evidence.curves is not None)
    check_decisions(asked, classes)
    positive = named_positive(request.positive, classes)
    positive = recorded_positive(parent, classes) if positive is None else positive
    if positive is None and asked.decide.WhichOneof("rule") not in (None, "costs"):
        raise InvalidInput(
            f"{parent.name}:{parent.version} does not record which class is positive. Name it "
            "with `positive`"
        )
    staged = set_stages(predictor.core, asked, evidence, -1 if positive is None else positive)
    if request.HasField("calibrate") and staged.decisions.calibrated != request.calibrate:
        raise InvalidInput(
            "this version's rules need calibrated probabilities. Remove `decide` and `abstain` "
            "too, or leave `calibrate` as it is"
        )
    record = _child_record(parent, staged)
    if positive is not None:
        record.positive.CopyFrom(encode_labels(classes[[positive]]))
    answers = evidence.held if asked.held_from == "validation" else evidence.validation
    if answers and parent.HasField("validation"):
        revalidate(record, staged.predictor, answers, parent.validation)
    return with_revised_profile(staged.predictor, record, predictor), record
