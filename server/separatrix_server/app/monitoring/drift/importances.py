"""A version's importances, for a caller that cannot wait the seconds that they may take."""

import threading
import time
from dataclasses import dataclass, field
from typing import TypeAlias
from weakref import WeakKeyDictionary, ref

from separatrix_server.logs import log_unexpected
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.reasons.explainer import Explainer

Importances: TypeAlias = tuple[Array, Array]  # as `Explainer.importances` gives them

_WAIT_SECONDS = 2  # a round figure, which all but slow models are well within


@dataclass
class _Work:
    done: threading.Event = field(default_factory=threading.Event)
    importances: Importances | None = None


_work: WeakKeyDictionary[Predictor, _Work] = WeakKeyDictionary()
_one_at_a_time = threading.Lock()


def _compute(wanted: ref[Predictor], work: _Work) -> None:
    """Work out importances, unless the version has left the cache while it waited its turn."""
    try:
        with _one_at_a_time:
            if predictor := wanted():
                work.importances = Explainer(predictor).importances()
    except Exception as error:
        log_unexpected(error)  # and the columns count alike
    finally:
        work.done.set()


def importance_deadline() -> float:
    """The end of the wait for importances, which the versions of one report or write share."""
    return time.monotonic() + _WAIT_SECONDS


def known_importances(predictor: Predictor, deadline: float) -> Importances | None:
    """A version's importances, or None while a thread works them out.

    The call that starts the thread waits for it, until the deadline at most.
    """
    if (work := _work.setdefault(predictor, new := _Work())) is new:
        threading.Thread(target=_compute, args=(ref(predictor), work), daemon=True).start()
        work.done.wait(max(0.0, deadline - time.monotonic()))
    return work.importances
