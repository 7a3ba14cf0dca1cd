"""The rows and helpers that the tests of encoders share."""

import itertools

import pytest

import separatrix
from tests import tiny_encoders as tiny

X, Y = tiny.tickets(60)
NEW_X, NEW_Y = tiny.tickets(24, words=slice(4, 6), seed=1)
TEXT = {"columns": {"text": "text"}}
_seeds = itertools.count(1)


def new_graph():
    """A network that is like no other so far."""
    return tiny.graph(next(_seeds))


def refusal(call, *arguments, **options):
    with pytest.raises(separatrix.SeparatrixError) as caught:
        call(*arguments, **options)
    return caught.value
