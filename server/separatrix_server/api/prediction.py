"""PredictionService."""

from collections.abc import Iterator
from typing import Any

from separatrix.v1 import prediction_pb2 as pb
from separatrix.wire.errors import NoRows, WireError
from separatrix.wire.features import encode_matrix
from separatrix.wire.ids import read_ids
from separatrix.wire.labels import CodedLabels, write_labels
from separatrix_server.api.reasons import explain_reply, importances_reply
from separatrix_server.api.sizes import before_tabulating
from separatrix_server.app.access import Scope
from separatrix_server.app.budget import Caller
from separatrix_server.app.model_cache import Loaded
from separatrix_server.app.monitoring.feedback.ids import id_keys
from separatrix_server.app.prediction.question import Question
from separatrix_server.app.prediction.routing import answerers
from separatrix_server.app.service import Service
from separatrix_server.blocking import this_thread
from separatrix_server.errors import InvalidInput
from separatrix_server.features.column_reader import BadCell
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import blocks
from separatrix_server.predictor.predictor import Answer
from separatrix_server.storage.examples import LabelledRows, decode_examples, decode_rows

_VALUES_AT_ONCE = 2**16  # as Python floats, on their way into a reply


def _rows_of(request: pb.PredictRequest | pb.ExplainRequest | pb.TransformRequest) -> Rows | None:
    """The request's rows, or None if it has none."""
    if this_thread.must_not_block:
        before_tabulating(request.features.records)
    try:
        return decode_rows(request.features)
    except WireError as error:
        # An empty list of rows or records arrives as features with no field set.
        is_empty = request.HasField("features") and not request.features.ListFields()
        if is_empty or isinstance(error, NoRows):
            return None
        raise


def _extend(field: Any, values: Array) -> None:
    for block in blocks(values.size, _VALUES_AT_ONCE):
        field.extend(values.ravel()[block].tolist())


def _new_reply(model: Loaded, answer: Answer, more: bool) -> pb.PredictResponse:
    record, (version, versions) = model.record, answerers(model, answer)
    reply = pb.PredictResponse(name=record.name, version=version)
    if versions is not None:
        _extend(reply.row_versions, versions)
    write_labels(reply.labels, CodedLabels(model.predictor.labels_of(answer.labels)))
    reply.filled, reply.unseen, reply.unreadable = answer.filled, answer.unseen, answer.unreadable
    reply.more = more
    if len(flagged := answer.ambiguous.nonzero()[0]):
        reply.ambiguous_rows.extend(flagged.tolist())
    for field, values in (
        (reply.scores, answer.scores),
        (reply.probabilities, answer.probabilities),
    ):
        if values is not None:
            reply.classes.CopyFrom(record.classes)
            _extend(field, values)
    if answer.unsure is not None:
        reply.unsure_rows.extend(answer.unsure.nonzero()[0].tolist())
    if answer.top_labels is not None:
        reply.top = answer.top_labels.shape[1]
        best = model.predictor.labels_of(answer.top_labels.ravel())
        write_labels(reply.top_labels, CodedLabels(best))
    if answer.top_probabilities is not None:
        _extend(reply.top_probabilities, answer.top_probabilities)
    return reply


def _no_answers(model: Loaded, request: pb.PredictRequest) -> pb.PredictResponse:
    reply = pb.PredictResponse(name=model.record.name, version=model.record.version)
    if request.scores or request.probabilities:
        reply.classes.CopyFrom(model.record.classes)
    return reply


def _reply(model: Loaded, answer: Answer, more: bool = False) -> pb.PredictResponse:
    """The replies that hold only one row's class are few, so a version keeps each that it makes."""
    labels, unsure = answer.labels, answer.unsure
    is_bare = answer.scores is answer.probabilities is answer.top_labels is answer.versions is None
    has_counts = answer.filled or answer.unseen or answer.unreadable
    if not is_bare or has_counts or more or len(labels) > 1 or not len(model.predictor.classes):
        return _new_reply(model, answer, more)
    key = labels.item(), answer.ambiguous.item(), unsure is not None and unsure.item()
    if key not in model.plain_replies:
        model.plain_replies[key] = _new_reply(model, answer, more)
    return model.plain_replies[key]


class PredictionServicer:
    def __init__(self, service: Service) -> None:
        self._service, self._prediction = service, service.prediction

    def _question(self, model: Loaded, request: pb.PredictRequest) -> Question | None:
        """What the request asks, or None if it has no rows. A fault counts against the version."""
        try:
            if (top := request.top) < 0:
                raise InvalidInput(f"top may not be negative, and is {top}")
            rows, ids = _rows_of(request), read_ids(request)
            keys = None if ids is None else id_keys(ids, 0 if rows is None else rows.shape[0])
        except Exception as error:
            if not request.unmonitored:
                self._prediction.failed(model, error)
            raise
        if rows is None:
            return None
        monitored = not request.unmonitored
        return Question(rows, request.scores, request.probabilities, top, monitored, keys)

    def Predict(self, request: pb.PredictRequest, caller: Caller) -> pb.PredictResponse:
        model = self._prediction.version_to_predict(request.model, request.min_revision, caller)
        if (question := self._question(model, request)) is None:
            return _no_answers(model, request)
        return _reply(model, self._prediction.predict(model, question, caller))

    def PredictStream(
        self, requests: Iterator[pb.PredictRequest], caller: Caller
    ) -> Iterator[pb.PredictResponse]:
        model, first_row, in_parts = None, 0, self._prediction.predict_in_parts
        for request in requests:
            if model is None or request.model:
                reference = request.model, request.min_revision
                model, first_row = self._prediction.version_to_predict(*reference, None), 0
            if (question := self._question(model, request)) is None:
                yield _no_answers(model, request)
                continue
            try:
                for answer, more in in_parts(model, question, caller):
                    yield _reply(model, answer, more)
            except BadCell as error:
                raise error.after(first_row) from None
            first_row += question.rows.shape[0]
            del request, question, answer  # an idle stream keeps no rows

    def Explain(self, request: pb.ExplainRequest, caller: Caller) -> pb.ExplainResponse:
        model = self._prediction.version(request.model, request.min_revision)
        if (rows := _rows_of(request)) is None:
            return explain_reply(model, [])
        return explain_reply(model, self._prediction.explain(model, rows, caller))

    def ExplainStream(
        self, requests: Iterator[pb.ExplainRequest], caller: Caller
    ) -> Iterator[pb.ExplainResponse]:
        model = None
        for request in requests:
            if model is None or request.model:
                model = self._prediction.version(request.model, request.min_revision)
            if (rows := _rows_of(request)) is None:
                yield explain_reply(model, [])
                continue
            done = 0
            for part in self._prediction.explain_in_parts(model, rows, caller):
                is_first, done = not done, done + len(part.labels)
                yield explain_reply(model, [part], is_first, more=done < rows.shape[0])
            del request, rows  # an idle stream keeps no rows

    def GetImportances(
        self, request: pb.GetImportancesRequest, caller: Caller
    ) -> pb.GetImportancesResponse:
        model = self._prediction.version(request.model, request.min_revision)
        return importances_reply(model, *self._prediction.importances(model, caller))

    def Evaluate(self, request: pb.EvaluateRequest, caller: Caller) -> pb.EvaluateResponse:
        service = self._service
        if request.HasField("data"):
            return self._evaluate(request, decode_examples(request.data), caller)
        if not request.dataset_id:
            raise InvalidInput("the request has no rows: set `data` or `dataset_id`")
        service.access.check(caller.authorization, Scope.TRAIN)
        with service.uploads.use(request.dataset_id) as stored:
            return self._evaluate(request, service.uploads.read(stored, caller), caller)

    def _evaluate(
        self, request: pb.EvaluateRequest, examples: LabelledRows, caller: Caller
    ) -> pb.EvaluateResponse:
        model = self._prediction.version(request.model, request.min_revision)
        evaluation, filled, unseen = self._prediction.evaluate(model, examples, caller)
        caller.pause()  # letting go of a data set waits for the database
        return pb.EvaluateResponse(
            name=model.record.name,
            version=model.record.version,
            evaluation=evaluation,
            filled=filled,
            unseen=unseen,
        )

    def Transform(self, request: pb.TransformRequest, caller: Caller) -> pb.TransformResponse:
        model = self._prediction.version(request.model, request.min_revision)
        rows = _rows_of(request)
        projection, filled, unseen = self._prediction.transform(model, rows, caller)
        return pb.TransformResponse(
            name=model.record.name,
            version=model.record.version,
            projection=encode_matrix(projection),
            filled=filled,
            unseen=unseen,
        )
