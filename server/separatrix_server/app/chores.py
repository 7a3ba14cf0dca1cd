"""Regular work in the background, which goes on whatever it raises."""

import threading
from collections.abc import Callable

from separatrix_server.logs import log_unexpected


def run_safely(chore: Callable[[], None]) -> None:
    """Run a chore, and let no error out."""
    try:
        chore()
    except Exception as error:
        log_unexpected(error)


class Chores:
    def __init__(self) -> None:
        self._stopped = threading.Event()

    def every(
        self, seconds: float, chore: Callable[[], None], sooner: threading.Event | None = None
    ) -> None:
        """Repeat a chore on a thread of its own, so that one which waits holds up no other.

        Setting `sooner` cuts one wait short.
        """

        def repeat() -> None:
            while True:
                (sooner or self._stopped).wait(seconds)
                if self._stopped.is_set():
                    return
                if sooner:
                    sooner.clear()
                run_safely(chore)

        threading.Thread(target=repeat, name="chore", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
