"""MonitoringService."""

from separatrix.v1 import monitoring_pb2 as pb
from separatrix.wire.ids import read_ids
from separatrix.wire.labels import decode_coded_labels
from separatrix_server.app.access import Scope
from separatrix_server.app.budget import Caller
from separatrix_server.app.monitoring.feedback.ids import id_keys, ids_at
from separatrix_server.app.service import Service
from separatrix_server.errors import Forbidden

_DEFAULT_HOURS = 24


def _withhold_training_values(reply: pb.MonitorResponse) -> None:
    """Bins and changes name categories and quantiles of the training rows."""
    for report in (reply.report, *reply.versions, reply.rollout.live, reply.rollout.candidate):
        for drift in (*report.columns, report.answer_drift):
            if drift.column:  # clearing a field of an unset message would set the message
                for field in ("change", "bins", "training", "window"):
                    drift.ClearField(field)
        if report.columns:
            report.notes.append("Histograms, and what changed in words, need the explain scope.")


class MonitoringServicer:
    def __init__(self, service: Service) -> None:
        self._service = service

    def Monitor(self, request: pb.MonitorRequest, caller: Caller) -> pb.MonitorResponse:
        hours = request.hours if request.HasField("hours") else _DEFAULT_HOURS
        reply = self._service.reports.monitor(request.model, hours)
        self._service.feedback_reports.complete(reply, caller)
        try:
            self._service.access.check(caller.authorization, Scope.EXPLAIN)
        except Forbidden:
            _withhold_training_values(reply)
        return reply

    def ListHealth(self, request: pb.ListHealthRequest, _: Caller) -> pb.ListHealthResponse:
        health = self._service.reports.health(request.names[:])
        self._service.feedback_reports.complete_health(health)
        return pb.ListHealthResponse(health=health)

    def Feedback(self, request: pb.FeedbackRequest, caller: Caller) -> pb.FeedbackResponse:
        labels, ids = decode_coded_labels(request.labels), read_ids(request)
        ids = () if ids is None else ids
        keys = id_keys(ids, labels.rows, "labels")
        unknown = self._service.feedback.give(request.name, keys, labels, caller)
        return pb.FeedbackResponse(
            matched=len(keys) - len(unknown), unknown_ids=ids_at(ids, unknown)
        )
