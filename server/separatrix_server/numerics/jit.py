"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from separatrix_server.numerics.compile_time import compile_time
from separatrix_server.numerics.jit_cache import cache_for

F = TypeVar("F", bound=Callable[..., Any])

event.register("numba:compiler_lock", compile_time)


def _compile(function: F, **options: Any) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = cache_for(function)
    return cast(F, dispatcher)


def jit(function: F) -> F:
    """Compile on first use, release the GIL, and keep IEEE arithmetic in the order written."""
    return _compile(function)


def jit_vectorised(function: F) -> F:
    """As `jit`, but sums may be reordered so that they vectorise.

    Full fastmath would also assume that there is no NaN or infinity.
    """
    return _compile(function, fastmath={"reassoc", "contract"})


def jit_unmanaged(function: F) -> F:
    """As `jit`, for code that allocates nothing: its arrays are not reference-counted."""
    return _compile(function, _nrt=False)


def jit_inlined(function: F) -> F:
    """A piece of a `jit_unmanaged`, merged into its callers. Python cannot call it."""
    return _compile(
        function, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )


def start_compiler() -> None:
    """Load numba's own tables, which the first compiled call would otherwise wait for."""
    with global_compiler_lock:  # one that is first used meanwhile would find them half full
        cpu_target.target_context.refresh()
