"""What the client warns of: a call that worked, but may not have done all that was meant."""

import sys
import warnings


class SeparatrixWarning(UserWarning):
    """The base of every warning of the client."""


class NotLiveWarning(SeparatrixWarning):
    """A version was stored, but was held back from going live."""


def warn(message: str, category: type[SeparatrixWarning] = SeparatrixWarning) -> None:
    """Warn at the line that called the client, however many of its own frames lie between."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("separatrix."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_not_live(ref: str, held_back: str) -> None:
    """`held_back` is the server's reason, and is empty if there is nothing to warn of."""
    if held_back:
        way_on = f'To make it live: client.promote("{ref}")'
        warn(f"{ref} is stored but is not live, because {held_back}. {way_on}", NotLiveWarning)
