"""Tenfold's engine, which the `tenfold` package runs in this process. Use it through that."""

from tenfold_engine._native import (
    __version__,
    call,
    clear_cache,
    set_cache_size,
    set_threads,
    set_working_memory,
)

__all__ = [
    "__version__",
    "call",
    "clear_cache",
    "set_cache_size",
    "set_threads",
    "set_working_memory",
]
