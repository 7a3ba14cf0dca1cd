"""The two clients: the same calls over a blocking or an asyncio transport."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

from separatrix.calls.encoders import EncoderCalls
from separatrix.calls.feedback import FeedbackCalls
from separatrix.calls.monitoring import MonitoringCalls
from separatrix.calls.prediction import PredictionCalls
from separatrix.calls.registry import RegistryCalls
from separatrix.calls.training import Handle, TrainingCalls
from separatrix.jobs import AsyncJob, Job
from separatrix.session import Session
from separatrix.settings import Settings, TlsChoice
from separatrix.transport import AsyncioTransport, BlockingTransport, Transport, blocking

DEFAULT_TIMEOUT = 60.0


class _Calls(
    TrainingCalls[Handle],
    PredictionCalls,
    FeedbackCalls,
    RegistryCalls,
    MonitoringCalls,
    EncoderCalls,
):
    def __init__(self, transport: Transport, handle: Callable[[AsyncJob], Handle]) -> None:
        self._session, self._handle = Session(transport), handle

    async def close(self) -> None:
        """Close the connections. Jobs keep running."""
        await self._session.transport.close()


class _Connected(ABC):
    """The arguments of both clients."""

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        tls: TlsChoice = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        settings = Settings(address, token, tls, timeout)
        self.address = ",".join(settings.addresses)
        self._open(settings)

    @abstractmethod
    def _open(self, settings: Settings) -> None: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address!r})"


class AsyncClient(_Connected, _Calls[AsyncJob]):
    """`Client` for asyncio: the same arguments, and the same methods as coroutines."""

    def _open(self, settings: Settings) -> None:
        _Calls.__init__(self, AsyncioTransport(settings), lambda job: job)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class _BlockingCalls(_Calls[Job]):
    """Calls that return blocking job handles."""


class Client(_Connected):
    """A connection to a Separatrix server, or to several replicas. Threads may share it.

    `address` is "host:port", or several in a list or with commas between them. It defaults to
    SEPARATRIX_ADDRESS and then 127.0.0.1:50051, and `token` to SEPARATRIX_TOKEN. `tls` is True,
    the path of a CA certificate, or a `Tls`. `timeout` is the seconds allowed for each message
    of a call; waiting for a fit has no limit unless the call sets one.
    """

    def _open(self, settings: Settings) -> None:
        self._inner = _BlockingCalls(BlockingTransport(settings), Job)

    train = blocking(_BlockingCalls.train)
    submit = blocking(_BlockingCalls.submit)
    update = blocking(_BlockingCalls.update)
    submit_update = blocking(_BlockingCalls.submit_update)
    revise = blocking(_BlockingCalls.revise)
    jobs = blocking(_BlockingCalls.jobs)
    upload = blocking(_BlockingCalls.upload)
    delete_dataset = blocking(_BlockingCalls.delete_dataset)

    predict = blocking(_BlockingCalls.predict)
    predict_proba = blocking(_BlockingCalls.predict_proba)
    classify = blocking(_BlockingCalls.classify)
    explain = blocking(_BlockingCalls.explain)
    importances = blocking(_BlockingCalls.importances)
    evaluate = blocking(_BlockingCalls.evaluate)
    transform = blocking(_BlockingCalls.transform)

    model = blocking(_BlockingCalls.model)
    models = blocking(_BlockingCalls.models)
    versions = blocking(_BlockingCalls.versions)
    promote = blocking(_BlockingCalls.promote)
    rollback = blocking(_BlockingCalls.rollback)
    rollout = blocking(_BlockingCalls.rollout)
    end_rollout = blocking(_BlockingCalls.end_rollout)
    set_alias = blocking(_BlockingCalls.set_alias)
    delete_alias = blocking(_BlockingCalls.delete_alias)
    history = blocking(_BlockingCalls.history)
    delete = blocking(_BlockingCalls.delete)
    export_model = blocking(_BlockingCalls.export_model)
    import_model = blocking(_BlockingCalls.import_model)
    prune = blocking(_BlockingCalls.prune)
    backup = blocking(_BlockingCalls.backup)

    feedback = blocking(_BlockingCalls.feedback)
    monitor = blocking(_BlockingCalls.monitor)

    add_encoder = blocking(_BlockingCalls.add_encoder)
    encoders = blocking(_BlockingCalls.encoders)
    delete_encoder = blocking(_BlockingCalls.delete_encoder)

    close = blocking(_BlockingCalls.close)

    def job(self, job_id: str) -> Job:
        """A handle on a job. Nothing is sent until it is used."""
        return self._inner.job(job_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
