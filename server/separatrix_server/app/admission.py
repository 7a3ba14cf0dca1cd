"""A separate limit for each kind of call, so that no kind can starve another."""

from collections import deque

from separatrix_server.errors import OverLimit
from separatrix_server.settings import Settings


class Lane:
    """Admits a number of calls at once, and refuses the next one straight away."""

    def __init__(self, size: int, what: str, setting: str = "") -> None:
        self.size = size
        hint = f" (SEPARATRIX_{setting})" if setting else ""
        self._refusal = f"the server is at its limit of {size:,} {what}{hint}; try again shortly"
        self._places = deque([None] * size)  # pop and append are atomic, and cheaper than a lock

    def __enter__(self) -> None:
        try:
            self._places.pop()
        except IndexError:
            raise OverLimit(self._refusal, "OVERLOADED") from None

    def __exit__(self, *_: object) -> None:
        self._places.append(None)


def make_lanes(settings: Settings) -> dict[str, Lane]:
    return {
        "predict": Lane(settings.max_predict_calls, "predictions at once", "MAX_PREDICT_CALLS"),
        "stream": Lane(settings.max_predict_streams, "prediction streams", "MAX_PREDICT_STREAMS"),
        "watch": Lane(settings.max_watchers, "watchers", "MAX_WATCHERS"),
        "wait": Lane(settings.max_waiting_calls, "calls that wait for a job", "MAX_WAITING_CALLS"),
        "transfer": Lane(settings.max_transfers, "transfers and evaluations", "MAX_TRANSFERS"),
        "other": Lane(128, "registry calls at once"),
        "health": Lane(64, "health checks at once"),
    }
