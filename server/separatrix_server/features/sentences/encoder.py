"""A sentence encoder as the rest of the server holds it: known by a digest, and loaded on use."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.features.sentences.parts import Parts, SentenceSettings, require_extra
from separatrix_server.numerics.arrays import Array, read_only

if TYPE_CHECKING:
    from separatrix_server.features.sentences.runtime import Runtime

_KEY = np.dtype("S16")
# Both are rough figures, from all-MiniLM-L6-v2: a text's cost, in the unit of `Model.row_cost`,
# and the memory that a loaded encoder takes, each for a byte of its file.
_COST_FOR_EACH_BYTE, MEMORY_FOR_EACH_BYTE = 2, 3

_runtimes: "WeakValueDictionary[str, Runtime]" = WeakValueDictionary()
_loading = threading.Lock()


class _Shared(threading.local):
    vectors: dict[tuple[str, ...], Array] | None = None  # by an encoder's digest and the texts


_shared = _Shared()


@contextmanager
def sharing_vectors() -> Iterator[None]:
    """Within the block, several encodings of the same rows run each network only once."""
    before, _shared.vectors = _shared.vectors, {}
    try:
        yield
    finally:
        _shared.vectors = before


def _keys(texts: Sequence[str]) -> Array:
    digests = (hashlib.blake2b(text.encode(), digest_size=_KEY.itemsize) for text in texts)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), _KEY)


class _Remembered(NamedTuple):
    """Some texts' vectors. It holds only arrays, which reach another machine by reference."""

    keys: Array  # digests of the texts, ascending
    rows: Array  # where each key's vector is
    vectors: Array


class SentenceEncoder:
    """A handle on a pretrained network. Handles with one digest share one loaded copy."""

    def __init__(
        self, digest: str, settings: SentenceSettings, size: int, read: Callable[[], Parts]
    ) -> None:
        """`size` is in bytes, as it is stored."""
        self.digest, self.settings, self.size, self.read = digest, settings, size, read
        self.width = settings.width
        self.row_cost, self.memory = _COST_FOR_EACH_BYTE * size, MEMORY_FOR_EACH_BYTE * size
        self._runtime: Runtime | None = None
        self._remembered: list[_Remembered] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runtime": None}

    def load(self) -> "Runtime":
        if self._runtime is None:
            with _loading:
                self._runtime = _runtimes.get(self.digest) or self._new_runtime()
        return self._runtime

    def _new_runtime(self) -> "Runtime":
        require_extra()
        from separatrix_server.features.sentences.runtime import Runtime

        _runtimes[self.digest] = runtime = Runtime(self.read())
        return runtime

    def remember(self, texts: Sequence[str], vectors: Array) -> None:
        """From now on these texts are looked up. It is for a fit, which meets each many times."""
        keys = _keys(texts)
        order = keys.argsort()
        self._remembered.append(_Remembered(*map(read_only, (keys[order], order, vectors))))

    def _recall(self, texts: Sequence[str], out: Array | None = None) -> list[int]:
        """The places of the texts that need the network. The others' vectors go to `out`."""
        is_new = np.array([bool(text.strip()) for text in texts], bool)
        keys = _keys(texts if self._remembered else ())
        for known in self._remembered:
            places = known.keys.searchsorted(keys).clip(max=len(known.keys) - 1)
            is_known = known.keys[places] == keys
            is_new &= ~is_known
            if out is not None:
                out[is_known] = known.vectors[known.rows[places[is_known]]]
        return np.flatnonzero(is_new).tolist()

    def unknown(self, texts: Sequence[str]) -> list[str]:
        """Those that are neither blank nor remembered."""
        return [texts[place] for place in self._recall(texts)]

    def vectors(self, texts: Sequence[str]) -> Array:
        """(texts, width) float32, each of unit length, or zeros for a blank text."""
        vectors = np.zeros((len(texts), self.width), np.float32)
        if new := self._recall(texts, vectors):
            vectors[new] = self._run([texts[place] for place in new])
        return vectors

    def _run(self, texts: list[str]) -> Array:
        shared = {} if _shared.vectors is None else _shared.vectors
        if (key := (self.digest, *texts)) not in shared:
            shared[key] = self.load().vectors(texts)
        return shared[key]


# Gives the encoder that has a digest.
FindEncoder: TypeAlias = Callable[[str], SentenceEncoder]


def find_none(digest: str) -> SentenceEncoder:
    raise InvalidInput("it lacks the pretrained encoder that it needs")
