"""Settings of the C library's allocator."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from <malloc.h>


def keep_freed_memory() -> None:
    """Reuse up to 32 MiB of freed memory, from one heap. Call it before any thread starts.

    By default glibc returns each large message to the system, and the next one faults in every
    page again. That cost a 1,000-row Predict 40% of its rate.
    """
    if platform.libc_ver()[0] == "glibc":
        configure = ctypes.CDLL(None).mallopt
        configure(_TRIM_THRESHOLD, 32 << 20)
        configure(_MMAP_THRESHOLD, 8 << 20)
        configure(_ARENA_MAX, 1)
