"""Revise: stores a version with other stages, in the serving process and with no job."""

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.training_pb2 import Promotion, ReviseRequest
from separatrix_server.app.budget import Caller
from separatrix_server.app.registry.models import Models
from separatrix_server.app.registry.promotion import Added, Intent
from separatrix_server.logs import log
from separatrix_server.storage.model_files import load_model, save_model
from separatrix_server.storage.references import LIVE, parse_reference
from separatrix_server.storage.sql import versions
from separatrix_server.storage.store import Store
from separatrix_server.training.recipe import known_word
from separatrix_server.training.stages.revision import revise

_COPIES_OF_A_MODEL = 2  # its files, and its arrays


def preview_revision(models: Models, request: ReviseRequest, caller: Caller) -> ModelVersion:
    """The record that the child would have. Nothing is stored."""
    parent = models.get(request.model)
    caller.take_turn()
    return revise(request, models.load(f"{parent.name}:{parent.version}").predictor, parent)[1]


def store_revision(
    store: Store, models: Models, request: ReviseRequest, caller: Caller
) -> tuple[ModelVersion, Added]:
    known_word(Promotion, request.promote, "promote")
    reference, folder = parse_reference(request.model), store.directory.models
    with store.database.read() as sql:
        parent = versions.find(sql, reference)
    caller.take_turn(_COPIES_OF_A_MODEL * parent.record.size_bytes)
    with store.unless_deleted(parent.record):
        stored = load_model(folder, parent)
    predictor, record = revise(request, stored.predictor, parent.record)
    caller.pause()  # the rest waits for the disk and the database
    file = save_model(folder, predictor, record, stored)
    intent = Intent("revise", request.promote, request.force, reference.alias or LIVE)
    added = models.add_version(record, file, intent)
    log("version revised", model=record.name, version=record.version)
    return record, added
