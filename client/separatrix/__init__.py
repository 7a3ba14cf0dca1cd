"""The client of the Separatrix classifier service.

Names are imported on first use, so that `separatrix.table` and `separatrix.wire` load no gRPC.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from separatrix.calls.encoders import EncoderInfo as EncoderInfo
    from separatrix.calls.feedback import Feedback as Feedback
    from separatrix.client import AsyncClient as AsyncClient
    from separatrix.client import Client as Client
    from separatrix.errors import Aborted as Aborted
    from separatrix.errors import AlreadyExists as AlreadyExists
    from separatrix.errors import Cancelled as Cancelled
    from separatrix.errors import DataLoss as DataLoss
    from separatrix.errors import DeadlineExceeded as DeadlineExceeded
    from separatrix.errors import FailedPrecondition as FailedPrecondition
    from separatrix.errors import InternalError as InternalError
    from separatrix.errors import InvalidArgument as InvalidArgument
    from separatrix.errors import NotFound as NotFound
    from separatrix.errors import PermissionDenied as PermissionDenied
    from separatrix.errors import ResourceExhausted as ResourceExhausted
    from separatrix.errors import SeparatrixError as SeparatrixError
    from separatrix.errors import Unauthenticated as Unauthenticated
    from separatrix.errors import Unavailable as Unavailable
    from separatrix.errors import Unimplemented as Unimplemented
    from separatrix.jobs import AsyncJob as AsyncJob
    from separatrix.jobs import Job as Job
    from separatrix.model import Model as Model
    from separatrix.model import ModelSummary as ModelSummary
    from separatrix.monitoring import Report as Report
    from separatrix.reasons import Reasons as Reasons
    from separatrix.results import Classification as Classification
    from separatrix.results import Dataset as Dataset
    from separatrix.results import Evaluation as Evaluation
    from separatrix.results import Iteration as Iteration
    from separatrix.results import Rollout as Rollout
    from separatrix.settings import Tls as Tls
    from separatrix.warnings import NotLiveWarning as NotLiveWarning
    from separatrix.warnings import SeparatrixWarning as SeparatrixWarning

_NAMES = {
    "calls.encoders": "EncoderInfo",
    "calls.feedback": "Feedback",
    "client": "AsyncClient Client",
    "errors": (
        "Aborted AlreadyExists Cancelled DataLoss DeadlineExceeded FailedPrecondition "
        "InternalError InvalidArgument NotFound PermissionDenied ResourceExhausted "
        "SeparatrixError Unauthenticated Unavailable Unimplemented"
    ),
    "jobs": "AsyncJob Job",
    "model": "Model ModelSummary",
    "monitoring": "Report",
    "reasons": "Reasons",
    "results": "Classification Dataset Evaluation Iteration Rollout",
    "settings": "Tls",
    "warnings": "NotLiveWarning SeparatrixWarning",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:  # a visible __getattr__ would let every misspelt name pass a type check
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted([*globals(), *_MODULES])
