"""TrainingService."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

from separatrix.v1 import training_pb2 as pb
from separatrix.v1.data_pb2 import Examples
from separatrix_server.api.registry import page_of
from separatrix_server.app.budget import Caller
from separatrix_server.app.jobs.submission import Request
from separatrix_server.app.registry.revisions import preview_revision, store_revision
from separatrix_server.app.service import Service
from separatrix_server.app.views.pictures import picture_json
from separatrix_server.errors import HungUp

T = TypeVar("T")


class TrainingServicer:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._training, self._feed, self._uploads = service.training, service.feed, service.uploads

    def _run(self, request: Request, caller: Caller, reply: Callable[..., T]) -> Callable[[], T]:
        job, detach = self._training.submit(request, caller), request.detach
        return lambda: reply(job=job if detach else self._training.result(job.id, caller))

    def Train(self, request: pb.TrainRequest, caller: Caller) -> Callable[[], pb.TrainResponse]:
        return self._run(request, caller, pb.TrainResponse)

    def Update(self, request: pb.UpdateRequest, caller: Caller) -> Callable[[], pb.UpdateResponse]:
        return self._run(request, caller, pb.UpdateResponse)

    def Revise(self, request: pb.ReviseRequest, caller: Caller) -> pb.ReviseResponse:
        if request.dry_run:
            return pb.ReviseResponse(model=preview_revision(self._service.models, request, caller))
        model, added = store_revision(self._service.store, self._service.models, request, caller)
        return pb.ReviseResponse(model=model, revision=added.revision, held_back=added.held_back)

    def StreamIterations(
        self, request: pb.StreamIterationsRequest, caller: Caller
    ) -> Iterator[pb.StreamIterationsResponse]:
        for news in self._feed.follow(request.job_id, caller, request.after_sequence):
            if isinstance(news, pb.Job):
                yield pb.StreamIterationsResponse(outcome=news)
            else:
                yield from (pb.StreamIterationsResponse(iteration=event) for event in news)

    def UploadDataset(
        self, requests: Iterator[pb.UploadDatasetRequest], caller: Caller
    ) -> pb.UploadDatasetResponse:
        first = next(requests, pb.UploadDatasetRequest())
        chunks = self._chunks(chain([first], requests), caller)
        uploaded = self._uploads.upload(chunks, first.single_use, first.total_rows)
        if caller.gone:  # a cancelled stream can look like one that ended
            self._uploads.delete(uploaded.dataset_id)
            raise HungUp()
        return pb.UploadDatasetResponse(**uploaded._asdict())

    def _chunks(
        self, requests: Iterator[pb.UploadDatasetRequest], caller: Caller
    ) -> Iterator[Examples]:
        for request in requests:
            if request.copy_of:
                yield from self._uploads.chunks_of(request.copy_of, caller)
            if request.HasField("chunk"):
                yield request.chunk

    def DeleteDataset(
        self, request: pb.DeleteDatasetRequest, _: Caller
    ) -> pb.DeleteDatasetResponse:
        self._uploads.delete(request.dataset_id)
        return pb.DeleteDatasetResponse()

    def GetJob(self, request: pb.GetJobRequest, caller: Caller) -> pb.GetJobResponse:
        if request.wait:
            return pb.GetJobResponse(job=self._feed.wait(request.job_id, caller))
        return pb.GetJobResponse(job=self._training.get(request.job_id))

    def ListJobs(self, request: pb.ListJobsRequest, _: Caller) -> pb.ListJobsResponse:
        page = page_of(request)
        jobs, token, total = self._training.list_jobs(request.name, request.state, page)
        return pb.ListJobsResponse(jobs=jobs, next_page_token=token, total_size=total)

    def CancelJob(self, request: pb.CancelJobRequest, caller: Caller) -> pb.CancelJobResponse:
        self._training.cancel(request.job_id, request.keep)
        return pb.CancelJobResponse(job=self._feed.wait(request.job_id, caller))

    def GetPicture(self, request: pb.GetPictureRequest, caller: Caller) -> pb.GetPictureResponse:
        caller.take_turn()
        return pb.GetPictureResponse(json=picture_json(self._service, request.job_id))
