"""Times Tenfold's embedded calls, and a plain read of memory, on NumPy arrays."""

import contextlib
import ctypes
import os
import time
from pathlib import Path

import numpy as np

import tenfold

ROOT = Path(__file__).resolve().parents[3]
THREADS = 2

_library = ctypes.CDLL(ROOT / "build/bench/libtenfold_bench_bridge.so", os.RTLD_LOCAL)
_library.ReadAll.argtypes = (ctypes.c_void_p, ctypes.c_int64, ctypes.c_int)
_library.UseTarget.restype = ctypes.c_bool
_library.Target.restype = ctypes.c_char_p
TARGET = _library.Target().decode()
tenfold.set_threads(THREADS)


def limit_to(target):
    if not _library.UseTarget(target.encode()):
        raise SystemExit(f"this processor cannot run {target}")


@contextlib.contextmanager
def using(*, threads=THREADS, target=TARGET):
    limit_to(target)
    if threads != THREADS:
        tenfold.set_threads(threads)
    yield
    limit_to(TARGET)
    if threads != THREADS:
        tenfold.set_threads(THREADS)


def reduce(x, ops, axes, *, skip_nan=False):
    """The values of each of the comma-separated ops, flattened."""
    result = tenfold.reduce(x, ops.split(","), axis=axes, skip_nan=skip_nan)
    return [np.ma.getdata(values).ravel() for values in result.values()]


def time_reduce(x, ops, axes, *, skip_nan=False, repeats=1, **settings):
    """Seconds per call."""
    names = ops.split(",") if "," in ops else ops
    options = {"skip_nan": True} if skip_nan else {}
    with using(**settings):
        start = time.perf_counter()
        for _ in range(repeats):
            tenfold.reduce(x, names, axis=axes, **options)
        return (time.perf_counter() - start) / repeats


def time_read(x):
    """Seconds to load every byte of a contiguous array."""
    start = time.perf_counter()
    _library.ReadAll(x.ctypes.data, x.nbytes, THREADS)
    return time.perf_counter() - start
