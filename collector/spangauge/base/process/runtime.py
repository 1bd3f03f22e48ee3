"""Settings of the whole process that suit a long-running service."""

import ctypes
import gc
import os
import platform
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
MALLOC_OPTIONS = {
    # With an arena for each thread, every one of them keeps its own peak of request buffers.
    "MALLOC_ARENA_MAX": (M_ARENA_MAX, 2),
    # Otherwise each request's buffers go back to the system, which has to clear them for the next.
    "MALLOC_MMAP_THRESHOLD_": (M_MMAP_THRESHOLD, 4 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": (M_TRIM_THRESHOLD, 8 * 2**20),
}
"""By the variable with which a user can set it instead."""
GC_ALLOCATIONS = 200_000
"""Allocations between garbage collections. A busy batch of runs must fit, or each one would be scanned."""


def keep_lean() -> None:
    """Call it before NumPy is imported and before any thread starts."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our arrays are small, and idle BLAS threads spin
    # These change no value. Without them the driver searches for an adapter at each one, which takes longer.
    sqlite3.register_adapter(type(None), {None: None}.get)
    sqlite3.register_adapter(bytes, bytes)
    if platform.libc_ver()[0] == "glibc":
        for variable, option in MALLOC_OPTIONS.items():
            if variable not in os.environ:
                ctypes.CDLL(None).mallopt(*option)


@contextmanager
def starting_up() -> Iterator[None]:
    """What start-up makes lives for ever, so the garbage collector need not look at it, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(GC_ALLOCATIONS)
        gc.enable()
