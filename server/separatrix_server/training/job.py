"""Runs one task: loads its rows and versions, trains, compares with the live version, and saves."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from separatrix.v1.training_pb2 import TrainRequest, UpdateRequest
from separatrix_server.errors import Refusal
from separatrix_server.features.sentences.encoder import FindEncoder
from separatrix_server.logs import as_refusal
from separatrix_server.numerics.threads import Executor
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.storage.dataset_files import StoredDataset
from separatrix_server.storage.encoder_files import StoredEncoders
from separatrix_server.storage.examples import LabelledRows, decode_examples
from separatrix_server.storage.model_files import load_model, save_model
from separatrix_server.training.absent_keys import absence_notes, absent_as_gaps, lacking_keys
from separatrix_server.training.comparison import compare
from separatrix_server.training.environment import Environment, Interruption
from separatrix_server.training.event_log import EventLog
from separatrix_server.training.preparation import ParentVersion
from separatrix_server.training.recipe import inherited_recipe, requested_recipe
from separatrix_server.training.sentences import columns_used, encode_ahead, record_encoders
from separatrix_server.training.task import Ending, Progress, SavedVersion, Task
from separatrix_server.training.train import Request, Trained, train


def _rows(task: Task, request: Request) -> LabelledRows:
    if request.dataset_id:
        return StoredDataset(task.directory.datasets / request.dataset_id).examples()
    return decode_examples(request.data)


def _compare(task: Task, trained: Trained, find: FindEncoder, where: Environment) -> bytes | None:
    """For `if_better`: a Comparison with the live version, on the validation rows."""
    rival, (predictor, record, held) = task.rival, trained
    if not (rival and held):
        return None

    def load_rival() -> Predictor:
        live = load_model(task.directory.models, rival, find).predictor
        # A fit that was stopped is still compared, so only a cancellation may end this.
        patient = where._replace(interruption=replace(where.interruption, not_before=math.inf))
        encode_ahead(columns_used(live, held.rows), patient, " for the live version")
        return live

    comparison, notes = compare(predictor, load_rival, rival.record.version, held)
    record.notes.extend(notes)
    return comparison.SerializeToString()


def _train(task: Task, find: FindEncoder, where: Environment) -> Trained:
    request = TrainRequest.FromString(task.request)
    recipe, lacking = requested_recipe(request), list[str]()

    def examples() -> LabelledRows:
        """The rows. No variable here keeps them, so `train` can free them once encoded."""
        sent = _rows(task, request)
        lacking.extend(lacking_keys(sent.rows))
        return sent._replace(rows=absent_as_gaps(sent.rows, request.validation_rows))

    encoders = {name: find(digest) for name, digest in task.encoders.items()}
    recipe = replace(recipe, encoding=replace(recipe.encoding, sentence_encoders=encoders))
    trained = train(recipe, request, examples(), where)
    used = {column.name for column in trained.predictor.columns if column.type != "ignore"}
    trained.record.notes.extend(absence_notes([name for name in lacking if name in used]))
    trained.record.tags.update(request.tags)
    return trained


def _update(task: Task, parent: ParentVersion, where: Environment) -> Trained:
    request = UpdateRequest.FromString(task.request)
    trained = train(inherited_recipe(parent.record), request, _rows(task, request), where, parent)
    trained.record.scale = parent.record.scale
    trained.record.tags.update(parent.record.tags)
    return trained


def _run(task: Task, where: Environment) -> SavedVersion:
    find = StoredEncoders(task.directory.encoders)
    if task.parent:
        stored = load_model(task.directory.models, task.parent, find)
        trained = _update(task, ParentVersion(stored.predictor, task.parent.record), where)
    else:
        stored, trained = None, _train(task, find, where)
    trained.record.name = task.name
    record_encoders(trained.record, trained.predictor, task.encoders)
    comparison = _compare(task, trained, find, where)
    file = save_model(task.directory.models, trained.predictor, trained.record, stored)
    return SavedVersion(trained.record.SerializeToString(), file, comparison)


def run_task(task: Task, executor: Executor, send: Callable[[Progress], None]) -> Ending:
    """Run the task to its end. `send` is called from another thread, and never afterwards."""
    log, started = EventLog(task, send), time.time()
    interruption = Interruption(task.keep_signal, started + task.limits.seconds)
    where = Environment(
        executor, task.limits, task.scratch, started, interruption, log.add, log.add_sample
    )
    result: SavedVersion | Refusal
    try:
        result = _run(task, where)
    except Exception as error:
        result = as_refusal(error).with_traceback(None)
    return Ending(log.close(), result)
